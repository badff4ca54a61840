import { rmSync } from 'node:fs';
import { ConfigError } from '../../sdk/index.js';
import { crashPoint } from '../commit/crash-point.js';
import { discardCommit, movedWatermark } from '../commit/decide.js';
import { isStagingIntact } from '../commit/run-state.js';
import { abandonLetters, hasEdits } from '../dlq/keep-edits.js';
import { isUnedited } from '../dlq/letter-edits.js';
import { letterFolder } from '../dlq/letter.js';
import { maskedColumns } from '../dlq/masked-columns.js';
import { edgesOf } from '../dlq/moved-stages.js';
import { sensitiveKeys } from '../dlq/sensitive.js';
import { FaultError, toFault } from '../fault.js';
import { isResumable, stagesOf } from '../plan/plan.js';
import type { DraftPlan, Plan } from '../plan/plan.js';
import { RESUMABLE } from '../state/run-record.js';
import type { RunRecord } from '../state/run-record.js';
import type { Attempt } from './attempt.js';
import { inspectSinks, listSplits } from './connect.js';
import { stagingFolder } from './folders.js';
import { changeBetween, digestOf, fingerprintOf } from './frozen.js';
import type { Fingerprint, Frozen } from './frozen.js';
import type { Run } from './run.js';

/** Loads each incremental source's watermark and seen marks, and gives their revisions. The job-wide lock is held. */
export async function recallSources(run: Run, draft: DraftPlan): Promise<Map<string, string | undefined>> {
  const revisions = new Map<string, string | undefined>();
  for (const { id, traits } of stagesOf(draft, 'source')) {
    if (traits.incremental === undefined || run.key.purpose !== 'run') continue;
    const key = { job: run.key.job, stage: id, table: run.key.table };
    const record = await run.store.watermarks.get(key);
    if (record?.identity !== undefined && record.identity !== digestOf(traits.incremental.identity)) {
      const hint =
        'go on from a value of your choice with `jdf state set`, or read everything again after `jdf state reset`';
      throw new FaultError(
        toFault(
          new ConfigError('its cursor or its address is not the one that its watermark was made with', { hint }),
          id,
        ),
      );
    }
    run.memories.set(id, { watermark: record?.watermark, seen: await run.store.watermarks.seen(key) });
    revisions.set(id, record?.revision);
  }
  return revisions;
}

/** Says why the splits that a run recorded no longer hold, if they don't. */
export async function changedInput({ sessions }: Attempt, plan: Plan, frozen: Frozen): Promise<string | undefined> {
  for (const source of stagesOf(plan, 'source').filter(({ plugin }) => plugin.changed)) {
    const session = await sessions.source(source);
    const { splits } = frozen.sources.find(({ stage }) => stage === source.id)!;
    const reason = await sessions.call(source, () => source.plugin.changed!(splits, session));
    if (reason !== undefined) return reason;
  }
  return undefined;
}

async function obstacleToResuming(
  attempt: Attempt,
  plan: Plan,
  fingerprint: Fingerprint,
  record: RunRecord,
): Promise<string | undefined> {
  const { id, frozen, checkpoint } = record;
  const { request, job, store, key } = attempt.run;
  const { home } = job.project;
  if (request.fresh) return '--fresh was given';
  if (!frozen?.resumable || key.purpose === 'replay') return 'it took no checkpoints';
  if (!frozen.tasks !== !request.countTasks) return `it was begun ${frozen.tasks ? 'with' : 'without'} --cluster`;
  await store.files?.downloadCheckpoint({ job: job.name, id, checkpoint }, attempt.signal);
  if (checkpoint && !isStagingIntact(stagingFolder(home, id), checkpoint)) return 'its staged files are gone';
  if (checkpoint?.deadLetters.some((length) => !isUnedited(letterFolder(home, job.name, id), length)))
    return 'its dead letters were edited or removed';
  if (await hasEdits(home, record)) return 'its dead letters were edited';
  return (
    changeBetween(frozen.fingerprint, fingerprint) ??
    (await movedWatermark(store, plan, frozen)) ??
    (await changedInput(attempt, plan, frozen))
  );
}

