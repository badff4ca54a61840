import { describe, expect, test } from 'vitest';
import { validateJob } from '../../dist/index.js';
import { defineAggregate, defineOperator } from '../../sdk/index.ts';
import { runOperator } from '../../testing/index.ts';
import { createJob, stage } from '../support/in-process.ts';

const schema = { columns: { id: 'int', name: 'string', tags: 'json?' } };
const rows = ['ann', ' bob', 'cy ', 'di'].map((name, id) => ({ id, name, tags: [id] }));
const run = (spec, more = {}) => runOperator(defineOperator(spec), { schema, rows, ...more });

describe('an operator that lists its columns', () => {
  const columns = ['name'];

  test('sees only those, and the others follow rows that are dropped, repeated, copied and reordered', async () => {
    const seen = new Set();
    const result = await run({
      columns,
      sideOutputs: ['aside'],
      schema: (input) => input.with({ size: 'int' }),
      process(batch) {
        const [ann, bob, cy, di] = batch.rows;
        for (const row of batch.rows) seen.add(Object.keys(row).join());
        batch.sideOutput('aside', { ...cy, name: 'CY' });
        batch.reject(di, 'no');
        return batch.replace([bob, ann, bob].map((row) => ({ ...row, name: row.name.trim(), size: row.name.length })));
      },
    });
    expect([...seen]).toEqual(['name']);
    const bob = { id: 1, name: 'bob', tags: [1], size: 4 };
    expect(result.rows).toEqual([bob, { ...rows[0], size: 3 }, bob]);
    expect(result.sideOutputs.aside).toEqual([{ ...rows[2], name: 'CY' }]);
    expect(result.rejects).toEqual([{ row: rows[3], reason: 'no' }]);
  });

  test('may make a new object for each row', async () => {
    const result = await run({
      columns,
      process: (batch) => batch.replace(batch.rows.map(({ name }) => ({ name: name.trim() }))),
    });
    expect(result.rows).toEqual(rows.map((row) => ({ ...row, name: row.name.trim() })));
  });

  test.for([
    ["can't be traced to its input", (batch) => batch.replace([{ name: 'x' }])],
    [
      'column "id": it is not among the operator\'s columns',
      (batch) => batch.replace(batch.rows.map((row) => ({ ...row, id: 9 }))),
    ],
    ['column "id": it is not among the operator\'s columns', (batch) => batch.with({ id: [1, 2, 3, 4] })],
    ['read the column "id"', (batch) => batch.column('id')],
  ])('fails with: %s', async ([message, process]) => {
    await expect(run({ columns, process })).rejects.toThrow(message);
  });

  test('is validated, before any row is read', async () => {
    const job = createJob({
      stages: [stage.readFile(), stage.custom('own'), stage.writeFile('own')],
      files: { 'in.csv': 'n\n1\n' },
      operators:
        "export const own = defineOperator({ columns: ['m'], schema: () => ({ columns: { n: 'string' } }), process: (batch) => batch });",
    });
    const { problems } = await validateJob(job.path('job.yaml'));
    expect(problems.map(({ message }) => message)).toEqual([
      expect.stringContaining('lists the column "m", which its input lacks (n)'),
      expect.stringMatching(/"n" follows the rows of .* as int, not string/),
    ]);
  });

  test.for([true, false])('as an aggregate gets its keys too, with merge: %s', async (merges) => {
    const names = defineAggregate({
      columns,
      keys: ['id'],
      schema: () => ({ columns: { id: 'int', saw: 'string' } }),
      create: () => '',
      add: (_, row) => Object.keys(row).join(),
      merge: merges ? (left) => left : undefined,
      finish: (saw) => ({ saw }),
    });
    expect((await runOperator(names, { schema, rows })).rows.map(({ saw }) => saw)).toEqual(rows.map(() => 'id,name'));
  });
});

