// Copies that pass through stages, dead letters and columns of other types.
import { expect, test } from 'vitest';
import { openOracle } from '../../../support/duckdb-oracle.ts';
import { createProject } from '../../../support/project.ts';
import { read, write } from '../drive.ts';
import { reading, runJob, writing } from './tables.ts';

const transform = (operator, options, id = 'step', input = 'read') => ({
  id,
  type: 'transform',
  operator,
  inputs: [input],
  options,
});

export function postgresCopies({ open }) {
  const ODD = `create table a (id int primary key, day date, doc jsonb, code varchar(3));
    insert into a values (1, 'infinity', 'null', 'abc'), (2, '2024-06-01', null, 'x'), (3, null, '{"a": 1.10}', null)`;
  const typesOf = async (db, table) =>
    (
      await db.run(
        `select format_type(atttypid, atttypmod) from pg_attribute where attrelid = '${table}'::regclass and attnum > 0 order by attnum`,
      )
    ).flat();

  test('a column that no stage looks at keeps its values and its type, and a changed one does not', async () => {
    const db = await open();
    await db.run(ODD);
    const stages = [
      reading('db', { table: 'a' }),
      transform('builtin.filter', { where: 'id < 3' }, 'few'),
      { ...transform('builtin.derive', { columns: { code: "code || '1234'" } }, 'longer', 'few'), fuse: false },
      transform('builtin.select', { rename: { day: 'until' } }, 'named', 'longer'),
      writing('db', { table: 'b' }, 'named'),
    ];
    expect(await runJob({ db }, stages)).toEqual([]);
    expect(await db.run('select id, until, doc, code from b order by 1')).toEqual([
      ['1', 'infinity', 'null', 'abc1234'],
      ['2', '2024-06-01', null, 'x1234'],
    ]);
    expect(await typesOf(db, 'b')).toEqual(['integer', 'date', 'jsonb', 'text']);
  });

  test("JSON's null is rejected where custom code sees it, and kept under a contract", async () => {
    const db = await open();
    await db.run(`${ODD}; update a set day = null`);
    const project = createProject({
      'op.js':
        "import { defineOperator } from 'jdf'; export const same = defineOperator({ process: (batch) => batch });",
    });
    const custom = [reading('db', { table: 'a' }), transform('op.same'), writing('db', { table: 'b' }, 'step')];
    expect(await runJob({ db }, custom, { project })).toMatchObject([
      { column: 'doc', reason: expect.stringContaining("JSON's null") },
    ]);
    expect(await typesOf(db, 'b')).toEqual(['bigint', 'date', 'jsonb', 'text']);
    const schema = { columns: { id: 'int', doc: 'json?' } };
    await runJob({ db }, [{ ...reading('db', { table: 'a' }), schema }, writing('db', { table: 'c' })]);
    expect(await db.run('select doc from c order by id')).toEqual([['null'], [null], ['{"a": 1.10}']]);
  });

  test("a file gets JSON's null, and the digits of a document's numbers", async () => {
    const db = await open();
    await db.run(`${ODD}; update a set day = null`);
    const project = createProject();
    const files = ['csv', 'jsonl', 'parquet'].map((id) => ({
      id,
      type: 'sink',
      connector: 'file',
      inputs: ['read'],
      options: { path: `out.${id}` },
    }));
    expect(
      await runJob({ db }, [reading('db', { query: 'select id, doc from a order by id' }), ...files], { project }),
    ).toEqual([]);
    expect(project.read('out.csv')).toBe('id,doc\n1,null\n2,\n3,"{""a"":1.10}"\n');
    expect(project.read('out.jsonl')).toContain('{"id":3,"doc":{"a":1.10}}');
    const stored = await (await openOracle()).run(`select doc from '${project.path('out.parquet')}' order by id`);
    expect((await stored.getRows()).flat()).toEqual(['null', null, '{"a":1.10}']);
  });

  test('below an incremental source, a raised limit rejects nothing', async () => {
    const db = await open();
    await db.run("create table a (id int primary key, code varchar(1)); insert into a values (1, 'a')");
    const project = createProject();
    const stages = [reading('db', { table: 'a', incremental: { cursor: 'id' } }), writing('db', { table: 'b' })];
    await runJob({ db }, stages, { project });
    await db.run("alter table a alter id type bigint, alter code type text; insert into a values (3e9, 'abc')");
    expect(await runJob({ db }, stages, { project })).toEqual([]);
    expect(await db.run('select id, code from b order by id')).toEqual([
      ['1', 'a'],
      ['3000000000', 'abc'],
    ]);
  });

  test('a dead letter keeps such values for its replay', async () => {
    const db = await open();
    await db.run(`${ODD}; create table b (like a including all); alter table b alter code type varchar(1)`);
    const project = createProject();
    expect(
      await runJob({ db }, [reading('db', { table: 'a' }), writing('db', { table: 'b' })], { project }),
    ).toHaveLength(1);
    await db.run('alter table b alter code type text');
    const { code, stderr } = await project.jdfHere(['dlq', 'replay', 'job.yaml']);
    expect(code, stderr).toBe(0);
    expect(await db.run('select b::text from b order by id')).toEqual(
      await db.run('select a::text from a order by id'),
    );
  });

  test('a type that the target lacks becomes text, and a narrower column rejects what it would change', async () => {
    const [from, to] = [await open(), await open()];
    await from.run(`create schema own; create type own.mood as enum ('ok'); create domain code as varchar(2);
      create table a (id int, m own.mood, c code, n numeric, t timestamp, j json, list numeric[]);
      insert into a (id, m, c) values (1, 'ok', 'ab'); insert into a (id, n) values (2, 'NaN'), (3, 1e50), (4, 'Infinity');
      insert into a (id, t) values (5, '10000-01-01 00:00:00.5'); insert into a (id, j) values (6, '{"a":1,"a":2}');
      insert into a (id, list) values (7, '{1.005}'), (8, '{1.5,NaN}')`);
    await to.run(
      'create table old (id int, m text, c text, n numeric(5,2), t timestamp(0), j jsonb, list numeric(5,2)[])',
    );
    const sinks = ['fresh', 'old'].map((table) => writing('to', { table, mode: 'replace' }));
    const letters = await runJob({ from, to }, [reading('from', { table: 'a' }), ...sinks], {
      job: { rejects: { max_ratio: 1 } },
    });
    expect(letters.map(({ stage, column }) => `${stage} ${column}`).join()).toBe(
      'to_old n,to_old n,to_old t,to_old j,to_old list',
    );
    expect((await typesOf(to, 'fresh')).slice(1, 3)).toEqual(['text', 'character varying(2)']);
    expect(await to.run('select f::text from fresh f order by id')).toEqual(
      await from.run('select a::text from a order by id'),
    );
    expect((await to.run('select id from old order by id')).flat()).toEqual(['1', '2', '8']);
  });

  test.each([
    ['numeric(5,2)[]', '{{1.5,NULL},{NaN,"2.10"}}', '{1.005}'],
    ['price[]', '[0:0]={1.00}', '{1, 1.005 }'],
    ['prices', '{1}', '{1.001}'],
    ['money[]', '{"$1,000.10"}', '{1.005}'],
    ['real[]', '{0.1,NaN,Infinity}', '{0.123456789}'],
    ['varchar(2)[]', '{"a\\"",NULL}', '{"ab "}'],
    ['date[]', '{2024-06-01,infinity}', '{"2024-06-01 10:00"}'],
    ['date[]', '{"0044-03-15 BC"}', '{01/02/03}'],
    ['timestamp(0)[]', '{"2024-06-01 10:00:00.0"}', '{"2024-06-01 10:00:00.5"}'],
    ['tsrange', '[2024-06-01 10:00,)', '["2024-06-01 10:00+02",)'],
    ['tstzmultirange', '{[2024-06-01 10:00+02,)}', '{(,2024-01-01),[2024-06-01 10:00:00.1234567Z,)}'],
    ['pair', '("1.005,)",1.5)', '(a,1.005)'],
    ['jsonb[]', '{"{\\"a\\":1}"}', '{"{\\"a\\":1,\\"a\\":2}"}'],
    ['name', 'n'.repeat(63), 'n'.repeat(70)],
    ['name[]', '{a}', `{${'订'.repeat(22)}}`],
    ['"char"', 'a', 'ab'],
    ['oid', '1', '-1'],
    ['interval', '1.5 days 00:00:00.000001', '00:00:00.0000001'],
    ['interval', '1 year', '1.55 years'],
    ['interval day', '1 mon 3 days', '3 days 04:00'],
    ['interval(0)', '90 minutes', '1.5 seconds'],
    ['timetz(0)', '10:00:00+02', '10:00:00.5+02'],
    ['price', '1.50', '1.005'],
    ['money', '1.50', '1.005'],
    ['jsonb', 'null', '{"a": 1, "a": 2}'],
  ])('%s takes %s and rejects %s', async (native, good, bad) => {
    const db = await open();
    await db.run(`create domain price as numeric(5,2); create domain prices as price[];
      create type pair as (a text, b price); create table t (v ${native})`);
    expect(await write(db, { table: 't' }, { v: 'string' }, [[good], [bad]])).toMatchObject({
      confirmed: 1,
      rejects: [{ index: 1, column: 'v' }],
    });
  });

  test('two keys do not become one, nor two names', async () => {
    const db = await open();
    await db.run('create table codes (k int primary key); create table hours (k timestamp primary key)');
    const codes = await write(db, { table: 'codes', primary_key: ['k'] }, { k: 'string' }, [['7'], ['007'], ['0']]);
    const times = ['2024-11-03T05:30:00Z', '2024-11-03T06:30:00Z', '2024-11-03T07:30:00Z'].map((time) => [time]);
    const hours = await write(db, { table: 'hours', primary_key: ['k'] }, { k: 'timestamp' }, times, {
      timezone: 'America/New_York',
    });
    expect([codes, hours].map(({ rejects }) => rejects.map(({ index }) => index))).toEqual([[1], [0, 1]]);
    await expect(write(db, { table: `${'s'.repeat(64)}.t` }, { k: 'int' }, [])).rejects.toThrow('63 bytes');
  });
}

