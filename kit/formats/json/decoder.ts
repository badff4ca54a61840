import {
  USUAL_PLACES,
  DataError,
  Fields,
  Invalid,
  matchFields,
  parseJson,
  textReader,
  valueReader,
} from '../../../sdk/index.js';
import type { Column, Decoded, DecoderContext, FieldReading, Row, Value } from '../../../sdk/index.js';
import { cellReading, isNumeric, overridesStrictText } from '../cell-reader.js';
import { CR, LF } from '../csv/syntax.js';
import { withLineEnd } from '../cut-text.js';
import type { Constants, ShapeDecoder } from '../format.js';
import type { ReadOptions } from '../options.js';
import { foldName } from '../table.js';
import { lineReader, parseRecord } from './line-reader.js';
import type { JsonShape } from './line-reader.js';
import { JsonScanner, STOP } from './scanner.js';
import type { KnownKey } from './scanner.js';

/** How many lines may be looked at for more keys, and how many keys are searched. */
const [MOST_LESSONS, MOST_KEYS] = [200, 2000];

/** The marks of a string with escapes, of JSON text to parse, and of a field that the record lacks. */
const [ESCAPED, RAW, ABSENT] = [Fields.OTHER, Fields.OTHER + 1, Fields.OTHER + 2];

/** By kind of value, in the order of `TOKEN`. */
function marksOf(column: Column | undefined, { sampled }: JsonShape, isRespelled: boolean): number[] {
  if (!column) return [0, STOP, 0, 0, 0, STOP];
  if (column.untyped) return [STOP, STOP, STOP, STOP, Fields.NULL, STOP];
  if (column.type === 'json') return [RAW, RAW, RAW, RAW, Fields.NULL, Fields.BARE];
  const isString = column.type === 'string';
  return [
    isString || !sampled ? Fields.QUOTED : STOP,
    isString && !isRespelled ? ESCAPED : STOP,
    isNumeric(column) ? Fields.BARE : STOP,
    column.type === 'boolean' && !isRespelled ? Fields.BARE : STOP,
    Fields.NULL,
    STOP,
  ];
}

/** Gives what the general reader would for one value, or undefined where only the whole record can tell. */
function valueOf(
  column: Column,
  { options, timezone }: DecoderContext<ReadOptions>,
): (text: string, mark: number) => Value | Invalid | undefined {
  const [strict, given] = [textReader(column, timezone), valueReader(column, timezone)];
  const cell = overridesStrictText(column, options) ? cellReading(column, 0, options, timezone).read : undefined;
  return (text, mark) => {
    if (mark === ABSENT) return column.default === undefined ? undefined : given(undefined);
    if (mark === Fields.NULL) return undefined;
    if (mark === Fields.QUOTED && cell) return text === '' ? undefined : cell(text, Fields.BARE, -1);
    if (mark <= Fields.QUOTED) return strict(text, 0, text.length);
    try {
      return mark === RAW ? parseJson(text) : (JSON.parse(`"${text}"`) as string);
    } catch (error) {
      if (error instanceof DataError || error instanceof SyntaxError) return undefined;
      throw error;
    }
  };
}

/**
 * Decodes one JSON object a line. The general reader takes each line that has a new key, and the scanner then learns that
 * key, unless a column might be found in another way beside it.
 */
export function jsonDecoder(
  shape: JsonShape,
  constantNames: readonly string[],
  context: DecoderContext<ReadOptions>,
): ShapeDecoder {
  const { schema, options, timezone } = context;
  const { columns } = schema;
  let [current, constants]: [Decoded | undefined, Constants] = [undefined, {}];
  const readAny = lineReader(shape, context, (field) => current!.extra(field));
  const readLine = (text: string): Row | Invalid => readAny(text, constantNames.length > 0 ? constants : undefined);
  const fields = new Fields(columns.length);
  const mayBeAbsent = ({ nullable, required, default: given }: Column): boolean =>
    nullable && !required && given === undefined;
  const scanner = new JsonScanner(
    fields,
    Uint8Array.from(columns, (column) => (mayBeAbsent(column) ? Fields.NULL : ABSENT)),
  );

  let last: { readonly record: number; readonly row: Row | Invalid } | undefined;
  function fromRecord({ name }: Column, record: number): Value | Invalid {
    if (last?.record !== record) last = { record, row: readLine(fields.record(record)) };
    return last.row instanceof Invalid ? last.row : last.row[name]!;
  }
  const constantIndexes = matchFields(schema, constantNames).indexes;
  const readings = columns.map((column, field): FieldReading => {
    const constant = constantNames[constantIndexes[field]!];
    const { leaves, point, read: readCell } = cellReading(column, field, options, timezone);
    if (constant !== undefined) {
      const [given, isRespelled] = [valueReader(column, timezone), overridesStrictText(column, options)];
      const read = (): Value | Invalid => {
        const [text, value] = [constants[constant], given(constants[constant])];
        return text && column.type !== 'json' && (isRespelled || value instanceof Invalid)
          ? readCell(text, Fields.BARE, -1)
          : value;
      };
      return { column, field: -1, read };
    }
    const quick = valueOf(column, context);
    const read: FieldReading['read'] = (text, mark, record) => {
      const mayBeTooFine = shape.sampled && column.type === 'decimal' && text.length > USUAL_PLACES;
      const value = mayBeTooFine ? undefined : quick(text, mark);
      return value === undefined || value instanceof Invalid ? fromRecord(column, record) : value;
    };
    return {
      column,
      field,
      timezone,
      read,
      parsesJson: true,
      leaves: point === '.' || !isNumeric(column) ? leaves : true,
    };
  });

  const folded = columns.map(({ name, from }) => foldName(from ?? name));
  const isPlain = new Set(folded).size === folded.length && !columns.some(({ from }) => from?.includes('.'));
  let lessons = isPlain ? 0 : MOST_LESSONS;
  /** By folded name. */
  const known = new Set(constantNames.map(foldName));

  function learnFrom(text: string): void {
    const added = Object.keys(parseRecord(text)).flatMap((key): KnownKey[] => {
      if (known.has(foldName(key)) || known.size >= MOST_KEYS) return [];
      known.add(foldName(key));
      const field = folded.indexOf(foldName(key));
      const column = columns[field];
      const marks = marksOf(column, shape, column !== undefined && overridesStrictText(column, options));
      return [{ text: Buffer.from(JSON.stringify(key)), field, marks, isRaw: column?.type === 'json' }];
    });
    scanner.keys = [...scanner.keys, ...added];
  }

  function passOdd(bytes: Buffer): void {
    const { start } = scanner;
    let end = start;
    while (bytes[end] !== LF && bytes[end] !== CR) end++;
    const text = bytes.toString('utf8', start, end);
    if (!/^[ \t]*$/.test(text)) {
      const row = readLine(text);
      fields.addRead(row, scanner.line, start, end);
      if (!(row instanceof Invalid) && lessons++ < MOST_LESSONS) learnFrom(text);
    }
    scanner.start = bytes[end] === CR && bytes[end + 1] === LF ? end + 2 : end + 1;
    scanner.line++;
  }

  return (chunk, line, given, output) => {
    const bytes = withLineEnd(chunk);
    [current, constants, last] = [output, given, undefined];
    fields.begin(bytes);
    Object.assign(scanner, { start: 0, line });
    for (scanner.scan(bytes); scanner.start < bytes.length; scanner.scan(bytes)) passOdd(bytes);
    fields.deliver(readings, output);
  };
}
