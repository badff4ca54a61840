// Reading the catalog, for the commands and the console alike.
import type { CollectionState, Records, TableHead, TableVersion } from '../engine/index.js';
import { ConfigError, didYouMean } from '../sdk/index.js';
import type { CatalogTable, TableId } from '../sdk/index.js';
import { allFields, diffTables } from './diff-tables.js';
import type { Difference } from './diff-tables.js';
import { bestFits, fullName, joinName, tableKey } from './table-name.js';

type Store = Pick<Records, 'catalog'>;

export interface TableName extends TableId {
  /** `connection.schema.table`, which every command takes. */
  readonly fullName: string;
  readonly connection: string;
}

export const nameOf = ({ connection, schema, name }: TableId & { readonly connection: string }): TableName => ({
  fullName: fullName(connection, { schema, name }),
  connection,
  schema,
  name,
});

const tableNames = ({ connection, schema, name }: TableHead): string[][] => [
  [connection, schema, name],
  [connection, name],
];

const byName = (a: TableName, b: TableName): number => (a.fullName < b.fullName ? -1 : Number(a.fullName > b.fullName));

export interface ConnectionSummary extends Pick<
  CollectionState,
  'connection' | 'connector' | 'collectedAt' | 'changedAt' | 'failure' | 'unreadable'
> {
  readonly tables: number;
}

export async function listConnections({ catalog }: Store): Promise<ConnectionSummary[]> {
  const present = (await catalog.heads()).filter(({ status }) => status === 'present');
  return (await catalog.states()).map(({ connection, connector, collectedAt, changedAt, failure, unreadable }) => {
    const tables = present.filter((head) => head.connection === connection).length;
    return { connection, connector, tables, collectedAt, changedAt, failure, unreadable };
  });
}

export interface SearchHit extends TableName {
  readonly kind: string;
  readonly comment?: string;
  /** The fields that hold a word which the table's own name and comment lack. */
  readonly fields: readonly { readonly name: string; readonly native: string; readonly comment?: string }[];
}

const fold = (text = ''): string => text.normalize('NFKC').toLowerCase();

function match(version: TableVersion, words: readonly string[]): { hit: SearchHit; rank: number } | undefined {
  const table = version.table!;
  const name = fold(`${version.connection}.${table.schema}.${table.name}`);
  const own = `${name} ${fold(fullName(version.connection, table))} ${fold(table.comment)}`;
  const texts = allFields(table).map((field) => ({ field, text: `${fold(field.name)} ${fold(field.comment)}` }));
  const rest = words.filter((word) => !own.includes(word));
  const holds = ({ field, text }: (typeof texts)[number], word: string): boolean =>
    text.includes(word) || `.${name}.${fold(field.name)}`.endsWith(`.${word}`);
  if (!rest.every((word) => texts.some((each) => holds(each, word)))) return undefined;
  const fields = texts
    .filter((each) => (rest.length > 0 ? rest : words.length === 1 ? words : []).some((word) => holds(each, word)))
    .map(({ field }) => ({ name: field.name, native: field.native, comment: field.comment }));
  const whole = words.join(' ');
  const rank = [
    fold(table.name) === whole,
    words.every((word) => fold(table.name).includes(word)),
    fields.some((field) => fold(field.name) === whole),
    rest.length === 0,
    true,
  ].indexOf(true);
  return { hit: { ...nameOf(version), kind: table.kind, comment: table.comment, fields }, rank };
}

/** The tables in whose names, fields and comments every word occurs, best first. No words match all. */
export async function searchCatalog(
  { catalog }: Store,
  text: string,
  { connection, limit = Infinity }: { readonly connection?: string; readonly limit?: number } = {},
): Promise<{ total: number; hits: SearchHit[] }> {
  const words = fold(text).split(/\s+/).filter(Boolean);
  const found = (await catalog.current())
    .filter((version) => connection === undefined || version.connection === connection)
    .flatMap((version) => match(version, words) ?? [])
    .toSorted((a, b) => a.rank - b.rank || byName(a.hit, b.hit));
  return { total: found.length, hits: found.slice(0, limit).map(({ hit }) => hit) };
}

/** Those of `CONNECTION.SCHEMA`. None where that is no schema, or is the name of a table too. */
export async function tablesOfSchema(store: Store, typed: string): Promise<SearchHit[]> {
  const heads = (await store.catalog.heads()).filter(({ status }) => status === 'present');
  if (bestFits(typed, heads, tableNames).length > 0) return [];
  const first = heads.find(({ connection, schema }) => fold(joinName(connection, schema)) === fold(typed));
  if (!first) return [];
  const { hits } = await searchCatalog(store, '', { connection: first.connection });
  return hits.filter(({ schema }) => schema === first.schema);
}

