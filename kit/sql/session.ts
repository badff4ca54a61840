import { existsSync } from 'node:fs';
import { Readable } from 'node:stream';
import { ConfigError } from '../../sdk/index.js';
import type { CollectContext, Collected, Piece } from '../../sdk/index.js';
import { Calls } from './calls.js';
import type { Link } from './calls.js';
import type { Settings } from './connection.js';
import { CHANGE_MARK } from './dialect.js';
import type {
  Dialect,
  Field,
  Lines,
  ListedTable,
  Result,
  Selection,
  Table,
  TableColumn,
  TableName,
} from './dialect.js';
import { boundTo, joinSql, sql } from './sql.js';
import type { Sql } from './sql.js';
import { bytesCell, CHUNK_BYTES, encodeText, escapeCell, NULL_CELL, parseLines } from './tabbed.js';

/** The cell for a driver's value that is not NULL. */
export type CellWriter = (value: never) => string;

export const plainCell = (value: string | number | bigint | boolean | Uint8Array): string => {
  if (typeof value === 'string') return escapeCell(value);
  if (typeof value === 'object') return bytesCell(value);
  return Object.is(value, -0) ? '-0' : String(typeof value === 'boolean' ? Number(value) : value);
};

/** Turns the rows that a driver pushes into chunks of tabbed text, and pauses it while a chunk waits. */
export class RowQueue implements AsyncIterable<Lines> {
  readonly #chunks: Readable;
  readonly #flow: { pause(): unknown; resume(): unknown };
  readonly #mostRows: number;
  #text = '';
  #records = 0;

  constructor(flow: { pause(): unknown; resume(): unknown }, mostRows: number) {
    this.#flow = flow;
    this.#mostRows = mostRows;
    this.#chunks = new Readable({ objectMode: true, highWaterMark: 1, read: () => void flow.resume() });
  }

