// What a session of Trino and one of Athena have in common: the catalog, and no transactions.
import { boundText, Session, sql } from '../../kit/index.js';
import type { ListedTable, Table, TableName } from '../../kit/index.js';
import { typeOf } from './types.js';

export abstract class EngineSession extends Session {
  /** The schema of a table whose name has none. */
  protected abstract readonly schema: string | undefined;

  async listTables(names?: readonly string[]): Promise<ListedTable[]> {
    // Its names are all in lower case.
    const only = names?.length === 1 ? sql` and table_name = ${boundText(names[0]!.toLowerCase())}` : '';
    const rows = await this.rows(
      sql`select table_schema, table_name, table_type from information_schema.tables where table_schema <> 'information_schema'${only}`,
    );
    return rows.map(([schema, name, kind]) => ({
      schema: schema!,
      name: name!,
      inDefaultSchema: schema === this.schema,
      isView: kind === 'VIEW',
    }));
  }

  async describeTable({ schema = this.schema!, name }: TableName): Promise<Table> {
    const rows = await this.rows(
      sql`select column_name, data_type, is_nullable from information_schema.columns
        where table_schema = ${boundText(schema)} and table_name = ${boundText(name)} order by ordinal_position`,
    );
    const columns = rows.map(([column, native, nullable]) => ({
      ...typeOf(native!),
      name: column!,
      nullable: nullable !== 'NO',
    }));
    return { schema, name, columns, key: [] };
  }

  override async beginRead(): Promise<undefined> {}

  async beginWrite(): Promise<void> {}

  override async commit(): Promise<void> {}

  override async rollback(): Promise<void> {}
}