export interface TableChange extends TableName {
  readonly change: 'added' | 'changed' | 'dropped';
  /** The version that it led to, and when that was collected. */
  readonly version: number;
  readonly collectedAt: string;
  readonly differences: readonly Difference[];
}

/** Undefined where the two come to the same. */
export function changeBetween(before: TableVersion | undefined, after: TableVersion): TableChange | undefined {
  const [old, now] = [before?.table, after.table];
  const differences = old && now ? diffTables(old, now) : [];
  if (!old === !now && differences.length === 0) return undefined;
  const change = !old ? 'added' : now ? 'changed' : 'dropped';
  return { ...nameOf(after), change, version: after.version, collectedAt: after.collectedAt, differences };
}

export interface TableDetail extends TableName {
  readonly dropped: boolean;
  /** The version of `table`: the one asked for, else the latest, or the last before its drop. */
  readonly version: number;
  readonly table: CatalogTable;
  /** Oldest first. */
  readonly history: readonly TableChange[];
}

/** The one table that a name, or the end of one, means. One that is present goes before one that was dropped. */
export async function findTable({ catalog }: Store, typed: string): Promise<TableHead> {
  const heads = (await catalog.heads()).filter(({ status }) => status !== 'excluded');
  const fits = bestFits(typed, heads, tableNames);
  const present = fits.filter(({ status }) => status === 'present');
  const [only, ...others] = present.length > 0 ? present : fits;
  if (only && others.length === 0) return only;
  if (only) {
    const names = [only, ...others].map((head) => nameOf(head).fullName).toSorted();
    throw new ConfigError(`"${typed}" could mean ${names.slice(0, 10).join(', ')}${names.length > 10 ? ', …' : ''}`, {
      hint: 'write the whole name',
    });
  }
  const near = didYouMean(
    typed,
    heads.flatMap((head) => [head.name, nameOf(head).fullName]),
  );
  throw new ConfigError(`the catalog has no table "${typed}"`, {
    hint: heads.length === 0 ? 'run: jdf catalog collect' : (near ?? 'look for it with: jdf catalog search TEXT'),
  });
}

export function versionAt(versions: readonly TableVersion[], number: number): TableVersion {
  const found = versions.find(({ version }) => version === number);
  if (found) return found;
  throw new ConfigError(`${nameOf(versions[0]!).fullName} has no version ${number}`, {
    hint: `its latest is ${versions.length}`,
  });
}

export async function describeTable(store: Store, typed: string, version?: number): Promise<TableDetail> {
  const head = await findTable(store, typed);
  const versions = await store.catalog.history(head);
  const asked = versionAt(versions, version ?? head.version);
  const shown = asked.table ? asked : versionAt(versions, asked.version - 1);
  return {
    ...nameOf(head),
    dropped: head.status === 'dropped',
    version: shown.version,
    table: { ...shown.table!, statistics: shown.version === head.version ? head.statistics : undefined },
    history: versions.flatMap((each, index) => changeBetween(versions[index - 1], each) ?? []),
  };
}

/** What the first collection found is older than any time. */
export const isBefore = ({ collectedAt }: TableVersion, time: string, firstAt: string | undefined): boolean =>
  collectedAt < time || collectedAt === firstAt;

/** How each table differs from what it was just before a time. The default is each connection's last change. */
export async function listChanges(
  { catalog }: Store,
  { connections, since }: { readonly connections?: readonly string[]; readonly since?: string } = {},
): Promise<TableChange[]> {
  const changes: TableChange[] = [];
  for (const { connection, firstAt, changedAt } of await catalog.states()) {
    if (changedAt === undefined || connections?.includes(connection) === false) continue;
    const from = since ?? changedAt;
    const [before, after] = [new Map<string, TableVersion>(), new Map<string, TableVersion>()];
    for (const version of await catalog.changedSince(connection, from))
      (isBefore(version, from, firstAt) ? before : after).set(tableKey(version), version);
    for (const [key, version] of after) {
      const change = changeBetween(before.get(key), version);
      if (change) changes.push(change);
    }
  }
  return changes.toSorted(byName);
}

/** Every change of every table, the newest first. Of one collection, new tables come last. */
export async function changeLog({ catalog }: Store): Promise<TableChange[]> {
  const changes: TableChange[] = [];
  for (const { connection } of await catalog.states()) {
    const last = new Map<string, TableVersion>();
    for (const version of await catalog.changedSince(connection, '')) {
      const change = changeBetween(last.get(tableKey(version)), version);
      if (change) changes.push(change);
      last.set(tableKey(version), version);
    }
  }
  const isNew = ({ change }: TableChange): number => Number(change === 'added');
  return changes.toSorted((a, b) => b.collectedAt.localeCompare(a.collectedAt) || isNew(a) - isNew(b) || byName(a, b));
}
