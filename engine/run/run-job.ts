// One `submit`, from the job's file to its result.
import { existsSync } from 'node:fs';
import { basename, dirname, extname, join, relative, resolve } from 'node:path';
import { ConfigError } from '../../sdk/index.js';
import { Diagnostics } from '../config/diagnostics.js';
import type { Job } from '../config/job.js';
import { loadJob } from '../config/load-job.js';
import { loadProject } from '../config/load-project.js';
import { Lane } from '../dataflow/lane.js';
import { hidingLog } from '../dataflow/run-log.js';
import { toFault } from '../fault.js';
import { isUnbounded, stagesOf } from '../plan/plan.js';
import type { DraftPlan } from '../plan/plan.js';
import { Planner } from '../plan/planner.js';
import { hooksNote } from '../store/records/run-record.js';
import type { RunResult } from '../store/records/run-record.js';
import { StateStore } from '../store/state-store.js';
import type { StateHost } from '../store/state-store.js';
import { loadExport } from '../telemetry/monitor.js';
import { runBounded } from './bounded/bounded-run.js';
import { pruneRuns } from './conclude.js';
import { findTables, invalidJob } from './connect.js';
import { notStarted } from './job-result.js';
import type { Notifying } from './notify/notify.js';
import { LaneSupply } from './pipeline.js';
import { watchForEnd } from './run-request.js';
import type { RunHost, RunRequest } from './run-request.js';
import type { Submission } from './run.js';
import { runTables } from './tables.js';

/**
 * State belongs to a job's name, which two files can have. Throws where a run would take over the dead letters or the
 * position of another file. A file that was moved keeps its own.
 */
async function refuseDuplicateJobName(plan: DraftPlan, store: StateStore): Promise<void> {
  const { name, file, project } = plan.job;
  const owners = new Map<string, string>();
  if (stagesOf(plan, 'source').some(({ traits }) => traits.incremental)) {
    for (const run of await store.runs.find({ job: name, purpose: 'run', statuses: ['succeeded'], limit: 1 }))
      owners.set(run.file, 'watermarks');
  }
  for (const id of new Set((await store.letterSets.pending(name)).map(({ runId }) => runId)))
    for (const run of await store.runs.find({ id })) owners.set(run.file, 'dead letters');
  owners.delete(relative(project.code, file));
  for (const [other, state] of owners) {
    if ((await loadJob(resolve(project.code, other), {}, new Diagnostics()))?.name !== name) continue;
    throw new ConfigError(`${other} is also the job "${name}", and this run would take over its ${state}`, {
      hint: 'give this job another job.name, or remove that file if this one replaces it',
    });
  }
}

/** Gives a shared store that has never run the job what `state.db` remembers of it, so that nothing is loaded twice. */
async function carryOver(store: StateStore, { name, project }: Job, host: StateHost): Promise<boolean> {
  if (project.stateUrl === undefined || !existsSync(join(project.home, 'state.db'))) return false;
  const isKnown = (await store.runs.find({ job: name, limit: 1 })).length + (await store.positions.list(name)).length;
  if (isKnown) return false;
  const local = await StateStore.open({ ...project, stateUrl: undefined, sharedFiles: undefined }, host);
  try {
    const [decided] = await local.runs.find({ job: name, statuses: ['publishing'] });
    if (decided) {
      throw new ConfigError(`run ${decided.id} in state.db has begun to publish, and state.url names another store`, {
        hint: 'submit the job once without state.url, to finish that run',
      });
    }
    const keys = await local.positions.list(name);
    const positions = await Promise.all(keys.map((key) => local.positions.position(key)));
    const targets = await local.targets.list(name);
    await store.transaction(async (records) => {
      for (const [index, key] of keys.entries()) await records.positions.replace(key, positions[index]!);
      for (const target of targets) await records.targets.put(target, target);
    });
    return keys.length + targets.length > 0;
  } finally {
    await local.close();
  }
}

/** Makes the store hold this job's own state. Every submission begins with it, whether it runs here or on a cluster. */
export async function claimState(
  draft: DraftPlan,
  store: StateStore,
  host: StateHost,
  { onLog }: RunRequest,
): Promise<void> {
  if (await carryOver(store, draft.job, host))
    onLog?.({ level: 'info', text: 'the positions in state.db were carried over to state.url' });
  await refuseDuplicateJobName(draft, store);
}

