import { expect, test } from 'vitest';
import { sqlite } from './sqlite-database.ts';
import { projectOn, sink, source } from './suite/jobs.ts';

const step = (operator, options) => ({ id: 'step', type: 'transform', operator, inputs: ['read'], options });
const CHECK = `import { defineOperator } from 'jdf';
export const check = defineOperator({
  process(batch) {
    for (const row of batch.rows) if (row.n < 0) batch.reject(row, 'negative');
    return batch.replace(batch.rows.filter((row) => row.n >= 0).map((row) => ({ ...row, id: row.id.toLowerCase() })));
  },
});`;
const json = (text) => text.replaceAll(/^(\w+),(.*)$/gm, '{"id":"$1","n":"$2"}').replaceAll(/"(\d+)"/g, '$1');

/** Loads the keys a to d, and then a snapshot that lacks c and has `line` in place of b's. */
async function afterSnapshot({ line, between, key = 'id', path = 'in.csv', write, table }) {
  const db = sqlite.open();
  if (table) await db.run(table);
  const file = { connector: 'file', options: { path }, schema: { columns: { id: 'string', n: 'int' } } };
  const options = write ?? { primary_key: [key], detect_deletes: true };
  const stages = [
    source({}, file),
    ...(between ? [between] : []),
    sink({ table: 't', ...options }, between && { inputs: ['step'] }),
  ];
  const project = projectOn(db, stages, { files: { 'operators/own.ts': CHECK } });
  let code;
  for (const lines of ['a,1\nb,2\nc,3\nd,4\n', `a,10\n${line}\nd,4\n`]) {
    project.write(path, path.endsWith('.csv') ? `id,n\n${lines}` : json(lines));
    ({ code } = await project.submit([], { here: true }));
  }
  return [code, (await db.run(`select ${key} || n from t order by 1`)).join(' ')];
}

test.each([
  ['as JSON', { line: 'b,x', path: 'in.jsonl' }],
  ['above a rename', { line: 'b,x', between: step('builtin.select', { rename: { id: 'code' } }), key: 'code' }],
  ["by a team's operator", { line: 'b,-1', between: step('operators.own.check') }],
  ['by the sink', { line: 'b,1000', table: 'create table t (id text, n decimal(3,0))' }],
])('a row that is rejected %s keeps its key, and a key that is gone goes', async (_, how) => {
  expect(await afterSnapshot(how)).toEqual([0, 'a10 b2 d4']);
});

test.each([
  ['a broken record', { line: 'b,2,2' }],
  ['a broken record above replace', { line: 'b,2,2', write: { mode: 'replace', primary_key: ['id'] } }],
  ['a missing key', { line: ',2' }],
  ['a key that an operator would have changed', { line: 'B,-1', between: step('operators.own.check') }],
])('%s stops the deletes, and changes nothing', async (_, how) => {
  expect(await afterSnapshot(how)).toEqual([65, 'a1 b2 c3 d4']);
});

test("a row whose key can't be told stops nothing where no key is missing", async () => {
  expect(await afterSnapshot({ line: 'b,2\nc,3\ne,5,5' })).toEqual([0, 'a10 b2 c3 d4']);
});

test.each([
  ['1\n2\nx\n', 'would delete the keys of the rows that "read" has rejected'],
  ['', 'has no rows'],
])('the engine guards a plugin that detects deletes: %j', async (lines, words) => {
  const plugin = `import { defineSink } from 'jdf';
    export default defineSink({ name: 'mirror', plan: () => ({ replaces: true, upserts: true }), publish() {} });`;
  const file = { connector: 'file', options: { path: 'in.csv' }, schema: { columns: { n: 'int' } } };
  const project = projectOn(sqlite.open(), [source({}, file), sink({}, { connector: 'mirror' })], {
    files: { 'in.csv': `n\n${lines}`, 'mirror.ts': plugin, 'conf/base.yaml': { plugins: ['./mirror.ts'] } },
  });
  expect(await project.submit([], { here: true })).toMatchObject({ code: 65, stderr: expect.stringContaining(words) });
});
