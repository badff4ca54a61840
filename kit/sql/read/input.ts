import { ConfigError, didYouMean, typeOfParam } from '../../../sdk/index.js';
import type { Column, RunContext, SourceContext } from '../../../sdk/index.js';
import { bindParams, meaningOf } from '../bind-params.js';
import { columnOf } from '../copied-types.js';
import type { Dialect, Field, ListedTable, Selection, TableName } from '../dialect.js';
import { findColumn, findTable, listFor, parseTableName, requireColumn, shortLabel, tableLabel } from '../names.js';
import type { Session } from '../session.js';
import { render, selectStatement, sql } from '../sql.js';
import type { Sql } from '../sql.js';
import { entriesOf, matchesPattern, readingOf } from './options.js';
import type { SourceOptions } from './options.js';
import type { Survey } from './survey.js';

/** The table or query that a stage reads. */
export interface Input extends Selection {
  /** `table orders` or `query`. */
  readonly label: string;
  /** Absent for a query. */
  readonly table?: TableName;
  /** It also has rows of the tables that inherit from it. */
  readonly hasInheritedRows?: boolean;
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
const OWN_TABLE = /^jdf_/i;
const NO_NAME = /[^\p{L}\p{N}_$]+/gu;

const matches = (pattern: string, table: ListedTable): boolean =>
  matchesPattern(pattern, shortLabel(table)) || matchesPattern(pattern, tableLabel(table));

/** Whether a name or pattern means this table. A name that is exact for one table doesn't mean another that differs in case. */
export function means(pattern: string, table: ListedTable, tables: readonly ListedTable[]): boolean {
  const isExactFor = (other: ListedTable): boolean => pattern === shortLabel(other) || pattern === tableLabel(other);
  return matches(pattern, table) && (pattern.includes('*') || isExactFor(table) || !tables.some(isExactFor));
}

/** The tables that `tables` and `exclude` choose. A pattern takes no view, and none of jdf's own tables. */
export async function chooseTables(session: Pick<Session, 'listTables'>, options: SourceOptions): Promise<string[]> {
  const tables = await session.listTables();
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
    if (options.exclude?.some((pattern) => (table ? means(pattern, table, tables) : matchesPattern(pattern, name))))
      continue;
    if (named.has(name) || !byTable.has(table ?? name)) byTable.set(table ?? name, name);
  }
  return [...byTable.values()];
}

/** The columns that a query names of the tables that it names, but for those that have different types in two of them. */
async function columnsNamedIn(query: string, session: Session): Promise<Field[]> {
  const words = ` ${query.toLowerCase().replaceAll(NO_NAME, ' ')} `;
  const isNamed = ({ name }: { name: string }): boolean =>
    words.includes(` ${name.toLowerCase().replaceAll(NO_NAME, ' ')} `);
  const found: Field[] = [];
  for (const table of (await session.listTables()).filter(isNamed)) {
    if (!table.inDefaultSchema && !isNamed({ name: table.schema! })) continue;
    const fields = (await session.describeTable(table)).columns.filter(isNamed);
    found.push(...((await session.examine?.({ from: { table }, fields })) ?? fields));
  }
  const differs = (one: Field, other: Field): boolean =>
    one.name.toLowerCase() === other.name.toLowerCase() && meaningOf(one) !== meaningOf(other);
  return found.filter((one) => !found.some((other) => differs(one, other)));
}

