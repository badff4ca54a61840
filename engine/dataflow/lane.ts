import type { Worker } from 'node:worker_threads';
import type { Fault } from '../fault.js';
import { ACTIVITY } from '../worker/protocol.js';
import type { Call, LaneMessage, Program, Reply, Request } from '../worker/protocol.js';
import { createSlot, intoSlot, outOfSlot, slotFor, withPackets } from '../worker/slots.js';
import { startThread } from './lane-thread.js';
import type { LaneSettings } from './lane-thread.js';

/** One call runs while the next waits in the worker, so a lane never idles through a round trip. */
export const CALLS_PER_LANE = 2;
const WATCH_INTERVAL_MS = 50;

export interface LaneListener {
  message(message: LaneMessage): void;
  /** The worker is gone, with all that it held. */
  lost(fault: Fault): void;
}

function describeDeath(error: unknown): Pick<Fault, 'message' | 'hint' | 'stack'> {
  const { message = String(error), code, stack } = (error ?? {}) as NodeJS.ErrnoException;
  if (code === 'ERR_WORKER_OUT_OF_MEMORY') {
    return {
      message: 'its worker thread ran out of memory',
      hint: 'raise job.memory or lower batch_size; an operator must not keep rows between batches',
    };
  }
  return {
    message: `its worker thread crashed: ${message}`,
    hint: 'await every promise that the operator starts',
    stack,
  };
}

/** One worker thread, which answers its calls in order. */
export class Lane {
  readonly #worker: Worker;
  readonly #unanswered: ((reply: Reply) => void)[] = [];
  readonly #activity = new Int32Array(new SharedArrayBuffer(8)).fill(-1);
  readonly #slots = Array.from({ length: CALLS_PER_LANE }, createSlot);
  #stages: readonly string[] = [];
  #listener: LaneListener | undefined;
  #watch: NodeJS.Timeout | undefined;
  #death: Fault | undefined;
  /** Calls under way or promised. */
  load = 0;

  /** Starts the thread at once, so that it boots while the job is planned. */
  constructor(settings: LaneSettings, thread = startThread(settings)) {
    this.#worker = thread;
    this.#worker.on('message', (message: Reply | LaneMessage) =>
      'level' in message ? this.#listener?.message(message) : this.#unanswered.shift()?.(message),
    );
    this.#worker.on('error', (error: unknown) => this.#die({ kind: 'permanent', ...describeDeath(error) }));
    this.#worker.on('exit', (code) => {
      const hint = 'an operator must throw, not call process.exit';
      this.#die({ kind: 'permanent', message: `its worker thread exited with code ${code}`, hint });
    });
  }

  /** `timeouts` are by stage, for one batch. */
  async start(program: Program, timeouts: ReadonlyMap<string, number>, listener: LaneListener): Promise<Reply> {
    this.#stages = [...program.stages.keys()];
    this.#listener = listener;
    const reply = await this.call({ type: 'load', program, activity: this.#activity });
    if (timeouts.size > 0 && this.#death === undefined) this.#watchFor(timeouts);
    return reply;
  }

  /** The stage that it is in at this moment. */
  get stage(): string | undefined {
    return this.#stages[Atomics.load(this.#activity, ACTIVITY.stage)];
  }

  #watchFor(timeouts: ReadonlyMap<string, number>): void {
    let [tick, since] = [-1, 0];
    this.#watch = setInterval(() => {
      const current = Atomics.load(this.#activity, ACTIVITY.tick);
      if (current !== tick) [tick, since] = [current, performance.now()];
      const limit = timeouts.get(this.stage ?? '');
      if (limit === undefined || performance.now() - since <= limit) return;
      this.#die({
        kind: 'passing',
        message: `one batch exceeded the stage's timeout of ${limit} ms`,
        hint: 'raise timeout, lower batch_size, or look for an endless loop',
      });
    }, WATCH_INTERVAL_MS);
  }

  #die(fault: Fault): void {
    if (this.#death !== undefined) return;
    this.#death = { ...fault, stage: this.stage };
    this.#listener?.lost(this.#death);
    void this.stop();
  }

  /** Never rejects. A packet is copied before this returns. */
  call(call: Call): Promise<Reply> {
    return new Promise((resolve) => {
      if (this.#death) return resolve({ fault: this.#death, changedState: true });
      const free = this.#slots.pop();
      const slot = free && call.type === 'chain' ? slotFor(free, call.packet) : free;
      this.#unanswered.push((reply) => {
        resolve('outcome' in reply ? { outcome: withPackets(reply.outcome, outOfSlot) } : reply);
        if (slot) this.#slots.push(slot);
      });
      try {
        const posted = call.type === 'chain' ? { ...call, packet: intoSlot(slot)(call.packet) } : call;
        this.#worker.postMessage({ call: posted, slot } satisfies Request);
      } catch (error) {
        this.#die({ kind: 'permanent', ...describeDeath(error) });
      }
    });
  }

  get isAlive(): boolean {
    return this.#death === undefined;
  }

  /** Parts it from its run, so that it can `start` another program. */
  detach(): void {
    clearInterval(this.#watch);
    this.#listener = undefined;
  }

  /** Ends the thread, wherever it is. */
  async stop(): Promise<void> {
    const fault = (this.#death ??= { kind: 'interrupted', message: 'the lane was stopped' });
    clearInterval(this.#watch);
    for (const resolve of this.#unanswered.splice(0)) resolve({ fault, changedState: true });
    await this.#worker.terminate();
  }
}