async function submit(submission: Submission, draft: DraftPlan): Promise<RunResult> {
  const { request, signal, store } = submission;
  const adapted = request.adaptPlan?.(draft) ?? draft;
  const isStream = isUnbounded(adapted);
  const tables = isStream
    ? undefined
    : await findTables(draft, { purpose: request.purpose ?? 'run', signal, onLog: request.onLog });
  if (request.tables && !tables) {
    throw new ConfigError(
      `--table chooses among the tables of a bounded job, and this one ${isStream ? 'is unbounded' : 'has no "tables"'}`,
      {
        hint: 'leave --table out',
      },
    );
  }
  const execute = isStream ? (await import('./unbounded/unbounded-run.js')).runUnbounded : runBounded;
  const result = tables ? await runTables(submission, draft, tables) : await execute(submission, adapted);
  // Tidying up can wait for the next run, so a failure of it is not this one's.
  if (!signal.aborted) await pruneRuns(store, draft.job.project, draft.job.name).catch(() => undefined);
  return result;
}

/** Whatever happens here, the result stands. */
export async function announce(about: Notifying, result: RunResult, request: RunRequest): Promise<void> {
  if (about.project.notify.length === 0) return;
  try {
    await (await import('./notify/notify.js')).notify(about, result, request);
  } catch (error) {
    request.onLog?.({ level: 'warn', text: `the notification failed: ${toFault(error).message}` });
  }
}

/** Validates a job and runs it, or resumes its unfinished run. Never throws: a failure is a result. */
export async function runJob(host: RunHost, file: string, given: RunRequest = {}): Promise<RunResult> {
  const diagnostics = given.loaded?.diagnostics ?? new Diagnostics();
  const loaded = given.loaded ? given.loaded.job : await loadJob(file, given, diagnostics);
  if (loaded === undefined) {
    const result = notStarted(basename(file, extname(file)), given, diagnostics, toFault(invalidJob(diagnostics)));
    // Whoever adapts a job may take its webhooks away, and there is no job to adapt.
    if (given.adaptJob) return result;
    const about = await loadProject(dirname(resolve(file)), given, new Diagnostics());
    await host.startTelemetry?.(about.project);
    (await loadExport(about.project))?.exportNotStarted(result, given, about.secrets);
    await announce(about, result, { ...given, onLog: hidingLog(about.secrets, given.onLog) });
    return result;
  }
  const job = given.adaptJob?.(loaded) ?? loaded;
  const request = { ...given, onLog: hidingLog(job.secrets, given.onLog) };
  const { memory } = job.settings;
  const lanes = new LaneSupply(() => new Lane({ file: host.laneFile, memory }, host.claimThread?.(memory)));
  const end = watchForEnd(job, request.signal);
  let store: StateStore | undefined;
  let result: RunResult;
  let sendLineage: ((result: RunResult) => Promise<void>) | undefined;
  const about = { project: job.project, secrets: job.secrets, settings: job.settings, sentAt: new Map() };
  const tell = (news: RunResult, hasEnded = false): Promise<void> =>
    announce({ ...about, store, hasEnded }, news, request);
  try {
    await host.startTelemetry?.(job.project);
    const planner = await Planner.create(job, host, diagnostics);
    const draft = await planner.plan(diagnostics, { table: request.table, discovered: request.discovered });
    if (diagnostics.errorCount > 0) throw invalidJob(diagnostics);
    request.onValid?.(draft, diagnostics.problems);
    store = await StateStore.open(job.project, host);
    await claimState(draft, store, host, request);
    if (job.project.openLineage && (job.onCluster || !request.adaptJob))
      sendLineage = await host.startLineage?.(planner, store, request);
    const submission = {
      planner,
      request: { onRejects: tell, ...request },
      diagnostics,
      store,
      lanes,
      signal: end.signal,
    };
    // A test, a preview or a replay does nothing outside its own rows.
    const isPlain = !request.adaptJob && !request.adaptPlan && ['run', 'backfill'].includes(request.purpose ?? 'run');
    const hasHooks = isPlain && Object.values(job.hooks).some((list) => list.length > 0);
    result = await (hasHooks || request.loadedSince !== undefined
      ? (await import('./hooks.js')).withHooks(host, submission, draft, submit)
      : submit(submission, draft));
    // Hooks that were owed when they were taken out of the job would hold up those that need it for ever.
    const owed = hooksNote(request.params ?? {});
    if (isPlain && !hasHooks && result.exitCode === 0 && (await store.notes.get(job.name, owed).catch(() => undefined)))
      await store.notes.remove(job.name, owed).catch(() => undefined);
  } catch (error) {
    result = notStarted(job.name, request, diagnostics, toFault(error), job);
    (await loadExport(job.project))?.exportNotStarted(result, request, job.secrets);
  }
  end.stop();
  await Promise.allSettled([lanes.close(), tell(result, true), sendLineage?.(result)]);
  await store?.close().catch(() => undefined);
  return result;
}
