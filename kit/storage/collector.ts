import { createHash } from 'node:crypto';
import { ConfigError, JdfError, PassingError, Type } from '../../sdk/index.js';
import type {
  CatalogField,
  CatalogTable,
  CollectContext,
  CollectorSpec,
  Column,
  Static,
  TableId,
} from '../../sdk/index.js';
import { contractColumn } from '../duckdb/types.js';
import type { FileReadContext, InputFile } from '../formats/format.js';
import { filesSchema } from '../formats/read.js';
import { findFormat, formatOf } from '../formats/registry.js';
import type { StorageSpec } from './define-storage.js';
import { partitionValues } from './partitions.js';
import { folderOf, inFolder, locationOf, nameOf, plainPath } from './paths.js';
import { sourceOptions } from './source/options.js';
import { picked } from './source/ready.js';
import { inputFile } from './transport.js';
import type { FileEntry, Transport } from './transport.js';

const { delimiter, encoding, header } = sourceOptions.properties;

const collectorOptions = Type.Object({
  path: Type.String({
    minLength: 1,
    description: 'The folder whose CSV, TSV and Parquet files are described, at any depth.',
  }),
  delimiter,
  encoding,
  header,
});

type Context = CollectContext<Static<typeof collectorOptions>, unknown>;

interface FileTable extends TableId {
  readonly location: string;
  readonly isFolder: boolean;
  /** Without the empty ones. */
  readonly files: FileEntry[];
}

const FORMATS: readonly unknown[] = ['csv', 'tsv', 'parquet', 'orc', 'avro'];

/** A name that starts with `_` is a writer's own, such as `_temporary` and `_delta_log`. */
function tablesIn(root: string, entries: readonly FileEntry[]): FileTable[] {
  const tables = new Map<string, FileTable>();
  for (const entry of entries) {
    const below = entry.path.slice(inFolder(root, '').length);
    if (/(?:^|\/)_[^/=]*(?:\/|$)/.test(below) || !FORMATS.includes(findFormat(below, {}))) continue;
    const { location, isFolder } = locationOf(below);
    const id = { schema: folderOf(location) || 'default', name: nameOf(location) || '.' };
    const whole = (location === '' ? root : inFolder(root, location)) || '.';
    if (!tables.has(location)) tables.set(location, { ...id, location: whole, isFolder, files: [] });
    if (entry.size !== 0) tables.get(location)!.files.push(entry);
  }
  return [...tables.values()];
}

function fieldOf({ name, type, precision, scale, nullable }: Column, native = 'text'): CatalogField {
  return { name, native, type, precision, scale, nullable };
}

async function fieldsOf(file: InputFile, context: FileReadContext): Promise<CatalogField[]> {
  if (!/\.parquet$/i.test(file.name)) return (await filesSchema([file], context)).columns.map((each) => fieldOf(each));
  const { columnsOf } = await import('../formats/parquet/reader.js');
  return (await columnsOf(file, context)).map((column) => fieldOf(contractColumn(column), column.type));
}

/** The newest file stands for all, since it shows what the writer does now. */
async function describe(
  { schema, name, location, isFolder, files }: FileTable,
  transport: Transport,
  context: Context,
): Promise<CatalogTable> {
  const newest = picked(files, { pick: 'latest' })[0]!;
  const { scratch, signal, options } = context;
  const fields = await fieldsOf(inputFile(transport, newest.path), { options, contract: undefined, scratch, signal });
  const keys = isFolder ? Object.keys(partitionValues(newest.path.slice(location === '.' ? 0 : location.length))) : [];
  const partitionKeys = keys.map(
    (key): CatalogField =>
      fields.find((field) => field.name === key) ?? { name: key, native: 'text', type: 'string', nullable: true },
  );
  return {
    schema,
    name,
    kind: isFolder ? 'folder' : 'file',
    location,
    fields: fields.filter((field) => !partitionKeys.includes(field)),
    partitionKeys: keys.length > 0 ? partitionKeys : undefined,
    properties: { format: formatOf(newest.path, {}) },
    statistics: {
      files: files.length,
      bytes: files.reduce((sum, { size }) => sum + size, 0),
      partitions: keys.length > 0 ? new Set(files.map(({ path }) => folderOf(path))).size : undefined,
      newest: newest.path,
    },
  };
}

/** The collector of a storage's folders. It opens only the tables in which a file has changed. */
export function filesCollector<ConnectionSpec>(
  storage: StorageSpec<ConnectionSpec>,
): Omit<CollectorSpec<typeof collectorOptions, ConnectionSpec>, 'name'> {
  return {
    options: collectorOptions,

    async *collect(context) {
      const root = plainPath(context.options.path);
      const transport = (storage.openInput ?? storage.open)(context);
      try {
        const entries = await transport.list(root, '**');
        // An unmounted disk or a misspelt path looks just like this, and must not drop every table.
        if (entries.length === 0)
          throw new ConfigError(`there is no file in the folder "${context.options.path}"`, {
            hint: 'name a folder, with no wildcard',
          });
        for (const table of tablesIn(root, entries).filter(context.wanted)) {
          const id = { schema: table.schema, name: table.name };
          const versions = table.files.map(({ path, version }) => `${path}\t${version}`).toSorted();
          const marker = createHash('sha256').update(versions.join('\n')).digest('base64');
          // A writer that has only just opened its file has not dropped the table.
          if (versions.length === 0) yield { unreadable: id, reason: `${table.location} holds no bytes` };
          else if (marker === context.marker(id)) yield { unchanged: id };
          else {
            yield await describe(table, transport, context).then(
              (described) => ({ table: described, marker }),
              (error: unknown) => {
                if (!(error instanceof JdfError) || error instanceof PassingError) throw error;
                return { unreadable: id, reason: error.message };
              },
            );
          }
        }
      } finally {
        await transport.close?.();
      }
    },
  };
}
