// A replay writes to the job's targets, so its dry run is shown first.
import type { VNode } from 'preact';
import { useEffect, useRef, useState } from 'preact/hooks';
import type { ReplayRequest, ReplayState, ReplayStep } from '../../api/api-types.js';
import { counted, formatCount, sentence } from '../format.js';
import { addressOf } from '../location.js';
import { FailureNotice, Icon } from '../parts/page.js';
import { paramTexts } from '../parts/run-table.js';
import { RunLink, Status, Tags } from '../parts/values.js';
import { request, sleep } from '../use-api.js';
import type { Answer, ApiError } from '../use-api.js';

const POLL_MS = 250;

const ACTIONS: Readonly<Record<ReplayStep['action'], (letters: string) => string>> = {
  rows: (letters) => `Send ${letters} through today's job`,
  rerun: (letters) => `Repeat a whole run from its input, for ${letters}`,
  resubmit: () => 'Submit a failed run again',
  keep: (letters) => `Keep ${letters}`,
  refuse: (letters) => `Can't replay ${letters}`,
};

const acts = ({ action }: ReplayStep): boolean => action !== 'keep' && action !== 'refuse';

async function replay(asked: ReplayRequest): Promise<Answer<ReplayState>> {
  try {
    let data = await request<ReplayState>('replays', asked);
    while (data.exit_code === undefined) {
      await sleep(POLL_MS);
      // The replay goes on while the server is out of reach.
      const last: ReplayState = data;
      data = await request<ReplayState>(addressOf(['replays', last.replay_id])).catch((error: ApiError) =>
        error.status === undefined ? last : Promise.reject(error),
      );
    }
    return { data };
  } catch (error) {
    return { error: error as ApiError };
  }
}

function Step({ step }: { step: ReplayStep }): VNode {
  const { action, letters, params, table, reason, hint, run } = step;
  const rejected = Object.values(run?.stages ?? {}).reduce((sum, stage) => sum + stage.rejected, 0);
  return (
    <li>
      <strong class={acts(step) ? undefined : 'warn'}>{ACTIONS[action](counted(letters, 'dead letter'))}</strong>{' '}
      <Tags texts={[...(table === undefined ? [] : [table]), ...paramTexts(params)]} />
      {reason && <p class="muted">{sentence(reason)}</p>}
      {hint && <p class="muted">{sentence(hint)}</p>}
      {run && (
        <p>
          {run.status === 'succeeded' && rejected > 0 ? (
            <span class="warn">
              {action === 'rows' && `${formatCount(Math.max(0, letters - rejected))} got through, and `}
              {formatCount(rejected)} rejected again.
            </span>
          ) : (
            <Status status={run.status} />
          )}{' '}
          {run.run_id && <RunLink id={run.run_id} />}
        </p>
      )}
      {run?.error && <p class="bad">{run.error.message}</p>}
    </li>
  );
}

function Outcome({ state: { report, log, exit_code: code }, isDone }: { state: ReplayState; isDone: boolean }): VNode {
  return (
    <>
      {report?.steps.length === 0 && <p>There is nothing to replay.</p>}
      <ol class="steps">
        {report?.steps.map((step) => (
          <Step step={step} />
        ))}
      </ol>
      {isDone && report && <p role="status">The job now has {counted(report.pending, 'dead letter')} pending.</p>}
      {!report && <FailureNotice failure={{ message: `the replay ended with exit code ${code}` }} />}
      {log && (isDone || !report) && (
        <details open={!report}>
          <summary>Log</summary>
          <pre>{log}</pre>
        </details>
      )}
    </>
  );
}

export function ReplayDialog({ asked, onClose }: { asked: ReplayRequest; onClose: () => void }): VNode {
  const dialog = useRef<HTMLDialogElement>(null);
  const [overwrite, setOverwrite] = useState(false);
  const [isConfirmed, setConfirmed] = useState(false);
  const [answer, setAnswer] = useState<Answer<ReplayState>>();
  useEffect(() => dialog.current!.showModal(), []);
  useEffect(
    () => void replay({ ...asked, overwrite, dry_run: !isConfirmed }).then(setAnswer),
    [overwrite, isConfirmed],
  );
  const change = (set: () => void) => (): void => {
    setAnswer(undefined);
    set();
  };
  return (
    <dialog ref={dialog} onClose={onClose} aria-label="Replay">
      <h2>{isConfirmed ? `Replay of ${asked.job}` : `What a replay of ${asked.job} would do`}</h2>
      {!answer && (
        <p class="status live">
          <Icon name="spinner" /> {isConfirmed ? 'Replaying. It goes on if you close this.' : 'Working it out…'}
        </p>
      )}
      {answer?.error && <FailureNotice failure={answer.error} />}
      {answer?.data && <Outcome state={answer.data} isDone={isConfirmed} />}
      <footer>
        {!isConfirmed && (
          <label>
            <input
              type="checkbox"
              checked={overwrite}
              disabled={!answer}
              onChange={change(() => setOverwrite(!overwrite))}
            />{' '}
            Let old rows overwrite rows that may be newer
          </label>
        )}
        <button type="button" onClick={() => dialog.current!.close()}>
          {isConfirmed ? 'Close' : 'Cancel'}
        </button>
        {/* It keeps its place, or a double click would land on Close. */}
        <button
          type="button"
          class="primary"
          disabled={isConfirmed || !answer?.data?.report?.steps.some(acts)}
          onClick={change(() => setConfirmed(true))}
        >
          Replay
        </button>
      </footer>
    </dialog>
  );
}
