// What postgres_cdc and mysql_cdc each supply. A "place" is a point of the log between two transactions, as text.
import type { Session, Table, TableColumn, TableName } from '../jdbc/dialect.js';

export type Problem = readonly [message: string, hint: string];

export interface CapturedTable extends TableName {
  /** As the job names it. */
  readonly label: string;
  /** Changes when the table is made anew under its name. */
  readonly id: string;
  /** Those that the log carries. */
  readonly columns: readonly TableColumn[];
  /** The columns by which the log identifies a row. */
  readonly key: readonly string[];
  /** The columns that gave the existing rows a value when they were added. */
  readonly prefilled: readonly string[];
}

/** What a table was like when it was last read. */
export type TableState = {
  readonly id: string;
  readonly key: readonly string[];
  readonly columns: readonly (readonly [name: string, type: string])[];
  /** Its snapshot held every transaction before this place. */
  readonly since: string;
  /** Why it is out of date. */
  readonly reason?: string;
};

export type Position = {
  readonly version: 1;
  readonly place: string;
  /** By qualified name. A table that is missing has yet to be copied. */
  readonly tables: { readonly [table: string]: TableState };
  /** The server whose log this is, where it keeps nothing by which to tell. */
  readonly server?: string;
  /** The target may be as old as `place`, so the log is applied from there even over a later snapshot. */
  readonly overlaps?: boolean;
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
  | { readonly kind: 'reached'; readonly place: string }
  /** The table's columns may have changed. */
  | { readonly kind: 'columns'; readonly table: CapturedTable }
  /** The table's rows were exchanged with no record of each. */
  | { readonly kind: 'replaced'; readonly table: CapturedTable }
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
  /** Undefined at a first start, and after the job's state was lost. */
  readonly position: Position | undefined;
  /** The server had a position for this job before the job had any state. */
  readonly inherited: boolean;
}

/** One database's log, from a stage's `setup` to its `teardown`. */
export interface ChangeLog {
  /** Reports what keeps this table from being captured. Changes nothing, as `check` doesn't. */
  examine(session: Session, table: Table, problems: Problem[]): Promise<Omit<CapturedTable, 'label'>>;
  check(session: Session, tables: readonly CapturedTable[], problems: Problem[]): Promise<void>;
  /** A place as `jdf state set` was given it. */
  parsePlace(text: string): string;
  compare(left: string, right: string): number;

  /** Whether the server keeps a position for this job. */
  remembers?(session: Session): Promise<boolean>;
  /** Makes sure that the log holds all that follows the position, and gives the position to go on from. */
  start(session: Session, start: Start, signal: AbortSignal): Promise<Position>;
  /** Begins a read in each session, all on one state of these tables. Gives that state's place. */
  beginSnapshot(sessions: readonly Session[], tables: readonly CapturedTable[], signal: AbortSignal): Promise<string>;
  open(session: Session, tables: readonly CapturedTable[], from: string, signal: AbortSignal): Promise<OpenLog>;

  /** Waits until queries see these transactions, where the log can be ahead of them. */
  awaitVisible?(session: Session, transactions: readonly string[], signal: AbortSignal): Promise<void>;
  /** Fills the undefined cells from the table. A row that is no longer there keeps them. */
  fillIn?(session: Session, table: CapturedTable, rows: readonly Cells[]): Promise<void>;
  /** All before this position is published. */
  confirm?(position: Position, signal: AbortSignal): Promise<void>;
  /** Removes what the server keeps for this job, and names each thing. */
  release?(session: Session): Promise<string[]>;
}
