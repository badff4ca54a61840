import { constants, lstatSync, readdirSync, readFileSync, readlinkSync, realpathSync, statSync } from 'node:fs';
import type { Dirent } from 'node:fs';
import { chmod, mkdir, open, readdir, realpath, rename, rm, rmdir, stat, writeFile } from 'node:fs/promises';
import type { FileHandle, FileReadResult } from 'node:fs/promises';
import { dirname, resolve } from 'node:path';
import { Readable } from 'node:stream';
import { json } from 'node:stream/consumers';
import { setImmediate } from 'node:timers/promises';
import { disposable, JdfError } from '../../sdk/index.js';
import { writeAtomically } from './transport.js';
import type { FileEntry, ListOptions, Transport } from './transport.js';
import { walkGlob } from './walk.js';
import type { FolderItem, Folders, LinkTarget } from './walk.js';

/** Processes come and go, and those of other users are closed to this one. */
function orElse<T>(look: () => T, fallback: T): T {
  try {
    return look();
  } catch {
    return fallback;
  }
}

/** Tells whether some process has a file open for writing. Only Linux says so. */
function openForWriting(): (file: string) => boolean {
  const written = new Set<string>();
  for (const pid of orElse(() => readdirSync('/proc'), []).filter((name) => /^\d+$/.test(name))) {
    for (const descriptor of orElse(() => readdirSync(`/proc/${pid}/fd`), [])) {
      const link = `/proc/${pid}/fd/${descriptor}`;
      orElse(() => lstatSync(link).mode & constants.S_IWUSR && written.add(readlinkSync(link)), 0);
    }
  }
  return (file) => written.has(orElse(() => realpathSync.native(file), file));
}

const READ_SIZE = 512 * 1024;
const LONGEST_TURN_MS = 10;

let turnEndsAt = 0;

/** For a call that is cheaper than a trip to the thread pool. A long row of them still lets timers and signals through. */
async function atOnce<T>(call: () => T): Promise<T> {
  if (performance.now() > turnEndsAt) {
    await setImmediate();
    turnEndsAt = performance.now() + LONGEST_TURN_MS;
  }
  return call();
}

/** A file's bytes from `offset` on. The next part is read while one is used. */
async function* readAhead(handle: FileHandle, offset: number): AsyncGenerator<Uint8Array> {
  const read = (): Promise<FileReadResult<Buffer>> =>
    handle.read(disposable(Buffer.allocUnsafeSlow(READ_SIZE)), 0, READ_SIZE, offset);
  try {
    for (let next = read(); ;) {
      const { buffer, bytesRead } = await next;
      if (bytesRead === 0) return;
      offset += bytesRead;
      (next = read()).catch(() => {});
      yield bytesRead === READ_SIZE ? buffer : buffer.subarray(0, bytesRead);
    }
  } finally {
    await handle.close();
  }
}

/** Joins small parts, so that each is not a write of its own. What it gives is good until more is asked for. */
async function* gathered(content: AsyncIterable<Uint8Array>): AsyncGenerator<Uint8Array> {
  const block = Buffer.allocUnsafe(READ_SIZE / 8);
  let size = 0;
  for await (const bytes of content) {
    if (size + bytes.length > block.length) {
      yield block.subarray(0, size);
      size = 0;
    }
    if (bytes.length > block.length) yield bytes;
    else {
      block.set(bytes, size);
      size += bytes.length;
    }
  }
  yield block.subarray(0, size);
}

const HINTS: Record<string, string> = {
  EACCES: 'check the permissions of the file and its folder',
  EISDIR: 'name a file, not a folder',
};

function explained(error: unknown, action: string, path: string): unknown {
  const { code, syscall, message } = error as NodeJS.ErrnoException;
  if (syscall === undefined) return error;
  const reason = /^\w+: ([^,]+)/.exec(message)?.[1] ?? message;
  return new JdfError(`can't ${action} ${path}: ${reason}`, { hint: HINTS[code ?? ''], cause: error });
}

async function attempt<T>(action: string, path: string, work: () => Promise<T>): Promise<T> {
  return work().catch((error: unknown) => Promise.reject(explained(error, action, path)));
}

function unlessMissing(error: NodeJS.ErrnoException): undefined {
  if (error.code !== 'ENOENT' && error.code !== 'ENOTDIR') throw error;
}

