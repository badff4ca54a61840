import { JdfError } from '../../../sdk/index.js';
import type { Log } from '../../../sdk/index.js';
import type { Settings } from '../../jdbc/connection.js';
import type { Session, Table } from '../../jdbc/dialect.js';
import { mysql } from '../../jdbc/mysql/dialect.js';
import { readsZeroAsNull } from '../../jdbc/mysql/read-rows.js';
import { boundText, quoteTable, sql } from '../../jdbc/sql.js';
import type { CapturedTable, ChangeLog, OpenLog, Position, Problem, Start } from '../change-log.js';
import { START_OVER } from './binlog.js';
import { charsetOf, textDecoder } from './charsets.js';
import { openDump } from './dump.js';
import { comparePlaces, parsePlace, partsOf } from './place.js';
import { checkServer, isGranted, logStatus, traitsOf, variablesOf } from './server.js';

/** Writers queue up behind the snapshot's lock while it waits, so it doesn't wait long. */
const LOCK_WAIT_MS = 10_000;
const UNREADABLE_TYPE = /^inet6|mariadb-5\.3|COMPRESSED\*\//;

export class MysqlLog implements ChangeLog {
  readonly compare = comparePlaces;
  readonly parsePlace = parsePlace;
  readonly #log: Log;
  readonly #settings: Settings;
  readonly #copies: boolean;

  constructor(log: Log, settings: Settings, copies: boolean) {
    this.#log = log;
    this.#settings = settings;
    this.#copies = copies;
  }

  async examine(session: Session, table: Table, problems: Problem[]): Promise<Omit<CapturedTable, 'label'>> {
    const { schema, name, key } = table;
    const about = async (
      column: string,
      view: string,
      condition: string,
      schemaColumn = 'table_schema',
    ): Promise<string[]> => {
      const { rows } = await session.query(
        sql`select ${column} from information_schema.${view} where ${schemaColumn} = ${boundText(schema!)} and table_name = ${boundText(name)} and (${condition}) order by 1`,
      );
      return rows.map(([value]) => value!);
    };
    const refuse = (what: string, hint: string): void => void problems.push([`table ${name} ${what}`, hint]);
    if (table.unwritable) refuse('has no transactions, and so no snapshot', table.unwritable[1]);
    if ((await about('table_name', 'tables', "table_type = 'SYSTEM VERSIONED'")).length > 0)
      refuse('is system-versioned, so its log has no deletes', 'exclude it');
    for (const { name: column, native } of table.columns) {
      if (UNREADABLE_TYPE.test(native) || !textDecoder(charsetOf(native)))
        refuse(
          `has column "${column}" of type ${native}, which can't be read from the log`,
          'alter its type, or exclude the table',
        );
    }
    const cascades = "delete_rule in ('CASCADE', 'SET NULL') or update_rule in ('CASCADE', 'SET NULL')";
    for (const constraint of await about('constraint_name', 'referential_constraints', cascades, 'constraint_schema'))
      this.#log.warn(
        `the log lacks what foreign key ${constraint} does to table ${name}, so the target misses its cascades`,
      );
    // MariaDB gives the text NULL for no default.
    const prefilled = await about(
      'column_name',
      'columns',
      "is_nullable = 'NO' or column_default <> 'NULL' or extra like '%GENERATED%'",
    );
    return { schema, name, id: '', key, columns: session.readable!(table.columns), prefilled };
  }

  async check(session: Session, tables: readonly CapturedTable[], problems: Problem[]): Promise<void> {
    await checkServer(session, tables, problems);
    if (this.#copies && !(await isGranted(session, 'RELOAD|FLUSH_TABLES|LOCK TABLES', true)))
      problems.push(["this user can't tie a snapshot to the log", 'grant reload on *.*, or lock tables']);
  }

  async start(session: Session, { position }: Start): Promise<Position> {
    const variables = await variablesOf(session);
    const server = variables.get('server_uuid') ?? variables.get('server_id');
    if (!position) return { version: 1, place: (await logStatus(session, variables)).end, tables: {}, server };
    if ((position.server ?? server) !== server) {
      throw new JdfError(
        `the job's position is in the log of server ${position.server}, and this is server ${server}`,
        {
          hint: `give the same place in this server's log to \`jdf state set\`, or ${START_OVER}`,
        },
      );
    }
    const { file, offset } = partsOf(position.place);
    const { rows } = await session.query(['show binary logs']);
    if (!rows.some(([name, size]) => name === file && Number(size) >= offset))
      throw new JdfError(`the server no longer has its log at ${position.place}`, {
        hint: `changes are lost: ${START_OVER}`,
      });
    return { ...position, server };
  }

  /** Commits are held back for the moment in which the sessions begin. */
  async beginSnapshot(
    sessions: readonly Session[],
    tables: readonly CapturedTable[],
    signal: AbortSignal,
  ): Promise<string> {
    const locker = await mysql.connect(
      { ...this.#settings, lockTimeoutMs: Math.min(this.#settings.lockTimeoutMs, LOCK_WAIT_MS) },
      signal,
    );
    const abort = (): void => void locker.close();
    signal.addEventListener('abort', abort);
    try {
      const variables = await variablesOf(locker);
      // A lock on the tables waits for open transactions, and can make one of them the victim of a deadlock.
      const lock = (await isGranted(locker, 'RELOAD|FLUSH_TABLES'))
        ? 'flush no_write_to_binlog tables with read lock'
        : `lock tables ${tables.map((table) => `${quoteTable(mysql, table)} read`).join(', ')}`;
      await locker.query([lock]);
      await Promise.all(sessions.map((session) => session.beginRead({ share: false })));
      return (await logStatus(locker, variables)).end;
    } finally {
      signal.removeEventListener('abort', abort);
      await locker.close();
    }
  }

  async open(session: Session, tables: readonly CapturedTable[], from: string, signal: AbortSignal): Promise<OpenLog> {
    const variables = await variablesOf(session);
    const reading = {
      tables,
      from,
      hasChecksums: variables.get('binlog_checksum') !== 'NONE',
      ignoresCase: variables.get('lower_case_table_names') !== '0',
      zeroIsNull: readsZeroAsNull(this.#settings),
      server: await traitsOf(session, variables),
    };
    return openDump(this.#settings, reading, (await logStatus(session, variables)).end, signal);
  }
}
