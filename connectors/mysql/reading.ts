import { ConfigError } from '../../sdk/index.js';
import { boundText, quoteTable, sql } from '../../kit/index.js';
import type { OpenTransaction, ReadSupport, Session, TableName } from '../../kit/index.js';
import { ACCESS_DENIED, errnoOf, globalsOf, ifPermitted, isMariaDb } from './errors.js';
import type { Variables } from './errors.js';

const HOUR_MS = 3_600_000;
/** How long a transaction is taken to stay open on a primary, which its replica knows nothing of until it commits. */
const UNSEEN_HOURS = 24;

/** Whether the server refuses to show all of a table. To a user with no right to it, it says so of an absent one too. */
export async function isDenied(session: Session, table: TableName): Promise<boolean> {
  // The driver refuses a result with a column named `__proto__`.
  const answer = await ifPermitted(session, [`select 1 from (select * from ${quoteTable(session, table)} limit 0) d`]);
  return ACCESS_DENIED.has(errnoOf(answer));
}

/** Changes when InnoDB makes the table or a partition anew, as TRUNCATE does. Undefined without the right PROCESS. */
export async function storageId(
  session: Session,
  { schema, name }: TableName,
  version: string,
): Promise<string | undefined> {
  const view = version.includes('MariaDB') ? 'innodb_sys_tables' : 'innodb_tables';
  // These are the names of files, which have a code for each other character.
  const path = [schema!, name].map((part) => part.replaceAll(/\W/g, '@[0-9a-zA-Z]{2,4}')).join('/');
  const answer = await ifPermitted(
    session,
    sql`select sum(table_id) from information_schema.${view} where name rlike ${boundText(`^${path}(#[pP]#.*)?$`)}`,
  );
  return answer instanceof ConfigError ? undefined : (answer.rows[0]![0] ?? '');
}

export const mysqlReading: ReadSupport = {
  hash(fields, quote) {
    const cells = fields.map(({ name }) => `ifnull(crc32(${quote(name)}), '')`);
    return `cast(conv(left(sha2(concat_ws(',', ${cells.join(', ')}), 256), 15), 16, 10) as unsigned)`;
  },
  // In MariaDB. MySQL has no such type.
  sortsUuidsByTime: true,
  dirtyReads: [
    'set session transaction isolation level read uncommitted',
    'set session transaction isolation level repeatable read',
  ],

  /** On a replica, one stands for those that began in each of the last hours. None ends while the replica is behind. */
  async openTransactions({ session }, isTime) {
    const { isReplica, hasChannel, isBehind } = await replicationOf(session);
    if (!isReplica && !hasChannel) return undefined;
    const [hour, ageMs] = [Math.floor(Date.now() / HOUR_MS), isTime ? UNSEEN_HOURS * HOUR_MS : undefined];
    const open: OpenTransaction[] = Array.from({ length: UNSEEN_HOURS + 1 }, (_, back) => ({
      id: `${hour - back}`,
      ageMs,
    }));
    return isBehind ? [...open, { ageMs }] : open;
  },

  /** The server itself refuses a table that was rewritten after the snapshot. */
  async lock(survey, { waits, shared }) {
    if (!shared) return true;
    if (!waits) await survey.session.row('set @jdf_lock_wait = @@lock_wait_timeout, lock_wait_timeout = 1');
    await survey.touch();
    if (!waits) await survey.session.row('set lock_wait_timeout = @jdf_lock_wait');
    return true;
  },

  references: `select constraint_schema, table_name, unique_constraint_schema, referenced_table_name
    from information_schema.referential_constraints`,

  storage: async (survey) => (await mysqlReading.origin!(survey, '', survey.session.settings)).id,

  async origin(survey, cursor) {
    const { session, input } = survey;
    if (!input.table) return { id: '' };
    const [schema, name] = [boundText(input.table.schema!), boundText(input.table.name)];
    const isIt = sql`table_schema = ${schema} and table_name = ${name}`;
    // MySQL would answer from a cache that is up to a day old.
    await survey.session.row('set @jdf_fresh = 1 /*!80003 , information_schema_stats_expiry = 0 */');
    const [created, next, version] = await survey.session.row(
      sql`select create_time, (select auto_increment from information_schema.columns
          where ${isIt} and column_name = ${boundText(cursor)} and extra like '%auto_increment%' limit 1), version()
        from information_schema.tables where ${isIt}`,
    );
    const storage = await storageId(session, input.table, version ?? '');
    return {
      id: String([created, storage]),
      hidesTruncation: storage === undefined,
      counter: next ? BigInt(next) - 1n : undefined,
    };
  },

  isDenied,
};

// Whether a server takes changes from another. A user who may not see its channels gets what the variables tell.

export interface Replication {
  /** Changes arrive from another server, or will once its replication is started again. */
  readonly isReplica: boolean;
  /** It has a channel, which a replica that was promoted may keep too. */
  readonly hasChannel: boolean;
  /** It is known to be stopped, or far behind. */
  readonly isBehind: boolean;
  /** Changes with each replicated transaction. Empty where there was none. */
  readonly applied: string;
  /** Whether the filters let the table's changes through. */
  receives(this: void, table: TableName): boolean;
}

const FILTERS = ['do_db', 'ignore_db', 'do_table', 'ignore_table', 'wild_do_table', 'wild_ignore_table'];
const VARIABLES = [
  ...FILTERS.map((name) => `replicate_${name}`),
  'version',
  'lower_case_table_names',
  'read_only',
  'innodb_read_only',
  'gtid_slave_pos',
  'wsrep_on',
];
/** MySQL's counters only tell whether replication was started by a statement since the server was. */
const RUNNING = ['slaves_running', 'com_replica_start', 'com_slave_start'];
const FAR_BEHIND_SECONDS = 3600;

/** Each channel's status, in the words of newer servers. Undefined where this user may not see it. */
async function channelsOf(session: Session, variables: Variables): Promise<Variables[] | undefined> {
  for (const subject of isMariaDb(variables) ? ['all slaves'] : ['replica', 'slave']) {
    const result = await ifPermitted(session, [`show ${subject} status`]);
    if (result instanceof ConfigError) continue;
    const names = result.names.map((name) =>
      name.toLowerCase().replace('slave', 'replica').replace('master', 'source'),
    );
    return result.rows.map((row) => new Map(row.map((value, index) => [names[index]!, value ?? ''])));
  }
  return undefined;
}

const likeExpression = (pattern: string): RegExp =>
  new RegExp(
    `^${pattern.replaceAll(/\\?([^])/gu, (token, character: string) => ({ '%': '.*', _: '.' })[token] ?? `\\u{${character.codePointAt(0)!.toString(16)}}`)}$`,
    'iu',
  );

/** The server's own order: the database's rules, and then the first of the table's that matches. */
function passes(channel: Variables, { schema, name }: TableName, fold: (text: string) => string): boolean {
  const [doDb, ignoreDb, doTable, ignoreTable, wildDo, wildIgnore] = FILTERS.map((filter) => {
    const rules = channel.get(`replicate_${filter}`);
    const subject = filter.endsWith('db') ? schema! : `${schema}.${name}`;
    const matches = (rule: string): boolean =>
      filter.startsWith('wild') ? likeExpression(rule).test(subject) : fold(rule) === fold(subject);
    return rules ? rules.split(',').some(matches) : undefined;
  });
  if (!(doDb ?? !ignoreDb)) return false;
  if (doTable || ignoreTable) return doTable === true;
  return wildDo || (!wildIgnore && doTable === undefined && wildDo === undefined);
}

export async function replicationOf(session: Session): Promise<Replication> {
  const variables = await globalsOf(session, 'variables', VARIABLES);
  const status = await globalsOf(session, 'status', [...RUNNING, 'slave_heartbeat_period']);
  const channels = await channelsOf(session, variables);
  const isOn = (name: string): boolean => (variables.get(name) ?? 'OFF') !== 'OFF';
  const isReadOnly = isOn('read_only') || isOn('innodb_read_only');
  const isRunning = channels
    ? channels.some((channel) => channel.get('replica_sql_running') === 'Yes')
    : RUNNING.some((name) => Number(status.get(name)) > 0);
  const hasChannel = channels ? channels.length > 0 : Number(status.get('slave_heartbeat_period')) > 0;
  const applied =
    variables.get('gtid_slave_pos') ??
    channels?.map((channel) => `${channel.get('relay_source_log_file')}:${channel.get('exec_source_log_pos')}`).join();
  const isStopped = !isRunning && isReadOnly && hasChannel;
  const lags = (channel: Variables): boolean =>
    Number(channel.get('seconds_behind_source') || Infinity) > FAR_BEHIND_SECONDS;
  const fold = (text: string): string => (variables.get('lower_case_table_names') === '0' ? text : text.toLowerCase());
  return {
    isReplica:
      isRunning || isStopped || isOn('wsrep_on') || isOn('innodb_read_only') || (isReadOnly && applied === undefined),
    hasChannel,
    isBehind: isStopped || (isRunning && channels?.some(lags) === true),
    applied: applied ?? '',
    receives: (table) =>
      !(isRunning || isStopped) || (channels ?? [variables]).some((channel) => passes(channel, table, fold)),
  };
}
