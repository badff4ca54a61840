import type { Column, ColumnType, Dataset, TypeName, Value } from '../../sdk/index.js';
import type { OptionalPeer } from '../optional-peer.js';
import type { UrlSupport } from './address.js';
import type { Settings } from './connection.js';
import type { CellText, Copied, Inner, Typed } from './native-types.js';
import type { ReadSupport } from './read/support.js';
import type { Rights } from './rights.js';
import { Session } from './session.js';
import type { Sql } from './sql.js';
import type { WriteSupport } from './write/support.js';

/** Exact names, unquoted. With no `schema`, the connection's default one. */
export type TableName = { readonly schema?: string; readonly name: string };

export type ListedTable = TableName & {
  /** Its name finds it with no schema. */
  readonly inDefaultSchema: boolean;
  /** Its rows belong to another table: a view, or a partition. */
  readonly isView: boolean;
};

/** A column of a table or a result. `type` is the contract type that holds all of its values; `string` where none does. */
export type Field = ColumnType & {
  readonly name: string;
  /** The database's own type, as CREATE TABLE takes it. */
  readonly native: string;
  readonly nullable: boolean;
  /** One stored value, from a database where a time is text in whatever form its writer chose. */
  readonly example?: string;
  /** How text compares, where `native` leaves that out. */
  readonly collation?: string;
  /** A query's expression, whose `native` is only a guess. */
  readonly computed?: boolean;
};

/** What a column can hold. The encoder rejects a row that passes a limit, so the database never rounds or cuts. */
export type TableColumn = Field & {
  /** The most characters (code points), or bytes of a `bytes` column. */
  readonly length?: number;
  /** The digits kept of a second. */
  readonly fraction?: number;
  /** The digits that may be anything, where the last of `fraction` goes in steps. */
  readonly wholeFraction?: number;
  /** The Windows code page of text that is not UTF-16. */
  readonly codePage?: number;
  /** The bounds of an integer, a date or a time, in jdf's text form. */
  readonly min?: string;
  readonly max?: string;
  /** A `double` that is stored in 32 bits. */
  readonly single?: boolean;
  /** The labels of an enum. */
  readonly labels?: readonly string[];
  readonly inner?: Inner;
  /** The name of a domain, whose base type is `native`. */
  readonly declared?: string;
  /** Its values come unchanged from a column of the same type. */
  readonly isCopy?: boolean;
  /** Between `json` and text, a string is a value, and not the text of a document. */
  readonly keepsText?: boolean;
  /** An insert may leave it out: it has a default, or counts by itself. */
  readonly hasDefault?: boolean;
  /** The database numbers it, and takes other values only when told to. */
  readonly identity?: boolean;
  /** Computed by the database, and never written. */
  readonly generated?: boolean;
};

export type Table = TableName & {
  readonly columns: readonly TableColumn[];
  /** The primary key; empty where there is none. */
  readonly key: readonly string[];
  /** The other tables whose rows a DELETE here would delete or change, through a foreign key. */
  readonly cascadesTo?: readonly string[];
  /** Why a sink can't keep its promises with this table. */
  readonly unwritable?: readonly [message: string, hint: string];
};

/** What to read. `selectStatement` in sql.ts turns it into SQL. */
export interface Selection {
  readonly from: { readonly table: TableName } | { readonly query: Sql };
  /** Every column of `from`, in order. */
  readonly fields: readonly Field[];
  readonly where?: Sql;
  /** The fields that go to a database of this kind. The read fails at a value that its text would not bring back. */
  readonly copied?: readonly string[];
}

/** Whole lines of tabbed text (see tabbed.ts), in a buffer that nothing else uses. */
export interface Lines {
  readonly bytes: Uint8Array;
  readonly records: number;
}

export interface Result {
  /** Only for counts, ids and catalog queries. A user's values go through `stream`. */
  readonly rows: readonly (readonly (string | null)[])[];
  /** How many rows the statement changed, where the driver tells. */
  readonly rowCount?: number | null;
}

/** The staging column that orders rows. */
export const ROW_NUMBER = 'jdf_row_number';

/** The staging column that says what a row of a change stream is: one of `MARKS`. */
export const CHANGE_MARK = 'jdf_change';
export const MARKS = { upsert: 0, delete: 1, truncate: 2 } as const;

/** `update TABLE as t set … from STAGING as s where on and where`. Names are quoted; expressions use `t.` and `s.`. */
export interface JoinedUpdate {
  readonly table: string;
  readonly staging: string;
  readonly set: readonly (readonly [column: string, value: Sql])[];
  readonly on: string;
  readonly where: Sql;
}

/** How a user's query is traced to its tables offline, by a parser of standard SQL. */
export interface QuerySupport {
  /** Rewrites or blanks what that parser would not take. Names in backticks or brackets may stay. */
  toStandard?(query: string): string;
  /** Matches the relations that no collector lists, as `NAME` or `SCHEMA.NAME`. */
  readonly systemTables?: RegExp;
  /** Matches a query in which the parser would take an alias for a column. */
  readonly unclearAliases?: RegExp;
  /** A result's column is spelled as the query spells it, and not as its table does. */
  readonly keepsSpelling?: boolean;
}

