import { Type, durationOption } from '../../../sdk/index.js';
import type { Static } from '../../../sdk/index.js';

export const DEFAULT_FETCH_SIZE = 10_000;

const cursor = Type.Optional(
  Type.String({ description: 'A column that rises with every insert and update: a time, an id, a `rowversion`.' }),
);

const incremental = Type.Object(
  {
    cursor,
    primary_key: Type.Optional(
      Type.Array(Type.String(), {
        description:
          "Identifies, with the cursor, a row that was already read. The default is the table's key. With `[]`, " +
          'with no key, or for an upsert, whole rows are compared, which also finds a change in the lookback that ' +
          'left the cursor as it was.',
      }),
    ),
    lookback: Type.Optional(
      Type.Union([durationOption(), Type.Integer({ minimum: 0 })], {
        'x-expected': 'a duration such as 5m, or a whole number for a numeric cursor',
        description:
          "How far before the watermark to look for late rows that the server can't report, such as those stamped " +
          'by another clock. The default is `5m` for a time or a UUID of version 7, else 0.',
      }),
    ),
    initial: Type.Optional(
      Type.Union([Type.String(), Type.Number()], {
        description:
          'The lowest cursor value that is read. If you lower or remove it, the next run loads the earlier rows.',
      }),
    ),
    null_cursor: Type.Optional(
      Type.Enum(['load', 'skip', 'fail'], {
        default: 'load',
        description:
          'Rows whose cursor is NULL are counted as `null_cursors`. `load` reads each once, `skip` warns, and ' +
          '`fail` exits 65.',
      }),
    ),
  },
  { description: 'Reads only the rows that earlier runs have not.' },
);

const splitBy = Type.Optional(
  Type.String({ description: 'A column, best indexed, whose ranges are read in parallel.' }),
);

const tableEntry = Type.Object({
  name: Type.String({ description: 'A name, or a pattern with `*`.' }),
  cursor,
  primary_key: Type.Optional(Type.Array(Type.String(), { description: "Replaces the table's own key." })),
  split_by: splitBy,
  mode: Type.Optional(
    Type.Enum(['append', 'replace', 'upsert', 'mirror'], { description: "Replaces the sinks' `mode`." }),
  ),
  columns: Type.Optional(Type.Array(Type.String(), { minItems: 1, description: 'The only columns that are read.' })),
  exclude_columns: Type.Optional(Type.Array(Type.String(), { description: 'Columns that are not read.' })),
  where: Type.Optional(
    Type.String({
      minLength: 1,
      'x-sql': true,
      description: 'A SQL condition on its rows. `:name` binds a parameter.',
    }),
  ),
});

export const sourceOptions = Type.Object({
  table: Type.Optional(Type.String({ minLength: 1, description: 'A table or view: `TABLE` or `SCHEMA.TABLE`.' })),
  query: Type.Optional(
    Type.String({ minLength: 1, 'x-sql': true, description: 'A SELECT statement. `:name` binds a parameter.' }),
  ),
  tables: Type.Optional(
    Type.Array(Type.Union([Type.String(), tableEntry]), {
      minItems: 1,
      description:
        "Many tables, as names or patterns: `*` for the default schema's tables, `sales.*` for another's. No " +
        "pattern matches a view or `jdf_*`. An entry may be a mapping, whose settings override the stage's.",
    }),
  ),
  exclude: Type.Optional(Type.Array(Type.String(), { description: 'Names or patterns to leave out of `tables`.' })),
  fetch_size: Type.Optional(
    Type.Integer({
      minimum: 1,
      default: DEFAULT_FETCH_SIZE,
      'x-tuning': true,
      description: 'The most rows taken from the database at a time.',
    }),
  ),
  split_by: splitBy,
  splits: Type.Optional(
    Type.Integer({
      minimum: 1,
      maximum: 1024,
      'x-tuning': true,
      description: 'The number of ranges. The default is one for each connection, and more past 500,000 rows a range.',
    }),
  ),
  incremental: Type.Optional(incremental),
  allow_row_security: Type.Optional(
    Type.Boolean({ description: 'Reads the rows that this user may see, where row security may hide others.' }),
  ),
  allow_masked: Type.Optional(
    Type.Boolean({
      description:
        'Reads the masks of the columns that this user may not unmask. A key, a cursor and `split_by` must ' +
        'still be unmasked.',
    }),
  ),
});

export type SourceOptions = Static<typeof sourceOptions>;
export type Incremental = Static<typeof incremental> & { readonly cursor: string };

/** What one copy of the stage reads. */
export interface Reading {
  readonly table: string | undefined;
  readonly key: readonly string[] | undefined;
  readonly splitBy: string | undefined;
  readonly incremental: Incremental | undefined;
  readonly entry: Static<typeof tableEntry> | undefined;
}

export const entriesOf = ({ tables = [] }: SourceOptions): Static<typeof tableEntry>[] =>
  tables.map((entry) => (typeof entry === 'string' ? { name: entry } : entry));

/** Ignores case. `*` stays inside one part of a name, so only `*.*` reaches other schemas. */
export function matchesPattern(pattern: string, label: string): boolean {
  const parts = pattern
    .split('*')
    .map((part) => part.replaceAll(/[^\w\s]/g, (mark) => (mark < '\x7f' ? `\\${mark}` : mark)));
  return new RegExp(`^${parts.join('(?:"[^"]*"|[^.])*')}$`, 'i').test(label);
}

/** With `tables`, an entry that names the table goes before a pattern that covers it. */
export function readingOf({ options, table }: { options: SourceOptions; table: string | undefined }): Reading {
  const matching = entriesOf(options).filter(({ name }) => table !== undefined && matchesPattern(name, table));
  const entry =
    matching.find(({ name }) => name === table) ?? matching.find(({ name }) => name.includes('*')) ?? matching[0];
  const column = entry?.cursor ?? options.incremental?.cursor;
  return {
    table: options.tables ? table : options.table,
    key: entry?.primary_key ?? options.incremental?.primary_key,
    splitBy: entry?.split_by ?? options.split_by,
    incremental: column === undefined ? undefined : { ...options.incremental, cursor: column },
    entry,
  };
}
