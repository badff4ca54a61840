import type { RunScope, StoredRun } from '../commit/phases.js';
import type { Project } from '../config/job.js';
import { within } from '../dataflow/abort.js';
import type { Dataflow } from '../dataflow/dataflow.js';
import type { Retries } from '../dataflow/retries.js';
import type { LogEntry, Meter } from '../dataflow/run-log.js';
import { toFault } from '../fault.js';
import type { Fault } from '../fault.js';
import type { DraftPlan } from '../plan/plan.js';
import { increase } from '../store/records/counts.js';
import type { Counts } from '../store/records/counts.js';
import type { Ledger } from '../store/records/ledger.js';
import type { RunProfile, Step } from '../store/records/profile.js';
import type { RunResult } from '../store/records/run-record.js';
import type { RunExport } from './otel/run-export.js';
import { graphOf, ownerOf, Profiler, UsualInput } from './profiler.js';
import { now } from './stage-clocks.js';

/** What telemetry sees of a run. */
export interface MeasuredRun extends Pick<RunScope, 'id' | 'key' | 'job' | 'store' | 'log'> {
  readonly request: Observers;
  readonly signal: AbortSignal;
  readonly stored: StoredRun | undefined;
  readonly ledger: Ledger;
  readonly unpublished: Ledger | undefined;
  readonly retries: Retries;
  readonly since: number;
  result(stages: readonly string[], fault: Fault | undefined): RunResult;
}

export interface Observers {
  readonly env?: NodeJS.ProcessEnv;
  readonly traceparent?: string;
  /** Called twice a second while a run lasts. */
  onProgress?(
    profile: RunProfile,
    run: { readonly runId: string; readonly job: string; readonly table: string | undefined },
  ): void;
}

/** Where every copy of @opentelemetry/api in the process keeps the providers that were registered. */
const PROVIDERS = Symbol.for('opentelemetry.js.api.1');

/** The OpenTelemetry side, where someone has registered a provider. Otherwise a job doesn't even load the API. */
export async function loadExport({ telemetry }: Project): Promise<typeof import('./otel/run-export.js') | undefined> {
  return PROVIDERS in globalThis && telemetry !== 'off' ? import('./otel/run-export.js') : undefined;
}

export const endOpenRuns = async (): Promise<void> => (await import('./otel/run-export.js')).endOpenRuns();

const REPORT_MS = 500;
/** In reports. */
const EVERY = { save: 2, lookUp: 20 };
const LAST_SAVE_MS = 1000;
const DATE_OR_INSTANT = /^\d{4}-\d\d-\d\d(?:$|[T ].*(?:Z|[+-]\d\d:\d\d)$)/;

/**
 * Measures one run between `open` and `end`, for the state store, for `onProgress` and for OpenTelemetry.
 * A state store that fails it costs the run its profile, and nothing else.
 */
export class Monitor implements Meter {
  readonly #run: MeasuredRun;
  #profiler: Profiler | undefined;
  #export: RunExport | undefined;
  #timer: NodeJS.Timeout | undefined;
  #reports = 0;
  #saving: Promise<void> | undefined;

  constructor(run: MeasuredRun) {
    this.#run = run;
  }

  /** The W3C context of the run's span, where it has one. */
  get traceparent(): string | undefined {
    return this.#export?.spans.traceparent;
  }

