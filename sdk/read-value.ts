import type { Column, Value } from './column.js';
import { converters, jsonOrRefusal } from './convert-value.js';
import { Invalid } from './errors.js';
import { parseJson } from './exact-json.js';
import { holdsNative, markedNative } from './native-value.js';
import {
  scanDate,
  scanDateTime,
  scanDecimal,
  scanDouble,
  scanInt,
  scanInt64,
  scanTime,
  scanTimestamp,
} from './scan-text.js';
import { zoneOffsets } from './time-zone.js';

export type TextReader = (text: string, start: number, end: number) => Value | Invalid;
export type ValueReader = (value: unknown) => Value | Invalid;

function nullFor(column: Column, problem: string): null | Invalid {
  return column.nullable
    ? null
    : new Invalid(`${problem}, but the column is not nullable; add ? to its type`, column.name);
}

/**
 * Reads a column's value from `text`, between `start` and `end`. Nothing is rounded, cut or guessed.
 * Telling NULL from text is the format's job; only the text `null` in a `json` column reads as NULL.
 * `timezone` is the job's explicit zone.
 */
export function textReader(column: Column, timezone: string | undefined): TextReader {
  const { type, precision, scale } = column;
  const zone = column.timezone ?? timezone;
  const convert: TextReader = (text, start, end) => converters[type](text.slice(start, end), column, zone);

  // A function for each type keeps every call inside it monomorphic.
  switch (type) {
    case 'string':
      return (text, start, end) => text.slice(start, end);
    case 'int':
      return (text, start, end) => scanInt(text, start, end) ?? convert(text, start, end);
    case 'int64':
      return (text, start, end) => scanInt64(text, start, end) ?? convert(text, start, end);
    case 'double':
      return (text, start, end) => scanDouble(text, start, end) ?? convert(text, start, end);
    case 'decimal':
      return (text, start, end) => scanDecimal(text, start, end, precision, scale) ?? convert(text, start, end);
    case 'date':
      return (text, start, end) => scanDate(text, start, end) ?? convert(text, start, end);
    case 'time':
      return (text, start, end) => scanTime(text, start, end) ?? convert(text, start, end);
    case 'datetime':
      return (text, start, end) => scanDateTime(text, start, end) ?? convert(text, start, end);
    case 'timestamp': {
      const offsets = zone === undefined ? undefined : zoneOffsets(zone);
      return (text, start, end) => scanTimestamp(text, start, end, offsets) ?? convert(text, start, end);
    }
    case 'json':
      return (text, start, end) => {
        const json = text.slice(start, end);
        return jsonOrRefusal(json, column, () => parseJson(json)) ?? nullFor(column, 'the value is null');
      };
    case 'boolean':
    case 'bytes':
      return convert;
  }
}

/**
 * Reads a column's value from what a JSON file or a driver gives. Undefined means that the input lacks the column.
 * A string is read as `textReader` reads it, except in a `json` column, where it is a JSON string.
 */
export function valueReader(column: Column, timezone: string | undefined): ValueReader {
  const zone = column.timezone ?? timezone;
  const convert = converters[column.type];
  const readText = column.type === 'json' || column.type === 'string' ? undefined : textReader(column, timezone);
  const whenNull = nullFor(column, 'the value is null');
  const whenMissing = nullFor(column, 'the value is missing');
  const mayBeNative = holdsNative(column);

  return function read(value): Value | Invalid {
    if (typeof value === 'string') return readText === undefined ? value : readText(value, 0, value.length);
    if (value === null) return whenNull;
    if (value !== undefined)
      return (mayBeNative ? markedNative(value, column) : undefined) ?? convert(value, column, zone) ?? whenNull;
    if (column.default === undefined) return whenMissing;
    // Each row gets an object of its own, because operators may change rows in place.
    return read(typeof column.default === 'object' ? structuredClone(column.default) : column.default);
  };
}
