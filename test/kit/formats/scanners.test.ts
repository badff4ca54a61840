// The scanners and the plain writers are shortcuts. Here each is held to the general code beside it.
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { cellReader } from '../../../kit/formats/cell-reader.js';
import { csvDecoder } from '../../../kit/formats/csv/decoder.js';
import { csvFields } from '../../../kit/formats/csv/writer.js';
import { jsonDecoder } from '../../../kit/formats/json/decoder.js';
import { lineReader } from '../../../kit/formats/json/line-reader.js';
import { jsonLinesWriter } from '../../../kit/formats/json/writer.js';
import { createDecoder, lineReader as tabbedReader } from '../../../kit/sql/read/decoder.js';
import { escapeCell } from '../../../kit/sql/tabbed.js';
import { borrowInts, recycleCells } from '../../../sdk/columns/cells.js';
import { Columns, Invalid, lineEncoder, Schema, stringifyJson } from '../../../sdk/index.js';
import { columnCollector, COLUMNS, spellingsOf } from '../../support/spellings.js';
import { sample, SEED } from '../../support/values.js';
import { collector } from './support.js';

const quoted = (text) => `"${text.replaceAll('"', '""')}"`;
const shown = (row) => (row instanceof Invalid ? { reason: row.reason, column: row.column } : row);

/** Each line's row or problem, from chunks of a few lines. */
function decodeLines(lines, decode) {
  const { result, output } = collector();
  for (let start = 0, size = 1; start < lines.length; start += size, size = (size * 7) % 61)
    decode(Buffer.from(`${lines.slice(start, start + size).join('\n')}\n`), start, output);
  const all = lines.map(() => undefined);
  result.rows.forEach((row, index) => (all[result.lines[index]] = row));
  for (const { line, reason, column } of result.rejects) all[line] = { reason, column };
  return all;
}

const CELL_OPTIONS = [
  {},
  { mark: ',' },
  { mark: 'unknown' },
  { trim: true, null_values: ['', '0', 'NULL', '-'] },
  { true_values: ['0'] },
];

