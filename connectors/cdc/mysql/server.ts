import type { Session } from '../../jdbc/dialect.js';
import type { DriverError } from '../../jdbc/mysql/errors.js';
import type { CapturedTable, Problem } from '../change-log.js';
import { placeAt } from './place.js';
import type { ServerTraits } from './type-details.js';

/** What each must be, where the server has it. */
const REQUIRED = {
  binlog_format: 'ROW',
  binlog_row_image: 'FULL',
  binlog_row_metadata: 'FULL',
  binlog_row_value_options: '',
  binlog_transaction_compression: 'OFF',
  log_bin_compress: 'OFF',
};
const OTHERS = [
  'log_bin',
  'version',
  'server_id',
  'server_uuid',
  'binlog_checksum',
  'lower_case_table_names',
  'read_only',
  'log_slave_updates',
];

const LOCK_WAIT_TIMEOUT = 1205;

export const errnoOf = (error: unknown): number => (error as { cause?: DriverError } | undefined)?.cause?.errno ?? 0;
export const metLock = (error: unknown): boolean => errnoOf(error) === LOCK_WAIT_TIMEOUT;

export type Variables = ReadonlyMap<string, string>;

export async function variablesOf(session: Session): Promise<Variables> {
  const names = [...Object.keys(REQUIRED), ...OTHERS].map((name) => `'${name}'`).join(', ');
  const { rows } = await session.query([`show global variables where variable_name in (${names})`]);
  return new Map(rows as [string, string][]);
}

export const isMariaDb = (variables: Variables): boolean => variables.get('version')!.includes('MariaDB');

export async function traitsOf(session: Session, variables: Variables): Promise<Omit<ServerTraits, 'characters'>> {
  const { rows } = await session.query([
    'select id, character_set_name from information_schema.collations where id is not null',
  ]);
  return { isMariaDb: isMariaDb(variables), charsets: new Map(rows.map(([id, name]) => [Number(id), name!])) };
}

/** Whether the user has one of these privileges on the whole server, or with `anywhere`, on something. */
export async function isGranted(session: Session, privileges: string, anywhere = false): Promise<boolean> {
  const grant = new RegExp(
    `^GRANT .*\\b(?:ALL PRIVILEGES|${privileges})\\b.* ON ${anywhere ? '' : String.raw`\*\.\* `}`,
  );
  return (await session.query(['show grants'])).rows.some(([line]) => grant.test(line!));
}

/** Where the log ends, and which databases it has. */
export async function logStatus(
  session: Session,
  variables: Variables,
): Promise<{ end: string; logs(database: string): boolean }> {
  const version = variables.get('version')!;
  const isRenamed = !isMariaDb(variables) && version.localeCompare('8.2', 'en', { numeric: true }) > 0;
  const [file, offset, only, ignored] = (await session.query([`show ${isRenamed ? 'binary log' : 'master'} status`]))
    .rows[0]!;
  return {
    end: placeAt(file!, Number(offset)),
    logs: (database) => (only ? only.split(',').includes(database) : !ignored?.split(',').includes(database)),
  };
}

export async function checkServer(
  session: Session,
  tables: readonly CapturedTable[],
  problems: Problem[],
): Promise<void> {
  const variables = await variablesOf(session);
  const hasLog = variables.get('log_bin') === 'ON';
  if (!hasLog) problems.push(['the server keeps no binlog', 'start it with log_bin']);
  if (!variables.has('binlog_row_metadata'))
    problems.push(["the server's log does not name columns", 'use MySQL 8 or MariaDB 10.5, or later']);
  for (const [name, wanted] of Object.entries(REQUIRED)) {
    const value = variables.get(name) ?? wanted;
    if (value !== wanted)
      problems.push([`the server's ${name} is ${value}`, `set global ${name} = '${wanted}', and in its configuration`]);
  }
  if (variables.get('read_only') === 'ON' && variables.get('log_slave_updates') === 'OFF')
    problems.push([
      'the server is a replica that does not log what it replicates',
      'connect to the primary, or turn log_slave_updates on',
    ]);

  const monitors = await isGranted(session, 'REPLICATION CLIENT|BINLOG MONITOR');
  if (!monitors || !(await isGranted(session, 'REPLICATION SLAVE')))
    problems.push(['this user may not read the binlog', 'grant replication slave, replication client on *.*']);
  if (!hasLog || !monitors) return;
  const { logs } = await logStatus(session, variables);
  for (const { schema } of tables.filter((table) => !logs(table.schema!)))
    problems.push([`the binlog leaves out database ${schema}`, "change the server's binlog_do_db or binlog_ignore_db"]);
}