  async open(plan: DraftPlan | undefined): Promise<void> {
    const { key, store } = this.#run;
    const exporting = await loadExport(this.#run.job.project);
    const profiler = (this.#profiler = new Profiler(this.#run, plan));
    this.#export = exporting && new exporting.RunExport(this.#run, profiler);
    if (!profiler.unbounded) profiler.usual = await UsualInput.load(store.runs, key).catch(() => undefined);
    // The first profile is where the rates start from.
    profiler.profile({ ended: false });
    this.#timer = setInterval(() => this.#report(), REPORT_MS).unref();
  }

  /** Call once the run has been taken over: its times and its timeline go on. */
  async resume(): Promise<void> {
    const earlier = this.#profiler && (await this.#run.stored?.loadProfile().catch(() => undefined));
    if (earlier) this.#profiler!.continueFrom(earlier);
    this.#export?.metrics.continueFrom(earlier);
  }

  /** Call when the stages are no longer those of the plan that it was opened with. */
  replan(plan: DraftPlan): void {
    this.#profiler?.follow(graphOf(plan));
  }

  watch(flow: Dataflow): void {
    this.#profiler?.watch(flow);
  }

  working<T>(stage: string, action: () => Promise<T>): Promise<T> {
    return this.#profiler?.clocks.working(stage, action) ?? action();
  }

  settled(counts: ReadonlyMap<string, Counts>): void {
    for (const [stage, { rowsIn, rowsOut, busyMs }] of counts) {
      if (rowsIn + rowsOut === 0 || ownerOf(stage) !== stage) continue;
      this.#profiler?.clocks.justWorked(stage, busyMs);
      this.#export?.metrics.batchTook(stage, busyMs);
    }
  }

  async step<T>(about: Pick<Step, 'kind' | 'stage' | 'detail'>, action: () => Promise<T>): Promise<T> {
    const profiler = this.#profiler;
    if (!profiler) return action();
    const { secrets } = this.#run.job;
    const { kind } = about;
    // The timeline is stored and shown too, so it holds no secret.
    const [stage, detail] = [about.stage && ownerOf(about.stage), about.detail && secrets.redact(about.detail)];
    const step: Step = { kind, stage, detail, startedAt: Math.round(now()) };
    if (kind === 'retry') increase(profiler.failures, stage!, 1);
    if (kind === 'prepare') profiler.drained();
    profiler.timeline.add(step);
    const endSpan = this.#export?.spans.step(step);
    let failure: Fault | undefined;
    try {
      // A split also waits for the stages below it, so its source's work is timed read by read.
      return await (stage === undefined || kind === 'split' ? action() : this.working(stage, action));
    } catch (error) {
      const fault = toFault(error, stage);
      // One stage's failure cuts the other stages' steps short, which is no failure of theirs.
      if ((stage === undefined || fault.stage === stage) && fault.kind !== 'interrupted') failure = fault;
      throw error;
    } finally {
      Object.assign(step, { error: failure && secrets.redact(failure.message), endedAt: Math.round(now()) });
      endSpan?.(failure);
    }
  }

  /** What ties a line of the log to its run and its span. */
  identify(stage: string | undefined): Pick<LogEntry, 'runId' | 'traceId' | 'spanId'> {
    return { runId: this.#run.id, ...this.#export?.spans.idsOf(stage) };
  }

  /** What a result says beyond the ledger. Only a whole input is compared with earlier ones. */
  findings({ succeeded }: { succeeded: boolean }): Pick<RunResult, 'bottleneck' | 'unusualInputs' | 'traceId'> {
    if (!this.#profiler || !this.#run.stored) return {};
    const { usual } = this.#profiler;
    const { bottleneck, stages } = this.#profiler.profile({ ended: true });
    const sources = succeeded ? stages.filter(({ kind }) => kind === 'source') : [];
    const unusualInputs = sources.flatMap(({ id, rowsIn }) => usual?.judge(id, rowsIn) ?? []);
    return {
      // A run that fails at once was held up by nothing.
      ...(bottleneck && (succeeded || stages.some(({ activeMs }) => activeMs >= 1000)) && { bottleneck }),
      ...(unusualInputs.length > 0 && { unusualInputs }),
      ...(this.traceparent && { traceId: this.#export!.spans.idsOf(undefined)!.traceId }),
    };
  }

  #profile(ended: boolean): RunProfile {
    return { ...this.#profiler!.profile({ ended }), traceparent: this.traceparent };
  }

  async #lookUp(): Promise<void> {
    const { store, key } = this.#run;
    const times = (await store.positions.list(key.job, key))
      .filter(({ watermark }) => DATE_OR_INSTANT.test(watermark?.value ?? ''))
      .map(({ stage, watermark }) => [stage, Date.parse(watermark!.value)] as const);
    this.#profiler!.watermarks = new Map(times.filter(([, time]) => Number.isFinite(time)));
    this.#export?.metrics.backlogIs(await store.letterSets.count(key.job));
  }

  #report(): void {
    const { request, key, id } = this.#run;
    const profile = this.#profile(false);
    const count = this.#reports++;
    if (this.#run.stored) this.#export?.metrics.report(profile);
    if (count % EVERY.save === 0) {
      this.#saving ??= Promise.resolve(this.#run.stored?.saveProfile(profile))
        .then(() => (count % EVERY.lookUp === 0 ? this.#lookUp() : undefined))
        .catch(() => undefined)
        .finally(() => (this.#saving = undefined));
    }
    request.onProgress?.(profile, { runId: id, job: key.job, table: key.table });
  }

  /** Gives `result` back. `part` names this process's part of a run that goes on elsewhere. */
  async end(result: RunResult, part?: string): Promise<RunResult> {
    const profiler = this.#profiler;
    if (!profiler) return result;
    clearInterval(this.#timer);
    profiler.clocks.stop();
    const { error, runId } = result;
    if (error?.stage !== undefined && error.kind !== 'interrupted' && runId === this.#run.id)
      increase(profiler.failures, ownerOf(error.stage), 1);
    // The bottleneck has one figure, wherever it is shown.
    const profile = (): RunProfile => ({ ...this.#profile(part === undefined), bottleneck: result.bottleneck });
    const last = async (): Promise<void> => {
      await this.#saving;
      await this.#lookUp();
      await this.#run.stored?.saveProfile(profile());
    };
    await within(last(), LAST_SAVE_MS, () => undefined).catch(() => undefined);
    this.#export?.end(profile(), result, part);
    return result;
  }
}
