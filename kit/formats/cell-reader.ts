import { Fields, Invalid, textReader, valueReader } from '../../sdk/index.js';
import type { Column, FieldReading, Value } from '../../sdk/index.js';
import type { ReadOptions } from './options.js';
import { BOOLEAN_WORDS, compileDateFormat, respellDate, respellNumber } from './spelling.js';
import type { Complaint, DecimalMark } from './spelling.js';

/** Reads a cell's text. In a string column `quoted` text stands as it is, unless it is empty and `null_values` lists that. */
export type CellReader = (text: string, quoted: boolean) => Value | Invalid;

/** The options, with what was learned from the file itself. */
export type CellOptions = ReadOptions & { readonly mark?: DecimalMark };

export const isNumeric = ({ type }: Column): boolean => ['int', 'int64', 'double', 'decimal'].includes(type);

export const hasDate = ({ type }: Column): boolean => ['date', 'datetime', 'timestamp'].includes(type);

const markOf = (options: CellOptions): DecimalMark => options.decimal_separator ?? options.mark ?? 'assumed';

function dateFormatOf(column: Column, { date_format: format }: ReadOptions): string | undefined {
  if (typeof format === 'string') return format;
  return format && Object.hasOwn(format, column.name) ? format[column.name] : undefined;
}

/** Whether text that `textReader` takes as it stands may mean something else under these options. */
export function overridesStrictText(column: Column, options: CellOptions): boolean {
  if (options.null_values?.length) return true;
  if (isNumeric(column)) return markOf(options) === ',' || markOf(options) === 'unknown';
  if (hasDate(column)) return dateFormatOf(column, options) !== undefined;
  if (column.type === 'boolean') return Boolean(options.true_values ?? options.false_values);
  return column.type === 'string' && options.trim === true;
}

function respeller(column: Column, options: CellOptions): (text: string) => string | Complaint {
  if (isNumeric(column)) {
    const mark = markOf(options);
    const whole = column.type === 'int' || column.type === 'int64';
    const plain = mark === '.' || mark === 'assumed' ? /^-?\d+(?:\.\d+)?$/ : /^-?\d+$/;
    return (text) => (plain.test(text) ? text : respellNumber(text, mark, whole));
  }
  if (hasDate(column)) {
    const format = dateFormatOf(column, options);
    const pattern = format === undefined ? undefined : compileDateFormat(format);
    return (text) => respellDate(text, pattern);
  }
  if (column.type !== 'boolean') return (text) => text;
  const spellings = new Map(BOOLEAN_WORDS);
  for (const word of options.true_values ?? []) spellings.set(word.toLowerCase(), 'true');
  for (const word of options.false_values ?? []) spellings.set(word.toLowerCase(), 'false');
  return (text) => spellings.get(text.toLowerCase()) ?? text;
}

export const LOOKS_NULL = /^(?:null|none|nil|nan?|#?n\/a|\\n|-+|#\w+[!?]|#div\/0!)$/i;

export function cellReader(column: Column, options: CellOptions, timezone: string | undefined): CellReader {
  const nulls = new Set(['', ...(options.null_values ?? [])]);
  const nothing = valueReader(column, timezone)(null);
  if (column.type === 'string') {
    return (text, quoted) => {
      if (quoted) return text === '' && options.null_values?.includes('') ? nothing : text;
      const value = options.trim ? text.trim() : text;
      return nulls.has(value) ? nothing : value;
    };
  }
  const strict = textReader(column, timezone);
  const respell = respeller(column, options);
  const refusal = (reason: string): Invalid => new Invalid(reason, column.name);
  return (text, quoted) => {
    const value = text.trim();
    if (nulls.has(value) && !(quoted && column.type === 'bytes')) return nothing;
    const spelled = respell(value);
    if (typeof spelled !== 'string') {
      return refusal(`${column.sensitive ? 'the value' : JSON.stringify(value.slice(0, 60))} ${spelled.complaint}`);
    }
    const result = strict(spelled, 0, spelled.length);
    if (!(result instanceof Invalid)) return result;
    if (LOOKS_NULL.test(value)) return refusal(`${result.reason}; if it means NULL, list it in null_values`);
    if (!isNumeric(column) || !/[\p{Sc}%]|\d ?\p{L}+$/u.test(value)) return result;
    return refusal(`${result.reason}; a unit or a currency sign is never dropped, so read the column as a string`);
  };
}

/** Finds the cells that the options may turn into other values, or into NULL. */
function changedCells({ type }: Column, options: CellOptions): FieldReading['leaves'] {
  const markers = (options.null_values ?? []).map((marker) => Buffer.from(marker));
  const trims = type === 'string' && options.trim === true;
  if (markers.length === 0 && !trims) return undefined;
  const mayBeBlank = (byte: number): boolean => byte <= 0x20 || byte >= 0x80;
  return (bytes, start, end) =>
    (trims && (start === end || mayBeBlank(bytes[start]!) || mayBeBlank(bytes[end - 1]!))) ||
    markers.some((marker) => marker.length === end - start && (start === end || marker[0] === bytes[start]));
}

/** Reads a field of cells by the type's kernel, wherever that gives what `cellReader` does. */
export function cellReading(
  column: Column,
  field: number,
  options: CellOptions,
  timezone: string | undefined,
): FieldReading {
  const read = cellReader(column, options, timezone);
  const isRespelled =
    !isNumeric(column) && column.type !== 'string' && overridesStrictText(column, { ...options, null_values: [] });
  return {
    column,
    field,
    timezone,
    read: (text, mark) => read(text, mark === Fields.QUOTED),
    parsesJson: true,
    leaves: isRespelled || changedCells(column, options),
    point: { '.': '.', assumed: '.', ',': ',', unknown: '' }[markOf(options)],
  };
}
