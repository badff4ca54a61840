import { constants } from 'node:os';
import { agree, EXIT_CODES, lastLoad, lockName, OPEN, paramsText, toFault } from '../../engine/index.js';
import type { RunResult, TriggerEvent, TriggerEventChange } from '../../engine/index.js';
import type { ChildResult } from '../children.js';
import type { Serving } from '../http-server.js';
import { describeEvent } from './served-job.js';
import type { ServedJob } from './served-job.js';

/** How far down a queue it looks for trigger events that needn't wait. */
const LOOK_AHEAD = 50;

export interface Outcome {
  readonly exitCode: number;
  readonly error?: string;
  /** The server ended it, because it is stopping. */
  readonly wasStopped?: boolean;
}

function endOf(exitCode: number): string {
  const signal = Object.entries(constants.signals).find(([, number]) => 128 + number === exitCode)?.[0];
  if (signal === undefined) return `it ended with code ${exitCode}`;
  return `it was killed by ${signal}${signal === 'SIGKILL' ? ', as happens when the machine runs out of memory' : ''}`;
}

/** The result of `--json` is the last line of stdout, unless a sink has that. */
function errorOf({ exitCode, stdout, stderr }: ChildResult): string {
  const line = stdout.split('\n').at(-1)!;
  const { error, problems }: Partial<RunResult> = line.startsWith('{"run_id"') ? JSON.parse(line) : {};
  const message = error?.message ?? /^error: (.*)/m.exec(stderr)?.[1] ?? endOf(exitCode);
  const first = problems?.find(({ severity }) => severity === 'error');
  return first ? `${message}; ${first.file}:${first.line}:${first.column}: ${first.message}` : message;
}

/** What becomes of a trigger event whose run has ended. */
export function changeAfter({ attempts: before, retry }: TriggerEvent, outcome: Outcome): TriggerEventChange {
  const { exitCode, error, wasStopped } = outcome;
  const isTransient = exitCode === EXIT_CODES.passing || exitCode > 128;
  if (isTransient && wasStopped) return { status: 'queued', exitCode };
  const attempts = before + 1;
  if (exitCode === 0) return { status: 'succeeded', attempts, exitCode };
  if (!isTransient || attempts >= retry.maxAttempts) return { status: 'failed', attempts, exitCode, error };
  const wait = retry.backoffMs[before] ?? retry.backoffMs.at(-1)!;
  return { status: 'queued', attempts, exitCode, error, dueAt: new Date(Date.now() + wait).toISOString() };
}

/** Runs the trigger events that are due. */
export class Dispatcher {
  readonly #serving: Serving;
  readonly #maxRuns: number;
  readonly #onEnd: (event: TriggerEvent) => void;
  /** The events of which the log has said that they wait for another job. */
  readonly #waiting = new Set<string>();
  readonly #active = new Map<string, { readonly event: TriggerEvent; readonly done: Promise<void> }>();

  /** `onEnd` gets the event as it is after its run. */
  constructor(serving: Serving, maxRuns: number, onEnd: (event: TriggerEvent) => void) {
    this.#serving = serving;
    this.#maxRuns = maxRuns;
    this.#onEnd = onEnd;
  }

