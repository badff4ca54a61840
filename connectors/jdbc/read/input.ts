import { ConfigError, didYouMean } from '../../../sdk/index.js';
import type { Column, RunContext } from '../../../sdk/index.js';
import { bindParams } from '../bind-params.js';
import { columnOf } from '../copied-types.js';
import type { Dialect, DialectName, Field, ListedTable, Selection, Session } from '../dialect.js';
import { findTable, parseTableName, requireColumn, shortLabel, tableLabel } from '../names.js';
import { fromClause, sql } from '../sql.js';
import type { Sql } from '../sql.js';
import { parseLines } from '../tabbed.js';
import { entriesOf, matchesPattern, readingOf } from './options.js';
import type { SourceOptions } from './options.js';

/** The table or query that a stage reads. */
export interface Input extends Selection {
  /** `table orders` or `query`. */
  readonly label: string;
  /** Empty where none is known. */
  readonly key: readonly string[];
}

export function requireTable(name: string, tables: readonly ListedTable[]): ListedTable {
  const found = findTable(parseTableName(name), tables);
  if (found) return found;
  const labels = tables.map(shortLabel);
  const elsewhere = tables.find((table) => table.name.toLowerCase() === name.toLowerCase());
  const some = `the tables there are ${labels.slice(0, 10).join(', ')}${labels.length > 10 ? ', …' : ''}`;
  throw new ConfigError(`table "${name}" does not exist`, {
    hint: elsewhere
      ? `did you mean "${tableLabel(elsewhere)}"?`
      : (didYouMean(name, labels) ?? (labels.length > 0 ? some : 'this user sees no table in the database')),
  });
}

/** The commit log, and a state store that lives in the same database. */
const OWN_TABLE = /^jdf_/;

/** The tables that `tables` and `exclude` choose. A pattern takes no view, and none of jdf's own tables. */
export async function chooseTables(session: Pick<Session, 'listTables'>, options: SourceOptions): Promise<string[]> {
  const tables = await session.listTables();
  const matches = (pattern: string, table: ListedTable): boolean =>
    matchesPattern(pattern, shortLabel(table)) || matchesPattern(pattern, tableLabel(table));
  const chosen = entriesOf(options).flatMap(({ name }) => {
    // A name that is missing fails its own copy of the job, and not the others.
    if (!name.includes('*')) return [name];
    const found = tables.filter((table) => !table.isView && !OWN_TABLE.test(table.name) && matches(name, table));
    if (found.length === 0)
      throw new ConfigError(`no table matches "${name}"`, { hint: 'for another schema write SCHEMA.*' });
    // Spelled as the pattern spells it, so that `readingOf` finds the entry again.
    return found.map((table) => (name.includes('.') ? tableLabel(table) : shortLabel(table))).toSorted();
  });
  const byTable = new Map<ListedTable | string, string>();
  const named = new Set(entriesOf(options).map(({ name }) => name));
  for (const name of chosen) {
    const table = findTable(parseTableName(name), tables);
    if (options.exclude?.some((pattern) => (table ? matches(pattern, table) : matchesPattern(pattern, name)))) continue;
    if (named.has(name) || !byTable.has(table ?? name)) byTable.set(table ?? name, name);
  }
  return [...byTable.values()];
}

