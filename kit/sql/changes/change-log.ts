// What a database supplies for change capture. A "place" is a point of the log between two transactions, as text.
import { JdfError, PassingError } from '../../../sdk/index.js';
import type { Json } from '../../../sdk/index.js';
import type { Settings } from '../connection.js';
import type { Table, TableColumn, TableName } from '../dialect.js';
import type { Problem } from '../names.js';
import type { Session } from '../session.js';
import { CHUNK_BYTES } from '../tabbed.js';

export interface CapturedTable extends TableName {
  /** As the job names it. */
  readonly label: string;
  /** Changes when the table is made anew under its name. */
  readonly id: string;
  readonly columns: readonly TableColumn[];
  /** For each column: what tells it from a later one of its name, where the database has that. */
  readonly numbers?: readonly number[];
  /** The columns by which the log identifies a row. */
  readonly key: readonly string[];
  /** The columns that gave the existing rows a value when they were added. */
  readonly prefilled: readonly string[];
  /** The log's own account of the table, for `changesBetween`. */
  readonly definition: Json;
  /** The columns that the log leaves out because the server computes them, by index. */
  readonly computed?: ReadonlyMap<number, Formula>;
  /** The ids of its partitions, if it is partitioned. */
  readonly partitions?: readonly string[];
  /** The changes of other tables that change its rows with no record in the log. */
  readonly cascades?: readonly Cascade[];
  /** Only while the log is followed. */
  readonly former?: readonly FormerName[];
}

/** An SQL expression, and the columns that it reads, each with what casts text to its type. */
export type Formula = { readonly sql: string; readonly inputs: readonly (readonly [index: number, cast: string])[] };

export type Cascade = TableName & {
  readonly onDelete: boolean;
  /** The columns whose updates cascade. */
  readonly onUpdate: readonly string[];
};

/** A name that a column had, and the one that it has now. Null for one that was dropped. */
export type FormerName = readonly [old: string, now: string | null];

/** A change of a table that the log doesn't show row by row. */
export interface Unlogged {
  /** Rows came, went or changed; or a column or the key is another one; or possibly nothing happened to either. */
  readonly extent: 'rows' | 'columns' | 'unsure';
  /** Follows the table's name in a sentence. */
  readonly reason: string;
}

/** What a table was like when it was last read. */
export type TableState = {
  readonly id: string;
  readonly key: readonly string[];
  readonly columns: readonly (
    | readonly [name: string, type: string]
    | readonly [name: string, type: string, number: number]
  )[];
  readonly former?: readonly FormerName[];
  readonly definition?: Json;
  /** Its snapshot held every transaction before this place. */
  readonly since: string;
  /** What `markAt` gave for that place. */
  readonly mark?: string;
  /** Why it is out of date. */
  readonly reason?: string;
};

export type Position = {
  readonly version: 1;
  readonly place: string;
  /** By qualified name. A table that is missing has yet to be copied. */
  readonly tables: { readonly [table: string]: TableState };
  /** The last that the log gave. By it, `start` tells this history from another that has reached the same place. */
  readonly mark?: string;
  /** The server whose log this is, where each has its own. */
  readonly server?: string;
  /** Where the log has them: its timeline, and the id of the publication. */
  readonly timeline?: number;
  readonly publication?: string;
};

/** One cell of tabbed text for each of the table's columns. Undefined is a value that the log left out as unchanged. */
export type Cells = (string | undefined)[];

export interface Transaction {
  /** At or after the place before it, and before the place after it. */
  readonly place: string;
  readonly time: string;
  readonly id: string;
}

export type RowEvent =
  | { readonly kind: 'insert'; readonly table: CapturedTable; readonly after: Cells }
  | { readonly kind: 'update'; readonly table: CapturedTable; readonly before?: Cells; readonly after: Cells }
  | { readonly kind: 'delete'; readonly table: CapturedTable; readonly before: Cells }
  | { readonly kind: 'truncate'; readonly table: CapturedTable };

export type LogEvent =
  | RowEvent
  | ({ readonly kind: 'begin' } & Transaction)
  /** Ends the open transaction, if there is one. All before this place has been given. */
  | { readonly kind: 'reached'; readonly place: string; readonly mark?: string }
  /** The table's columns may have changed. */
  | { readonly kind: 'columns'; readonly table: CapturedTable }
  /** The change that follows is of this partition. */
  | { readonly kind: 'partition'; readonly table: CapturedTable; readonly id: string }
  /** With `recurs` it is part of the application's ordinary work, so one copy serves for many. */
  | { readonly kind: 'unlogged'; readonly table: CapturedTable; readonly change: Unlogged; readonly recurs?: boolean }
  /** A change whose columns can't be matched with the table's. */
  | { readonly kind: 'misfit'; readonly table: CapturedTable }
  | { readonly kind: 'unreadable'; readonly table: CapturedTable; readonly problem: Problem };

export interface OpenLog {
  /** Where the log ended when it was opened. */
  readonly end: string;
  /** The events that have come. None after a short wait in vain. */
  take(): Promise<readonly LogEvent[]>;
  close(): Promise<void>;
}

