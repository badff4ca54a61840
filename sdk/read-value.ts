import type { Column, Value } from './column.js';
import { Cells, HELD, TEXT, Text } from './columns/cells.js';
import { kernelSettings, KINDS } from './columns/kernels.js';
import { SLACK_BYTES } from './columns/words.js';
import { converters, jsonOrRefusal } from './convert-value.js';
import { Invalid } from './errors.js';
import { parseJson } from './exact-json.js';
import { holdsNative, markedNative } from './native-value.js';

export type TextReader = (text: string, start: number, end: number) => Value | Invalid;
export type ValueReader = (value: unknown) => Value | Invalid;

const room = new ArrayBuffer(40 + SLACK_BYTES);
const [shortText, oneCell] = [Buffer.from(room, 0, 40), new Cells(1, true)];
oneCell.text = new Text(shortText, new DataView(room));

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
  const { type } = column;
  if (type === 'string') return (text, start, end) => text.slice(start, end);
  if (type === 'json') {
    return (text, start, end) => {
      const json = text.slice(start, end);
      return jsonOrRefusal(json, column, () => parseJson(json)) ?? nullFor(column, 'the value is null');
    };
  }
  const [kind, zone] = [KINDS[type], column.timezone ?? timezone];
  const settings = kernelSettings(column, timezone);
  return (text, start, end) => {
    if (kind !== undefined && end - start <= shortText.length) {
      let bits = 0;
      for (let at = start; at < end; at++) bits |= shortText[at - start] = text.charCodeAt(at);
      const state = bits > 127 ? HELD : kind.read(shortText, 0, end - start, oneCell, 0, settings);
      if (state === TEXT && kind.isText) return text.slice(start, end);
      if (state !== HELD && !Number.isNaN(oneCell.numbers[0])) return kind.box(oneCell.numbers[0]!, oneCell.parts[0]!);
    }
    return converters[type](text.slice(start, end), column, zone);
  };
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
