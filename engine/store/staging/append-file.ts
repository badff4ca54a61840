import { writeSync } from 'node:fs';
import { mkdir, open } from 'node:fs/promises';
import type { FileHandle } from 'node:fs/promises';
import { dirname } from 'node:path';
import { crc32 } from 'node:zlib';
import { cannotWrite } from '../../fault.js';

/** Up to this size, a read or a write costs less than a trip to the thread pool. */
export const SMALL_BYTES = 2 ** 20;

/** The disk gets this much at a time while rows flow, so that a checkpoint has little to wait for. */
const BYTES_BEHIND = 2 ** 24;

/** Makes a file's bytes, or a folder's entries, survive a power cut. */
export async function syncPath(path: string): Promise<void> {
  const handle = await open(path, 'r');
  await handle.sync().finally(() => handle.close());
}

type Behind = { readonly length: number; readonly written: Promise<void> };

/** A file that only grows, from the length that a checkpoint recorded. It is made by the first write. */
export class AppendFile {
  readonly path: string;
  /** The CRC-32 of its bytes, kept where the constructor was given that of the first `length`. */
  checksum: number | undefined;
  #length: number;
  #syncedLength: number;
  /** The length up to which the disk has been asked to write. A failure shows at the next `sync`. */
  #behind: Behind = { length: 0, written: Promise.resolve() };
  #closed = false;
  #handle: Promise<FileHandle> | undefined;

  constructor(path: string, length: number, checksum?: number) {
    this.path = path;
    this.checksum = checksum;
    this.#length = this.#syncedLength = length;
  }

  get length(): number {
    return this.#length;
  }

  /** Takes its place in the file at once, so calls may overlap. */
  async append(bytes: Uint8Array): Promise<void> {
    if (this.#closed) throw new Error(`${this.path} is closed`);
    const start = this.#length;
    this.#length += bytes.length;
    if (this.checksum !== undefined) this.checksum = crc32(bytes, this.checksum);
    const handle = await (this.#handle ??= this.#open(start));
    try {
      for (let done = 0; done < bytes.length;) {
        const rest = [bytes, done, bytes.length - done, start + done] as const;
        done +=
          bytes.length <= SMALL_BYTES ? writeSync(handle.fd, ...rest) : (await handle.write(...rest)).bytesWritten;
      }
    } catch (error) {
      this.#failed(error);
    }
    if (start - Math.max(this.#behind.length, this.#syncedLength) < BYTES_BEHIND) return;
    const behind: Behind = (this.#behind = {
      length: start,
      // Of the requests that have waited, only the last is made.
      written: this.#behind.written.then(() =>
        this.#behind === behind && !this.#closed ? handle.datasync() : undefined,
      ),
    });
    behind.written.catch(() => {});
  }

  readonly #failed = (error: unknown): never => {
    throw cannotWrite(this.path, error);
  };

  async #open(length: number): Promise<FileHandle> {
    await mkdir(dirname(this.path), { recursive: true, mode: 0o700 });
    return open(this.path, length === 0 ? 'w' : 'r+', 0o600);
  }

  /** Call it with no append under way. */
  async sync(): Promise<void> {
    if (this.#length === this.#syncedLength) return;
    await this.#behind.written.catch(this.#failed);
    await (await this.#handle!).datasync().catch(this.#failed);
    if (this.#syncedLength === 0) await syncPath(dirname(this.path));
    this.#syncedLength = this.#length;
  }

  async close(): Promise<void> {
    this.#closed = true;
    await (await this.#handle?.catch(() => undefined))?.close();
  }
}
