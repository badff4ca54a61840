// Writes a commit's files under temporary names, and then renames them.
import { randomUUID } from 'node:crypto';
import { Readable } from 'node:stream';
import { buffer } from 'node:stream/consumers';
import { ConfigError, DataError, dispose, JdfError, parseSize, PassingError } from '../../../sdk/index.js';
import type { Commit, Piece } from '../../../sdk/index.js';
import type { InputFile } from '../../formats/format.js';
import { assembleFile, checkAppend } from '../../formats/write.js';
import { LocalTransport } from '../local-transport.js';
import { digest, folderOf, inFolder } from '../paths.js';
import { inputFile, removeBelow, startsWith, writeAtomically } from '../transport.js';
import type { Transport } from '../transport.js';
import { sizedParts } from './encoder.js';
import { fileSchema, OutputNames, writesManyFiles } from './options.js';
import type { OutputContext, SinkOptions, Staged } from './options.js';

/** An append to one file copies it, so that no reader ever sees half of the new rows. */
export const appendsInPlace = (options: SinkOptions): boolean => options.mode === 'append' && !writesManyFiles(options);

/** With no rows to add, or none that are new, the output stays as it is. */
export const changesNothing = ({ rows }: Commit, { options, schema }: OutputContext): boolean =>
  rows === 0 &&
  (options.allow_partial === true ||
    (options.mode === 'append' && (writesManyFiles(options) || schema.columns.length === 0)));

/** The bytes of one of the sink's files. */
export function assembled(
  pieces: AsyncIterable<Piece>,
  context: OutputContext,
  existing?: InputFile,
): AsyncIterable<Uint8Array> {
  const schema = fileSchema(context.schema, context.options);
  return assembleFile(new OutputNames(context).path, pieces, { ...context, schema }, existing);
}

/** What a file holds besides its rows. */
async function emptySize(context: OutputContext): Promise<number> {
  const options = { ...context.options, compression: 'none' } as const;
  return (await buffer(assembled(Readable.from([]), { ...context, options }))).length;
}

/** The rows of each file, in order. */
export async function* filesOf(
  commit: Commit,
  context: OutputContext,
): AsyncGenerator<{ target: string; partition?: string; pieces: AsyncIterable<Piece> }> {
  const names = new OutputNames(context);
  const { partition_by: keys, max_file_size: limit } = context.options;
  const room = limit === undefined ? undefined : parseSize(limit) - (await emptySize(context));
  for (const partition of keys ? commit.partitions : [undefined]) {
    const all = commit.pieces(partition);
    let part = 0;
    for await (const pieces of room === undefined ? [all] : sizedParts(all, room))
      yield { target: names.target(commit.id, partition, ++part), partition, pieces };
  }
}

/** Where upper and lower case name one folder, the second partition would overwrite the first. */
async function assertDistinct(transport: Transport, { moves }: Staged): Promise<void> {
  const targets = new Map<string, string>();
  for (const { target, temporary } of moves) {
    const twin = targets.get(target.toLowerCase());
    targets.set(target.toLowerCase(), target);
    if (twin === undefined) continue;
    if (!(await transport.stat(temporary.replace(/tmp$/, 'TMP')))) return;
    throw new DataError(`${twin} and ${target} are one file on this file system`, {
      hint: 'give the partition values one case, as with lower() in builtin.derive',
    });
  }
}

/** For a reader that is done with each part when it asks for the next. */
async function* disposing(content: AsyncIterable<Uint8Array>): AsyncGenerator<Uint8Array> {
  for await (const bytes of content) {
    yield bytes;
    dispose(bytes);
  }
}

/** With `reuse`, temporary files that are there already are taken as they are. */
export async function stageFiles(commit: Commit, context: OutputContext, reuse: boolean): Promise<Staged> {
  const { transport } = context.resources;
  const names = new OutputNames(context);
  const prefix = names.temporaryPrefix(commit.id);
  const base = appendsInPlace(context.options) ? await transport.stat(names.path) : undefined;
  if (base && commit.rows === 0) return { version: 1, moves: [] };
  const existing = base && inputFile(transport, names.path);
  const isInPlace = (await transport.allowsRename?.(inFolder(names.folder, `${prefix}probe`))) === false;
  if (isInPlace && appendsInPlace(context.options)) {
    throw new ConfigError(`the server allows no rename, so a failure during an append would destroy ${names.label}`, {
      hint: 'set max_file_size, as in 1GB, so that each run adds files of its own',
    });
  }
  const complete = new Set(
    reuse && !isInPlace ? (await transport.list(names.folder, `${prefix}*`)).map(({ path }) => path) : [],
  );
  const { id, staged: known } = context.resources.prepared ?? {};
  const isComplete = known?.moves.every(({ temporary }) => complete.has(temporary));
  if (reuse && known && id === commit.id && known.base === base?.version && isComplete) {
    commit.confirm(commit.rows);
    return known;
  }

  let rows = 0;
  async function* counted(pieces: AsyncIterable<Piece>): AsyncGenerator<Piece> {
    for await (const piece of pieces) {
      rows += piece.rows;
      yield piece;
    }
  }

  const moves: Staged['moves'][number][] = [];
  for await (const { target, pieces } of filesOf(commit, context)) {
    context.signal.throwIfAborted();
    // The name holds the version that was copied, so a stale copy is never published.
    const temporary = inFolder(names.folder, `${prefix}${digest(`${target}\t${base?.version}`)}.tmp`);
    moves.push({ temporary, target });
    if (isInPlace || complete.has(temporary)) {
      for await (const piece of pieces) rows += piece.rows;
      continue;
    }
    if (existing) await checkAppend(existing, context);
    // A file under the temporary name is always complete. A process that has lost the run may still be writing its own.
    const growing = `${temporary}.${randomUUID().slice(0, 8)}.part`;
    const content = assembled(counted(pieces), context, existing);
    await writeAtomically(
      transport,
      temporary,
      transport instanceof LocalTransport ? disposing(content) : content,
      growing,
    );
  }
  commit.confirm(rows);
  const staged: Staged = { version: 1, moves, base: base?.version, inPlace: isInPlace ? 0 : undefined };
  await assertDistinct(transport, staged);
  context.resources.prepared = { id: commit.id, staged };
  return staged;
}

