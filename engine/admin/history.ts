// Runs as people see them.
import type { Project } from '../config/job.js';
import { EXIT_CODES } from '../fault.js';
import { WHOLE_RUN } from '../store/dead-letters/letter.js';
import { stagesIn } from '../store/records/frozen.js';
import { Ledger } from '../store/records/ledger.js';
import { isDecided, lockName, RESUMABLE } from '../store/records/run-record.js';
import type { RunRecord, RunResult, RunSummary, ShownStatus } from '../store/records/run-record.js';
import type { RunFilter } from '../store/runs.js';
import type { StateStore } from '../store/state-store.js';
import { stageResult } from '../telemetry/results.js';

export interface ShownRun extends Omit<RunSummary, 'status'> {
  readonly status: ShownStatus;
}

/** What a sink has of a commit that was decided. */
export interface SinkProgress {
  readonly stage: string;
  readonly target: string | undefined;
  readonly published: 'yes' | 'no' | 'unknown';
}

export interface RunDetail extends ShownRun {
  /** Of an unfinished run, as at its last checkpoint. */
  readonly result: RunResult;
  readonly sources: readonly { readonly stage: string; readonly label?: string; readonly splits: readonly string[] }[];
  /** Empty unless the run has decided to publish, and hasn't finished. */
  readonly sinks: readonly SinkProgress[];
  /** The arguments of the `jdf` commands that go on with a run that has stopped, and that give it up. */
  readonly next?: { readonly resume?: readonly string[]; readonly abandon: readonly string[] };
}

async function statusOf(store: StateStore, run: RunSummary): Promise<ShownStatus> {
  // It is stored as interrupted, since it can be resumed.
  if (run.status === 'interrupted' && run.result?.status === 'failed') return 'failed';
  if (run.status !== 'running' || (await store.isLocked(lockName.run(run)))) return run.status;
  // It may have ended since it was read.
  const [now = run] = await store.runs.find({ id: run.id });
  return now.status === 'running' ? 'killed' : now.status;
}

type ShownFilter = Omit<RunFilter, 'statuses'> & { readonly status?: ShownStatus };

/** The newest first. */
export async function listRuns(store: StateStore, { status, limit, ...filter }: ShownFilter): Promise<ShownRun[]> {
  const stored = status === 'killed' ? 'running' : status;
  const found = await store.runs.find({
    ...filter,
    statuses: stored === 'failed' ? [stored, 'interrupted'] : stored && [stored],
    limit: stored === 'running' || stored === 'failed' || stored === 'interrupted' ? undefined : limit,
  });
  const runs: ShownRun[] = [];
  for (const run of found) runs.push({ ...run, status: await statusOf(store, run) });
  return runs.filter((run) => run.status === (status ?? run.status)).slice(0, limit);
}

export function sinkProgress(run: RunRecord): SinkProgress[] {
  if (!isDecided(run)) return [];
  return run.publication.sinks.map(({ stage, started, done }, index) => ({
    stage,
    target: run.decision.sinks[index]!.traits.label,
    published: done ? 'yes' : started ? 'unknown' : 'no',
  }));
}

/** The recorded result, or one made from the last checkpoint for a run that has none. */
export function resultSoFar({ id, job, params, epoch, result, frozen, checkpoint }: RunRecord): RunResult {
  if (result) return result;
  const ledger = new Ledger(checkpoint?.ledger);
  const retries = new Map(checkpoint?.retries);
  const stages = new Set([...(frozen ? stagesIn(frozen) : []), ...(checkpoint?.ledger ?? []).map(([stage]) => stage)]);
  const lines = [...stages].map(
    (stage) => [stage, stageResult(ledger.of(stage), { retries: retries.get(stage) ?? 0 })] as const,
  );
  return {
    runId: id,
    job,
    status: 'interrupted',
    exitCode: EXIT_CODES.interrupted,
    resumed: epoch > 1,
    params,
    durationMs: 0,
    stages: Object.fromEntries(lines),
    warnings: checkpoint?.warnings ?? [],
    problems: [],
  };
}

