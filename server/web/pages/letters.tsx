import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import type { LetterList, ReplayRequest, ShownLetter } from '../../api/api-types.js';
import { counted, formatCount } from '../format.js';
import { MissingFiles, ReasonTable, useReasons } from '../letters/reasons.js';
import { ReplayDialog } from '../letters/replay-dialog.js';
import { addressOf, linkTo } from '../location.js';
import type { Place } from '../location.js';
import { Empty, Heading, Loaded, Panel } from '../parts/page.js';
import { Pager } from '../parts/table.js';
import { DataText, RunLink } from '../parts/values.js';
import { useActivity } from '../project.js';
import { useApi } from '../use-api.js';

/** Text is quoted, so that NULL, "NULL" and "" all differ, and spaces at its ends show. */
function Value({ json }: { json: string }): VNode {
  if (json === 'null') return <span class="faint mono">NULL</span>;
  if (!json.startsWith('"')) return <DataText text={json} />;
  return (
    <span class="quoted">
      <DataText text={JSON.parse(json) as string} />
    </span>
  );
}

function Letter({ letter, onReplay }: { letter: ShownLetter; onReplay: () => void }): VNode {
  const { id, run_id: run, stage, column, reason, origin, fields, raw, file } = letter;
  return (
    <article class="letter" aria-label={id}>
      <header>
        <span class="why">
          <DataText text={column === undefined ? reason : `${column}: ${reason}`} />
        </span>
        <span class="muted" title={`kept in ${file}`}>
          {[stage, origin].filter(Boolean).join(' · ')}
        </span>
        <RunLink id={run} />
        <button type="button" onClick={onReplay}>
          Replay…
        </button>
      </header>
      {fields && (
        <dl class="fields">
          {fields.map(({ name, json }) => (
            <div class={name === column ? 'at-fault' : undefined}>
              <dt>
                <DataText text={name} />
              </dt>
              <dd>
                <Value json={json} />
              </dd>
            </div>
          ))}
        </dl>
      )}
      {raw !== undefined && (
        <p class="raw">
          <DataText text={raw} />
        </p>
      )}
    </article>
  );
}

const PAGE_SIZE = 25;

export function ReasonsPage(): VNode {
  return (
    <>
      <Heading title="Dead letters" />
      <Loaded answer={useReasons({})}>
        {({ groups, missing, broken }) => (
          <>
            <MissingFiles missing={missing} broken={broken} />
            {groups.length === 0 && <Empty>No dead letters are pending.</Empty>}
            {[...new Set(groups.map(({ job }) => job))].map((job) => (
              <Panel key={job} title={job} aside={<a href={linkTo(['dead-letters', job])}>Show all, or replay</a>}>
                <ReasonTable groups={groups.filter((group) => group.job === job)} />
              </Panel>
            ))}
          </>
        )}
      </Loaded>
    </>
  );
}

export function LettersPage({ job, query }: { job: string; query: Place['query'] }): VNode {
  const filter = { run: query.run, stage: query.stage, reason: query.reason };
  const offset = Number(query.offset ?? 0);
  const here = ['dead-letters', job];
  const [asked, setAsked] = useState<ReplayRequest>();
  const [replays, setReplays] = useState(0);
  const reasons = useReasons({ job, ...filter }, replays).data;
  const page = useApi<LetterList>(addressOf(['dead-letters'], { job, ...filter, offset, limit: PAGE_SIZE }), {
    on: `${useActivity()} ${replays}`,
  });
  function closeDialog(): void {
    setAsked(undefined);
    setReplays(replays + 1);
  }
  const pending = reasons?.pending ?? 0;
  return (
    <>
      <Heading title={job} above={[['Dead letters', linkTo(['dead-letters'])]]}>
        {pending > 0 && (
          <button type="button" class="primary end" onClick={() => setAsked({ job, ...filter })}>
            Replay {counted(pending, 'dead letter')}…
          </button>
        )}
      </Heading>
      <div class="filters">
        {Object.entries(filter).map(
          ([name, text]) =>
            text !== undefined && (
              <a href={linkTo(here, { ...filter, [name]: undefined })} title="Remove this filter">
                <span class="muted">{name}</span> <DataText text={text} /> <span class="muted">×</span>
              </a>
            ),
        )}
      </div>
      {reasons && <MissingFiles {...reasons} />}
      {reasons && reasons.groups.length > 1 && (
        <Panel title="Reasons">
          <ReasonTable groups={reasons.groups} run={filter.run} />
        </Panel>
      )}
      <Loaded answer={page}>
        {({ letters, more }) => (
          <Panel
            title="Dead letters"
            aside={
              letters.length > 0 &&
              reasons &&
              `${formatCount(offset + 1)} to ${formatCount(offset + letters.length)} of ${formatCount(pending)}`
            }
          >
            {letters.length === 0 && <Empty>No such dead letters are pending.</Empty>}
            {letters.map((letter) => (
              <Letter letter={letter} onReplay={() => setAsked({ job, run: letter.run_id, ids: [letter.id] })} />
            ))}
            <Pager
              back={offset > 0 && ['Previous', linkTo(here, { ...filter, offset: Math.max(offset - PAGE_SIZE, 0) })]}
              on={more && ['Next', linkTo(here, { ...filter, offset: offset + PAGE_SIZE })]}
            />
          </Panel>
        )}
      </Loaded>
      {asked && <ReplayDialog asked={asked} onClose={closeDialog} />}
    </>
  );
}