describe('an operator on whole columns', () => {
  test('keeps, diverts, rejects and replaces', async () => {
    const result = await run({
      sideOutputs: ['aside'],
      schema: (input) => input.without('tags').with({ twice: 'int64' }),
      process(batch) {
        batch.reject(batch.row(0), 'first');
        const rest = batch.keep((index) => index > 0);
        const kept = rest.divert('aside', (index) => rest.column('id').get(index) === 2);
        return kept.with({
          name: kept.column('name').map((name) => name.trim()),
          twice: kept.column('id').map((id) => id * 2),
        });
      },
    });
    expect(result.rows).toEqual([
      { id: 1, name: 'bob', twice: 2n },
      { id: 3, name: 'di', twice: 6n },
    ]);
    expect(result).toMatchObject({ sideOutputs: { aside: [rows[2]] }, rejects: [{ row: rows[0], reason: 'first' }] });
  });

  test('repeats and reorders rows, each with its own copy of a document', async () => {
    const result = await run({
      process(batch) {
        const taken = batch.take([3, 0, 3]);
        taken.rows[0].tags.push('mine');
        return taken;
      },
    });
    expect(result.rows).toEqual([{ ...rows[3], tags: [3, 'mine'] }, rows[0], rows[3]]);
  });

  test.for([4, -1, 0.5, 2 ** 32, undefined])('may not take the row %s', async (index) => {
    await expect(run({ process: (batch) => batch.take([0, index]) })).rejects.toThrow(
      `took row ${index} of a batch of 4`,
    );
  });

  test("changes a file's documents without a trace in another branch", async () => {
    const job = createJob({
      stages: [
        { ...stage.readFile(), schema: { columns: { doc: 'json' } } },
        stage.custom('own'),
        stage.writeFile('own'),
        { ...stage.writeFile('read'), id: 'plain', options: { path: 'plain.csv' } },
      ],
      files: { 'in.csv': 'doc\n[1]\n[ 2]\n' },
      operators: `export const own = defineOperator({ process(batch) {
        batch.column('doc').values();
        for (const { doc } of batch.rows) doc.push(0);
        return batch.replace(batch.rows.map(({ doc }, at) => ({ doc: [doc, batch.column('doc').get(at)] })));
      } });`,
    });
    expect((await job.run()).exitCode).toBe(0);
    expect([job.read('out.csv'), job.read('plain.csv')]).toEqual([
      'doc\n"[[1,0],[1]]"\n"[[2,0],[2]]"\n',
      'doc\n[1]\n[2]\n',
    ]);
  });

  test('may go on with the rows of what it kept', async () => {
    const process = (batch) =>
      batch.replace(batch.keep((index) => index % 2).rows.map((row) => ({ ...row, name: 'x' })));
    expect((await run({ columns: ['name'], process })).rows).toEqual([1, 3].map((id) => ({ ...rows[id], name: 'x' })));
  });

  test.for([
    ['column "name": it has 1 values for 4 rows', (batch) => batch.with({ name: ['a'] })],
    ['column "name": string was expected, not the number 0', (batch) => batch.with({ name: batch.column('id') })],
    [
      'column "name": it is null, but the column is not nullable',
      (batch) => batch.with({ name: ['a', null, 'c', 'd'] }),
    ],
    ['column "other": it is not in the schema', (batch) => batch.with({ other: batch.column('id') })],
    ['"nmae" is not a column (id, name, tags)', (batch) => batch.column('nmae')],
    ['called keep on a batch of rows', (batch) => batch.rows && batch.keep(() => true)],
  ])('fails with: %s', async ([message, process]) => {
    await expect(run({ process })).rejects.toThrow(message);
  });
});

test('a value that an operator changes loses its bytes, also where it only differs in its sign or scale', async () => {
  const columns = { d: 'double', m: 'decimal', s: 'string' };
  const job = createJob({
    stages: [stage.readFile('in.csv', { schema: { columns } }), stage.custom('own'), stage.writeFile('own')],
    files: { 'in.csv': 'd,m,s\n0,1.5,a\n1.50,2.50,"b,"\n' },
    operators: `export const own = defineOperator({ process(batch) {
      const [first, second] = batch.rows;
      Object.assign(first, { d: -0, m: first.m.round(2), s: second.s });
      return batch.replace([second, first]);
    } });`,
  });
  expect(await job.run()).toMatchObject({ exitCode: 0 });
  expect(job.read('out.csv')).toBe('d,m,s\n1.5,2.50,"b,"\n-0,1.50,"b,"\n');
});