export async function describeInput(
  session: Session,
  context: Pick<RunContext<SourceOptions>, 'options' | 'table' | 'params' | 'timezone'>,
): Promise<Input> {
  const reading = readingOf(context);
  let input: Input;
  if (reading.table === undefined) {
    const query = await bindParams(context.options.query!, session.dialect, context, async (statement) => {
      const fields = await session.describeQuery(statement);
      const selected = (await session.examine?.({ from: { query: statement }, fields })) ?? fields;
      return [...selected, ...(await columnsNamedIn(context.options.query!, session))];
    });
    input = { label: 'query', from: { query }, fields: await session.describeQuery(query), key: [] };
  } else {
    // A file that doesn't exist lists no tables, and says so only when it is asked something.
    await session.ping();
    const { columns, key, schema, name } = await session.describeTable(
      requireTable(reading.table, await listFor(session, [parseTableName(reading.table)])),
    );
    const table = { schema, name };
    input = { label: `table ${reading.table}`, table, from: { table }, fields: columns, key };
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

/** The input with only the columns and rows that its entry of `tables` asks for. */
export async function narrowInput(
  session: Session,
  input: Input,
  context: Parameters<typeof describeInput>[1],
): Promise<Input> {
  const { entry } = readingOf(context);
  const named = (names: readonly string[], option: string): string[] =>
    names.map((name) => requireColumn(name, input.fields, option, `the ${input.label}`).name);
  const chosen = entry?.columns && named(entry.columns, 'columns');
  // A pattern covers tables that lack some of them.
  const excluded = entry?.name.includes('*')
    ? (entry.exclude_columns ?? []).map((name) => findColumn(name, input.fields)?.name)
    : named(entry?.exclude_columns ?? [], 'exclude_columns');
  const fields = input.fields.filter(({ name }) => (chosen?.includes(name) ?? true) && !excluded.includes(name));
  if (fields.length === input.fields.length && entry?.where === undefined) return input;
  if (fields.length === 0) throw new ConfigError(`every column of the ${input.label} is left out`);
  const lost = input.key.find((name) => !fields.some((field) => field.name === name));
  if (lost !== undefined) {
    throw new ConfigError(`column "${lost}" is left out, but it is part of the key of the ${input.label}`, {
      hint: 'read it, or give the table another primary_key; [] stands for none',
    });
  }
  const condition =
    entry!.where &&
    (await bindParams(
      entry!.where,
      session.dialect,
      context,
      async () => (await session.examine?.(input)) ?? input.fields,
    ));
  if (!condition && 'table' in input.from) return { ...input, fields };
  const where = condition ? sql`(${condition}\n)` : ['1 = 1'];
  return { ...input, fields, from: { query: selectStatement(session.dialect, { from: input.from, fields, where }) } };
}

/** By table: those among `names` that its foreign keys refer to. */
export async function parentsOf(session: Session, names: readonly string[]): Promise<Map<string, string[]>> {
  const { references } = session.dialect.reading;
  const rows = references && names.length > 1 ? await session.rows(references) : [];
  const tables = rows.length > 0 ? await session.listTables() : [];
  const nameOf = new Map(names.map((name) => [findTable(parseTableName(name), tables), name]));
  const find = (schema: string | null | undefined, name: string): string | undefined => {
    const table = findTable({ schema: schema ?? undefined, name }, tables);
    return table && nameOf.get(table);
  };
  const parents = new Map<string, string[]>();
  for (const [schema, name, parentSchema, parentName] of rows) {
    const [child, parent] = [find(schema, name!), find(parentSchema, parentName!)];
    if (child !== undefined && parent !== undefined) parents.set(child, [...(parents.get(child) ?? []), parent]);
  }
  return parents;
}

/** The input's own types, for a stage with no contract. */
export async function discoverColumns(session: Session, input: Input): Promise<Column[]> {
  return ((await session.examine?.(input)) ?? input.fields).map((field) => columnOf(field, session.dialect));
}

/** A date, with its time, in the forms that a parameter and its formats give: `2024-06-01 08:00`, `20240601`, `2024_06`. */
const DATED =
  /(?<!\d)(?:19|20)\d\d[-_/.]?(?:0[1-9]|1[0-2])(?:[-_/.]?[0-3]\d(?:[T _]?\d\d(?::?\d\d){0,2}(?:\.\d+)?(?:Z|[+-]\d\d(?::?\d\d)?)?)?)?(?!\d)/g;
const COMPACT_DATE = /^(?:19|20)\d\d(?:0[1-9]|1[0-2])[0-3]\d$/;

const isDated = (value: string): boolean =>
  COMPACT_DATE.test(value) || (typeOfParam(value) !== 'number' && value !== '' && value.replace(DATED, '') === '');

/** The query with its values, but without its layout, its comments and what changes with the day of a run. */
function queryIdentity(query: Sql, { quotedText }: Dialect, params: Readonly<Record<string, string>>): string {
  const { text, values } = render(query, () => '?');
  const compact = text
    .replaceAll(new RegExp(`${quotedText.source}|\\s+`, 'g'), (token) =>
      /^(?:\s|--|#|\/\*)/.test(token) ? '\0' : token,
    )
    .replaceAll(/\0+/g, ' ')
    .trim();
  // A date that is written out can't be told from one that was pasted in, so all are left out, on every day alike.
  const undated = Object.values(params).some(isDated) ? compact.replaceAll(DATED, '?') : compact;
  return JSON.stringify([undated, values.map((value) => (isDated(value.text) ? null : value.text))]);
}

/** What tells this input from another at the same address. A table's own id is not here, since a rebuilt table may go on. */
export async function identifyInput(
  survey: Survey,
  context: SourceContext<SourceOptions, unknown, unknown>,
): Promise<Record<string, string>> {
  const { params, sinks } = context;
  // A sink that upserts has the table read again instead.
  const where = sinks.append && context.options.tables ? (readingOf(context).entry?.where ?? '') : undefined;
  const { input, dialect, support } = survey;
  const system = await support.systemIdentifier?.(survey);
  return {
    ...(input.table && { table: tableLabel(input.table) }),
    ...(!input.table && 'query' in input.from && { query: queryIdentity(input.from.query, dialect, params) }),
    ...(where !== undefined && { where }),
    ...(system !== undefined && { 'system identifier': system }),
  };
}
