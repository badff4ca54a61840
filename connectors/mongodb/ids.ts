// The ids of one collection may be of several types. A comparison finds only those of its own, so a range names the others.
import type { Document } from 'mongodb';
import { documentOf, elementJson, EXACT, fieldAt, isUuid, parseElement, TYPE } from './bson.js';
import type { Element } from './bson.js';
import type { Link } from './connection.js';

/** BSON's types in the order in which they sort. Those of one group compare with each other. */
const ORDER = [[255], [10], [1, 16, 18, 19], [2, 14], [3], [5], [7], [8], [9], [17], [12], [13], [15], [127]];
const [NUMBERS, STRINGS] = [2, 3];

const groupOf = ({ type }: Element): number => ORDER.findIndex((types) => types.includes(type));
const typesOf = (from: number, to: number): number[] =>
  ORDER.slice(from, to)
    .flat()
    .map((type) => (type === 255 ? -1 : type));

export const valueOf = ({ mongo }: Link, element: Element): unknown =>
  mongo.BSON.deserialize(documentOf([['v', element]]), EXACT).v;

/** The filter for the ids above `after` and up to `last`, which `elementText` has written. */
export function idRange(link: Link, after: string | undefined, last: string | undefined): Document {
  if (after === undefined && last === undefined) return {};
  const [low, high] = [after, last].map((text) => (text === undefined ? undefined : parseElement(text)));
  const [from, to] = [low ? groupOf(low) : -1, high ? groupOf(high) : ORDER.length];
  // NaN sorts below every number, and compares with none.
  const isNaN = (id: Element): boolean => groupOf(id) === NUMBERS && elementJson(id) === '"NaN"';
  const above = low && (isNaN(low) ? { $gte: -Infinity } : { $gt: valueOf(link, low) });
  const upTo = high && { $lte: valueOf(link, high) };
  if (from === to) return { _id: { ...above, ...upTo } };
  const between = typesOf(from + 1, to);
  const parts = [above, between.length > 0 && { $type: between }, to === NUMBERS && { $eq: NaN }, upTo];
  return { $or: parts.flatMap((part) => (part ? { _id: part } : [])) };
}

/** The groups of types that the collection's ids have. */
export async function idGroups(link: Link, name: string): Promise<number[]> {
  const groups: number[] = [];
  for (;;) {
    const later = typesOf((groups.at(-1) ?? -1) + 1, ORDER.length);
    const options = { sort: { _id: 1 }, projection: { _id: 1 }, raw: true } as const;
    const filter: Document = groups.length > 0 ? { _id: { $type: later } } : {};
    const found = later.length > 0 && (await link.call(() => link.db.collection(name).findOne(filter, options)));
    const id = found && fieldAt(found as unknown as Buffer, '_id');
    if (!id) return groups;
    groups.push(groupOf(id));
  }
}

export const isOfGroups = (id: Element, groups: readonly number[]): boolean =>
  groups.length === 0 || groups.includes(groupOf(id));

/** What the text of an id depends on. */
export const idSpelling = (groups: readonly number[]): string =>
  groups.includes(STRINGS) && groups.length > 1 ? String(groups) : '';

/** The text of a number, an ObjectId, a UUID, a time, a boolean, a document or bytes, or of a string in quotes. */
const LIKE_ANOTHER =
  /^(?:-?\d[\d.e+-]*|NaN|-?Infinity|[\da-f]{24}|[\da-f-]{36}|\d{4}-.*Z|true|false|null|(?:\\"|\{).*)$/s;

/** Ids of several types are all text. A string that could be taken for an id of another type is put in quotes. */
export function idWriter(groups: readonly number[]): ((id: Element) => string) | undefined {
  if (groups.length < 2) return undefined;
  return (id) => {
    const json = elementJson(id);
    if (id.type === TYPE.binData && !isUuid(id)) return JSON.stringify(`{"$binary":${json},"type":${id.bytes[4]}}`);
    const isKept = json.startsWith('"') && !(groupOf(id) === STRINGS && LIKE_ANOTHER.test(json.slice(1, -1)));
    return isKept ? json : JSON.stringify(json);
  };
}