async function syncFolder(folder: string): Promise<void> {
  if (process.platform === 'win32') return;
  const handle = await open(folder, 'r');
  await handle.sync().finally(() => handle.close());
}

/** This machine's files. Relative paths resolve against `root`. */
export class LocalTransport implements Transport, Folders {
  readonly #root: string;
  readonly #umask: number;

  constructor(root: string, { ownerOnly = false } = {}) {
    this.#root = root;
    this.#umask = ownerOnly ? 0o077 : 0;
  }

  localPath(path: string): string {
    return resolve(this.#root, path);
  }

  list(folder: string, glob: string, options?: ListOptions): Promise<FileEntry[]> {
    return walkGlob(this, folder, glob, options);
  }

  async itemsOf(folder: string): Promise<FolderItem[]> {
    const list = (): Promise<Dirent[] | undefined> =>
      readdir(this.localPath(folder), { withFileTypes: true }).catch(unlessMissing);
    return ((await attempt('list', folder || '.', list)) ?? []).map((item) => ({
      name: item.name,
      kind: item.isFile() ? 'file' : item.isDirectory() ? 'folder' : 'other',
    }));
  }

  resolve(path: string): Promise<LinkTarget | undefined> {
    return attempt('look at', path, () =>
      realpath(this.localPath(path))
        .then(async (real) => ({ path: real, isFolder: (await stat(real)).isDirectory() }))
        .catch((error: NodeJS.ErrnoException) => (error.code === 'ELOOP' ? undefined : unlessMissing(error))),
    );
  }

  beingWritten(paths: readonly string[]): string[] {
    const isOpen = openForWriting();
    return paths.filter((path) => isOpen(this.localPath(path)));
  }

  async stat(path: string): Promise<FileEntry | undefined> {
    const found = await attempt('look at', path, () =>
      atOnce(() => statSync(this.localPath(path), { bigint: true, throwIfNoEntry: false })).catch(unlessMissing),
    );
    if (!found?.isFile()) return undefined;
    return {
      path,
      size: Number(found.size),
      version: `${found.size}-${found.mtimeNs}`,
      modified: Number(found.mtimeMs),
    };
  }

  async *read(path: string, offset: number): AsyncGenerator<Uint8Array> {
    try {
      const file = this.localPath(path);
      const found = await atOnce(() => statSync(file));
      if (found.isFile() && found.size <= READ_SIZE) {
        const rest = readFileSync(file).subarray(offset);
        return yield* rest.length > 0 ? [rest] : [];
      }
      yield* readAhead(await open(file, 'r'), offset);
    } catch (error) {
      throw explained(error, 'read', path);
    }
  }

  write(path: string, content: AsyncIterable<Uint8Array>): Promise<void> {
    const file = this.localPath(path);
    return attempt('write', path, async () => {
      await mkdir(dirname(file), { recursive: true, mode: 0o777 & ~this.#umask });
      await writeFile(file, gathered(content), { mode: 0o666 & ~this.#umask, flush: true });
    });
  }

  move(from: string, to: string): Promise<void> {
    const [source, target] = [this.localPath(from), this.localPath(to)];
    return attempt('write', to, async () => {
      // Replacing a private file must not make it readable to others.
      const replaced = await stat(target).catch(() => undefined);
      if (replaced?.isFile()) await chmod(source, replaced.mode);
      await mkdir(dirname(target), { recursive: true });
      await rename(source, target).catch(async (error: NodeJS.ErrnoException) => {
        if (error.code !== 'EXDEV') throw error;
        await writeAtomically(this, to, this.read(from, 0));
        await this.remove(from);
      });
      await syncFolder(dirname(target));
    });
  }

  remove(path: string): Promise<void> {
    return attempt('remove', path, () => rm(this.localPath(path), { force: true }));
  }

  removeFolder(path: string): Promise<boolean> {
    return rmdir(this.localPath(path)).then(
      () => true,
      () => false,
    );
  }

  /** Undefined where no file is. */
  async readJson<T>(path: string): Promise<T | undefined> {
    return (await this.stat(path)) && (json(this.read(path, 0)) as Promise<T>);
  }

  writeJson(path: string, value: unknown): Promise<void> {
    return writeAtomically(this, path, Readable.from([Buffer.from(JSON.stringify(value))]));
  }
}
