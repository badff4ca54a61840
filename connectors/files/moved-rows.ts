// `replace` keeps the partitions that get no rows, so a row whose partition value has changed would be there twice.
import { hash } from 'node:crypto';
import { DataError, textWriter } from '../../sdk/index.js';
import type { Commit, Row, Schema } from '../../sdk/index.js';
import { fileSchema, OutputNames } from './output-names.js';
import { folderOf, inFolder } from './paths.js';
import { readBack } from './read-back.js';
import type { OutputContext } from './stage.js';

/** The most that is read of the kept partitions, newest first. A row that has moved was written by the last run. */
const MOST = { bytes: 64 * 2 ** 20, rows: 500_000 };

/** Each run of a job with parameters has its own part of the input, unless they also give it its own folder. */
const readsWholeInput = ({ params, options }: OutputContext): boolean =>
  !options.allow_partial && Object.values(params).every((value) => options.path.includes(value));

/** The partitions that exist, newest first, with their sizes. */
async function storedPartitions(context: OutputContext): Promise<Map<string, number>> {
  const { folder, ownGlobs } = new OutputNames(context);
  const files = [];
  for (const glob of ownGlobs) files.push(await context.resources.transport.list(folder, glob));
  const sizes = new Map<string, number>();
  for (const { path, size } of files.flat().toSorted((a, b) => b.modified - a.modified)) {
    const partition = folderOf(path).slice(inFolder(folder, '').length);
    sizes.set(partition, (sizes.get(partition) ?? 0) + size);
  }
  return sizes;
}

function identifier(schema: Schema, names: readonly string[]): (row: Row) => string | undefined {
  const writers = names.map((name) => textWriter(schema.column(name)!));
  return (row) => {
    const texts = names.map((name, index) => ((row[name] ?? null) === null ? null : writers[index]!(row[name]!)));
    return texts.every((text) => text === null) ? undefined : hash('sha1', JSON.stringify(texts), 'base64');
  };
}

/** By identity, the partition of each row. */
async function keptRows(
  partitions: readonly (readonly [string, number])[],
  identify: (row: Row) => string | undefined,
  context: OutputContext,
): Promise<Map<string | undefined, string>> {
  const kept = new Map<string | undefined, string>();
  let bytes = 0;
  for (const [partition, size] of partitions) {
    try {
      for await (const rows of readBack.rows(context, [partition])) {
        for (const row of rows) kept.set(identify(row), partition);
        if (kept.size >= MOST.rows) return kept;
      }
    } catch (error) {
      // A file with other columns holds none of these rows.
      if (!(error instanceof DataError)) throw error;
    }
    if ((bytes += size) >= MOST.bytes) break;
  }
  return kept;
}

export async function refuseMovedRows(commit: Commit, context: OutputContext): Promise<void> {
  const { options } = context;
  if (!options.partition_by || (options.mode ?? 'replace') !== 'replace' || commit.rows === 0) return;
  if (!readsWholeInput(context)) return;
  const [stored, written] = [await storedPartitions(context), new Set(commit.partitions)];
  const others = [...stored].filter(([partition]) => !written.has(partition));
  if (others.length === 0 || context.schema.traits.key?.some((name) => options.partition_by!.includes(name))) return;
  const schema = fileSchema(context.schema, options);
  const id = schema.names.find((name) => name.toLowerCase() === 'id');
  const key = schema.traits.key ?? (id === undefined ? undefined : [id]);
  // With no key, equal rows in two partitions are ordinary for a job that only ever adds partitions.
  if (!key && others.length === stored.size) return;
  const identify = identifier(schema, key ?? schema.names);
  const kept = await keptRows(others, identify, context);
  kept.delete(undefined);
  for await (const rows of kept.size > 0 ? readBack.expected!(commit, context) : []) {
    const partition = rows.map((row) => kept.get(identify(row))).find((found) => found !== undefined);
    if (partition === undefined) continue;
    const same = key ? `a row with the same ${key.join(', ')} as one of this run` : 'a row of this run';
    throw new DataError(`${inFolder(new OutputNames(context).folder, partition)} would stay, and holds ${same}`, {
      hint: 'set mode: replace_all if the input is the whole table, or allow_partial: true if each run has its own partitions',
    });
  }
}