  get running(): TriggerEvent[] {
    return [...this.#active.values()].map(({ event }) => event);
  }

  /** Starts what can be started, oldest first. Calls must not overlap. */
  async dispatch(jobs: readonly ServedJob[]): Promise<void> {
    const { store, stopping } = this.#serving;
    const now = new Date().toISOString();
    // Taken first: one that ends during the reading below is no orphan.
    const wereActive = new Set(this.#active.keys());
    const ready: [TriggerEvent, ServedJob][] = [];
    for (const served of jobs)
      for (const [place, event] of (await store.triggerEvents.open(served.job.name, LOOK_AHEAD)).entries())
        if ((place === 0 || event.parallel) && event.dueAt <= now && !wereActive.has(event.id))
          ready.push([event, served]);

    for (const [event, served] of ready.toSorted(([a], [b]) => Date.parse(a.firedAt) - Date.parse(b.firedAt))) {
      if (this.#active.size >= this.#maxRuns || stopping.aborted) return;
      if (await this.#isBlocked(event)) continue;
      const unmet = event.status === 'queued' ? await this.#unmetNeed(event, served) : undefined;
      if (unmet?.hasFailed) {
        const change = { status: 'skipped', error: `${unmet.name} did not succeed` } as const;
        if (await store.triggerEvents.update(event.id, OPEN, change)) this.#onEnd({ ...event, ...change });
      }
      if (unmet) continue;
      const outcome = event.status === 'running' ? await this.#outcomeOfOrphan(event) : undefined;
      if (outcome) await this.#settle(event, outcome);
      else if (await store.triggerEvents.update(event.id, OPEN, { status: 'running' }))
        this.#active.set(event.id, { event, done: this.#run(event, served) });
    }
  }

  /** The first job that the event has to wait for, or that has failed for its parameters. */
  async #unmetNeed(
    { id, params }: TriggerEvent,
    served: ServedJob,
  ): Promise<{ name: string; hasFailed: boolean } | undefined> {
    const { store } = this.#serving;
    for (const name of served.job.needs ?? []) {
      const isSame = (other: TriggerEvent): boolean => agree(params, other.params);
      const isDue = (await store.triggerEvents.open(name, LOOK_AHEAD)).some(isSame);
      const [load, last] = [
        await lastLoad(store, name, params),
        (await store.triggerEvents.ended(name, LOOK_AHEAD)).find(isSame),
      ];
      // A job that fails before it has a run leaves only its event.
      const isUnstarted = last?.status === 'failed' || (last?.status === 'skipped' && last.error !== undefined);
      const isNewer =
        isUnstarted &&
        !(await store.runs.find({ job: name, statuses: ['succeeded'], limit: 1 })).some(
          ({ startedAt }) => startedAt > last.firedAt,
        );
      const hasFailed =
        !isDue && (load?.status === 'failed' || (isUnstarted && (isNewer || load?.status !== 'succeeded')));
      if (!isDue && !hasFailed && load?.status === 'succeeded') continue;
      if (!hasFailed && !this.#waiting.has(id) && this.#waiting.add(id)) served.log(`waiting for ${name}`);
      return { name, hasFailed };
    }
    this.#waiting.delete(id);
    return undefined;
  }

  /** Whether another process is where its run would be: one started by hand, or one that outlived its server. */
  async #isBlocked({ id, job, params }: TriggerEvent): Promise<boolean> {
    const { store } = this.#serving;
    if (this.running.some((other) => other.job === job && paramsText(other.params) === paramsText(params))) return true;
    const own = await store.runs.find({ triggerEvent: id, statuses: ['running', 'publishing'] });
    const key = { job, table: undefined, params, purpose: 'run' } as const;
    for (const name of [lockName.job(key), ...[key, ...own].map(lockName.run)])
      if (await store.isLocked(name)) return true;
    return false;
  }

  /** How its run ended while no server looked on. Undefined if there may be more to do. */
  async #outcomeOfOrphan({ id }: TriggerEvent): Promise<Outcome | undefined> {
    const [last] = await this.#serving.store.runs.find({ triggerEvent: id, table: undefined, limit: 1 });
    if (last?.status === 'succeeded') return { exitCode: 0 };
    const result = last?.status === 'failed' ? last.result : undefined;
    return result && { exitCode: result.exitCode, error: result.error?.message };
  }

  async #settle(event: TriggerEvent, outcome: Outcome): Promise<void> {
    const change = changeAfter(event, outcome);
    await this.#serving.store.triggerEvents.update(event.id, ['running'], change);
    this.#active.delete(event.id);
    this.#onEnd({ ...event, error: undefined, ...change });
  }

  async #launch(args: readonly string[], label: string): Promise<Outcome> {
    const { children, stopping } = this.#serving;
    if (stopping.aborted) return { exitCode: EXIT_CODES.interrupted, wasStopped: true };
    const result = await children.run(args, label);
    const { exitCode } = result;
    return { exitCode, error: exitCode ? errorOf(result) : undefined, wasStopped: stopping.aborted };
  }

  async #run(event: TriggerEvent, served: ServedJob): Promise<void> {
    served.log(`starting ${describeEvent(event)}`);
    try {
      await this.#settle(event, await this.#launch(served.job.command(event), event.job));
    } catch (error) {
      // It stays `running`, and is taken up as after a crash.
      served.log(`the end of ${describeEvent(event)} was not recorded: ${toFault(error).message}`);
      this.#active.delete(event.id);
    }
  }

  async idle(): Promise<void> {
    await Promise.all([...this.#active.values()].map(({ done }) => done));
  }
}
