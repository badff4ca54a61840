import { setTimeout as sleep } from 'node:timers/promises';
import { isDeepStrictEqual } from 'node:util';
import { CHANGE_COLUMN, ConfigError, matchFields, Schema } from '../../../sdk/index.js';
import type { Column, ReadContext, SourceContext } from '../../../sdk/index.js';
import type { ConnectionOptions } from '../connection.js';
import { columnOf } from '../copied-types.js';
import type { Dialect } from '../dialect.js';
import { errorOf, parseTableName, tableLabel, throwAny } from '../names.js';
import type { Problem } from '../names.js';
import type { Pool } from '../pool.js';
import type { Layout } from '../read/decoder.js';
import { chooseTables, means, requireTable } from '../read/input.js';
import { readingOfAll, throwWithGrants } from '../rights.js';
import type { Session } from '../session.js';
import type { CapturedTable, ChangeLog, Position } from './change-log.js';
import { copiesAgain, givesRows, metadataOf } from './options.js';
import type { CaptureOptions } from './options.js';

interface Description {
  readonly tables: CapturedTable[];
  readonly problems: Problem[];
  /** The table that a problem belongs to, unless it is the server's. */
  readonly owners: Map<Problem, string>;
}

/** The tables with these labels, by default all that the options choose, as they are now. */
async function describeTables(session: Session, context: Context, labels?: readonly string[]): Promise<Description> {
  const { options, resources, contract, failedTables } = context;
  const listed = await session.listTables();
  const { tables, problems, owners }: Description = { tables: [], problems: [], owners: new Map() };
  for (const label of labels ?? (await chooseTables(session, options))) {
    if (failedTables?.has(label)) continue;
    const found = requireTable(label, listed);
    if (found.isView) {
      problems.push([`${label} is a view or a partition`, 'name the table that holds its rows']);
      continue;
    }
    const known = problems.length;
    const table = { ...(await resources.log.examine(session, await session.describeTable(found), problems)), label };
    if (table.key.length === 0 && !givesRows(options))
      problems.push([`table ${label} has no primary key`, 'add one, exclude the table, or set output: rows']);
    for (const { name } of [{ name: CHANGE_COLUMN }, ...metadataColumns(options)]) {
      if (table.columns.some((column) => column.name === name))
        problems.push([`table ${label} has a column "${name}" of its own`, 'leave that one out of metadata']);
    }
    if (contract) problems.push(...contractProblems(contract, table, options));
    for (const problem of problems.slice(known)) if (problem[0].startsWith('table ')) owners.set(problem, label);
    tables.push(table);
  }
  return { tables, problems, owners };
}

/** Leaves out the tables that have problems, where the job can go on with the others. */
function withoutFailed({ failedTables, options }: Context, found: Description, isAll: boolean): Description {
  const { tables, problems, owners } = found;
  const failed = new Set(owners.values());
  const isLast = failed.size === tables.length;
  if (!failedTables || !copiesAgain(options) || !isAll || isLast || owners.size < problems.length) return found;
  for (const label of failed) failedTables.add(label, errorOf(problems.filter((each) => owners.get(each) === label)));
  return { tables: tables.filter(({ label }) => !failed.has(label)), problems: [], owners };
}

function metadataColumns(options: CaptureOptions): Column[] {
  return metadataOf(options).map((name) =>
    name === 'committed_at'
      ? { name: `_${name}`, type: 'timestamp', nullable: true }
      : { name: `_${name}`, type: 'string', nullable: false },
  );
}

/** A plain row for a delete or a truncate lacks values, and its key repeats. */
export function schemaOf(table: CapturedTable, options: CaptureOptions, dialect: Dialect): Schema {
  const plain = givesRows(options);
  const own = table.columns.map((column) =>
    columnOf({ ...column, nullable: column.nullable || plain, computed: column.generated || undefined }, dialect),
  );
  return new Schema([...own, ...metadataColumns(options)], plain ? {} : { key: [...table.key] });
}

/** A line has its change, the metadata, and the table's own cells. */
export function layoutOf(table: CapturedTable, options: CaptureOptions): Layout {
  const columns = [{ name: CHANGE_COLUMN, type: 'string' } as const, ...metadataColumns(options), ...table.columns];
  return { version: 1, fields: columns.map(({ name }) => name), types: columns.map(({ type }) => type) };
}

function contractProblems(contract: Schema, table: CapturedTable, options: CaptureOptions): Problem[] {
  const { problems } = matchFields(contract, layoutOf(table, options).fields.slice(1));
  return problems.map(({ message, hint }) => [`table ${table.label}: ${message}`, hint]);
}

export const keyIndexes = ({ key, columns }: CapturedTable): number[] =>
  key.map((name) => columns.findIndex((column) => column.name === name));

const SETTLE_MS = [200, 800];

