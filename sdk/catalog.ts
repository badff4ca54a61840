// The one model that every collector maps its system to. A connection is a catalog; it holds schemas, tables and fields.
import type { ColumnType, Json } from './column.js';
import type { Lineage } from './lineage.js';
import type { Schema } from './schema.js';

/** Exact names, unquoted. A system that has no schemas uses `default`. */
export type TableId = { readonly schema: string; readonly name: string };

/** `type` is the contract type that holds all of its values: `json` for nested ones, `string` where none does. */
export type CatalogField = ColumnType & {
  /** A field inside another one is named by its dotted path. */
  readonly name: string;
  /** The system's own type, as it writes it: `varchar(20)`, `array<string>`, `keyword`. */
  readonly native: string;
  readonly nullable: boolean;
  readonly comment?: string;
  /** Whatever else the system says of it. */
  readonly properties?: { readonly [name: string]: Json | undefined };
};

export type ForeignKey = {
  readonly fields: readonly string[];
  readonly table: TableId;
  readonly references: readonly string[];
};

/** Any change to it, except to `statistics`, makes a new version. */
export type CatalogTable = TableId & {
  /** In the system's own words, in lower case: `table`, `view`, `topic`, `index`, `object`, `folder`. */
  readonly kind: string;
  readonly comment?: string;
  /** In their order, without the partition keys. Empty where they are unknown, as for a topic with no schema. */
  readonly fields: readonly CatalogField[];
  readonly partitionKeys?: readonly CatalogField[];
  readonly primaryKey?: readonly string[];
  readonly uniqueKeys?: readonly (readonly string[])[];
  readonly foreignKeys?: readonly ForeignKey[];
  /** Its name finds it with no schema. Leave it out in the schema `default`. */
  readonly inDefaultSchema?: boolean;
  /** Where its files lie. A stage whose dataset has a `path` finds its table by this. */
  readonly location?: string;
  /** Its definition beyond the fields: a format, replicas, settings. */
  readonly properties?: { readonly [name: string]: Json | undefined };
  /** What changes with the data: rows, files, a partition's leader. Only the latest is kept. */
  readonly statistics?: { readonly [name: string]: Json | undefined };
};

/** What a stage reads or writes, for lineage and for checks against the catalog. */
export type Dataset = {
  /** As the connection's collector names it, in any case. With no `schema`, the default one. */
  readonly name: string;
  readonly schema?: string;
  /** What that most likely is, for a table that the catalog lacks. */
  readonly defaultSchema?: string;
  /** The system, as OpenLineage names it, with no credentials: `postgres://host:5432`, `kafka://host:9092`. */
  readonly namespace?: string;
  /** Where the system holds several. */
  readonly database?: string;
  /**
   * For files: the stage's own path or glob. `name` is then the table's `location`. For a connector that takes no
   * connection, a relative path starts at the project's root.
   */
  readonly path?: string;
};

export type ListedCatalogTable = TableId & Pick<CatalogTable, 'kind' | 'inDefaultSchema'>;

/** What the catalog holds of a stage's connection. It is empty where that was never collected. */
export interface CatalogView {
  readonly tables: readonly ListedCatalogTable[];
  find(dataset: Dataset): Promise<CatalogTable | undefined>;
  /** Whether the last collection would have found the table, had it been there. */
  covers(dataset: Dataset): boolean;
}

/** What a source would read, as far as its options and the catalog tell. */
export interface Reading {
  /** With `manyTables`, before `context.table` is set: the names that `tables` would give. */
  readonly tables?: readonly string[];
  /** In place of the trait `dataset`, as for a query. */
  readonly datasets?: readonly Dataset[];
  /** The input's own columns, as `discover` would give them. The stage's contract is held to them. */
  readonly schema?: Schema;
  /** With `datasets`: how the input's columns come from theirs. Leave it out where that is unknown. */
  readonly lineage?: Lineage;
}

/** One of the tables that a sink spreads its rows over. */
export interface WrittenPart {
  readonly dataset: Dataset;
  /** For each of its columns, the input column that it is taken from. */
  readonly columns: Readonly<Record<string, string>>;
}