export interface Start {
  readonly tables: readonly CapturedTable[];
  /** Undefined at a first start. */
  readonly position: Position | undefined;
  /**
   * Says that the log can't be followed from the position, before anything is done about it. Throws unless the log may
   * start anew. `next` is a place from which it could go on.
   */
  onGap(reason: string, next?: string): void;
}

export type Begun = { readonly place: string; readonly sessions: readonly Session[] };

/** One database's log, from a stage's `setup` to its `teardown`. */
export interface ChangeLog {
  /** Reports what keeps this table from being captured. Changes nothing, as `check` doesn't. */
  examine(session: Session, table: Table, problems: Problem[]): Promise<Omit<CapturedTable, 'label'>>;
  check(session: Session, tables: readonly CapturedTable[], problems: Problem[]): Promise<void>;
  compare(left: string, right: string): number;

  /** What a table's `definition` tells of its rows, held against an earlier one. */
  changesBetween(before: Json, now: Json): Iterable<Unlogged>;
  /** Whether a statement failed because what it names was renamed, dropped or rebuilt a moment before. */
  metDdl(error: Error): boolean;
  /** Whether a statement gave up waiting for a lock. */
  metLock(error: unknown): boolean;

  /** What tells this database from another at its address. */
  identify?(session: Session, signal: AbortSignal): Promise<Record<string, string>>;
  /** Throws where the server keeps a position under this job's name, which the job knows nothing of. */
  refuseBorrowing?(session: Session): Promise<void>;
  /** Where the log ends, for a server that keeps no position for the job. */
  end?(session: Session): Promise<string>;
  /** Whether a table that is no longer listed is only out of this user's sight. */
  isHidden?(session: Session, table: TableName): Promise<boolean>;
  /** Makes sure that the log holds all that follows the position, and gives the position to go on from. */
  start(session: Session, start: Start, signal: AbortSignal): Promise<Position>;
  /** Begins a read of these tables in some or all of the sessions. They see every transaction before `place`. */
  beginSnapshot(sessions: readonly Session[], tables: readonly CapturedTable[], signal: AbortSignal): Promise<Begun>;
  /** Gives the same again only if the server still has the history that led to this place. */
  markAt(session: Session, place: string, signal: AbortSignal): Promise<string | undefined>;
  open(session: Session, tables: readonly CapturedTable[], from: string, signal: AbortSignal): Promise<OpenLog>;

  /** Waits until queries see these transactions, where the log can be ahead of them. */
  awaitVisible?(session: Session, transactions: readonly string[], signal: AbortSignal): Promise<void>;
  /** Fills the undefined cells, from the table or by their formulas. A row that is no longer there keeps them. */
  fillIn?(session: Session, table: CapturedTable, rows: readonly Cells[]): Promise<void>;
  /** All before this place is published. */
  confirm?(place: string): void;
  /** Removes what the server keeps for this job, and names each thing. */
  release?(session: Session): Promise<string[]>;
}

export const RELOAD = 'load everything again with `jdf submit JOB --reload`';
export const COPY_AGAIN = 'set snapshot: replace and submit the job again, which copies what is out of date';

export const anotherHistory = (place: string): JdfError =>
  new JdfError(`the server's log is not the one that this job has read up to ${place}, as after a restore`, {
    hint: `the target may hold changes that the source has lost: ${RELOAD}`,
  });

const WAIT_MS = 50;

/** Holds the events that a socket pushes until they are taken, and pauses it while many wait. */
export class EventQueue {
  readonly #flow: { pause(): unknown; resume(): unknown };
  readonly #settings: Settings;
  /** Only time in which the socket was read counts. */
  #silentMs = 0;
  #events: LogEvent[] = [];
  #bytes = 0;
  #failure: Error | undefined;
  #wake: (() => void) | undefined;

  constructor(flow: { pause(): unknown; resume(): unknown }, settings: Settings) {
    this.#settings = settings;
    this.#flow = flow;
  }

  readonly push = (event: LogEvent): void => {
    if (!this.#failure) this.#events.push(event);
    this.#wake?.();
  };

  /** Call it after each message, with its size. */
  received(bytes: number): void {
    this.#silentMs = 0;
    if ((this.#bytes += bytes) >= CHUNK_BYTES / 2) this.#flow.pause();
  }

  fail(error: Error): void {
    this.#failure ??= error;
    this.#wake?.();
  }

  async take(): Promise<readonly LogEvent[]> {
    this.#bytes = 0;
    if (this.#events.length === 0 && !this.#failure) {
      await new Promise<void>((resolve) => {
        const timer = setTimeout(resolve, WAIT_MS);
        this.#wake = () => resolve(clearTimeout(timer));
        this.#flow.resume();
      });
      this.#wake = undefined;
      const { label, idleTimeoutMs } = this.#settings;
      if (this.#events.length === 0 && (this.#silentMs += WAIT_MS) > idleTimeoutMs) {
        const hint = "check the server and the network; the connection's idle_timeout sets the wait";
        this.fail(
          new PassingError(`${label}: the server has sent nothing of its log for ${idleTimeoutMs} ms`, { hint }),
        );
      }
    }
    if (this.#failure && this.#events.length === 0) throw this.#failure;
    return this.#events.splice(0);
  }
}
