import { Fields, Invalid, rowBuilder, valueReader } from '../../../sdk/index.js';
import type { DecoderContext, FieldReading, Row, Value } from '../../../sdk/index.js';
import { cellReading } from '../cell-reader.js';
import type { CellOptions } from '../cell-reader.js';
import { withLineEnd } from '../cut-text.js';
import type { Constants, ShapeDecoder } from '../format.js';
import type { ReadOptions } from '../options.js';
import { locateColumns } from '../table.js';
import { CsvScanner } from './scanner.js';
import { afterEmptyLines, afterLineEnd, countLineEnds, CsvSyntax, isGap } from './syntax.js';
import type { CsvShape, SplitRecord } from './syntax.js';

const ESCAPED_QUOTE = 'a quote follows a backslash; if that escapes it, set quote_escape: backslash';
const LONE_QUOTE = 'a quote inside a quoted field is not doubled, so the end of that field is unclear';

function shapeProblem(fields: readonly string[], named: number, expected: number): Invalid | undefined {
  const count = fields.length;
  if (count === expected && fields.slice(named).every((field) => field.trim() === '')) return undefined;
  if (count === expected) return new Invalid('the row has a value in a column that has no name');
  const found = `the row has ${count} field${count === 1 ? '' : 's'}`;
  if (expected > 1) return new Invalid(`${found}, where ${expected} are expected`);
  return new Invalid(`${found}, where 1 is expected; if a title stands above the header, set skip_rows`);
}

/**
 * The scanner takes the plain records. Whatever it stops at goes through the general grammar, which alone decides why a
 * record is misshapen. With `countsRows`, a line end inside quotes is no line.
 */
export function csvDecoder(
  shape: CsvShape,
  constantNames: readonly string[],
  context: DecoderContext<ReadOptions>,
  countsRows = false,
): ShapeDecoder {
  const { schema, timezone } = context;
  const options: CellOptions = { ...context.options, trim: context.options.trim ?? shape.padded, mark: shape.mark };
  const syntax = new CsvSyntax(shape);
  const width = shape.fields.length;
  const expected = width + (shape.spare ?? 0);
  const { indexes, all } = locateColumns(schema, shape.fields, constantNames);
  const fields = new Fields(width);
  const scanner = new CsvScanner(shape, fields, countsRows);
  const build = rowBuilder(schema.names);
  let constants: Constants = {};
  const readings = schema.columns.map((column, index): FieldReading => {
    const field = indexes[index]!;
    if (field >= 0 && field < width) return cellReading(column, field, options, timezone);
    const read = valueReader(column, timezone);
    return { column, field: -1, read: () => read(field < 0 ? undefined : constants[all[field]!]) };
  });

  function readRecord({ fields: texts, quoted, unclosed }: SplitRecord): Row | Invalid {
    if (unclosed) return new Invalid('a quote is not closed');
    if (texts.some((text, index) => !quoted[index] && syntax.looksEscaped(text))) return new Invalid(ESCAPED_QUOTE);
    if (texts.some((text, index) => !quoted[index] && syntax.looksUnclosed(text))) return new Invalid(LONE_QUOTE);
    const misshapen = shapeProblem(texts, width, expected);
    if (misshapen) return misshapen;
    const values = readings.map(({ field, read }) =>
      read(texts[field]!, quoted[field] ? Fields.QUOTED : Fields.BARE, -1),
    );
    return values.find((value) => value instanceof Invalid) ?? build(...(values as Value[]));
  }

  /** Takes the empty lines or the one record at which the scanner has stopped. */
  function passOdd(text: string): void {
    const { start, line } = scanner;
    const next = expected === 1 && shape.keepsBlank ? start : afterEmptyLines(text, start);
    if (next > start) {
      scanner.line += countLineEnds(text.slice(start, next));
      scanner.start = next;
      return;
    }
    const record = syntax.split(text, start);
    const { end } = record;
    if (record.unclosed || !isGap(syntax, shape, text, start, end))
      fields.addRead(readRecord(record), line, start, end);
    scanner.line += 1 + (countsRows ? 0 : countLineEnds(text.slice(start, end)));
    scanner.start = afterLineEnd(text, end);
  }

  return (chunk, line, given, output) => {
    const bytes = chunk.length === 0 ? chunk : withLineEnd(chunk);
    let text: string | undefined;
    constants = given;
    fields.begin(bytes);
    Object.assign(scanner, { start: 0, line });
    for (scanner.scan(bytes); scanner.start < bytes.length; scanner.scan(bytes))
      passOdd((text ??= bytes.toString('latin1')));
    // A row of one NULL has no text of its own, and replaying no text would give no row.
    fields.deliver(readings, output, countsRows ? (raw) => raw || '\n' : undefined);
  };
}