export function mysqlCopies({ open }) {
  test("a derived table's column does not get the type of a real table of its name", async () => {
    const db = await open();
    await db.run("create table t (n tinyint, code varchar(2)); insert into t values (100, 'ab')");
    const query = "select * from (select n * 100 as n, concat(code, 'cd') as code from t limit 1) t";
    expect(await runJob({ db }, [reading('db', { query }), writing('db', { table: 'u' })])).toEqual([]);
    expect(await db.run('select n, code from u')).toEqual([['10000', 'abcd']]);
  });

  test('an expression of bits is its number, and the query keeps its order', async () => {
    const db = await open();
    await db.run('create table t (id int, c bit(8)); insert into t values (1, 5), (2, 200)');
    const rowsOf = async (query) => (await read(db, { query })).rows.flat();
    expect(await rowsOf('select min(c) a, max(c) b from t')).toEqual(['5', '200']);
    expect(await rowsOf('select coalesce(c) a from t order by id desc -- last')).toEqual(['200', '5']);
    expect(await rowsOf('with u as (select * from t) select c from u order by id desc limit 1')).toEqual(['200']);
    const { watermark } = await read(db, { table: 't', incremental: { cursor: 'c' } });
    expect(watermark.value).toBe('200');
  });

  test.each([
    ["set('a','b')", 'b,a', 'A'],
    ["set('a','b')", '', '3'],
    ['char(5)', 'ab', 'ab '],
  ])('%s takes %j and rejects %j', async (native, good, bad) => {
    const db = await open();
    await db.run(`create table t (v ${native})`);
    expect(await write(db, { table: 't' }, { v: 'string' }, [[good], [bad]])).toMatchObject({
      confirmed: 1,
      rejects: [{ index: 1 }],
    });
  });
}