/** Looks at an append that was recorded and perhaps carried out. False where its copy of the target is out of date. */
async function settleAppend(transport: Transport, { moves: [move], base }: Staged): Promise<boolean> {
  if (!move) return true;
  const [temporary, target] = [await transport.stat(move.temporary), await transport.stat(move.target)];
  if (!temporary || !target || target.version === base) return true;
  if (!transport.storesObjects) return false;
  // A move of an object may have stopped between the copy and the removal.
  const arrived = await startsWith(transport, move.target, temporary);
  if (arrived) await transport.remove(move.temporary);
  return arrived;
}

/** Removes the files of earlier commits that this one replaces under other names. */
async function removeReplaced(staged: Staged, commit: Commit, context: OutputContext): Promise<void> {
  const { options, resources } = context;
  if (options.mode === 'append' || !writesManyFiles(options)) return;
  const names = new OutputNames(context);
  const targets = new Set(staged.moves.map(({ target }) => target));
  const folders = new Set([...targets].map(folderOf));
  const replaced = (await names.listOwn(resources.transport))
    .map(({ path }) => path)
    .filter((path) => !targets.has(path) && (options.mode === 'replace_all' || folders.has(folderOf(path))));
  // This throws in a process that has lost the run, which may have listed the files of a later one.
  if (replaced.length > 0) await commit.saveProgress(staged);
  await removeBelow(resources.transport, names.folder, replaced);
}

export async function discardFiles(commitId: string, context: OutputContext): Promise<void> {
  const { transport } = context.resources;
  const names = new OutputNames(context);
  for (const { path } of await transport.list(names.folder, `${names.temporaryPrefix(commitId)}*`))
    await transport.remove(path);
}

/** Each file is recorded once it is written, since its reader may collect it before a resume. */
async function writeInPlace(staged: Staged, commit: Commit, context: OutputContext): Promise<Staged> {
  let inPlace = 0;
  for await (const { target, pieces } of filesOf(commit, context)) {
    if (++inPlace <= staged.inPlace!) {
      for await (const _ of pieces);
      continue;
    }
    await context.resources.transport.write(target, assembled(pieces, context)).catch((error: unknown) => {
      throw partlyPublished(error, `${new OutputNames(context).label} may be incomplete: `);
    });
    await commit.saveProgress({ ...staged, inPlace });
  }
  return { ...staged, inPlace };
}

/** Any other kind of error would tell the engine that nothing has been published. */
const partlyPublished = (error: unknown, state: string): unknown =>
  error instanceof JdfError ? new PassingError(`${state}${error.message}`, { hint: error.hint, cause: error }) : error;

/** The temporary names are recorded before the first rename: one that is recorded and gone has been published. */
export async function publishFiles(commit: Commit, context: OutputContext): Promise<void> {
  const { transport } = context.resources;
  const { marker, label } = new OutputNames(context);
  let staged = commit.progress as Staged | undefined;
  if (!staged || (appendsInPlace(context.options) && !(await settleAppend(transport, staged)))) {
    staged = await stageFiles(commit, context, true);
    await commit.saveProgress(staged);
  }
  if (marker && staged.moves.length > 0) await transport.remove(marker);
  const isStaged = staged.inPlace === undefined;
  if (!isStaged) staged = await writeInPlace(staged, commit, context);
  for (const { temporary, target } of isStaged ? staged.moves : []) {
    context.signal.throwIfAborted();
    if (await transport.stat(temporary)) await transport.move(temporary, target);
  }
  try {
    await removeReplaced(staged, commit, context);
    if (isStaged) await discardFiles(commit.id, context);
    if (marker && !(await transport.stat(marker))) await transport.write(marker, Readable.from([]));
  } catch (error) {
    throw partlyPublished(error, `${label} is written, but `);
  }
}
