import type { Table, TableName } from '../dialect.js';
import { Session } from '../session.js';
import type { Bound, Sql } from '../sql.js';

/** A trigger, or something else of the table's own that can skip a row or change another table. */
export type Trigger = readonly [name: string | null, definition: string | null];

/** A DELETE on the target that is yet to run. */
export interface Deletion {
  readonly session: Session;
  readonly table: Table;
  readonly triggers: readonly Trigger[];
  /** Undefined for every row. */
  readonly where: Sql | undefined;
  /** The tables that foreign keys pass it on to, and the delete triggers whose text deletes or updates. */
  readonly suspects: string[];
  run(this: void): Promise<unknown>;
  /** The default: gives the suspects if the DELETE has any rows, and otherwise runs it. */
  byCatalog(this: void, run?: () => Promise<unknown>): Promise<string[]>;
}

/** A loaded column that a sequence may number. */
export interface Numbered {
  readonly session: Session;
  readonly table: Table;
  readonly column: string;
  /** The quoted name that `WriteSupport.sequence` found. */
  readonly sequence: string;
  /** The column's last value in the direction of `step`, and how many values a sequence gives from `next` until it is past that. */
  furthest(this: void, step: bigint): Promise<{ value: bigint; countFrom(next: bigint): bigint } | undefined>;
}

/** For a database in which uncommitted rows and tables are seen by nobody, and keep no reader waiting. */
export interface EarlyWrites {
  /** Gives a row where the table has no trigger, rule, policy, foreign key or deferred constraint. */
  plainTable(quoted: Bound): Sql;
  /** Begins a transaction that fails rather than wait longer for a lock. */
  begin(session: Session, lockTimeoutMs: number): Promise<void>;
  /** A statement that gives a row where another session waits for this one. */
  readonly waiters: string;
  /** Makes that transaction one like `beginWrite`'s. False where it would have to wait. */
  tryLock(session: Session, table: TableName): Promise<boolean>;
}

/** For a database in which only one statement is atomic. A commit is staged in a table, and applied by one INSERT or MERGE. */
export interface SingleStatements {
  /** Gives the session's staging tables names that a later attempt at this commit uses again. */
  nameAfter(session: Session, commitId: string): void;
  /** Has `onStart` store the statement's id before the statement can change anything. */
  run(session: Session, statement: Sql, onStart: (id: string) => Promise<void>): Promise<void>;
  /** Ends that statement if it still runs, and says whether it has changed the table. Undefined where that is not known. */
  hasApplied(session: Session, table: TableName, id: string): Promise<boolean | undefined>;
}

/** What a database can tell a sink beyond its rows. `quoted` is the table's quoted name, as a value. */
export interface WriteSupport {
  /** Why it can't be written, and what to do instead. */
  readonly refusal?: readonly [message: string, hint: string];
  readonly singleStatements?: SingleStatements;
  /** Its tables are made with no key and no NOT NULL, which it lacks or doesn't enforce. */
  readonly lacksConstraints?: boolean;
  /** It stores the empty string as NULL, so a column of text is made to take that. */
  readonly emptyIsNull?: boolean;
  /** It folds a name in quotes too, by `foldName`. */
  readonly foldsQuoted?: boolean;
  /** The words of ALTER TABLE before a new column. The default is `add`. */
  readonly addColumn?: string;
  /** Rows are loaded while they are read: into an `early` staging table, or where that can be into the target. */
  readonly early?: { readonly intoTarget?: EarlyWrites };
  /** Sessions write different tables at once. */
  readonly hasManyWriters?: boolean;
  /** It can't index text of any length. */
  readonly limitsKeys?: boolean;
  /** A statement that gives 0 where names that differ in case are two tables. */
  readonly ignoresCase?: string;
  /** Gives what changes when the table is made anew, and as 1 or 0 whether this user may read it and update it. */
  facts?(table: TableName, quoted: Bound): Sql;
  /** Gives a `Trigger` in each row. */
  triggers?(table: TableName, quoted: Bound): Sql;
  /** Whether a row that an insert doesn't count was left out by a trigger, and not stored by a statement of the trigger's own. */
  countsSkippedRows?(session: Session, quoted: Bound): Promise<boolean>;
  /** A statement that gives how many rows the one before it changed, where a `Result` doesn't tell. */
  readonly changedRows?: string;
  /** Runs a DELETE, and names what it changes besides. Where that is anything, the transaction is not committed. */
  watchDelete?(deletion: Deletion): Promise<string[]>;
  /** Gives the schema and the name of the sequence that numbers a column, or else the text of the column's default. */
  sequence?(table: TableName, quoted: Bound, column: Bound): Sql;
  /** Moves the sequence past the loaded values. Without `sequence`, it gets each column that may have one. */
  advance?(numbered: Numbered): Promise<void>;
}
