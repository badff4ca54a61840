// The tables of `nested: tables`, offline: those that the documents are known to fill, and those that the catalog has.
import type { CatalogView, Dataset, Schema, WrittenPart } from '../../../sdk/index.js';
import { layOut } from './layout.js';

export async function nestedParts(
  dataset: Dataset,
  schema: Schema,
  key: readonly string[],
  catalog: CatalogView,
): Promise<WrittenPart[]> {
  const settings = { key, stored: undefined, observed: undefined, style: String, isRefused: () => false };
  const { tables } = layOut(schema, { ...settings, table: dataset.name });
  const known = new Map(tables.map(({ name, columns }) => [name, columns.map(({ column }) => column.name)]));
  const prefix = `${dataset.name}__`;
  for (const { name } of catalog.tables.filter((table) => `${table.name}__`.startsWith(prefix))) {
    const fields = (await catalog.find({ ...dataset, name }))?.fields.map((field) => field.name) ?? [];
    if (name === dataset.name || fields.includes('_index')) known.set(name, [...(known.get(name) ?? []), ...fields]);
  }
  const columnOf = (label: string): string | undefined =>
    schema.column(label)?.name ?? schema.names.find((name) => label.startsWith(`${name}__`));
  return Array.from(known, ([name, columns]) => {
    const list = name === dataset.name ? undefined : columnOf(name.slice(prefix.length));
    const originOf = (column: string): string | undefined =>
      list === undefined ? columnOf(column) : (key.find((own) => column.endsWith(`_parent_${own}`)) ?? list);
    const origins = columns.flatMap((column) => (originOf(column) ? [[column, originOf(column)!] as const] : []));
    return { dataset: { ...dataset, name }, columns: Object.fromEntries(origins) };
  });
}
