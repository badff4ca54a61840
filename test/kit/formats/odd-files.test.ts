import { renameSync } from 'node:fs';
import { gzipSync } from 'node:zlib';
import { DuckDBInstance } from '@duckdb/node-api';
import { expect, test } from 'vitest';
import { createJob, csvOf, stage } from '../../support/in-process.ts';

const copy = (path, files) =>
  createJob({ stages: [stage.source('file', { options: { path } }), stage.writeFile('read', 'out.jsonl')], files });

test('a quote that is not doubled rejects its row, and a stray one is text', async () => {
  const project = copy('a.csv', {
    'a.csv': 'id,name,note\n1,"Table 48"","strong, round"\n2,"Big" Joe,5" pipe\n3,c,d\n',
  });
  expect((await project.run()).stages.read).toMatchObject({ rowsOut: 2, rejected: 1 });
  expect(JSON.parse(project.read('out.jsonl').split('\n')[0])).toEqual({ id: '2', name: '"Big" Joe', note: '5" pipe' });
});

test.each(['a.xls', 'a.csv.bz2'])('%s is named as not supported', async (name) => {
  const { problems } = await copy(name, { [name]: 'x' }).run();
  expect(problems).toMatchObject([
    { message: expect.stringMatching(/"a\..*" is a \.\w+ file, which jdf does not support/) },
  ]);
});

test('NaN inside a Parquet value becomes a string, and text stays as it is', async () => {
  const project = copy('a.parquet');
  const duckdb = await (await DuckDBInstance.create()).connect();
  const value = `{l: [1, 'nan', '-inf', -1e-30]::double[], "NaN": 'a ",NaN] \\ Infinity'}`;
  await duckdb.run(`copy (select ${value} as v) to '${project.path('a.parquet')}'`);
  duckdb.closeSync();
  expect(await project.run()).toMatchObject({ exitCode: 0 });
  expect(JSON.parse(project.read('out.jsonl')).v).toEqual({
    l: [1, 'NaN', '-Infinity', -1e-30],
    NaN: 'a ",NaN] \\ Infinity',
  });
});

test("a job test's rows are spelled as the file's are", async () => {
  const read = stage.readFile('a.csv', { schema: { columns: { paid: 'boolean', n: 'int' } } });
  const tests = [{ inputs: { read: [{ paid: '是', n: '1,250' }] }, expect: { write: [{ paid: true, n: 1250 }] } }];
  const project = createJob({
    stages: [read, stage.writeFile('read')],
    files: { 'job.test.yaml': { tests: [{ name: 'a', ...tests[0] }] } },
  });
  const { code, stdout, stderr } = await project.jdf(['test']);
  expect(code, stdout + stderr).toBe(0);
});

test('an unreadable file is moved aside whole, and is loaded once it is put back', async () => {
  const read = stage.readFile('', { options: { path: 'in/*', incremental: true, quarantine: 'bad' } });
  const packed = gzipSync(csvOf(Array.from({ length: 200_000 }, (_, n) => n)));
  const project = createJob({
    stages: [read, stage.writeFile('read', '', { options: { path: 'out.csv', mode: 'append' } })],
    files: {
      'in/a.csv': csvOf([1]),
      'in/b.csv.gz': packed.subarray(0, -100),
      'in/c.csv': 'm\n3\n',
      'in/d.csv': csvOf([4]),
    },
  });
  expect(await project.run()).toMatchObject({ exitCode: 0, stages: { read: { counters: { quarantined_files: 2 } } } });
  expect([project.read('out.csv'), project.list('in/*')]).toEqual([csvOf([1, 4]), ['in/a.csv', 'in/d.csv']]);
  const [kept] = project.list('bad/*/c.csv');
  expect(project.read(`${kept}.reason`)).toContain('"n"');
  project.write(kept, csvOf([3]));
  renameSync(project.path(kept), project.path('in/c.csv'));
  expect(await project.run()).toMatchObject({ exitCode: 0, warnings: [] });
  expect(project.read('out.csv')).toBe(csvOf([1, 4, 3]));
});
