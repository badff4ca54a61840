import type { CatalogTable, TableId } from './catalog.js';
import type { ConnectionContext, ConnectorSpec, OptionsOf } from './context.js';

/** One table's entry in a collection. */
export type Collected =
  /** `marker` is any text that changes whenever the table does: a digest, a time, a version. */
  | { readonly table: CatalogTable; readonly marker?: string }
  /** It is there, and its marker still holds. */
  | { readonly unchanged: TableId }
  /** It can't be described now, so the catalog keeps what it has. With no `name`: all tables of the schema. */
  | { readonly unreadable: { readonly schema: string; readonly name?: string }; readonly reason: string };

export interface CollectContext<Options, Connection> extends ConnectionContext<Connection> {
  /** `catalog.connections.NAME.options` of conf/base.yaml, checked and with its defaults. */
  readonly options: Options;
  /** An existing folder for temporary files, removed afterwards. */
  readonly scratch: string;
  /** The marker that the last collection gave this table. Always undefined in a full collection. */
  marker(table: TableId): string | undefined;
  /** The tables that the catalog has, for a server that lists only what the user may read. */
  readonly known: readonly TableId[];
  /** False where `include` or `exclude` leaves the table out, so that it need not be described. */
  wanted(table: TableId): boolean;
}

/**
 * Describes the tables behind a connection. `name` is the connection's `connector`, and `connection` is the same schema
 * that its source has. Each collection runs in a process of its own, which is ended when its time is up.
 */
export interface CollectorSpec<OptionsSpec, ConnectionSpec> extends ConnectorSpec<OptionsSpec, ConnectionSpec> {
  /**
   * Gives one entry for every table that exists, and changes nothing. A table with no entry counts as dropped, so throw
   * where the list may be incomplete: nothing of a collection that throws is kept.
   */
  collect(
    context: CollectContext<OptionsOf<OptionsSpec>, OptionsOf<ConnectionSpec>>,
  ): AsyncIterable<Collected> | Iterable<Collected>;
}

/** A collector as the engine holds it, with its own types erased. */
export type Collector = CollectorSpec<unknown, unknown> & { readonly kind: 'collector' };

export function defineCollector<OptionsSpec, ConnectionSpec>(
  spec: CollectorSpec<OptionsSpec, ConnectionSpec>,
): Collector {
  return { ...spec, kind: 'collector' } as unknown as Collector;
}
