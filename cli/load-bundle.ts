// Loads jdf's one bundle with V8's code cache, which halves the time to start. Node 20 has no such cache of its own.
import { createHash, randomUUID } from 'node:crypto';
import { mkdirSync, readFileSync, renameSync, writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { homedir } from 'node:os';
import { dirname, join } from 'node:path';
import { Script } from 'node:vm';
import { isMainThread } from 'node:worker_threads';
import { crc32 } from 'node:zlib';
import { startEarlyThread } from './early-thread.js';
import type { ClaimThread } from './early-thread.js';

/** The default export of a program's or a thread's entry. A thread calls `keepCompiled` once it has done its usual work. */
export type Main = (keepCompiled: () => void, claimThread?: ClaimThread) => unknown;

type Entries = Readonly<Record<string, () => { readonly default?: Main }>>;

const require = createRequire(import.meta.url);
const CHECKSUM_BYTES = 4;
const SNAPSHOT_EVERY_MS = 500;
let entries: Entries | undefined;
let keepCompiled = (): void => undefined;

/** A cache that can't be read or written only costs time. */
function ifPossible<T>(action: () => T): T | undefined {
  try {
    return action();
  } catch {
    return undefined;
  }
}

/** Each `use` has its own cache, with the functions that it has called. */
function loadBundle(use: string): Entries {
  const filename = require.resolve('#bundle');
  const source = readFileSync(filename);
  const key = createHash('sha256').update(`${filename} ${process.version} ${use}`).digest('hex').slice(0, 32);
  const file = (): string => join(process.env.XDG_CACHE_HOME ?? join(homedir(), '.cache'), 'jdf', 'code', key);
  // V8 checks neither that a cache is whole nor that it was made from this source.
  const sourceChecksum = crc32(source);
  const cachedData = ifPossible(() => {
    const kept = readFileSync(file());
    const data = kept.subarray(CHECKSUM_BYTES);
    return kept.readUInt32LE() === crc32(data, sourceChecksum) ? data : undefined;
  });
  const script = new Script(source.toString('latin1'), { filename, cachedData });

  let isKept = cachedData !== undefined && !script.cachedDataRejected;
  // In a long run V8 discards the code that only the start used, which is the code worth keeping.
  let fullest: Buffer = Buffer.alloc(0);
  /** Says whether the code has grown. */
  function snapshot(): boolean {
    const [before, data] = [fullest, script.createCachedData()];
    if (data.length > before.length) fullest = data;
    return fullest !== before;
  }
  const watch = setInterval(() => (isKept || !snapshot()) && clearInterval(watch), SNAPSHOT_EVERY_MS).unref();
  keepCompiled = () =>
    ifPossible(() => {
      if (isKept) return;
      isKept = true;
      mkdirSync(dirname(file()), { recursive: true, mode: 0o700 });
      snapshot();
      const kept = Buffer.concat([Buffer.alloc(CHECKSUM_BYTES), fullest]);
      kept.writeUInt32LE(crc32(kept.subarray(CHECKSUM_BYTES), sourceChecksum));
      const temporary = `${file()}.${randomUUID()}`;
      writeFileSync(temporary, kept);
      renameSync(temporary, file());
    });
  if (isMainThread && !isKept) process.once('exit', (code) => code === 0 && keepCompiled());
  return (script.runInThisContext() as (require: NodeJS.Require, url: string) => Entries)(require, import.meta.url);
}

/** Gives an entry's exports, and runs its `Main` if it has one. */
export function start(entry: string, use = isMainThread ? entry : 'thread'): unknown {
  const submits = entry === 'jdf' && use === 'submit';
  const claimThread = submits ? startEarlyThread(require.resolve('#threads/lane.thread')) : undefined;
  const exports = (entries ??= loadBundle(use))[entry]!();
  exports.default?.(keepCompiled, claimThread);
  return exports;
}
