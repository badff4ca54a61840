import { Schema } from '../../sdk/index.js';
import { documentSchema, failing } from '../../kit/index.js';
import { describeTable, keyOf } from './client.js';
import type { Dynamo, Item } from './client.js';
import { itemJson, restoredKey, storedKey } from './items.js';
import type { StoredKey } from './items.js';

export type Segment = { readonly Segment: number; readonly TotalSegments: number };

/** Each page with the key that the next one follows, or `ended`. */
export async function* scan(
  client: Dynamo,
  TableName: string,
  { after, ...more }: Partial<Segment> & { readonly after?: StoredKey | 'ended'; readonly Limit?: number },
  abortSignal: AbortSignal,
): AsyncGenerator<{ items: Item[]; next: StoredKey | 'ended' }> {
  for (let next = after; next !== 'ended';) {
    const request = { ...more, TableName, ConsistentRead: true, ExclusiveStartKey: next && restoredKey(next) };
    const page = await client.scan(request, { abortSignal }).catch(failing(`read table ${TableName}`));
    next = page.LastEvaluatedKey ? storedKey(page.LastEvaluatedKey) : 'ended';
    yield { items: page.Items ?? [], next };
  }
}

/** From the table's key, and its first items. */
export async function schemaOf(client: Dynamo, table: string, signal: AbortSignal): Promise<Schema> {
  const key = keyOf(await describeTable(client, table, signal));
  const { value } = await scan(client, table, { Limit: 1000 }, signal).next();
  const items = value.items as Item[];
  const { columns, traits } = documentSchema(items.map(itemJson), table, key);
  // JSON would make a string of bytes.
  const isBytes = (name: string): boolean =>
    items.some((item) => item[name]?.B) && items.every((item) => !item[name] || item[name].B || item[name].NULL);
  const native = { system: 'dynamodb', type: null };
  return new Schema(
    columns.map((column) => ({ ...column, ...(isBytes(column.name) && { type: 'bytes' as const }), native })),
    traits,
  );
}