export async function describeInput(
  session: Session,
  dialect: Dialect,
  context: Pick<RunContext<SourceOptions>, 'options' | 'table' | 'params' | 'timezone' | 'log'>,
): Promise<Input> {
  const reading = readingOf(context);
  let input: Input;
  if (reading.table === undefined) {
    const query = await bindParams(context.options.query!, dialect, context, async (statement) => {
      const fields = await session.describeQuery(statement);
      return (await session.examine?.({ from: { query: statement }, fields })) ?? fields;
    });
    input = { label: 'query', from: { query }, fields: await session.describeQuery(query), key: [] };
  } else {
    // A file that doesn't exist lists no tables, and says so only when it is asked something.
    await session.query(['select 1']);
    const { columns, key, schema, name } = await session.describeTable(
      requireTable(reading.table, await session.listTables()),
    );
    input = { label: `table ${reading.table}`, from: { table: { schema, name } }, fields: columns, key };
  }
  const names = input.fields.map(({ name }) => name);
  const twice = names.find((name, index) => names.indexOf(name) !== index);
  if (twice !== undefined) {
    throw new ConfigError(`the query has two columns named "${twice}"`, { hint: 'give each its own name with AS' });
  }
  if (names.length === 0) throw new ConfigError(`the ${input.label} has no columns`, { hint: 'a query is one SELECT' });
  const key = reading.key?.map((name) => requireColumn(name, input.fields, 'primary key', `the ${input.label}`).name);
  return { ...input, fields: session.readable?.(input.fields) ?? input.fields, key: key ?? input.key };
}

/** The input's own types, for a stage with no contract. */
export async function discoverColumns(session: Session, input: Input, system: DialectName): Promise<Column[]> {
  return ((await session.examine?.(input)) ?? input.fields).map((field) => columnOf(field, system));
}

/** Questions about an input's rows. */
export class Survey {
  readonly input: Input;
  readonly dialect: Dialect;
  readonly #session: Session;

  constructor(session: Session, dialect: Dialect, input: Input) {
    this.#session = session;
    this.dialect = dialect;
    this.input = input;
  }

  /** The field with the type that its values really have. */
  async field(name: string, role: string): Promise<Field> {
    const field = requireColumn(name, this.input.fields, role, `the ${this.input.label}`);
    return (await this.#session.examine?.({ from: this.input.from, fields: [field] }))?.[0] ?? field;
  }

  async count(where: Sql | undefined): Promise<number> {
    return Number((await this.#session.query(sql`select count(*) ${this.#from(where)}`)).rows[0]![0]);
  }

  async highest(field: Field, where: Sql | undefined): Promise<string | undefined> {
    const name = this.dialect.quote(field.name);
    return (await this.#values(field, sql`select max(${this.#ordered(field)}) as ${name} ${this.#from(where)}`))[0];
  }

  /** The values at these places, from 1, in the field's order. One that is read as NULL, such as a zero date, is left out. */
  async valuesAt(field: Field, where: Sql, places: readonly number[]): Promise<string[]> {
    const name = this.dialect.quote(field.name);
    const ranked = sql`select ${name}, row_number() over (order by ${this.#ordered(field)}) as jdf_rank ${this.#from(where)}`;
    const query = sql`select ${name}, jdf_rank from (${ranked}) r where jdf_rank in (${places.join(', ')})`;
    const rank: Field = { ...this.dialect.columnFor({ type: 'int64' }, false), name: 'jdf_rank', nullable: false };
    const rows = await this.#rows([field, rank], query);
    return rows.toSorted((left, right) => Number(left[1]) - Number(right[1])).flatMap(([value]) => value ?? []);
  }

  isNull({ name }: Field): Sql {
    const quoted = this.dialect.quote(name);
    return [this.dialect.isNull?.(quoted) ?? `${quoted} is null`];
  }

  #ordered(field: Field): string {
    const quoted = this.dialect.quote(field.name);
    return this.dialect.ordered?.(quoted, field) ?? quoted;
  }

  #from(where: Sql | undefined): Sql {
    return fromClause(this.dialect, { from: this.input.from, where });
  }

  async #values(field: Field, query: Sql): Promise<string[]> {
    return (await this.#rows([field], query)).flatMap(([value]) => value ?? []);
  }

  async #rows(fields: Field[], query: Sql): Promise<(string | null)[][]> {
    const rows: (string | null)[][] = [];
    for await (const { bytes } of this.#session.stream({ from: { query }, fields }, 1000))
      rows.push(...parseLines(bytes));
    return rows;
  }
}
