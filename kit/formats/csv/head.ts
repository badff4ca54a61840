import type { ByteQueue } from '../byte-queue.js';
import { oversize } from '../cut-text.js';
import { decimalMarkOf } from '../decimal-mark.js';
import type { FilePosition, FileReadContext, InputFile } from '../format.js';
import { delimiterOf, maxColumns, maxRecordSize } from '../options.js';
import { checkWidth, fieldNames, HEADER_SEARCH_ROWS, headerScore, keepsBlankRows, readHeader } from '../table.js';
import { checkUtf8, undecodable } from '../text-input.js';
import { UNCLOSED_HINT, unclosedQuote } from './cutter.js';
import { afterEmptyLines, afterLineEnd, countLineEnds, CsvSyntax, fromByteText } from './syntax.js';
import type { CsvShape, Dialect, SplitRecord } from './syntax.js';

export const COMMON_DELIMITERS = [',', ';', '\t', '|'];

const SAMPLE_SIZE = 64 * 1024;

export interface CsvHead {
  readonly shape: CsvShape;
  /** Where the first record stands. */
  readonly body: FilePosition;
}

/** The top of a file as one delimiter reads it: the whole records that are not blank, from the header on. */
interface Reading {
  readonly dialect: Dialect;
  readonly records: readonly SplitRecord[];
  readonly score: number;
  /** The header's last row as it is written. */
  readonly written: SplitRecord | undefined;
}

/** No row below these fields can change what they are taken for. */
function isWholeHeader(fields: readonly string[], file: InputFile, { contract, options }: FileReadContext): boolean {
  if (!contract || options.header === false || options.header_rows || fields.length < 2 || fields.at(-1)!.trim() === '')
    return false;
  return headerScore(fields, contract, file) === 2 * contract.columns.length;
}

function readWith(
  dialect: Dialect,
  text: string,
  from: number,
  last: boolean,
  file: InputFile,
  context: FileReadContext,
  namesOnly: boolean,
): Reading {
  const syntax = new CsvSyntax(dialect);
  const all: SplitRecord[] = [];
  for (let start = afterEmptyLines(text, from); start < text.length && all.length < HEADER_SEARCH_ROWS;) {
    const record = syntax.split(text, start, maxColumns(context.options) + 1);
    if (record.unclosed || (!last && record.end >= text.length - 1)) break;
    if (syntax.blankFields(text, start, record.end) === 0) all.push(record);
    if (record.fields.length > maxColumns(context.options)) break;
    if (namesOnly && all.length === 1 && isWholeHeader(record.fields, file, context)) break;
    start = afterEmptyLines(text, record.end);
  }
  const contract = context.options.header === false || all.length === 0 ? undefined : context.contract;
  const header =
    context.options.header === false || all.length === 0
      ? undefined
      : readHeader(
          all.map(({ fields }) => fields),
          file,
          context,
        );
  const records = header ? [{ ...all[header.last]!, fields: header.cells }, ...all.slice(header.last + 1)] : all;
  return {
    dialect,
    records,
    written: all[header?.last ?? 0],
    score: contract ? headerScore(records[0]!.fields, contract, file) : 0,
  };
}

/** The share of the rows that are split as the header is. */
function agreement({ records }: Reading): number {
  const width = records[0]?.fields.length ?? 0;
  return width < 2 ? 0 : records.filter(({ fields }) => fields.length === width).length / records.length;
}

/** The contract decides; else a delimiter that splits the header, and most rows alike; else the format's own. */
function bestReading(readings: readonly Reading[]): Reading {
  return readings.toSorted((a, b) => b.score - a.score || agreement(b) - agreement(a))[0]!;
}

/** No later reading can be better. */
const isFlawless = (reading: Reading, { contract, options }: FileReadContext): boolean =>
  reading.score === (contract && options.header !== false ? 2 * contract.columns.length : 0) &&
  agreement(reading) === 1;

/** Whether a space follows every delimiter, the header's too. */
function isPadded(records: readonly SplitRecord[]): boolean {
  const spaced = ({ fields }: SplitRecord): boolean => fields.slice(1).some((field) => field.startsWith(' '));
  const bare = ({ fields, quoted }: SplitRecord): boolean =>
    fields.some((field, index) => index > 0 && !quoted[index] && /^[^ ]/.test(field));
  return spaced(records[0]!) && !records.some(bare);
}

