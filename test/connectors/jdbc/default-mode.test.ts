import { describe, expect, test } from 'vitest';
import { sqlite } from './sqlite-database.ts';
import { projectOn, sink, source } from './suite/jobs.ts';

const step = (operator, options) => ({ id: 'step', type: 'transform', operator, inputs: ['read'], options });
const custom = (rows) =>
  `import { defineOperator } from 'jdf';\nexport const step = defineOperator({ process: (batch) => batch.replace(${rows}) });`;

/** Two rows of `price`, and a job that copies them with no mode. */
async function copying({ read, schema, write, between, setUp = [], files, job } = {}) {
  const db = sqlite.open();
  await db.run('create table price (id integer primary key, tags text, rev int)');
  await db.run("insert into price values (1, 'a,b', 1), (2, 'c', 1)");
  for (const statement of setUp) await db.run(statement);
  const stages = [
    source(read ?? { table: 'price' }, { schema }),
    ...(between ? [between] : []),
    sink({ table: 'copy', ...write }, between && { inputs: ['step'] }),
  ];
  const project = projectOn(db, stages, { files, job });
  return {
    db,
    project,
    submit: (...args) => project.submit(args, { here: true }),
    rows: async (table = 'copy') => (await db.run(`select * from ${table} order by 1, 2`)).map((row) => row.join('|')),
  };
}

const INCREMENTAL = { table: 'price', incremental: { cursor: 'rev' } };
const CHANGE = "update price set tags = 'd', rev = 2 where id = 2";

describe('a table with a key', () => {
  test.each([
    ['alone', {}],
    ['with its key renamed', { between: step('builtin.select', { rename: { id: 'code' } }) }],
    ['under a contract', { schema: { columns: { code: { type: 'int', from: 'id' }, tags: 'string', rev: 'int' } } }],
    ['by a cursor, through dedup', { read: INCREMENTAL, between: step('builtin.dedup', { keys: ['id'] }) }],
    [
      "through a team's operator",
      { between: step('operators.same.step'), files: { 'operators/same.ts': custom('batch.rows') } },
    ],
    ['into a table with no key', { setUp: ['create table copy (id int, tags text, rev int)'] }],
  ])('is upserted %s', async (_, how) => {
    const { db, submit, rows } = await copying(how);
    const { code, stderr } = await submit();
    expect(code, stderr).toBe(0);
    await db.run(CHANGE);
    expect(await submit()).toMatchObject({ code: 0 });
    expect(await rows()).toEqual(['1|a,b|1', '2|d|2']);
  });

  test.each([
    [step('builtin.explode', { column: 'tags', separator: ',' }), ['1|a|1', '1|b|1', '2|c|1']],
    [step('builtin.derive', { columns: { id: 'rev' } }), ['1|a,b|1', '1|c|1']],
  ])('loses no row to a key that %o has made false', async (between, expected) => {
    const { submit, rows } = await copying({ between });
    expect(await submit()).toMatchObject({ code: 0 });
    expect(await rows()).toEqual(expected);
  });

  test("keeps the rows that a team's operator repeats, and does not add them again", async () => {
    const files = { 'operators/twice.ts': custom("batch.rows.flatMap((row) => [row, { ...row, tags: 'x' }])") };
    const { submit, rows } = await copying({ between: step('operators.twice.step'), files });
    expect([(await submit()).code, (await submit()).code]).toEqual([0, 78]);
    expect(await rows()).toEqual(['1|a,b|1', '1|x|1', '2|c|1', '2|x|1']);
  });

  test("follows the table's own key where that is wider", async () => {
    const setUp = ['create table copy (id int, tags text, rev int, primary key (id, rev))'];
    const { db, submit, rows } = await copying({ setUp });
    await submit();
    await db.run(CHANGE);
    expect(await submit()).toMatchObject({ code: 0 });
    expect(await rows()).toEqual(['1|a,b|1', '2|c|1', '2|d|2']);
  });

  test('has its key under a contract in a replay and in verify too', async () => {
    const schema = (most) => ({ columns: { id: 'int', tags: 'string', rev: { type: 'int', maximum: most } } });
    const { db, project, submit, rows } = await copying({ schema: schema(1) });
    await submit();
    await db.run(CHANGE);
    await submit();
    project.write('job.yaml', project.read('job.yaml').replace('maximum: 1', 'maximum: 2'));
    expect(await project.jdfHere(['dlq', 'replay', 'job.yaml', '--overwrite'])).toMatchObject({ code: 0 });
    expect(await rows()).toEqual(['1|a,b|1', '2|d|2']);
    await db.run("update copy set tags = 'edited' where id = 1");
    const { code, stdout, stderr } = await project.jdfHere(['verify', 'job.yaml', '--repair']);
    expect(code, stdout + stderr).toBe(0);
    expect(await rows()).toEqual(['1|a,b|1', '2|d|2']);
  });

  test("never overwrites another job's rows", async () => {
    const other = { job: { name: 'other' }, stages: [source({ table: 'cost' }), sink({ table: 'copy' })] };
    const { project, submit, rows } = await copying({
      setUp: ['create table cost (id integer primary key, tags text, rev int)', "insert into cost values (2, 'x', 1)"],
      files: { 'other.yaml': other },
    });
    await submit();
    expect(await project.submit([], { here: true, job: 'other.yaml' })).toMatchObject({
      code: 78,
      stderr: expect.stringContaining('job test writes table copy too'),
    });
    expect(await rows()).toEqual(['1|a,b|1', '2|c|1']);
  });

  test('never overwrites the versions that a table already has', async () => {
    const setUp = [
      'create table copy (id int, tags text, rev int)',
      "insert into copy values (1, 'x', 0), (1, 'y', 0)",
    ];
    const whole = await copying({ setUp });
    expect(await whole.submit()).toMatchObject({
      code: 78,
      stderr: expect.stringContaining('several rows for one key'),
    });
    expect(await whole.rows()).toEqual(['1|x|0', '1|y|0']);
    const history = await copying({ setUp, read: INCREMENTAL });
    expect(await history.submit()).toMatchObject({ code: 0 });
    expect(await history.rows()).toEqual(['1|a,b|1', '1|x|0', '1|y|0', '2|c|1']);
  });
});

