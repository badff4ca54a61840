import type { ParamType } from '../../sdk/index.js';
import type { Dialect, Field, Selection, TableName } from './dialect.js';

/** A value that travels beside the statement, never inside its text. */
export type Bound =
  /** A job's parameter. A time is in jdf's text form, so an instant ends in `Z`. `against` is what it is compared with. */
  | { readonly kind: ParamType; readonly text: string; readonly name?: string; readonly against?: Field }
  /** A value of this field, in the text that `Session.stream` or `Dialect.cellText` gives for it. */
  | { readonly kind: 'field'; readonly text: string; readonly against: Field };

/** A statement, or a part of one: SQL text and bound values, in order. */
export type Sql = readonly (string | Bound)[];

/** Strings in the template are SQL text, so a name must be quoted and a value must be `Bound`. */
export function sql(texts: TemplateStringsArray, ...parts: (string | Bound | Sql)[]): Sql {
  return texts.flatMap((text, index) => [text, parts[index] ?? []].flat());
}

export function joinSql(parts: readonly Sql[], separator: string): Sql {
  return parts.flatMap((part, index) => (index === 0 ? part : [separator, ...part]));
}

/** All of the conditions, or undefined where there is none. */
export function allOf(...conditions: (Sql | undefined)[]): Sql | undefined {
  const given = conditions.filter((condition) => condition !== undefined).map((condition) => sql`(${condition})`);
  return given.length === 0 ? undefined : joinSql(given, ' and ');
}

export const boundText = (text: string): Bound => ({ kind: 'string', text });
export const boundTo = (against: Field, text: string): Bound => ({ kind: 'field', text, against });

/** The statement's text, with the driver's own mark for each bound value. */
export function render(
  statement: Sql,
  placeholder: (value: Bound, index: number) => string,
): { text: string; values: Bound[] } {
  const values: Bound[] = [];
  const text = statement.map((part) => (typeof part === 'string' ? part : placeholder(part, values.push(part) - 1)));
  return { text: text.join(''), values };
}

/** Every use of a job's parameter is one value, so that `group by f(:x)` matches `select f(:x)`. */
export function numbered(
  statement: Sql,
  mark: (index: number, value: Bound) => string,
): { text: string; values: Bound[] } {
  const values: Bound[] = [];
  const { text } = render(statement, (value) => {
    const index = 'name' in value ? values.findIndex((other) => 'name' in other && other.name === value.name) : -1;
    return mark(index < 0 ? values.push(value) - 1 : index, value);
  });
  return { text, values };
}

type Quoter = Pick<Dialect, 'quote'>;

export const doubleQuote = (name: string): string => `"${name.replaceAll('"', '""')}"`;

export function quoteTable({ quote }: Quoter, { schema, name }: TableName): string {
  return schema === undefined ? quote(name) : `${quote(schema)}.${quote(name)}`;
}

export function columnList({ quote }: Quoter, columns: readonly (string | { name: string })[], prefix = ''): string {
  return columns.map((column) => prefix + quote(typeof column === 'string' ? column : column.name)).join(', ');
}

/** `from … where …`. A query may end in a comment, hence the line break. */
export function fromClause(dialect: Quoter, { from, where }: Omit<Selection, 'fields'>): Sql {
  const source = 'table' in from ? quoteTable(dialect, from.table) : sql`(${from.query}\n) q`;
  return where ? sql`from ${source} where ${where}` : sql`from ${source}`;
}

/** `asText` converts a column that the driver would change. A query that needs nothing added runs as it was written. */
export function selectStatement(
  dialect: Quoter,
  selection: Selection,
  asText: (quoted: string, field: Field) => string | undefined = () => undefined,
): Sql {
  const names = selection.fields.map(({ name }) => dialect.quote(name));
  const converted = selection.fields.map((field, index) => asText(names[index]!, field));
  if ('query' in selection.from && !selection.where && !converted.some(Boolean)) return selection.from.query;
  const list = names.map((name, index) => (converted[index] ? `${converted[index]} as ${name}` : name));
  return sql`select ${list.join(', ')} ${fromClause(dialect, selection)}`;
}

/** A statement that gives 1 where `from` has a row, and else 0. */
export const hasRowIn = ({ oneRow }: Pick<Dialect, 'oneRow'>, from: string): string =>
  `select case when exists (select 1 from ${from}) then 1 else 0 end${oneRow ? ` from ${oneRow}` : ''}`;
