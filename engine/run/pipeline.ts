import { ImmediateWriter } from '../commit/write-at-once.js';
import { abortable, within } from '../dataflow/abort.js';
import { createDataflow } from '../dataflow/dataflow.js';
import type { Dataflow, DataflowSettings } from '../dataflow/dataflow.js';
import { LanePool } from '../dataflow/lane-pool.js';
import type { Lane } from '../dataflow/lane.js';
import { buildProgram } from '../dataflow/program.js';
import type { ProgramSettings } from '../dataflow/program.js';
import { startDataflow } from '../dataflow/run-chain.js';
import type { RunState } from '../dataflow/run-state.js';
import { FaultError } from '../fault.js';
import { isResumable, isUnbounded, stagesOf } from '../plan/plan.js';
import type { Plan } from '../plan/plan.js';
import { buildTopology, shareResources } from '../plan/topology.js';
import type { Producer, Resources, Topology } from '../plan/topology.js';
import { inspected } from '../store/records/frozen.js';
import type { Frozen } from '../store/records/frozen.js';
import type { Call, Outcome } from '../worker/protocol.js';
import type { Attempt } from './run.js';

/** Keeps one lane booted ahead of its first use. */
export class LaneSupply {
  readonly #start: () => Lane;
  #spare: Lane | undefined;

  constructor(start: () => Lane) {
    this.#start = start;
    this.#spare = start();
  }

  take(): Lane {
    const lane = this.#spare ?? this.#start();
    this.#spare = undefined;
    return lane;
  }

  async close(): Promise<void> {
    await this.#spare?.stop();
  }
}

const WIND_DOWN_MS = 450;

type Folders = Pick<ProgramSettings, 'staging' | 'broadcasts' | 'partitions'>;

/** The lanes of one attempt, with the plan's program loaded. Rows pass through them once, or once for each commit. */
export class Pipeline {
  readonly plan: Plan;
  readonly frozen: Frozen;
  readonly topology: Topology;
  readonly lanes: LanePool;
  readonly #attempt: Attempt;
  readonly #resources: Resources;
  #tasks: Promise<unknown>[] = [];

  private constructor(attempt: Attempt, plan: Plan, frozen: Frozen, folders: Folders) {
    const { run, signal, fail } = (this.#attempt = attempt);
    this.plan = plan;
    this.frozen = frozen;
    this.topology = buildTopology(plan);
    this.#resources = shareResources(plan, this.topology);
    const targets = new Map(frozen.sinks.map(({ stage, target }) => [stage, target]));
    const settings = {
      ...folders,
      run: run.stamp,
      targets,
      keepExisting: run.keepExisting,
      mayObserve: canReadAgain(plan, frozen),
    };
    this.lanes = new LanePool({
      size: this.#resources.lanes,
      program: buildProgram(plan, this.topology, this.#resources, settings),
      timeouts: new Map(
        plan.job.stages.flatMap(({ id, timeoutMs }) => (timeoutMs === undefined ? [] : [[id, timeoutMs] as const])),
      ),
      listener: { message: (message) => run.log.write(message), lost: (fault) => fail(new FaultError(fault)) },
      signal,
      source: run.lanes,
    });
  }

  /** `action` ends by having the lanes tear down. After a failure, that is done here. */
  static async use<T>(
    attempt: Attempt,
    plan: Plan,
    frozen: Frozen,
    folders: Folders,
    action: (pipeline: Pipeline) => Promise<T>,
  ): Promise<T> {
    const pipeline = new Pipeline(attempt, plan, frozen, folders);
    try {
      const result = await action(pipeline);
      attempt.waitFor(pipeline.lanes.release());
      return result;
    } catch (error) {
      attempt.fail(error);
      const ended = within<unknown>(Promise.allSettled(pipeline.#tasks), WIND_DOWN_MS, () => []);
      await Promise.all([ended, pipeline.lanes.stop()]);
      throw attempt.signal.reason;
    }
  }

  /** By sink, for those that write at once. */
  async writers(state: RunState): Promise<Map<string, ImmediateWriter>> {
    const { sessions } = this.#attempt;
    const writers = new Map<string, ImmediateWriter>();
    for (const sink of stagesOf(this.plan, 'sink').filter(({ traits }) => traits.delivery === 'immediate')) {
      const session = await sessions.sink(sink, sink.output, inspected(this.frozen, sink.id)?.target);
      writers.set(sink.id, new ImmediateWriter(sink, session, state, sessions.meter));
    }
    return writers;
  }

  /** Starts these producers, and all below them. `drained` settles once their rows are staged or written. */
  start(
    producers: readonly Producer[],
    writers: Iterable<ImmediateWriter>,
    settings: Pick<DataflowSettings, 'state' | 'splits' | 'stream' | 'share' | 'enforcesBudget'>,
  ): { flow: Dataflow; drained: Promise<unknown> } {
    const { run, sessions, signal, fail } = this.#attempt;
    const flow = createDataflow({
      ...settings,
      topology: { chains: this.topology.chains, producers },
      plan: this.plan,
      resources: this.#resources,
      lanes: this.lanes,
      retries: run.retries,
      writers: new Map(Array.from(writers, (writer) => [writer.spool, writer.write.bind(writer)])),
      sessions,
      fail,
    });
    this.#tasks = startDataflow(flow);
    return { flow, drained: abortable(Promise.all(this.#tasks), signal) };
  }

  callLanes(call: Call): Promise<Outcome[]> {
    return abortable(this.lanes.callAll(call), this.#attempt.signal);
  }
}

/** Whether a run, or a stream's commit, can be dropped at its end and made again, with nobody the wiser. */
function canReadAgain(plan: Plan, { tasks }: Frozen): boolean {
  if (isUnbounded(plan)) return stagesOf(plan, 'source').every(({ traits }) => traits.repeatable !== false);
  return !tasks && isResumable(plan);
}