describe('a table with no key, among many', () => {
  const setUp = ['create table log (n int)', 'insert into log values (1), (1), (2)'];
  const many = { setUp, read: { tables: ['lo*'] }, write: { table: 'raw_{table}' } };

  test.each([
    ['is replaced', many, ['1', '1', '3']],
    ['is appended by a cursor', { ...many, read: { tables: [{ name: 'log', cursor: 'n' }] } }, ['1', '1', '2', '3']],
  ])('%s', async (_, how, expected) => {
    const { db, submit, rows } = await copying(how);
    expect([(await submit()).code, (await submit()).code]).toEqual([0, 0]);
    await db.run('update log set n = 3 where n = 2');
    await submit();
    expect(await rows('(select n, null from raw_log)')).toEqual(expected.map((n) => `${n}|`));
  });

  test('replaces no rows that the job did not write', async () => {
    const { submit, db } = await copying({
      ...many,
      setUp: [...setUp, 'create table raw_log (n int)', 'insert into raw_log values (9)'],
    });
    expect(await submit()).toMatchObject({ code: 78, stderr: expect.stringContaining('this job did not write') });
    expect(await db.run('select n from raw_log')).toEqual([['9']]);
  });

  test('is appended where a parameter chooses the rows', async () => {
    const { submit, db } = await copying({ ...many, between: step('builtin.filter', { where: 'n = :N' }) });
    for (const n of [1, 2]) expect(await submit('--param', `N=${n}`)).toMatchObject({ code: 0 });
    expect(await db.run('select count(*) from raw_log')).toEqual([['3']]);
  });

  test('stops where identifiers gives two tables one name, and loads the others', async () => {
    const { submit, db, project } = await copying({
      setUp: ['create table "OrderLine" (n int)', 'create table order_line (n int)'],
      read: { tables: ['*'] },
      write: { table: 'raw_{table}', identifiers: 'snake' },
    });
    const clash = { code: 78, stderr: expect.stringContaining('both OrderLine and order_line lead to one target') };
    expect(await project.jdfHere(['validate', 'job.yaml', '--connect'])).toMatchObject(clash);
    expect(await submit()).toMatchObject(clash);
    expect((await db.tables()).filter((name) => name.startsWith('raw_'))).toEqual(['raw_price']);
  });
});
