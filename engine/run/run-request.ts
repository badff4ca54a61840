import type { Worker } from 'node:worker_threads';
import type { Shape, Purpose, Schema, Split } from '../../sdk/index.js';
import type { Intent } from '../commit/phases.js';
import type { Diagnostics, Problem } from '../config/diagnostics.js';
import type { Hook, Job, Project } from '../config/job.js';
import type { LoadRequest } from '../config/load-job.js';
import { after } from '../dataflow/abort.js';
import type { LogEntry } from '../dataflow/run-log.js';
import { FaultError, toFault } from '../fault.js';
import type { Fault } from '../fault.js';
import type { DraftPlan, Plan } from '../plan/plan.js';
import type { Planner } from '../plan/planner.js';
import type { Host } from '../plan/registry.js';
import type { StoredLetter } from '../store/dead-letters/read-letters.js';
import type { Decision } from '../store/records/decision.js';
import type { Frozen } from '../store/records/frozen.js';
import type { RunResult } from '../store/records/run-record.js';
import type { StateHost, StateStore } from '../store/state-store.js';
import type { Observers } from '../telemetry/monitor.js';

export interface RunHost extends Host, StateHost {
  /** The built file that a lane's thread starts from. */
  readonly laneFile: string;
  /** Gives such a thread that has been started ahead of the job, if one suits this `job.memory`. */
  claimThread?(memory: number): Worker | undefined;
  runSql(hook: Extract<Hook, { sql: string }>, job: Job, signal: AbortSignal): Promise<void>;
  /** Registers OpenTelemetry providers, where the process is jdf's own and they are asked for. */
  startTelemetry?(project: Project): Promise<void>;
  /** Sends the lineage event of a run's start, and gives what sends that of its end. */
  startLineage?(
    planner: Planner,
    store: StateStore,
    request: RunRequest,
  ): Promise<(result: RunResult) => Promise<void>>;
}

export interface RunOptions extends Omit<Intent, 'loadedSince'> {
  /** What `--param` would give. */
  readonly params?: Readonly<Record<string, string>>;
  /** In a job that reads many tables: the only ones to load. */
  readonly tables?: readonly string[];
  /** Where `${env:NAME}` and `JDF_HOME` are looked up. The default is `process.env`. */
  readonly env?: NodeJS.ProcessEnv;
  /** Interrupts the run, which can then be resumed. */
  readonly signal?: AbortSignal;
  /** Asks an unbounded job to publish what it has read, and end with success. */
  readonly stopSignal?: AbortSignal;
  /** Ends an unbounded job once it has caught up. */
  readonly untilIdle?: boolean;
  /** The W3C trace context that the run's span joins. The default is the active span, else `TRACEPARENT`. */
  readonly traceparent?: string;
  /** Hears what the run says as it goes, with secrets removed. */
  readonly onLog?: (entry: LogEntry) => void;
}

export interface LoadedJob {
  readonly job: Job | undefined;
  readonly diagnostics: Diagnostics;
}

/** By stage: the shape of the documents that it had no columns for. */
export type Observed = ReadonlyMap<string, Shape>;

/** How a replay differs from a run. */
export interface Replay {
  /** The dead letters that the commit deals with. */
  readonly settles: Decision['settles'];
  /** The rows are old ones, and must not overwrite newer ones. */
  readonly keepExisting: boolean;
  /** It reads a whole input, so the reject budget and the rules about the whole hold. */
  readonly enforcesBudget: boolean;
  /** The splits to read, by source, in place of those that it would list. */
  readonly splits?: ReadonlyMap<string, readonly Split[]>;
  /** Stages that run only to fill a broadcast. What they reject is pending already. */
  readonly unrecorded?: ReadonlySet<string>;
  /** Of the whole job, where only a part of it runs. */
  readonly masked?: Frozen['masked'];
  readonly edges?: Frozen['edges'];
  /** The dead letters of `settles` that are not replayed. They become the run's own, unchanged. */
  carried?(): AsyncIterable<StoredLetter>;
}

/** What the commands can ask for beyond the library's options. */
export interface RunRequest extends RunOptions, Pick<Intent, 'loadedSince'>, Observers, LoadRequest {
  /** With `loadedSince`: the hooks that followed that load still hold, if it does. */
  readonly hooksAreDone?: boolean;
  /** The job, where the caller has loaded it with these parameters already. */
  readonly loaded?: LoadedJob;
  /** From earlier readings of the same input. */
  readonly observed?: Observed;
  /** A mirror removes no row in this run, because another table still refers to some. */
  readonly keepsRemoved?: boolean;
  readonly purpose?: Purpose;
  /** The one table to run, of a job that reads many. */
  readonly table?: string;
  readonly replay?: Replay;
  /** The schemas of sources that are not to be asked for theirs. */
  readonly discovered?: ReadonlyMap<string, Schema>;
  /** A run with these parameters and this purpose that has succeeded since then is not repeated. */
  readonly doneSince?: string;
  /** What stages see of `context.run`, in place of the run's own: for runs whose outputs are compared. */
  readonly stamp?: { readonly id?: string; readonly startedAt?: string };
  /** `jdf copy` asks, so a refusal names its options. Its only parameter stands for its source. */
  readonly isCopy?: boolean;
  /** No rule about a whole data set is judged. */
  readonly skipsDataSetRules?: boolean;
  /** Makes it a run on the cluster, which is only begun here. */
  countTasks?(plan: Plan, sources: Frozen['sources']): Frozen['tasks'];
  /** The trigger event that the run serves. One that a run has served already is not repeated. */
  readonly triggerEvent?: string;
  /** Changes the job once it is loaded, as to keep its state in another folder. */
  adaptJob?(job: Job): Job;
  /** Changes the plan before each use, as to swap its sources or sinks. */
  adaptPlan?<P extends DraftPlan>(plan: P): P;
  /** Called once the job has passed offline validation, with what that found. */
  onValid?(plan: DraftPlan, problems: readonly Problem[]): void;
  /** Called after a commit of an unbounded job that had rejects, with the counts of the last `rejects.window`. */
  onRejects?(recent: RunResult): Promise<void>;
  /** Called after each commit of an unbounded run. */
  onCommit?(): void;
}

export const INTERRUPTED: Fault = {
  kind: 'interrupted',
  message: 'the run was interrupted',
  hint: 'submit the job again to resume it',
};

export const timedOut = (timeoutMs: number): Fault => ({
  kind: 'passing',
  message: `the run exceeded job.timeout (${timeoutMs} ms)`,
  hint: 'submit it again to resume it, or raise job.timeout',
});

/** The run's own signal: the caller's interrupt, or `job.timeout`. */
export function watchForEnd(
  { settings: { timeoutMs } }: Job,
  interrupt: AbortSignal | undefined,
): { signal: AbortSignal; stop(): void } {
  const controller = new AbortController();
  const end = (fault: Fault): void => controller.abort(new FaultError(fault));
  const onInterrupt = (): void =>
    end(interrupt!.reason instanceof FaultError ? toFault(interrupt!.reason) : INTERRUPTED);
  const cancelTimer = timeoutMs === undefined ? undefined : after(timeoutMs, () => end(timedOut(timeoutMs)));
  if (interrupt?.aborted) onInterrupt();
  interrupt?.addEventListener('abort', onInterrupt);
  return {
    signal: controller.signal,
    stop() {
      cancelTimer?.();
      interrupt?.removeEventListener('abort', onInterrupt);
    },
  };
}
