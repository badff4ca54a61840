import type { FileEntryWithStats, Stats } from 'ssh2';
import { JdfError, PassingError } from '../../sdk/index.js';
import { blocksOf } from '../files/blocks.js';
import { folderOf, inFolder } from '../files/paths.js';
import type { FileEntry, ListOptions, Transport } from '../files/transport.js';
import { kindOf, walkGlob } from '../files/walk.js';
import type { FolderItem, Folders } from '../files/walk.js';
import { isUnsupported, RemoteFile, REQUEST_SIZE } from './remote-file.js';
import { ConnectionLost, openSession } from './session.js';
import type { Session, SftpContext } from './session.js';

const NO_SUCH_FILE = 2;
const PERMISSION_DENIED = 3;

const codeOf = (error: unknown): unknown => (error as { code?: unknown }).code;

function unlessMissing(error: unknown): undefined {
  if (codeOf(error) !== NO_SUCH_FILE) throw error;
}

function explained(error: unknown, action: string, path: string): unknown {
  const text = `can't ${action} ${path}: ${(error as Error).message}`;
  if (error instanceof ConnectionLost) return new PassingError(text, { hint: 'check the network', cause: error });
  if (typeof codeOf(error) !== 'number') return error;
  const hint = codeOf(error) === PERMISSION_DENIED ? "check the user's rights on the server" : undefined;
  return new JdfError(text, { hint, cause: error });
}

const entryOf = (path: string, { size, mtime }: Stats): FileEntry => ({
  path,
  size,
  version: `${size}-${mtime}`,
  modified: mtime * 1000,
});

const statOf = (session: Session, path: string): Promise<Stats | undefined> =>
  session.request<Stats>((sftp, done) => sftp.stat(path, done)).catch(unlessMissing);

async function makeFolder(session: Session, folder: string): Promise<void> {
  if (folder === '' || (await statOf(session, folder))) return;
  await makeFolder(session, folderOf(folder));
  await session
    .request((sftp, done) => sftp.mkdir(folder, done))
    .catch(async (error: unknown) => {
      if (!(await statOf(session, folder))) throw error;
    });
}

/** The files of an SFTP server. Relative paths start in the user's home. */
export class SftpTransport implements Transport, Folders {
  readonly #context: SftpContext;
  readonly #blockSize: number;
  readonly #abort = (): void => void this.close();
  #session: Session | undefined;
  #opening: Promise<Session> | undefined;

  constructor(context: SftpContext) {
    this.#context = context;
    this.#blockSize = (context.connection.max_requests ?? 32) * REQUEST_SIZE;
    context.signal.addEventListener('abort', this.#abort);
  }

  readonly #connect = async (): Promise<Session> => {
    if (this.#session?.isOpen) return this.#session;
    this.#opening ??= openSession(this.#context).finally(() => (this.#opening = undefined));
    return (this.#session = await this.#opening);
  };

  async #try<T>(action: string, path: string, work: (session: Session) => Promise<T>): Promise<T> {
    try {
      return await work(await this.#connect());
    } catch (error) {
      throw explained(error, action, path);
    }
  }

  list(folder: string, glob: string, options?: ListOptions): Promise<FileEntry[]> {
    return walkGlob(this, folder, glob, options);
  }

  async itemsOf(folder: string): Promise<FolderItem[]> {
    const here = folder || '.';
    const found = await this.#try('list', here, (session) =>
      session.request<FileEntryWithStats[]>((sftp, done) => sftp.readdir(here, done)).catch(unlessMissing),
    );
    // A name from the server stays in its folder.
    return (found ?? [])
      .filter(({ filename }) => !/^\.\.?$|\//.test(filename))
      .map(({ filename: name, attrs }) => ({
        name,
        kind: kindOf(attrs),
        entry: attrs.isFile() ? entryOf(inFolder(folder, name), attrs) : undefined,
      }));
  }

  resolve(path: string): ReturnType<Folders['resolve']> {
    return this.#try('look at', path, async (session) => {
      const found = await statOf(session, path || '.');
      if (!found) return undefined;
      const real = await session.request<string>((sftp, done) => sftp.realpath(path || '.', done));
      return { path: real, isFolder: found.isDirectory() };
    });
  }

  async stat(path: string): Promise<FileEntry | undefined> {
    const found = await this.#try('look at', path, (session) => statOf(session, path));
    return found?.isFile() ? entryOf(path, found) : undefined;
  }

  /** Blocks start small, since a reader that wants the header leaves after the first. */
  async *read(path: string, offset: number): AsyncGenerator<Uint8Array> {
    const file = new RemoteFile(this.#connect, path, 'r');
    try {
      for (let at = offset, size = REQUEST_SIZE; ;) {
        const block = await file.read(at, size);
        if (block.length === 0) return;
        at += block.length;
        size = block.length < size ? REQUEST_SIZE : Math.min(this.#blockSize, 4 * size);
        yield block;
      }
    } catch (error) {
      throw explained(error, 'read', path);
    } finally {
      await file.abandon();
    }
  }

  async write(path: string, content: AsyncIterable<Uint8Array>): Promise<void> {
    const file = new RemoteFile(this.#connect, path, 'w');
    let size = 0;
    await this.#try('write', path, async (session) => {
      await makeFolder(session, folderOf(path));
      for await (const block of blocksOf(content, () => this.#blockSize)) {
        await file.write(size, block);
        size += block.length;
      }
      await file.finish();
    }).finally(() => file.abandon());
    // A partner may collect an empty marker at once.
    const stored = size === 0 ? 0 : ((await this.stat(path))?.size ?? 0);
    if (stored !== size)
      throw new PassingError(`can't write ${path}: the server kept ${stored} of ${size} bytes`, {
        hint: 'check its free space',
      });
  }

  move(from: string, to: string): Promise<void> {
    return this.#try('write', to, async (session) => {
      await makeFolder(session, folderOf(to));
      try {
        await session.request((sftp, done) => sftp.ext_openssh_rename(from, to, done));
      } catch (error) {
        if (!isUnsupported(error)) throw error;
        // The standard rename replaces nothing, so on such a server the target is missing for a moment.
        await this.remove(to);
        await session.request((sftp, done) => sftp.rename(from, to, done));
      }
    });
  }

  remove(path: string): Promise<void> {
    return this.#try('remove', path, (session) =>
      session.request((sftp, done) => sftp.unlink(path, done)).catch(unlessMissing),
    );
  }

  removeFolder(path: string): Promise<boolean> {
    return this.#try('remove', path, (session) =>
      session
        .request((sftp, done) => sftp.rmdir(path, done))
        .then(
          () => true,
          () => false,
        ),
    );
  }

  /** Logs in, and says what answered. */
  test(): Promise<string> {
    return this.#try('look at', 'the home folder', async (session) => {
      const home = await session.request<string>((sftp, done) => sftp.realpath('.', done));
      return `home ${home}, host key ${session.fingerprint}`;
    });
  }

  async close(): Promise<void> {
    this.#context.signal.removeEventListener('abort', this.#abort);
    this.#session?.close();
  }
}
