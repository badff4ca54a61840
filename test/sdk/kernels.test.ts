import fc from 'fast-check';
import { expect, test } from 'vitest';
import { duckType } from '../../kit/duckdb/types.js';
import { HELD } from '../../sdk/columns/cells.js';
import { converters } from '../../sdk/convert-value.js';
import {
  Columns,
  Fields,
  Invalid,
  lineEncoder,
  parseJson,
  Schema,
  stringifyJson,
  textWriter,
  typeLabel,
} from '../../sdk/index.js';
import { columnCollector, COLUMNS, spellingsOf } from '../support/spellings.js';
import { askDuckDb, sample } from '../support/values.js';

const LEFT = new Invalid('left');
const cases = COLUMNS.map((column) => [`${typeLabel(column)} ${column.timezone ?? ''}`, column]);

/** What the kernel alone takes, of texts that stand side by side with nothing between them. */
function takenOf(column, texts) {
  const fields = new Fields(1);
  fields.begin(Buffer.from(texts.join('')));
  let at = 0;
  for (const text of texts) {
    fields.starts[fields.length] = at;
    fields.ends[fields.length] = at += Buffer.byteLength(text);
    fields.marks[fields.length] = Fields.BARE;
    fields.addRecord(fields.length, 0, 0);
  }
  const { result, output } = columnCollector();
  fields.deliver([{ column, field: 0, read: () => LEFT, parsesJson: true }], output);
  const columns = result.columns.keep((index) => !result.problems.has(index));
  expect(columns.column('v').cells().states).not.toContain(HELD);
  expect(columns.length).toBeGreaterThan(texts.length / 50);
  return { columns, texts: texts.filter((_, index) => !result.problems.has(index)) };
}

test.for(cases)('the kernel of %s gives what the general reader does', ([, column]) => {
  const { columns, texts } = takenOf(column, sample(spellingsOf(column), 6000));
  const expected = texts.map((text) => [text, converters[column.type](text, column, column.timezone)]);
  expect(columns.column('v').map((value, index) => [texts[index], value])).toEqual(expected);
});

test.for(cases)('bytes of %s that pass through equal bytes that are written anew', ([, column]) => {
  const { columns } = takenOf(column, sample(spellingsOf(column), 6000));
  const write = textWriter(column);
  const { encodeColumns } = lineEncoder({
    fields: [{ name: 'v', before: '<', nothing: '', write, plain: {} }],
    after: '>',
    malformed: '',
  });
  const written = (given) => Buffer.from(encodeColumns(given, expect.unreachable).bytes).toString();
  const passed = written(columns);
  const expected = columns
    .column('v')
    .map((value) => `<${write(value)}>`)
    .join('');
  expect(passed).toBe(expected);
  expect(written(Columns.of(new Schema([column]), columns.rows()))).toBe(expected);
});

test.for(cases.filter(([, { type, timezone }]) => type !== 'string' && !timezone))(
  'DuckDB reads %s as the kernel does',
  async ([, column]) => {
    const { columns, texts } = takenOf(column, sample(spellingsOf(column), 1500));
    const type = duckType(column);
    const pairs = columns.column('v').map((value, index) => `('${texts[index]}', '${textWriter(column)(value)}')`);
    const differing = `select given from (values ${pairs}) t(given, read) where given::${type} is distinct from read::${type}`;
    expect(await askDuckDb(differing)).toEqual([]);
  },
);

const JSON_COLUMN = { name: 'v', type: 'json', nullable: true };
const JSON_SCALARS = [
  ...'0 -0 7 -12 007 1.5 1.50 1. .5 - 0.0 -0.25 0.000001 0.0000001 0.0000012 1e3 1E-7 123456789012345 1234567890123456'.split(
    ' ',
  ),
  ...'9007199254740993 0.12345678901234 0.1234567890123456789 true false null tru nul falsy True NaN'.split(' '),
  ...String.raw`"" "a" "é𝄞" "\"" "\\" "\n\t\r\b\f" "\/" "\u0041" "\ud83d" "\x" "}" "1234567890123456789" "a`.split(' '),
  '"\t"',
  '"\u007f\u2028"',
];
const JSON_KEYS = String.raw`"a" "b" "c" "" "1" "0" "-1" "1a" "__proto__" "toJSON" "\u0061" "a\"" a`.split(' ');

const { nested: jsonTexts } = fc.letrec((tie) => ({
  value: fc.oneof({ maxDepth: 3 }, fc.constantFrom(...JSON_SCALARS), tie('nested')),
  nested: fc.oneof(
    fc.array(tie('value'), { maxLength: 3 }).map((items) => `[${items}]`),
    fc
      .array(fc.tuple(fc.constantFrom(...JSON_KEYS), tie('value')), { maxLength: 3 })
      .map((members) => `{${members.map((member) => member.join(':'))}}`),
  ),
}));

test('the kernel of json takes only text that is valid, and that would be written the same', () => {
  const edit = fc.tuple(fc.nat(60), fc.nat(1), fc.constantFrom('', ...' ,:"\\[]{}0.-'));
  const edited = fc.tuple(jsonTexts, fc.option(edit, { freq: 2 })).map(([text, change]) => {
    const at = change && change[0] % (text.length + 1);
    return (change ? text.slice(0, at) + change[2] + text.slice(at + change[1]) : text).toWellFormed();
  });
  const members = (count) => Array.from({ length: count }, (_, key) => `"k${key}":1`);
  const extremes = [`${'['.repeat(600)}${']'.repeat(600)}`, `{${members(200)},"k199":2}`, `{${members(100)},"k0":2}`];
  const { columns, texts } = takenOf(JSON_COLUMN, [...sample(edited, 30_000), ...extremes]);
  expect(texts.map((text) => stringifyJson(parseJson(text)))).toEqual(texts);
  expect(columns.column('v').values()).toEqual(texts.map((text) => parseJson(text)));
  expect(texts).toContain('[0.000001]');
});

test('the kernel of json takes an everyday document', () => {
  const text = String.raw`{"id":7,"tags":["a","b\n"],"geo":{"id":-0.5,"tags":[{},[]]},"is_ok":false,"note":null}`;
  expect(takenOf(JSON_COLUMN, [text]).texts).toEqual([text]);
});
