import type { Column, Value } from './column.js';
import { Decimal } from './decimal.js';
import { base64Text, doubleText, stringifyJson } from './exact-json.js';
import { NativeValue, holdsNative } from './native-value.js';
import { Timestamp } from './timestamp.js';

/** The text form of a column's values, which `textReader` reads back unchanged. NULL is the format's job. */
export function textWriter(column: Column): (value: Value) => string {
  const write = typedWriter(column);
  return holdsNative(column) ? (value) => (value instanceof NativeValue ? value.toString() : write(value)) : write;
}

function typedWriter({ type, scale }: Column): (value: Value) => string {
  switch (type) {
    case 'string':
    case 'date':
    case 'time':
    case 'datetime':
      return (value) => value as string;
    case 'boolean':
    case 'int':
    case 'int64':
      return (value) => String(value);
    case 'double':
      return (value) => doubleText(value as number);
    case 'decimal':
      return (value) => {
        const decimal = value as Decimal;
        if (scale === undefined || decimal.scale === scale) return decimal.toString();
        return (decimal.fit(undefined, scale) ?? decimal).toString();
      };
    case 'timestamp':
      return (value) => (value as Timestamp).toString();
    case 'bytes':
      return (value) => base64Text(value as Uint8Array);
    case 'json':
      return stringifyJson;
  }
}

/** `<` compares UTF-16 units, which puts emoji before U+E000 to U+FFFF. Databases and UTF-8 bytes put them after. */
function compareText(a: string, b: string): number {
  const length = Math.min(a.length, b.length);
  for (let at = 0; at < length; at++) {
    const x = a.charCodeAt(at);
    const y = b.charCodeAt(at);
    if (x === y) continue;
    if (x >= 0xd800 && y >= 0xd800 && x < 0xe000 !== y < 0xe000) return x < y ? 1 : -1;
    return x < y ? -1 : 1;
  }
  return Math.sign(a.length - b.length);
}

/** Orders the mixed values of a `json` column. */
function kindRank(value: Value): number {
  return ['boolean', 'number', 'bigint', 'string', 'object'].indexOf(typeof value);
}

/** A total order on the values of one type. NULLs come last, NaN after every number, and strings go by code point. */
export function compareValues(a: Value, b: Value): number {
  if (typeof a === 'string' && typeof b === 'string') return compareText(a, b);
  if (a === b) return 0;
  if (a === null || b === null) return a === null ? 1 : -1;
  if (typeof a !== typeof b) return Math.sign(kindRank(a) - kindRank(b));
  if (typeof a !== 'object') return a < b ? -1 : a > b ? 1 : Number(Number.isNaN(a)) - Number(Number.isNaN(b));
  if (a instanceof Decimal && b instanceof Decimal) return a.compare(b);
  if (a instanceof Timestamp && b instanceof Timestamp) return a.compare(b);
  if (a instanceof Uint8Array && b instanceof Uint8Array) return Buffer.compare(a, b);
  return compareText(stringifyJson(a), stringifyJson(b));
}
