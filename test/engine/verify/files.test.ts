import { existsSync, renameSync, rmSync } from 'node:fs';
import { expect, test } from 'vitest';
import { stage, verifiable } from './support.ts';

const schema = { columns: { id: 'int', day: 'date', note: 'string?', price: 'decimal(6,2)' } };
const csv = (...rows) => `id,day,note,price\n${rows.map((row) => `${row}\n`).join('')}`;
const [ONE, TWO, THREE] = ['1,2024-06-01,"=a, ""b""",1.50', '2,2024-06-01,"",2.00', '3,2024-06-02,,3.00'];
const read = (options) => stage('read', 'source', 'file', { path: 'in/*.csv', ...options }, { schema });
const write = (options) => stage('write', 'sink', 'file', options);
const copying = (reading, writing, files = { 'in/a.csv': csv(ONE, TWO, THREE) }) =>
  verifiable([read(reading), write(writing)], { files });

test.each([
  { path: 'out.csv', delimiter: ';', decimal_separator: ',', escape_formulas: true, header: false },
  { path: 'out.tsv.gz' },
  { path: 'out.json' },
  { path: 'out.jsonl' },
  { path: 'out.parquet' },
  { path: 'out.xlsx' },
  { path: 'out', partition_by: ['day'], mode: 'replace_all', max_file_size: '1KiB' },
])('%j is compared, and written anew', async (options) => {
  const job = copying({}, options);
  await job.load();
  await job.expectFound();
  job.write('in/a.csv', csv(ONE.replace('1.50', '1.51'), TWO, '4,2024-06-03,d,4.00'));
  await job.expectFound({ missing: ['1', '4'], extra: ['1', '3'] });
  await job.expectRepaired();
});

test('looking at a job that has never run leaves no trace', async () => {
  const job = copying({}, { path: 'out.csv' });
  const before = job.list();
  await job.expectFound({ missing: ['1', '2', '3'] });
  expect([job.list(), existsSync(job.path('.jdf'))]).toEqual([before, false]);
});

test('an appended file is patched from the archive, and a new file is left to the next run', async () => {
  const job = copying({ after: 'archive' }, { path: 'out.csv', mode: 'append' }, { 'in/a.csv': csv(ONE, TWO) });
  await job.load();
  job.write('out.csv', csv(TWO, TWO, 'x,broken'));
  expect(await job.verify()).toMatchObject({ code: 65, missing: 1, extra: 2 });
  job.write('in/b.csv', csv(THREE));
  await job.expectRepaired();
  expect([job.read('out.csv'), job.exists('in/b.csv')]).toEqual([csv(ONE, TWO), true]);
  await job.load();
  expect(job.read('out.csv')).toBe(csv(ONE, TWO, THREE));
});

test('a target that each delivery replaces is held to the last one', async () => {
  const job = copying({ after: 'archive' }, { path: 'out.csv', mode: 'replace' }, { 'in/a.csv': csv(ONE) });
  await job.load();
  job.write('in/b.csv', csv(TWO));
  await job.load();
  await job.expectFound();
});

test('a lost partition of an append comes back', async () => {
  const job = copying({ incremental: true }, { path: 'out', partition_by: ['day'], mode: 'append' });
  await job.load();
  rmSync(job.path('out/day=2024-06-01'), { recursive: true });
  await job.expectRepaired();
  await job.load();
  expect(job.list('out/**').map(job.read)).toEqual([
    'id,note,price\n1,"=a, ""b""",1.50\n2,"",2.00\n',
    'id,note,price\n3,,3.00\n',
  ]);
});

test.each([
  ['was deleted after loading', { after: 'delete' }, (job) => job.write('in/c.csv', csv())],
  ['was moved away', { incremental: true }, (job) => renameSync(job.path('in/a.csv'), job.path('a.csv'))],
  ['is not ready', { incremental: true, signal_file: '{name}.ok' }, (job) => rmSync(job.path('in/a.csv.ok'))],
])('the rows of a file that %s stay', async (_, reading, disturb) => {
  const files = { 'in/a.csv': csv(ONE), 'in/b.csv': csv(TWO), 'in/a.csv.ok': '', 'in/b.csv.ok': '' };
  const job = copying(reading, { path: 'out.csv', mode: 'append' }, files);
  await job.load();
  disturb(job);
  const { code, says, stdout } = await job.verify('--repair');
  expect([code, says, job.read('out.csv')], stdout).toEqual([
    65,
    expect.stringMatching(/leaves the extra/),
    csv(ONE, TWO),
  ]);
});

const PLUGIN = `import { readFileSync, writeFileSync } from 'node:fs';
import { defineSink } from 'jdf';
const path = ({ root }) => root + '/kept.json';
const stored = (context) => JSON.parse(readFileSync(path(context), 'utf8'));
const publish = () => {};
export const blind = defineSink({ name: 'blind', publish });
export const store = defineSink({
  name: 'store',
  plan: () => ({ upserts: true, key: ['id'], idempotent: true }),
  publish,
  readBack: {
    async *rows(context) { yield stored(context); },
    async repair(repair, context) {
      const rows = new Map(stored(context).map((row) => [row.id, row]));
      for await (const batch of repair.removed()) for (const row of batch) rows.delete(row.id);
      for await (const batch of repair.added()) for (const row of batch) rows.set(row.id, row);
      writeFileSync(path(context), JSON.stringify([...rows.values()]));
    },
  },
});`;

test("a plugin's sink is verified through readBack, and one without it never passes for equal", async () => {
  const source = stage(
    'read',
    'source',
    'file',
    { path: 'in.csv' },
    { schema: { columns: { id: 'int', on: 'boolean' } } },
  );
  const files = {
    'conf/base.yaml': { plugins: ['./sinks.ts'] },
    'sinks.ts': PLUGIN,
    'in.csv': 'id,on\n1,false\n2,true\n1,true\n',
    'kept.json': '[{"id":1,"on":true},{"id":2,"on":false},{"id":3,"on":true}]',
  };
  const job = verifiable([source, stage('write', 'sink', 'store', {})], { files });
  await job.expectFound({ different: ['2'], extra: ['3'] });
  await job.expectRepaired();
  expect(job.read('kept.json')).toBe('[{"id":1,"on":true},{"id":2,"on":true}]');
  job.define([source, stage('write', 'sink', 'blind', {})]);
  expect(await job.verify()).toMatchObject({ code: 78, status: 'not_verified' });
});
