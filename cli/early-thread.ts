// A lane takes as long to boot as jdf takes to load itself and read a job, so `submit` does both at once.
import type { Worker } from 'node:worker_threads';
import { startThread } from '../engine/index.js';

/** The default of `job.memory`. */
const USUAL_MEMORY = 2 ** 30;
/** By then the command has turned out to run no job in this process. */
const UNCLAIMED_MS = 3000;

/** Gives the thread, at most once, and only if a new one for this `job.memory` would be the same. */
export type ClaimThread = (memory: number) => Worker | undefined;

export function startEarlyThread(file: string): ClaimThread {
  const environment = JSON.stringify(process.env);
  let thread: Worker | undefined = startThread({ file, memory: USUAL_MEMORY });
  function drop(): undefined {
    void thread?.terminate();
    thread = undefined;
  }
  thread.on('error', drop).on('exit', drop);
  setTimeout(drop, UNCLAIMED_MS).unref();
  return (memory) => {
    if (memory !== USUAL_MEMORY || environment !== JSON.stringify(process.env)) return drop();
    const claimed = thread;
    thread = undefined;
    return claimed;
  };
}