  add(row: readonly unknown[], writers: readonly CellWriter[]): void {
    let line = '';
    for (let index = 0; index < row.length; index++) {
      const value = row[index];
      line += (value === null ? NULL_CELL : writers[index]!(value as never)) + (index < row.length - 1 ? '\t' : '\n');
    }
    this.#text += line;
    if ((++this.#records === this.#mostRows || this.#text.length >= CHUNK_BYTES) && !this.#flush()) this.#flow.pause();
  }

  end(): void {
    if (this.#records > 0) this.#flush();
    this.#chunks.push(null);
  }

  fail(error: Error): void {
    this.#chunks.destroy(error);
  }

  [Symbol.asyncIterator](): AsyncIterator<Lines> {
    return this.#chunks[Symbol.asyncIterator]();
  }

  #flush(): boolean {
    const lines: Lines = { bytes: encodeText(this.#text), records: this.#records };
    [this.#text, this.#records] = ['', 0];
    return this.#chunks.push(lines);
  }
}

/** What a driver gives for a statement. Its values are turned to text by `String`. */
export type DriverResult = Omit<Result, 'rows'> & { readonly rows: readonly (readonly unknown[])[] };

/** The most values that the default `load` binds in one statement. */
const MOST_BOUND = 2000;

const plainLine = (row: readonly unknown[]): string =>
  row.map((value) => (value === null ? NULL_CELL : plainCell(value as string))).join('\t');

/**
 * One connection, used for one call at a time. Every failure is a JdfError: a PassingError where trying again may
 * work (always for a lost connection), a DataError for a broken constraint, a ConfigError for a mistake in the job.
 * After any failure, and after a `stream` that was abandoned, the only call is `close`.
 */
export abstract class Session {
  readonly settings: Settings;
  readonly dialect: Dialect;
  readonly quote: Dialect['quote'];
  /** Every use of the driver goes through these, which hold it to the timeouts and to `close`. */
  protected readonly calls: Calls;
  /** The quoted names of the staging tables that `commit` drops. */
  protected readonly staging: string[] = [];

  constructor(settings: Settings, link: Link) {
    this.settings = settings;
    this.dialect = settings.dialect;
    this.quote = settings.dialect.quote;
    this.calls = new Calls(link, settings);
  }

  /** Runs one statement with the driver. */
  protected abstract execute(statement: Sql): Promise<DriverResult>;
  /** The user's tables and views, in every schema. With `names` it may leave out all that have none of them exactly. */
  abstract listTables(names?: readonly string[]): Promise<ListedTable[]>;
  /** Gets a name from `listTables`. */
  abstract describeTable(name: TableName): Promise<Table>;
  /** The columns of a query, without reading its rows. */
  abstract describeQuery(query: Sql): Promise<Field[]>;
  /**
   * Every value in its exact text: booleans as `t`/`f` or `1`/`0`, times in ISO order with a `T` or a space, an instant
   * with its offset or else in UTC, bytes by `bytesCell`. Reads no further ahead than about `fetchSize` rows or `CHUNK_BYTES`.
   */
  abstract stream(selection: Selection, fetchSize: number): AsyncIterable<Lines>;
  /** Starts a transaction, and waits until no other jdf transaction writes this table. */
  abstract beginWrite(table: TableName): Promise<void>;
  /**
   * Makes a temporary table that ends with the transaction or the session, and returns its quoted name. It has these
   * columns of `table`, with their types and collations but no constraints, and `ROW_NUMBER`, which rises as rows arrive.
   * A column that `table` lacks is a small integer of the staging table's own.
   * `key` is what `indexStaging` will get, for a database that can't add an index inside a transaction. One that is
   * `early` is made outside a transaction, and lasts until the session is closed or has committed.
   */
  abstract createStaging(
    table: Table,
    columns: readonly TableColumn[],
    key: readonly string[],
    early?: boolean,
  ): Promise<string>;

  /** The fields as `stream` gives them, where a setting makes that differ from what the columns hold. */
  readable?(fields: readonly Field[]): readonly Field[];
  /** Where declared types are only advice: the fields with their types corrected by what is stored. */
  examine?(selection: Selection): Promise<Field[]>;
  /** Where the database has schemas: makes this one, unless it is there. */
  ensureSchema?(name: string): Promise<void>;
  /** Gets a filled staging table ready for joins on these columns. */
  indexStaging?(staging: string, key: readonly TableColumn[]): Promise<void>;
  /** The catalog's entries. Without it, the collector describes each table in turn. */
  collect?(context: CollectContext<unknown, unknown>): Promise<Collected[]>;

  async query(statement: Sql): Promise<Result> {
    const result = await this.calls.run(() => this.execute(statement));
    return { ...result, rows: result.rows.map((row) => row.map((value) => (value === null ? null : String(value)))) };
  }

  async rows(statement: Sql | string): Promise<Result['rows']> {
    return (await this.query(typeof statement === 'string' ? [statement] : statement)).rows;
  }

  /** The first row, or no cells. */
  async row(statement: Sql | string): Promise<Result['rows'][number]> {
    return (await this.rows(statement))[0] ?? [];
  }

  /** The number of rows in what follows FROM. */
  async count(from: Sql | string): Promise<number> {
    return Number((await this.rows(sql`select count(*) from ${from}`))[0]![0]);
  }

  /** Throws unless the database answers. */
  async ping(): Promise<void> {
    await this.rows(`select 1${this.dialect.oneRow ? ` from ${this.dialect.oneRow}` : ''}`);
  }

  /**
   * Starts a transaction that only reads, and sees one state where the database can. With `share` it returns a token
   * by which other sessions see the same state, if the database has such a thing; `snapshot` is that token.
   */
  async beginRead(_options: { readonly share: boolean; readonly snapshot?: string }): Promise<string | undefined> {
    return void (await this.rows('begin'));
  }

  /**
   * Loads tabbed text into a quoted table name, and returns the database's own count of the rows. A dialect replaces these
   * INSERTs by its bulk path.
   */
  async load(table: string, columns: readonly TableColumn[], pieces: AsyncIterable<Piece>): Promise<number> {
    const most = Math.ceil(MOST_BOUND / columns.length);
    const bound = (text: string | null, index: number): Sql => [
      text === null ? 'null' : boundTo(columns[index]!, text),
    ];
    let taken = 0;
    for await (const { bytes } of pieces) {
      for (const rows = parseLines(bytes); rows.length > 0;) {
        const tuples = rows.splice(0, most).map((row) => sql`(${joinSql(row.map(bound), ', ')})`);
        const { rowCount } = await this.query(
          this.dialect.insertFrom(table, columns, sql`values ${joinSql(tuples, ', ')}`),
        );
        taken += rowCount ?? tuples.length;
      }
    }
    return taken;
  }

  /** Throws unless the database says that it committed. */
  async commit(): Promise<void> {
    for (const name of this.staging.splice(0)) await this.rows(`drop table ${name}`);
    await this.rows('commit');
  }

  /** Ends a transaction of either kind. */
  async rollback(): Promise<void> {
    this.staging.length = 0;
    await this.rows('rollback');
  }

  /** False behind a pooler, whose backends are too few to hold one for long. */
  get hasOwnBackend(): boolean {
    return true;
  }

  /** False once the connection is lost or closed. */
  get isOpen(): boolean {
    return this.calls.isOpen;
  }

  /** Cancels a running call, which then throws, and drops an open transaction. Quick, repeatable, and never throws. */
  close(): Promise<void> {
    return this.calls.close();
  }

  /** For a database in a file. */
  protected requireFile(): void {
    const { database: path, label } = this.settings;
    if (existsSync(path!)) return;
    throw new ConfigError(`${label}: there is no file ${path}`, {
      hint: 'a relative path starts at the project folder',
    });
  }

  /** Names a staging table, and adds it to `staging`. */
  protected nameStaging(prefix = ''): string {
    this.staging.push(`${prefix}jdf_staging_${this.staging.length + 1}`);
    return this.staging.at(-1)!;
  }

  /** The select list that gives a staging table its columns from the target's. */
  protected stagedList(columns: readonly TableColumn[], prefix = ''): string {
    return columns.map(({ name }) => (name === CHANGE_MARK ? `0 as ${name}` : prefix + this.quote(name))).join(', ');
  }

  /** A `stream` of the pages that a driver is asked for. By default a row is an array of NULL, text, numbers, booleans and bytes. */
  protected chunks<Row>(
    pages: AsyncIterable<readonly Row[]>,
    fetchSize: number,
    lineOf = plainLine as (row: Row) => string,
  ): AsyncIterable<Lines> {
    return this.calls.stream(async function* () {
      let [text, records] = ['', 0];
      for await (const page of pages) {
        for (const row of page) {
          text += `${lineOf(row)}\n`;
          if (++records < fetchSize && text.length < CHUNK_BYTES) continue;
          yield { bytes: encodeText(text), records };
          [text, records] = ['', 0];
        }
      }
      if (records > 0) yield { bytes: encodeText(text), records };
    });
  }
}
