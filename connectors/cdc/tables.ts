import { isDeepStrictEqual } from 'node:util';
import { CHANGE_COLUMN, ConfigError, Schema, matchFields } from '../../sdk/index.js';
import type { Column } from '../../sdk/index.js';
import type { Session } from '../jdbc/dialect.js';
import type { Layout } from '../jdbc/read/decoder.js';
import { chooseTables, requireTable } from '../jdbc/read/input.js';
import type { CapturedTable, ChangeLog, Problem, TableState } from './change-log.js';
import { givesRows, metadataOf } from './options.js';
import type { CaptureOptions } from './options.js';

export function throwAny(problems: readonly Problem[]): void {
  if (problems.length === 0) return;
  const [message, hint] = [0, 1].map((part) => [...new Set(problems.map((problem) => problem[part]))].join('; '));
  throw new ConfigError(message!, { hint });
}

/** The tables with these labels, by default all that the options choose, as they are now. */
export async function describeTables(
  session: Session,
  log: ChangeLog,
  options: CaptureOptions,
  problems: Problem[],
  labels?: readonly string[],
): Promise<CapturedTable[]> {
  const listed = await session.listTables();
  const tables: CapturedTable[] = [];
  for (const label of labels ?? (await chooseTables(session, options))) {
    const found = requireTable(label, listed);
    if (found.isView) {
      problems.push([`${label} is a view or a partition`, 'name the table that holds its rows']);
      continue;
    }
    const table = { ...(await log.examine(session, await session.describeTable(found), problems)), label };
    if (table.key.length === 0 && !givesRows(options))
      problems.push([`table ${label} has no primary key`, 'add one, exclude the table, or set output: rows']);
    for (const { name } of [{ name: CHANGE_COLUMN }, ...metadataColumns(options)]) {
      if (table.columns.some((column) => column.name === name))
        problems.push([`table ${label} has a column "${name}" of its own`, 'leave that one out of metadata']);
    }
    tables.push(table);
  }
  return tables;
}

function metadataColumns(options: CaptureOptions): Column[] {
  return metadataOf(options).map((name) =>
    name === 'committed_at'
      ? { name: `_${name}`, type: 'timestamp', nullable: true }
      : { name: `_${name}`, type: 'string', nullable: false },
  );
}

/** A plain row for a delete or a truncate lacks values, and its key repeats. */
export function schemaOf(table: CapturedTable, options: CaptureOptions): Schema {
  const plain = givesRows(options);
  const own = table.columns.map(({ name, type, precision, scale, nullable }) => {
    return { name, type, nullable: nullable || plain, ...(precision !== undefined && { precision, scale }) };
  });
  return new Schema([...own, ...metadataColumns(options)], plain ? {} : { key: [...table.key] });
}

/** A line has its change, the metadata, and the table's own cells. */
export function layoutOf(table: CapturedTable, options: CaptureOptions): Layout {
  const columns = [{ name: CHANGE_COLUMN, type: 'string' } as const, ...metadataColumns(options), ...table.columns];
  return { version: 1, fields: columns.map(({ name }) => name), types: columns.map(({ type }) => type) };
}

export function contractProblems(contract: Schema, table: CapturedTable, options: CaptureOptions): Problem[] {
  const { problems } = matchFields(contract, layoutOf(table, options).fields.slice(1));
  return problems.map(({ message, hint }) => [`table ${table.label}: ${message}`, hint]);
}

/** A longer limit or one more label changes no value. */
const significantType = (native: string): string =>
  native.replace(/^(character varying|varchar|enum|set)\(.*\)/s, '$1');

export function stateOf({ id, key, columns }: CapturedTable, since: string): TableState {
  return { id, key, columns: columns.map(({ name, native }) => [name, significantType(native)]), since };
}

/** The id in the state of a table whose log has a gap. */
export const OUT_OF_DATE = 'out of date';

export const outOfDate = (reason: string): TableState => ({ id: OUT_OF_DATE, key: [], columns: [], since: '', reason });

/** Says how the rows have changed in a way that the log doesn't show, if they have. */
export function unloggedChange(before: TableState, table: CapturedTable): string | undefined {
  if (before.id === OUT_OF_DATE) return before.reason ?? 'may have changed with no record in the log';
  if (before.id !== table.id) return 'was made anew';
  if (!isDeepStrictEqual(before.key, table.key)) return 'has another key';
  const [old, now] = [new Map(before.columns), new Map(stateOf(table, before.since).columns)];
  const lostOne = [...old.keys()].some((name) => !now.has(name));
  for (const [name, type] of now) {
    if (old.has(name) && old.get(name) !== type) return `has another type in column "${name}"`;
    // Beside a lost column, a new one may be that one renamed.
    if (!old.has(name) && (lostOne || table.prefilled.includes(name))) return `has values in its new column "${name}"`;
  }
  return undefined;
}

export const keyIndexes = ({ key, columns }: CapturedTable): number[] =>
  key.map((name) => columns.findIndex((column) => column.name === name));