async function abandon({ run, sessions }: Attempt, plan: Plan, id: string): Promise<void> {
  const { store, job, log } = run;
  const record = await store.runs.claim(id);
  if (record.frozen && record.checkpoint)
    await discardCommit(plan, record.frozen, sessions, id, (text, stage) => log.warn(text, stage));
  rmSync(stagingFolder(job.project.home, id), { recursive: true, force: true });
  const hasLetters = await abandonLetters(store, job.project.home, record);
  await store.runs.update(record, {
    status: 'abandoned',
    finishedAt: new Date().toISOString(),
    frozen: hasLetters ? record.frozen : undefined,
    checkpoint: undefined,
  });
}

async function warnOfRepeatedAppend({ store, key, log }: Run, plan: Plan): Promise<void> {
  const repeated = plan.graph.below(
    ...stagesOf(plan, 'source')
      .filter(({ traits }) => !traits.incremental && traits.repeatable !== false)
      .map(({ id }) => id),
  );
  const appending = stagesOf(plan, 'sink').filter(
    ({ id, traits }) => repeated.has(id) && !traits.idempotent && traits.delivery !== 'immediate',
  );
  if (appending.length === 0 || key.purpose === 'replay') return;
  const [earlier] = await store.runs.find({ ...key, purpose: undefined, statuses: ['succeeded'], limit: 1 });
  for (const { id } of earlier ? appending : [])
    log.warn(`run ${earlier!.id} already appended with these parameters, so the same rows may now be there twice`, id);
}

/** Resumes the unfinished run with these parameters if it still means the same, and otherwise starts a new one. */
export async function beginRun(
  attempt: Attempt,
  plan: Plan,
  revisions: ReadonlyMap<string, string | undefined>,
): Promise<void> {
  const { run, sessions } = attempt;
  const { store, key, log, request } = run;
  const fingerprint = await fingerprintOf(plan, run.planner.registry);

  for (const { id } of await store.runs.find({ ...key, statuses: RESUMABLE })) {
    const unfinished = (await store.runs.get(id))!;
    const obstacle = await obstacleToResuming(attempt, plan, fingerprint, unfinished);
    if (obstacle === undefined) {
      await run.takeOver(id);
      await run.update({ status: 'running', finishedAt: undefined, result: undefined, firing: run.request.firing });
      const read = stagesOf(plan, 'source').reduce((sum, source) => sum + run.ledger.of(source.id).rowsIn, 0);
      return log.info(
        `resuming run ${id} from ${unfinished.checkpoint ? `its last checkpoint, after ${read} rows` : 'its start'}`,
      );
    }
    // A run that was interrupted while it connected has nothing to resume.
    if (unfinished.frozen) log.info(`starting again instead of resuming run ${id}: ${obstacle}`);
    await abandon(attempt, plan, id);
  }

  const sources: Frozen['sources'][number][] = [];
  for (const source of stagesOf(plan, 'source')) {
    const { id, traits } = source;
    const splits = await listSplits(source, sessions, request.replay?.splits?.get(id));
    sources.push({
      stage: id,
      label: traits.label && run.job.secrets.redactName(traits.label),
      splits,
      schema: source.stage.contract ? undefined : source.output.toJSON(),
      remembers: revisions.has(id),
      consumes: traits.consumes || traits.repeatable === false || undefined,
      revision: revisions.get(id),
    });
  }
  const sinks = await inspectSinks(plan, sessions);
  await warnOfRepeatedAppend(run, plan);
  const sensitive = sensitiveKeys(run.job, plan);
  const masked = request.replay?.masked ?? maskedColumns(plan);
  const edges = request.replay?.edges ?? edgesOf(plan);
  const tasks = request.countTasks?.(plan, sources);
  await run.create({
    version: 1,
    fingerprint,
    resumable: isResumable(plan),
    sources,
    sensitive,
    masked,
    edges,
    sinks,
    tasks,
  });
  crashPoint('started');
}