export interface Resources {
  readonly pool: Pool;
  readonly log: ChangeLog;
  parsePlace(text: string): string;
  /** As they were when the job's columns were planned. */
  tables?: readonly CapturedTable[];
  /** A position has been given that marks the tables to reload. */
  hasMarkedReloads?: boolean;
  /** As of the last commit. */
  published?: Position;
}

export type SplitData = {
  readonly version: 1;
  /** The job had targets before it had this state, and its first copy replaces their rows. */
  readonly inherited: boolean;
  /** With no snapshot: where the log ended at the first start, so that a crash before the first commit loses nothing. */
  readonly from?: string;
};
export type Context = SourceContext<CaptureOptions, ConnectionOptions, Resources>;
export type Reading = ReadContext<CaptureOptions, ConnectionOptions, Resources, SplitData, Position>;

/** Validation and previews take one table at a time. A look at the log needs them all. */
const labelsOf = ({ table, purpose, positions }: Context): string[] | undefined =>
  table !== undefined && purpose !== 'run' && positions.size === 0 ? [table] : undefined;

/**
 * The tables as they are now. A failure counts only once it has lasted for a moment, because DDL may have come between two
 * of the queries, or be one half of a swap.
 */
async function describeSettled(context: Context, labels: readonly string[] | undefined): Promise<Description> {
  const { resources, purpose, signal } = context;
  for (const pauses = purpose === 'run' ? [...SETTLE_MS] : []; ; await sleep(pauses.shift(), undefined, { signal })) {
    try {
      const found = await resources.pool.use(signal, (session) => describeTables(session, context, labels));
      if (found.problems.length === 0 || pauses.length === 0) return withoutFailed(context, found, !labels);
    } catch (error) {
      const isAboutTable = error instanceof ConfigError && (!error.cause || resources.log.metDdl(error));
      if (!isAboutTable || pauses.length === 0) throw error;
    }
  }
}

/** Throws one error with all that is wrong with the server and the tables. */
export async function plannedTables(context: Context): Promise<readonly CapturedTable[]> {
  const { resources, options, signal } = context;
  if (resources.tables) return resources.tables;
  const labels = labelsOf(context);
  const { tables, problems } = await describeSettled(context, labels).catch((error: unknown) =>
    throwWithGrants(error, context, async (session) =>
      readingOfAll(session, (labels ?? (await chooseTables(session, options))).map(parseTableName)),
    ),
  );
  if (!labels) await resources.pool.use(signal, (session) => resources.log.check(session, tables, problems));
  throwAny(problems);
  return (resources.tables = tables);
}

/** The label under which the job knows the table with this name in a position. */
export function labelOf({ resources }: Context, name: string): string {
  const { schema, name: own } = parseTableName(name);
  return schema === resources.pool.settings.database ? own : name;
}

/** Fails for a table that was captured and that the options still choose, unless it is gone for good. */
export async function refuseHidden(context: Reading, position: Position): Promise<void> {
  const { resources, options, signal, failedTables } = context;
  const { pool, log } = resources;
  const planned = new Set(resources.tables!.map(tableLabel));
  for (const [name, { columns }] of Object.entries(position.tables)) {
    if (!log.isHidden || planned.has(name) || columns.length === 0) continue;
    const own = parseTableName(name);
    const table = { ...own, inDefaultSchema: own.schema === pool.settings.database, isView: false };
    const isMeant = (pattern: string): boolean => means(pattern, table, [table]);
    if (!options.tables.some(isMeant) || options.exclude?.some(isMeant)) continue;
    if (!(await pool.use(signal, (session) => log.isHidden!(session, table)))) continue;
    const hint = 'grant select on it, or exclude it';
    const error = new ConfigError(`table ${name} may no longer be read by this user`, { hint });
    if (!failedTables || !copiesAgain(options)) throw error;
    failedTables.add(labelOf(context, name), error);
  }
}

const shapesOf = (tables: readonly CapturedTable[]): Map<string, unknown> =>
  new Map(tables.map(({ label, schema, name, key, columns }) => [label, { schema, name, key, columns }]));

/** This table, or every table, as it is now. Has the job planned again unless each has the columns that were planned. */
export async function currentTables(context: Reading, only?: CapturedTable): Promise<CapturedTable[]> {
  const { resources } = context;
  const { tables, problems } = await describeSettled(context, only && [only.label]).catch(async (error: unknown) => {
    // A pattern lets a table go, which only a look at all of them tells from a mistake.
    if (only && error instanceof ConfigError) await currentTables(context);
    throw error;
  });
  if (only && problems.length > 0) await currentTables(context);
  throwAny(problems);
  const [planned, now] = [shapesOf(only ? [only] : resources.tables!), shapesOf(tables)];
  const changed = [...now.keys(), ...planned.keys()].find(
    (label) => !isDeepStrictEqual(now.get(label), planned.get(label)),
  );
  return changed === undefined ? tables : context.replan(`table ${changed} has changed`);
}