test.for(CELL_OPTIONS)('CSV cells are read as cellReader reads them, with %j', ({ mark, ...options }) => {
  for (const column of COLUMNS) {
    const cells = sample(fc.tuple(spellingsOf(column), fc.boolean()), 500).map(([text, quotes]) => [
      text,
      quotes || /[";\r\n]/.test(text),
    ]);
    const shape = { delimiter: ';', quote: '"', fields: ['k', 'v'], keepsBlank: true, mark };
    const decode = csvDecoder(shape, [], { schema: new Schema([column]), options }, true);
    const lines = cells.map(([text, quotes]) => `k;${quotes ? quoted(text) : text}`);
    const read = cellReader(column, { ...options, mark }, undefined);
    const expected = cells
      .map(([text, quotes]) => read(text, quotes))
      .map((v) => shown(v instanceof Invalid ? v : { v }));
    expect(decodeLines(lines, (bytes, line, output) => decode(bytes, line, {}, output))).toEqual(expected);
  }
});

test.for([{ sampled: false }, { sampled: true }])(
  'JSON lines are read as the general reader reads them, with %j',
  (shape) => {
    const others = fc.constantFrom(
      'null',
      'true',
      'false',
      '1',
      '-0',
      '1.50',
      '1e2',
      '01',
      '[1,"]"]',
      '{"a":{}}',
      '[',
      '"\\u00e9\\n"',
      '"\\x"',
      '""',
      'nul',
    );
    for (const column of [
      ...COLUMNS,
      { name: 'v', type: 'json', nullable: false },
      { name: 'v', type: 'int', nullable: false, default: 7 },
    ]) {
      // A sample gives only these types.
      if (shape.sampled && !['string', 'boolean', 'int64', 'decimal', 'json'].includes(column.type)) continue;
      const text = column.type === 'json' ? others : spellingsOf(column).filter((each) => !/[\r\n]/.test(each));
      const value = fc.oneof(
        text,
        text.map((each) => JSON.stringify(each)),
        others,
      );
      const member = fc.oneof(
        { weight: 6, arbitrary: value.map((each) => `"v":${each}`) },
        fc.tuple(fc.constantFrom('"V"', '"x"', '"k"', '"v" ', ' "\\u0076"'), others).map((pair) => pair.join(': ')),
      );
      const lines = sample(fc.array(member, { maxLength: 2 }), 600).map((members) => `{${members.join(',')}}`);
      for (const options of [{}, { null_values: ['1', ''] }]) {
        const context = { schema: new Schema([column, { name: 'k', type: 'json', nullable: true }]), options };
        const [decode, read] = [jsonDecoder(shape, [], context), lineReader(shape, context, () => {})];
        const decoded = decodeLines(lines, (bytes, line, output) => decode(bytes, line, {}, output));
        expect(decoded.map((row, at) => [lines[at], row])).toEqual(lines.map((line) => [line, shown(read(line))]));
      }
    }
  },
);

test("a database's lines are read as the general reader reads them", () => {
  for (const column of COLUMNS) {
    for (const stored of new Set([column.type, 'string', 'timestamp'])) {
      const cell = fc.oneof(
        { weight: 9, arbitrary: spellingsOf(column).map(escapeCell) },
        fc.constantFrom('\\N', '\\', 'a\tb'),
        { weight: 4, arbitrary: fc.string({ unit: fc.constantFrom(...'\\\\\\nrtxbN0é\x01', 'a'.repeat(300)) }) },
      );
      const lines = sample(cell, 300).map((text) => `k\t${text}`);
      const [schema, layout] = [new Schema([column]), { version: 1, fields: ['k', 'v'], types: ['string', stored] }];
      const [decode, read] = [createDecoder(schema, undefined), tabbedReader(schema, layout, undefined)];
      const decoded = decodeLines(lines, (bytes, line, output) => decode({ bytes, layout, line }, output));
      expect(decoded).toEqual(lines.map((line) => shown(read(line))));
    }
  }
});

/** Columns that lie in the bytes of a CSV file. */
function readColumns(column, texts) {
  const schema = new Schema([column]);
  const { result, output } = columnCollector();
  const bytes = Buffer.from(texts.map((text) => `k,${text === null ? '' : quoted(text)}\n`).join(''));
  csvDecoder({ delimiter: ',', quote: '"', fields: ['k', 'v'], keepsBlank: true }, [], { schema, options: {} })(
    bytes,
    1,
    {},
    output,
  );
  return { schema, columns: result.columns.keep((index) => !result.problems.has(index)) };
}

const textOf = ({ encodeColumns }, columns) => Buffer.from(encodeColumns(columns, expect.unreachable).bytes).toString();
const RISKY = fc.string({ unit: fc.constantFrom(...'a1=-@ \t\n\r",;|\\N\u00a0\u3000\ufeff＝é\x01'), maxLength: 4 });

test.for([
  [',', {}],
  [';', { null_values: ['\\N', 'a'], bom: true }],
  ['||', { escape_formulas: true }],
  ['-', {}],
])('CSV with the delimiter %s and %j is written as the general writer writes it', ([delimiter, options]) => {
  for (const column of COLUMNS) {
    const { schema, columns } = readColumns(column, sample(fc.option(fc.oneof(spellingsOf(column), RISKY)), 1000));
    const fields = csvFields({ schema, options }, delimiter);
    const general = fields.map((field) => ({ ...field, plain: undefined }));
    const [quick, slow] = [fields, general].map((each) => textOf(lineEncoder({ fields: each, after: '\n' }), columns));
    expect(quick).toBe(slow);
  }
});

test('JSON is written as stringifyJson writes it', () => {
  for (const column of COLUMNS) {
    const { schema, columns } = readColumns(
      column,
      fc.sample(fc.option(fc.oneof(spellingsOf(column), RISKY)), { seed: SEED, numRuns: 1000 }),
    );
    const written = textOf(jsonLinesWriter.encoder({ schema }), columns);
    expect(written).toBe(
      columns
        .rows()
        .map((row) => `${stringifyJson(row)}\n`)
        .join(''),
    );
  }
});

test('fields that stand side by side are written as they are one by one', () => {
  const names = ['a', 'b', 'c', 'd'];
  const schema = Schema.from({ columns: { a: 'int?', b: 'string?', c: 'string?', d: 'json?' } });
  const usual = [
    ['1', '22'],
    ['x', 'é'],
    ['y', 'long'.repeat(70)],
    ['[1]', '{}'],
  ];
  const odd = fc.constantFrom('', '07', '"q"', '"a,b"', 'a"b', ' ', 'x;y', '[ 1]');
  const record = fc.tuple(
    ...usual.map((texts) =>
      fc.oneof({ weight: 9, arbitrary: fc.constantFrom(...texts) }, { weight: 1, arbitrary: odd }),
    ),
  );
  const cases = fc.record({
    records: fc.array(record, { minLength: 1, maxLength: 4 }),
    written: fc.oneof(fc.subarray(names, { minLength: 2 }), fc.shuffledSubarray(names, { minLength: 2 })),
    taken: fc.option(fc.array(fc.nat(3), { maxLength: 5 }), { freq: 2 }),
    delimiter: fc.constantFrom(',', ',', ';'),
  });
  const shape = { delimiter: ',', quote: '"', fields: names, keepsBlank: true };
  const decode = csvDecoder(shape, [], { schema, options: {} });
  for (const { records, written, taken, delimiter } of sample(cases, 3000)) {
    const { result, output } = columnCollector();
    decode(Buffer.from(records.map((cells) => `${cells}\n`).join('')), 1, {}, output);
    const valid = result.columns.keep((index) => !result.problems.has(index));
    const columns = taken ? valid.take(Int32Array.from(taken.filter((index) => index < valid.length))) : valid;
    const fields = csvFields(
      { schema: new Schema(written.map((name) => schema.column(name))), options: {} },
      delimiter,
    );
    const lineOf = (row) =>
      fields.map(({ name, write }) => (row[name] === null ? '' : write(row[name]))).join(delimiter);
    const expected = columns.rows().map((row) => `${lineOf(row)}\n`);
    expect(textOf(lineEncoder({ fields, after: '\n' }), columns)).toBe(expected.join(''));
  }
});

test('NULLs are written whatever the memory of their cells held before', () => {
  const schema = Schema.from({ columns: { v: 'string?' } });
  for (let round = 0; round < 2; round++) {
    recycleCells();
    borrowInts(10_000).fill(-99);
  }
  recycleCells();
  const encoder = lineEncoder({ fields: csvFields({ schema, options: {} }, ','), after: '\n' });
  const columns = Columns.of(schema, [{ v: null }, { v: 'a' }]);
  expect(textOf(encoder, columns.take(Int32Array.of(0, 1, 0)))).toBe('\na\n\n');
});