/** How one database differs. Workers load it too, so only `connect` imports the driver. */
export interface DialectSpec {
  /** In lower case. It is the scheme of its URLs, and stored positions hold it. */
  readonly name: string;
  /** As people write it. */
  readonly title: string;
  readonly url?: UrlSupport;
  /** A driver that is installed apart, and that validation asks for. */
  readonly driver?: OptionalPeer<unknown>;
  /** Gives up on `signal` and after the connect timeout. */
  connect(settings: Settings, signal: AbortSignal): Promise<Session>;
  readonly reading?: ReadSupport;
  readonly writing?: WriteSupport;
  readonly rights?: Rights;
  readonly queries?: QuerySupport;
  /** What lineage says of a table beyond the default: the URL's scheme, host, port and database. */
  dataset?(settings: Settings): Partial<Dataset>;

  quote(name: string): string;
  /** How the database spells a name that has no quotes. Where it has such a rule, names that differ in case are two tables. */
  foldName?(name: string): string;
  /** Why a new table or column can't have this name, such as its length. */
  refuseName?(name: string): string | undefined;
  /** Matches one string, quoted name or comment. A `:name` inside one is left alone. */
  readonly quotedText?: RegExp;

  /**
   * Where a parameter must have a type of its own: the statement with each number bound as text where it meets text.
   * `fieldsOf` gives the columns that a statement can see.
   */
  typeNumbers?(statement: Sql, fieldsOf: (statement: Sql) => Promise<readonly Field[]>): Promise<Sql>;

  /** The session runs in `job.timezone`, so the database itself compares a date with an instant rightly. */
  readonly sessionHasZone?: boolean;
  /** A table of one row, where SELECT needs a FROM. */
  readonly oneRow?: string;
  /** A column for 60,000 bytes of text, where that of a string holds fewer. */
  readonly longText?: Typed;
  /** A table's name has only one part. */
  readonly lacksSchemas?: boolean;
  /** CREATE and ALTER can be rolled back. Where they can't, they run before the transaction. */
  readonly transactionalDdl?: boolean;

  /** The column to create, which keeps every value of the type that the database can. */
  columnFor(type: ColumnType, isKey: boolean, keyColumns?: number): Omit<TableColumn, 'name' | 'nullable'>;
  /** For each column, its source's own type, or undefined where this database can't create that. */
  columnsLike?(columns: readonly Copied[], session: Session): Promise<(Typed | undefined)[]>;
  /** A new column's type as CREATE TABLE takes it, where that is more than `native`. */
  declaredType?(column: TableColumn): string;
  /**
   * The statements that give a column a wider type, or let it take NULL, and keep its values. `table` is quoted, and
   * `value` is what a row is to have. The default is PostgreSQL's form.
   */
  alterColumn?(table: string, from: TableColumn, to: TableColumn, value: string): string[];
  /** Why the column can't be changed so, as in `it is part of the key`. */
  refuseAlteration?(from: TableColumn, to: TableColumn, table: Table): string | undefined;
  /**
   * The text that `load` takes for a value of the column's type that is within its limits, or why the column can't
   * hold it. `standard` gives jdf's text form, with `1`/`0` and `\x` hex. The encoder escapes the result.
   */
  cellText?(column: TableColumn, standard: (value: Value) => string): CellText;
  /**
   * The cell that `load` takes for one that jdf's types can't hold, or undefined where the column may not keep it.
   * The default is the cell itself, where `holdsAll`.
   */
  copiedCell?(source: Typed, target: TableColumn): (cell: string) => string | undefined;
  /** Declared types are only advice, and each value has a type of its own. The session then has `examine`. */
  readonly hasLooseTypes?: boolean;
  /** With loose types: the test for a cell whose typed value would be stored again as it was. */
  storedAlike?(this: void, column: Column): (value: Value, cell: string) => boolean;
  /** The column parses a JSON document, and does not store its text. */
  parsesJson?(column: TableColumn): boolean;

  insertFrom?(table: string, columns: readonly TableColumn[], select: Sql): Sql;
  updateFrom?(update: JoinedUpdate): Sql;
  /** Deletes the rows whose key is in `staging`, where DELETE with EXISTS would scan the whole table. Names are quoted. */
  deleteKeys?(table: string, staging: string, key: readonly string[]): Sql;
  /** A condition that is true where two values differ at all (case and trailing spaces too), and false for two NULLs. */
  differs?(left: string, right: string, column: TableColumn): string;
  /** An expression that sorts as values of the type do, where the stored form doesn't. */
  sortable?(expression: string, type: TypeName): string;
  /** An expression that ORDER BY and MAX put in the order that `<` uses, where the column itself has another. */
  ordered?(quoted: string, field: Field): string | undefined;
  /** The test for NULL, where `is null` also finds other values. */
  isNull?(quoted: string): string;
  /** A condition that leaves out cursor values which an open transaction may still commit below. */
  settled?(cursor: Field): Sql | undefined;
}

type Defaulted = 'reading' | 'writing' | 'quotedText' | 'cellText' | 'insertFrom' | 'updateFrom' | 'differs';

/** A dialect with standard SQL for what it leaves out. */
export type Dialect = DialectSpec & Required<Pick<DialectSpec, Defaulted>>;
