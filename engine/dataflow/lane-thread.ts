// This imports nothing of jdf, because the command starts a thread before it has loaded itself.
import { Worker } from 'node:worker_threads';

/** Room for a chunk's rows to die young. More costs memory and gains nothing. */
const YOUNG_HEAP_MB = 48;
const BASE_HEAP_MB = 192;

/** A flag such as `--cpu-prof`, or the value after one such as `--cpu-prof-dir`. */
const isForProfiling = (word: string, index: number, words: readonly string[]): boolean =>
  word.startsWith('--cpu-prof') || /^--cpu-prof-\w+$/.test(words[index - 1] ?? '');

export interface LaneSettings {
  /** The worker's entry file. */
  readonly file: string;
  /** `job.memory`. A lane whose heap passes it by far has an operator that keeps what it shouldn't. */
  readonly memory: number;
}

export function startThread({ file, memory }: LaneSettings): Worker {
  return new Worker(file, {
    // Of the host's own flags, such as a test runner's loaders, only profiling applies to a lane.
    execArgv: process.execArgv.filter(isForProfiling),
    resourceLimits: {
      maxYoungGenerationSizeMb: YOUNG_HEAP_MB,
      maxOldGenerationSizeMb: BASE_HEAP_MB + Math.ceil(memory / 2 ** 20),
    },
  });
}
