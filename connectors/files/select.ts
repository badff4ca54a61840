// Which files a run reads.
import picomatch from 'picomatch';
import { JdfError, PassingError } from '../../sdk/index.js';
import type { IoContext, SourceContext } from '../../sdk/index.js';
import { inFolder, splitGlob } from './paths.js';
import { byPath, deliveries, picked } from './ready.js';
import type { Delivery } from './ready.js';
import type { KeptFile, Shelf } from './shelf.js';
import { isIncremental, mayBeLost, removesFiles } from './source-options.js';
import type { SourceOptions } from './source-options.js';
import type { FileEntry, Transport } from './transport.js';

export interface Places {
  readonly transport: Transport;
  readonly archive: Shelf | undefined;
  readonly landing: Shelf | undefined;
}

export type FilesContext = SourceContext<SourceOptions, unknown, Places>;

/** Where a past day's file was found. */
export type Copy = { readonly shelf: 'archive' | 'landing'; readonly path: string };

export interface Selected extends FileEntry {
  readonly copy?: Copy;
}

export const markOf = ({ path, version }: Pick<FileEntry, 'path' | 'version'>): string => `${path}\t${version}`;

export const pathOfMark = (mark: string): string => mark.slice(0, mark.lastIndexOf('\t'));

export const isPastDay = ({ fresh, purpose }: Pick<IoContext<unknown, unknown>, 'fresh' | 'purpose'>): boolean =>
  fresh || purpose === 'backfill' || purpose === 'replay';

/** The paths that earlier runs read and that this run's path matches. */
function pathsReadBefore({ seen, options }: FilesContext): string[] {
  const { folder, glob } = splitGlob(options.path);
  const [prefix, matches] = [inFolder(folder, ''), picomatch(glob)];
  return [...seen]
    .map(pathOfMark)
    .filter((path) => path === options.path || (path.startsWith(prefix) && matches(path.slice(prefix.length))));
}

/** The newest copy of each matching file. */
async function keptFiles({ resources, options }: FilesContext): Promise<Selected[]> {
  const newest = new Map<string, KeptFile & { shelf: Copy['shelf'] }>();
  for (const shelf of ['landing', 'archive'] as const) {
    for (const file of (await resources[shelf]?.find(options.path)) ?? []) {
      if (file.stamp >= (newest.get(file.original)?.stamp ?? '')) newest.set(file.original, { ...file, shelf });
    }
  }
  return [...newest.values()].map(({ original, path, shelf, size, version, modified }) => {
    return { path: original, size, version, modified, copy: { shelf, path } };
  });
}

async function pastDayFiles(ready: readonly Delivery[], context: FilesContext): Promise<Selected[]> {
  const { options, log } = context;
  if (options.pick === 'latest' && ready.length > 0) return picked(ready, options);
  const present = new Set(ready.map(({ path }) => path));
  const files = [...ready, ...(await keptFiles(context)).filter(({ path }) => !present.has(path))].toSorted(byPath);
  const found = new Set(files.map(({ path }) => path));
  const before = pathsReadBefore(context);
  const [again, lost] = [before.filter((path) => found.has(path)), before.filter((path) => !found.has(path))];
  if (again.length > 0) log.warn(`files that earlier runs loaded are read again: ${someOf(again)}`);
  if (lost.length > 0) log.warn(`files that earlier runs loaded are no longer to be found: ${someOf(lost)}`);
  return picked(files, options);
}

const someOf = (paths: readonly string[]): string =>
  paths.slice(0, 3).join(', ') + (paths.length > 3 ? ` and ${paths.length - 3} more` : '');

/** Throws unless having no file to read is in order. */
function assertMayBeEmpty(found: readonly Delivery[], context: FilesContext): void {
  const { options } = context;
  const pastDay = isPastDay(context);
  if (pastDay && found.length === 0 && (mayBeLost(options) || pathsReadBefore(context).length > 0)) {
    throw new JdfError(`no file matches "${options.path}", and no copy of one is kept`, {
      hint: 'put the files back: a run without them would erase what was loaded from them',
    });
  }
  if (options.allow_empty && !(pastDay && found.length > 0)) return;
  if (!pastDay && isIncremental(options) && found.length + pathsReadBefore(context).length > 0) return;
  if (found[0]) {
    throw new PassingError(`${found[0].path} is not ready: ${found[0].waiting}`, {
      hint: 'run the job again once the file is complete',
    });
  }
  const again = removesFiles(options) && !pastDay ? ', add --fresh to read the kept copies again' : '';
  throw new JdfError(`no file matches "${options.path}"`, {
    hint: `check the path${again}, or set allow_empty: true if that is normal`,
  });
}

export async function selectFiles(context: FilesContext, { required = true } = {}): Promise<Selected[]> {
  const { options, resources, seen, log } = context;
  const found = await deliveries(resources.transport, options);
  const skipsSeen = isIncremental(options) && !isPastDay(context);
  const unread = found.filter((file) => !(skipsSeen && seen.has(markOf(file))));
  const ready = unread.filter(({ waiting }) => waiting === undefined);
  const files = isPastDay(context) ? await pastDayFiles(ready, context) : picked(ready, options);
  if (!required) return files;
  if (files.length === 0) assertMayBeEmpty(found, context);
  if (skipsSeen && !removesFiles(options) && files.length > 0) {
    const before = new Set([...seen].map(pathOfMark));
    const changed = files.map(({ path }) => path).filter((path) => before.has(path));
    if (changed.length > 0)
      log.warn(`files that have changed since they were loaded are read whole again: ${someOf(changed)}`);
  }
  const waiting = unread.filter((file) => file.waiting !== undefined);
  if (waiting[0]) {
    const others = waiting.length > 1 ? ` (and ${waiting.length - 1} more are not ready)` : '';
    log.warn(`${waiting[0].path} is left for a later run: ${waiting[0].waiting}${others}`);
  }
  return files;
}