/** Sets aside the last fields, if they have neither a name nor any value. */
function withoutSpare([header, ...rows]: Reading['records']): { named: readonly string[]; spare: number } {
  const { fields } = header!;
  const named = fields.slice(0, fields.findLastIndex((name) => name.trim() !== '') + 1);
  const widths = new Set(rows.map((row) => row.fields.length));
  const width = widths.size === 1 ? [...widths][0]! : fields.length;
  const unused = rows.every((row) => row.fields.slice(named.length, width).every((field) => field.trim() === ''));
  return unused && named.length > 0 && width >= named.length
    ? { named, spare: width - named.length }
    : { named: fields, spare: 0 };
}

/** Whether some delimiter splits the last rows of the sample alike, though not the first. */
function looksLikeTitle(readings: readonly Reading[]): boolean {
  return readings.some(({ records }) => {
    const [one = 0, other] = records
      .slice(1)
      .slice(-2)
      .map(({ fields }) => fields.length);
    return one > 1 && one === other;
  });
}

function afterLines(text: string, from: number, count: number): number {
  const lineEnd = /\r\n?|\n|$/g;
  lineEnd.lastIndex = from;
  for (let line = 0; line < count && lineEnd.lastIndex < text.length; line++) lineEnd.exec(text);
  return lineEnd.lastIndex;
}

/**
 * Works out the delimiter and the header from the top of the text, consuming nothing. Undefined for an empty file.
 * With `namesOnly`, only the shape's `fields` are sure.
 */
export async function readHead(
  queue: ByteQueue,
  file: InputFile,
  context: FileReadContext,
  usualDelimiter: string,
  namesOnly = false,
): Promise<CsvHead | undefined> {
  const { options } = context;
  const quote = options.quote ?? '"';
  for (let size = SAMPLE_SIZE; ; size = Math.min(size * 8, maxRecordSize(options))) {
    const { bytes, last } = await queue.peek(size);
    const text = bytes.toString('latin1');
    const lineAt = (offset: number): number => 1 + countLineEnds(text.slice(0, offset));
    const announced = /^"?sep=([^\r\n"]{1,4}?)"?[,;\t]*(?:\r\n?|\n)/i.exec(text);
    const from = afterLines(text, announced?.[0].length ?? 0, options.skip_rows ?? 0);
    const stated = delimiterOf(options) ?? (announced ? fromByteText(announced[1]!) : undefined);
    const delimiters = stated === undefined ? new Set([usualDelimiter, ...COMMON_DELIMITERS]) : [stated];
    const readings: Reading[] = [];
    for (const delimiter of delimiters) {
      const tried: Dialect = { delimiter, quote, ...(options.quote_escape === 'backslash' && { backslash: true }) };
      readings.push(readWith(tried, text, from, last, file, context, namesOnly));
      if (isFlawless(readings.at(-1)!, context)) break;
    }
    const { dialect, records, written } = bestReading(readings);
    const first = records[0];
    if (first) {
      checkUtf8(bytes.subarray(0, first.end), file.name, 1);
      // UTF-16 with no BOM passes as UTF-8 with a NUL beside each letter.
      if (options.header !== false && first.fields.join().includes('\0')) throw undecodable(`${file.name}:1`);
      checkWidth(first.fields.length, file.name, options);
      const { named, spare } = options.header === false ? { named: first.fields, spare: 0 } : withoutSpare(records);
      const fields = fieldNames(named, file, context);
      if (fields.length === 1 && stated === undefined && looksLikeTitle(readings)) {
        context.log?.warn(
          `${file.name} is read as one column; if its first line is a title, set skip_rows or give a schema`,
        );
      }
      const offset = options.header === false ? from : Math.min(afterLineEnd(text, first.end), text.length);
      const cells = records.map((record) => record.fields.slice(0, spare > 0 ? fields.length : undefined));
      const mark = decimalMarkOf(cells, fields, context.contract, dialect.delimiter);
      const padded = options.header !== false && isPadded([written!, ...records.slice(1)]);
      const shape = { ...dialect, fields, spare, keepsBlank: keepsBlankRows(fields, context), mark, padded };
      return { shape, body: { offset, line: lineAt(offset) } };
    }
    if (last && (quote === '' || !text.includes(quote, from))) return undefined;
    if (last) throw unclosedQuote(file.name, lineAt(text.indexOf(quote, from)));
    if (size >= maxRecordSize(options)) throw oversize(`${file.name}:${lineAt(from)}`, options, UNCLOSED_HINT);
  }
}
