import { ConfigError } from '../../../sdk/index.js';
import type { Session, TableName } from '../dialect.js';
import type { ReadSupport } from '../read/support.js';
import { boundText, quoteTable, sql } from '../sql.js';
import type { Sql } from '../sql.js';
import { mysql } from './dialect.js';

/** To a database, a table or a column. */
const ACCESS_DENIED = new Set([1044, 1142, 1143]);

/** The first row of a statement that the server may refuse this user, which leaves the session as it was. */
async function ifPermitted(session: Session, statement: Sql): Promise<readonly (string | null)[] | ConfigError> {
  try {
    return (await session.query(statement)).rows[0] ?? [];
  } catch (error) {
    if (error instanceof ConfigError) return error;
    throw error;
  }
}

/** Whether the server refuses to show all of a table. To a user with no right to it, it says so of an absent one too. */
export async function isDenied(session: Session, table: TableName): Promise<boolean> {
  // The driver refuses a result with a column named `__proto__`.
  const answer = await ifPermitted(session, [`select 1 from (select * from ${quoteTable(mysql, table)} limit 0) d`]);
  return answer instanceof ConfigError && ACCESS_DENIED.has((answer.cause as { errno: number }).errno);
}

export const mysqlReading: ReadSupport = {
  hash(fields, quote) {
    const cells = fields.map(({ name }) => `ifnull(crc32(${quote(name)}), '')`);
    return `cast(conv(left(sha2(concat_ws(',', ${cells.join(', ')}), 256), 15), 16, 10) as unsigned)`;
  },
  dirtyReads: [
    'set session transaction isolation level read uncommitted',
    'set session transaction isolation level repeatable read',
  ],

  /** The server itself refuses a table that was rewritten after the snapshot. */
  async lock(survey, { waits, shared }) {
    if (!shared) return true;
    if (!waits) await survey.ask(['set @jdf_lock_wait = @@lock_wait_timeout, lock_wait_timeout = 1']);
    await survey.touch();
    if (!waits) await survey.ask(['set lock_wait_timeout = @jdf_lock_wait']);
    return true;
  },

  async origin(survey, cursor) {
    const { session, input } = survey;
    if (!input.table) return { id: '' };
    const [schema, name] = [boundText(input.table.schema!), boundText(input.table.name)];
    const isIt = sql`table_schema = ${schema} and table_name = ${name}`;
    // MySQL would answer from a cache that is up to a day old.
    await survey.ask(['set @jdf_fresh = 1 /*!80003 , information_schema_stats_expiry = 0 */']);
    const [created, next, version] = await survey.ask(
      sql`select create_time, (select auto_increment from information_schema.columns
          where ${isIt} and column_name = ${boundText(cursor)} and extra like '%auto_increment%' limit 1), version()
        from information_schema.tables where ${isIt}`,
    );
    const view = version?.includes('MariaDB') ? 'innodb_sys_tables' : 'innodb_tables';
    const stored = await ifPermitted(
      session,
      sql`select table_id from information_schema.${view} where name = ${boundText(`${schema.text}/${name.text}`)}`,
    );
    return {
      id: String([created, stored instanceof ConfigError ? '' : stored]),
      counter: next ? BigInt(next) - 1n : undefined,
    };
  },

  isDenied,
};
