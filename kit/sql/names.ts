import { ConfigError, didYouMean } from '../../sdk/index.js';
import type { ListedTable, TableName } from './dialect.js';
import type { Session } from './session.js';

export type NameStyle = 'preserve' | 'lower' | 'snake';

export function styleName(name: string, style: NameStyle): string {
  if (style === 'preserve') return name;
  if (style === 'lower') return name.toLowerCase();
  const words = name.replaceAll(/(?<=[\p{Ll}\p{N}])(?=\p{Lu})|(?<=\p{Lu})(?=\p{Lu}\p{Ll})/gu, '_');
  return words
    .trim()
    .replaceAll(/[^\p{L}\p{M}\p{N}_]+/gu, '_')
    .replace(/(?<=.)_$/, name.endsWith('_') ? '_' : '')
    .toLowerCase();
}

const PART = String.raw`"(?:[^"]|"")+"|\[[^\]]+\]|\x60[^\x60]+\x60|[^.]+`;
const QUALIFIED = new RegExp(`^(?:(${PART})\\.)??(${PART})$`);

function unquote(part: string): string {
  if (/^".+"$/s.test(part)) return part.slice(1, -1).replaceAll('""', '"');
  return /^(?:\[.+\]|`.+`)$/s.test(part) ? part.slice(1, -1) : part;
}

/** `orders`, `sales.orders`, or with quotes around a part that holds a dot. */
export function parseTableName(text: string): TableName {
  const [, schema, name] = QUALIFIED.exec(text) ?? [];
  if (name === undefined) {
    throw new ConfigError(`"${text}" is not a table name`, {
      hint: 'write TABLE or SCHEMA.TABLE, with double quotes around a part that holds a dot',
    });
  }
  return schema === undefined ? { name: unquote(name) } : { schema: unquote(schema), name: unquote(name) };
}

/** The text that `parseTableName` reads back. */
export function tableLabel({ schema, name }: TableName): string {
  const part = (text: string): string => (/^["[`]|\./.test(text) ? `"${text.replaceAll('"', '""')}"` : text);
  return schema === undefined ? part(name) : `${part(schema)}.${part(name)}`;
}

/** The candidate with exactly this name, else the only one that differs from it in case alone. */
export function matchName<T>(name: string, candidates: readonly T[], nameOf: (candidate: T) => string): T | undefined {
  const exact = candidates.find((candidate) => nameOf(candidate) === name);
  if (exact !== undefined) return exact;
  const near = candidates.filter((candidate) => nameOf(candidate).toLowerCase() === name.toLowerCase());
  if (near.length < 2) return near[0];
  const names = near.map((candidate) => `"${nameOf(candidate)}"`).join(' and ');
  throw new ConfigError(`"${name}" could mean ${names}`, { hint: 'write the name in its exact case' });
}

export function findColumn<T extends { readonly name: string }>(name: string, columns: readonly T[]): T | undefined {
  return matchName(name, columns, (column) => column.name);
}

export function requireColumn<T extends { readonly name: string }>(
  name: string,
  columns: readonly T[],
  role: string,
  owner: string,
): T {
  const column = findColumn(name, columns);
  if (column) return column;
  const names = columns.map((known) => known.name);
  throw new ConfigError(`${role} "${name}" is not a column of ${owner} (${names.join(', ')})`, {
    hint: didYouMean(name, names),
  });
}

export function findTable(wanted: TableName, tables: readonly ListedTable[]): ListedTable | undefined {
  if (wanted.schema !== undefined) return matchName(tableLabel(wanted), tables, tableLabel);
  return findColumn(
    wanted.name,
    tables.filter((table) => table.inDefaultSchema),
  );
}

/** How a job names a listed table: with its schema only where that is needed. */
export function shortLabel(table: ListedTable): string {
  return tableLabel(table.inDefaultSchema ? { name: table.name } : table);
}

export const namesOf = (columns: readonly { readonly name: string }[]): string[] => columns.map(({ name }) => name);

export type Problem = readonly [message: string, hint: string];

/** Throws one error with all of the problems, if there are any. */
export function throwAny(problems: readonly Problem[], heading = ''): void {
  if (problems.length > 0) throw errorOf(problems, heading);
}

export function errorOf(problems: readonly Problem[], heading = ''): ConfigError {
  const [message, hint] = [0, 1].map((part) => [...new Set(problems.map((problem) => problem[part]))].join('; '));
  return new ConfigError(heading + message!, { hint });
}

/**
 * Enough of the tables for `findTable` to find the `wanted`, and those that have an `exact` name. All are listed only where
 * a wanted one is not there in its exact case.
 */
export async function listFor(
  session: Pick<Session, 'listTables'>,
  wanted: readonly TableName[],
  exact: readonly TableName[] = [],
): Promise<ListedTable[]> {
  const names = namesOf([...wanted, ...exact]);
  const listed = await session.listTables(names);
  const isThere = ({ schema, name }: TableName): boolean =>
    listed.some(
      (table) => table.name === name && (schema === undefined ? table.inDefaultSchema : table.schema === schema),
    );
  const isWhole = listed.some(({ name }) => !names.includes(name));
  return isWhole || wanted.every(isThere) ? listed : session.listTables();
}