/** The rows that the run's targets have of it. An unbounded run publishes as it goes. */
export function rowsWritten(run: RunRecord, isUnbounded: boolean): number {
  const { stages } = resultSoFar(run);
  const done = sinkProgress(run).flatMap(({ stage, published }) => (published === 'yes' ? stage : []));
  const rowsOf = ({ stage }: { readonly stage: string }): number =>
    run.status === 'succeeded' || isUnbounded || done.includes(stage)
      ? (stages[stage]?.rowsOut ?? 0)
      : (stages[stage]?.confirmed ?? 0);
  return (run.frozen?.sinks ?? []).reduce((sum, sink) => sum + rowsOf(sink), 0);
}

/** The options of a job's latest replay, which its runs don't record. */
export type ReplayNote = { readonly since: string; readonly options: readonly string[] };
export const REPLAY_NOTE = 'replay';

/** From the project's root. Undefined for a replay whose options are no longer known. */
async function resumeOf(
  store: StateStore,
  { job, file, purpose, params, startedAt, frozen }: RunRecord,
): Promise<string[] | undefined> {
  if (purpose === 'replay') {
    const note = await store.notes.get<ReplayNote>(job, REPLAY_NOTE);
    return note && note.since <= startedAt ? ['dlq', 'replay', file, ...note.options] : undefined;
  }
  const entries = Object.entries(params);
  const dated = purpose === 'backfill' ? entries.find(([, value]) => /^\d{4}-\d\d-\d\d$/.test(value)) : undefined;
  const given = entries.filter((entry) => entry !== dated).flatMap((entry) => ['--param', entry.join('=')]);
  if (dated) return ['backfill', file, '--param-range', `${dated.join('=')}..${dated[1]}`, ...given];
  return ['submit', file, ...given, ...(frozen?.tasks ? ['--cluster'] : [])];
}

async function nextOf(store: StateStore, { env }: Project, run: RunRecord): Promise<RunDetail['next']> {
  const isOpen = [...RESUMABLE, 'publishing'].includes(run.status) && run.parent === undefined;
  if (!isOpen || (await store.isLocked(lockName.run(run)))) return undefined;
  const [resume, profile] = [await resumeOf(store, run), env.JDF_PROFILE ? ['--profile', env.JDF_PROFILE] : []];
  return { resume: resume && [...resume, ...profile], abandon: ['runs', 'abandon', run.id, ...profile] };
}

/** The runs that have left something unloaded, which no later run with their parameters has made up for. The newest first. */
export async function outstandingRuns(store: StateStore, job: string): Promise<ShownRun[]> {
  const pending = new Set(
    (await store.letterSets.pending(job)).flatMap(({ runId, stage }) => (stage === WHOLE_RUN ? runId : [])),
  );
  const open = await store.runs.find({ job, statuses: [...RESUMABLE, 'publishing'] });
  const failed = (await Promise.all([...pending].map((id) => store.runs.find({ id })))).flat();
  const left: ShownRun[] = [];
  for (const run of [...open, ...failed].toSorted((a, b) => b.startedAt.localeCompare(a.startedAt))) {
    if (run.purpose === 'replay' || (await store.isLocked(lockName.run(run)))) continue;
    const last = await store.runs.lastSucceeded({ job, table: run.table, params: run.params });
    if (!last || last.startedAt < run.startedAt) left.push({ ...run, status: await statusOf(store, run) });
  }
  return left;
}

export async function describeRun(store: StateStore, project: Project, id: string): Promise<RunDetail> {
  const { secrets } = project;
  const record = await store.runs.require(id);
  const { frozen, checkpoint: _checkpoint, decision: _decision, publication: _publication, ...summary } = record;
  return {
    ...summary,
    status: await statusOf(store, record),
    result: resultSoFar(record),
    sources: (frozen?.sources ?? []).map(({ stage, label, splits }) => ({
      stage,
      label,
      splits: splits.map(({ name }) => secrets.redact(name)),
    })),
    sinks: sinkProgress(record),
    next: await nextOf(store, project, record),
  };
}
