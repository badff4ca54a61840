// The options of a file sink, and the paths that they give.
import { sizeOption, Type } from '../../../sdk/index.js';
import type { Schema, SinkContext, Static } from '../../../sdk/index.js';
import { writeOptions } from '../../formats/options.js';
import { digest, escapeName, folderOf, inFolder, literalGlob, markerPath, nameOf, splitName } from '../paths.js';
import type { FileEntry, Transport } from '../transport.js';

export const sinkOptions = Type.Object({
  path: Type.String({
    minLength: 1,
    description:
      'The file to write; with partition_by or max_file_size, also a folder. Missing folders are created. ' +
      '`{table}` stands for the source table in a job that reads many. Tables can share a file only with ' +
      '`mode: append`.',
  }),
  mode: Type.Optional(
    Type.Enum(['replace', 'append', 'replace_all'], {
      description:
        'What becomes of existing files. `replace`, the default, leaves alone the partitions that get no rows; ' +
        '`replace_all` removes them.',
    }),
  ),
  allow_partial: Type.Optional(
    Type.Boolean({
      description:
        'Lets the new rows of an incremental source replace the whole file, and skips the check for rows that ' +
        'have moved to another partition.',
    }),
  ),
  partition_by: Type.Optional(
    Type.Array(Type.String(), {
      minItems: 1,
      uniqueItems: true,
      description:
        'Columns that become folders, as in `out/day=2024-06-01/t.csv`, and are left out of the files. Values ' +
        'are escaped as in Hive, and NULL is `__HIVE_DEFAULT_PARTITION__`.',
    }),
  ),
  max_file_size: Type.Optional(
    sizeOption({
      description:
        'Starts another numbered file, such as `t.part-00002.csv`, before one would pass this size ' + 'uncompressed.',
    }),
  ),
  success_marker: Type.Optional(
    Type.String({
      minLength: 1,
      description:
        'An empty file that is written last: a name beside the output, such as `_SUCCESS`, `{name}.done` or ' +
        '`{stem}.ok`, or a path with a slash. It is removed before the first file is published.',
    }),
  ),
  ...writeOptions.properties,
});

export type SinkOptions = Static<typeof sinkOptions>;

export type Staged = {
  readonly version: 1;
  readonly moves: readonly { readonly temporary: string; readonly target: string }[];
  /** The version of the file that an append has copied. */
  readonly base?: string;
  /** Where the storage allows no rename, nothing is staged. This counts the files that have been written in place. */
  readonly inPlace?: number;
};

interface OutputResources {
  readonly transport: Transport;
  /** What this process has staged last. Without it, only the rows can tell which files a commit has. */
  prepared?: { readonly id: string; readonly staged: Staged };
}

export type OutputContext = SinkContext<SinkOptions, unknown, OutputResources, unknown>;

export const writesManyFiles = (options: SinkOptions): boolean =>
  options.partition_by !== undefined || options.max_file_size !== undefined;

/** The columns that the files themselves hold. */
export const fileSchema = (schema: Schema, { partition_by: keys = [] }: SinkOptions): Schema =>
  keys.length === 0 ? schema : schema.without(...keys.filter((key) => schema.column(key)));

/** The paths of a sink's files. */
export class OutputNames {
  /** As the job gives it. */
  readonly label: string;
  /** The file, or what every file's name is made from: its extension gives the format. */
  readonly path: string;
  readonly folder: string;
  readonly marker: string | undefined;
  readonly #options: SinkOptions;
  readonly #isFolder: boolean;

  constructor({ options, table }: Pick<OutputContext, 'options' | 'table'>) {
    const fill = (path: string): string =>
      table === undefined ? path : path.replaceAll('{table}', () => escapeName(table));
    this.#options = options;
    this.label = fill(options.path);
    this.#isFolder = writesManyFiles(options) && splitName(nameOf(this.label)).extension === '';
    const extension = `.${options.format ?? 'csv'}${options.compression === 'gzip' ? '.gz' : ''}`;
    this.path = this.#isFolder ? inFolder(this.label, `part${extension}`) : this.label;
    this.folder = folderOf(this.path);
    this.marker = options.success_marker && markerPath(this.path, fill(options.success_marker));
  }

  #numbered(middle: string, literal = (text: string): string => text): string {
    const { stem, extension } = splitName(nameOf(this.path));
    return `${literal(this.#isFolder ? '' : `${stem}.`)}part-${middle}${literal(extension)}`;
  }

  /** `part` counts from 1 in each partition. An append adds files, which its commit's id keeps apart. */
  target(commitId: string, partition: string | undefined, part: number): string {
    const { mode, max_file_size: limit } = this.#options;
    if (!writesManyFiles(this.#options)) return this.path;
    const number = String(part).padStart(5, '0');
    const isPlain = mode !== 'append' && limit === undefined && !this.#isFolder;
    const name = isPlain ? nameOf(this.path) : this.#numbered(mode === 'append' ? `${commitId}-${number}` : number);
    return inFolder(this.folder, partition === undefined ? name : `${partition}/${name}`);
  }

  /** The files that this sink may have written below `folder`, in any mode. */
  async listOwn(transport: Transport): Promise<FileEntry[]> {
    const folders = (this.#options.partition_by ?? []).map((key) => `${literalGlob(escapeName(key))}=*/`).join('');
    const numbered = this.#numbered('*[0-9][0-9][0-9][0-9][0-9]', literalGlob);
    const plain = this.#isFolder ? [] : await transport.list(this.folder, folders + literalGlob(nameOf(this.path)));
    return [...(await transport.list(this.folder, folders + numbered)), ...plain];
  }

  /** How the names of a commit's temporary files start. They lie in `folder`, hidden from globs. */
  temporaryPrefix(commitId: string): string {
    return `.jdf-${commitId}-${digest(this.path)}-`;
  }
}
