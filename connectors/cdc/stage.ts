import { isDeepStrictEqual } from 'node:util';
import type { ReadContext, SourceContext } from '../../sdk/index.js';
import type { ConnectionOptions } from '../jdbc/connection.js';
import type { Pool } from '../jdbc/pool.js';
import type { CapturedTable, ChangeLog, Position, Problem } from './change-log.js';
import type { CaptureOptions } from './options.js';
import { contractProblems, describeTables, throwAny } from './tables.js';

export interface Resources {
  readonly pool: Pool;
  readonly log: ChangeLog;
  /** As they were when the job's columns were planned. */
  tables?: readonly CapturedTable[];
  /** A position has been given that marks the tables to reload. */
  hasMarkedReloads?: boolean;
}

export type SplitData = { readonly version: 1; readonly inherited: boolean };
export type Context = SourceContext<CaptureOptions, ConnectionOptions, Resources>;
export type Reading = ReadContext<CaptureOptions, ConnectionOptions, Resources, SplitData, Position>;

/** Validation and previews take one table at a time. */
const labelsOf = ({ table, purpose }: Context): string[] | undefined =>
  table !== undefined && purpose !== 'run' ? [table] : undefined;

/** Throws one error with all that is wrong with the server and the tables. */
export async function plannedTables(context: Context): Promise<readonly CapturedTable[]> {
  const { resources, options, contract, signal } = context;
  return (resources.tables ??= await resources.pool.use(signal, async (session) => {
    const problems: Problem[] = [];
    const labels = labelsOf(context);
    const tables = await describeTables(session, resources.log, options, problems, labels);
    if (!labels) await resources.log.check(session, tables, problems);
    if (contract) problems.push(...tables.flatMap((table) => contractProblems(contract, table, options)));
    throwAny(problems);
    return tables;
  }));
}

/** Has the job planned again unless this table, or every table, is as it was planned. */
export async function verifyTables(context: Reading, only?: CapturedTable): Promise<void> {
  const { resources, options, signal } = context;
  const problems: Problem[] = [];
  const planned = only ? [only] : resources.tables!;
  const now = await resources.pool.use(signal, (session) =>
    describeTables(session, resources.log, options, problems, only && [only.label]),
  );
  throwAny(problems);
  const differing = (these: readonly CapturedTable[], those: readonly CapturedTable[]): CapturedTable | undefined => {
    const byLabel = new Map(those.map((table) => [table.label, table]));
    return these.find((table) => !isDeepStrictEqual(table, byLabel.get(table.label)));
  };
  const changed = differing(now, planned) ?? differing(planned, now);
  if (changed) context.replan(`table ${changed.label} has changed`);
}
