import { rmSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import { duckdb } from '../../connectors/jdbc/duckdb-database.ts';
import { useMariaDb } from '../../connectors/jdbc/mysql-database.ts';
import { usePostgres } from '../../connectors/jdbc/postgres-database.ts';
import { sqlite } from '../../connectors/jdbc/sqlite-database.ts';
import { lacksMariaDb } from '../../services/mysql.ts';
import { lacksPostgres } from '../../services/postgres.ts';
import { until } from '../../support/in-process.ts';
import { stage, verifiable } from './support.ts';

const read = (options, more) => stage('read', 'source', 'jdbc', options, { connection: 'db', ...more });
const write = (options) => stage('write', 'sink', 'jdbc', { table: 'copy', ...options }, { connection: 'db' });
const INCREMENTAL = { table: 'items', incremental: { cursor: 'v' } };

/** A database with the items 1 to 4, and a job of these stages that has run once. */
async function loaded(fixture, stages, { setup = [], args, ...settings } = {}) {
  const database = await fixture.open();
  const run = async (...statements) => {
    for (const statement of statements) await database.run(statement);
  };
  await run(
    'create table items (id int primary key, name varchar(20), v int)',
    "insert into items values (1, 'a', 1), (2, 'b', 2), (3, 'c', 3), (4, null, 4)",
    ...setup,
  );
  const project = verifiable(stages, { connections: { db: { connector: 'jdbc', url: database.url } }, ...settings });
  await project.load(args);
  const rows = async (query = 'select id, name from copy order by 1, 2') =>
    (await database.run(query)).map((row) => row.join()).join(' ');
  return { ...project, run, rows };
}

const TAMPER = [
  'delete from copy where id = 1',
  "update copy set name = 'B' where id = 2",
  "insert into copy (id, name, v) values (9, 'z', 0)",
];
const TAMPERED = { missing: ['1'], different: ['2'], extra: ['9'] };

function everyMode(fixture) {
  test.each([{ mode: 'replace' }, { primary_key: ['id'] }])('%j', async (options) => {
    const job = await loaded(fixture, [read({ table: 'items' }), write(options)]);
    await job.run(...TAMPER);
    const { listed } = await job.expectFound(TAMPERED);
    expect(listed.different[0].columns).toEqual({ name: { expected: 'b', found: 'B' } });
    expect(await job.rows()).toBe('2,B 3,c 4, 9,z');
    await job.expectRepaired();
    expect(await job.rows()).toBe('1,a 2,b 3,c 4,');
  });

  test('values of every type are equal, and rows with no key are counted', async () => {
    const columns = {
      t: 'string?',
      b: 'boolean?',
      d: 'decimal(8,2)?',
      f: 'double?',
      at: 'timestamp?',
      wall: 'datetime?',
      day: 'date?',
      raw: 'bytes?',
      doc: 'json?',
    };
    const full = {
      t: 'a\t\\N\n',
      b: true,
      d: '1.50',
      f: 1e21,
      at: '2024-06-01T08:00:00.12Z',
      wall: '2024-06-01T08:00:00',
      day: '2024-06-01',
      raw: 'q80=',
      doc: { b: 1, a: [2] },
    };
    const files = {
      'in.jsonl': [full, full, { t: '' }, { t: 'x', b: false }].map((row) => `${JSON.stringify(row)}\n`).join(''),
    };
    const job = await loaded(
      fixture,
      [stage('read', 'source', 'file', { path: 'in.jsonl' }, { schema: { columns } }), write({ mode: 'replace' })],
      { files },
    );
    await job.expectFound();
    await job.run("insert into copy select * from copy where t <> 'x'", "delete from copy where t = 'x'");
    expect(await job.verify()).toMatchObject({ code: 65, rows: 6, missing: 1, extra: 3, different: 0 });
    await job.expectRepaired();
    expect(await job.rows('select count(*), count(distinct t), count(raw) from copy')).toBe('4,3,2');
  });

  test('an incremental append: deletes are found, and new rows are left to the next run', async () => {
    const job = await loaded(fixture, [read(INCREMENTAL), write({ mode: 'append' })]);
    await job.run("insert into items values (5, 'e', 5), (6, 'late', 4)");
    expect((await job.expectFound()).not_yet_loaded).toBe(2);
    await job.run('delete from items where id = 3', 'delete from copy where id = 4');
    await job.expectFound({ missing: ['4'], extra: ['3'] });
    await job.expectRepaired();
    expect(await job.rows()).toBe('1,a 2,b 4,');
    await job.load();
    expect(await job.rows()).toBe('1,a 2,b 4, 5,e 6,late');
  });

  test('the highest of a repeated key counts, and a repair overwrites a row that claims to be newer', async () => {
    const query = 'select id, name, v from items union all select id, null, 0 from items';
    const job = await loaded(fixture, [read({ query }), write({ primary_key: ['id'], order_by: 'v' })]);
    await job.expectFound();
    await job.run('update copy set v = 99 where id = 3');
    await job.expectFound({ different: ['3'] });
    await job.expectRepaired();
    expect(await job.rows('select name, v from copy where id = 3')).toBe('c,3');
  });

  test('deleted_at: marked rows are no extras, and a repair marks and unmarks', async () => {
    const options = { primary_key: ['id'], detect_deletes: true, deleted_at: 'gone' };
    const job = await loaded(fixture, [read({ table: 'items' }), write(options)]);
    await job.run('delete from items where id = 1');
    await job.load();
    await job.run('delete from items where id = 2', "update copy set gone = '2024-01-01 00:00:00' where id = 3");
    await job.expectFound({ extra: ['2'], missing: ['3'] });
    await job.expectRepaired();
    expect(await job.rows('select id from copy where gone is not null order by 1')).toBe('1 2');
  });

  test('scd2: the current versions count, and a repair adds to the history', async () => {
    const job = await loaded(fixture, [read({ table: 'items' }), write({ mode: 'scd2', primary_key: ['id'] })]);
    await job.run("update items set name = 'a2' where id = 1");
    await job.load();
    await job.run('delete from items where id = 2', "update items set name = 'c2' where id = 3");
    await job.expectFound({ extra: ['2'], different: ['3'] });
    await job.expectRepaired();
    expect(await job.rows('select id, name from copy where valid_to is not null order by 1')).toBe('1,a 2,b 3,c');
    expect(await job.rows('select id, name from copy where valid_to is null order by 1')).toBe('1,a2 3,c2 4,');
  });

  test('delete_insert: only the window counts', async () => {
    const stages = [
      read({ query: 'select * from items where v = :V' }),
      write({ mode: 'delete_insert', where: 'v = :V' }),
    ];
    const job = await loaded(fixture, stages, { args: ['-p', 'V=1'] });
    await job.load(['-p', 'V=2']);
    await job.run("update copy set name = 'x'");
    await job.expectFound({ missing: ['2'], extra: ['2'] }, '-p', 'V=2');
    await job.expectRepaired('-p', 'V=2');
    expect(await job.rows()).toBe('1,x 2,b');
  });
}

/** Each of `values` is a type and a literal. The table has no key, so a row is removed by all of its values. */
function ownTypes(fixture, values) {
  test("the database's own types are compared and repaired", async () => {
    const setup = [
      `create table odd (id int, ${values.map(([type], index) => `c${index} ${type}`).join()})`,
      `insert into odd values (1, ${values.map(([, literal]) => literal).join()})`,
      'insert into odd (id) values (2)',
    ];
    const job = await loaded(fixture, [read({ table: 'odd' }), write({})], { setup });
    await job.run('update copy set id = id + 2');
    await job.expectFound({ missing: ['1', '2'], extra: ['3', '4'] });
    await job.expectRepaired();
    expect(await job.rows('select * from copy order by 1')).toBe(await job.rows('select * from odd order by 1'));
  });
}

function changeCapture(fixture, connector, slots = async () => '') {
  test('change capture: changes that are yet to come are no differences, and no position moves', async () => {
    const capture = stage('read', 'source', connector, { tables: ['items', 'other'] }, { connection: 'db' });
    const job = await loaded(fixture, [capture, write({ table: '{table}_copy' })], {
      setup: ['create table other (id int primary key)', 'insert into other values (1)'],
      args: ['--until-idle'],
      job: { checkpoint_interval: '100ms' },
    });
    const rows = () => job.rows('select id, name from items_copy order by 1');
    await job.run("insert into items values (5, 'e', 5)", 'delete from items where id = 1', 'truncate table other');
    const before = await slots(job);
    const { targets } = await job.expectFound();
    expect(targets.map(({ table, not_yet_loaded: rows }) => [table, rows])).toEqual([
      ['items', 2],
      ['other', 1],
    ]);
    await job.run("update items_copy set name = 'x' where id = 3");
    await job.expectFound({ different: ['3'] }, '--table', 'items');
    await job.expectRepaired();
    expect([await rows(), await slots(job)]).toEqual(['1,a 2,b 3,c 4,', before]);

    const running = job.start(['submit', 'job.yaml']);
    await until(async () => (await rows()) === '2,b 3,c 4, 5,e');
    await job.run('delete from items_copy where id = 2');
    await job.expectFound({ missing: ['2'] }, '--table', 'items');
    expect((await job.verify('--repair')).code).toBe(75);
    running.child.kill('SIGTERM');
    expect((await running.done).code).toBe(0);
  });
}

describe.skipIf(lacksPostgres())('PostgreSQL', () => {
  const fixture = usePostgres({ settings: { wal_level: 'logical' } });
  everyMode(fixture);
  ownTypes(fixture, [
    ['timestamptz', "'infinity'"],
    ['date', "'0044-03-15 BC'"],
    ['numeric', "'NaN'"],
    ['money', '1.5'],
    ['int[]', "'{1,NULL}'"],
    ['json', `'{"a": 1,  "a":2}'`],
    ['jsonb', "'null'"],
    ['point', "'(1,2)'"],
    ['xml', "'<a/>'"],
    ['interval', "'1 day'"],
    ['bit(3)', "'101'"],
    ['char(3)', "'a'"],
    ['timetz', "'08:00+02'"],
    ['float4', '0.1'],
    ['text[]', "'{a}'"],
  ]);
  changeCapture(fixture, 'postgres_cdc', (job) =>
    job.rows('select slot_name, confirmed_flush_lsn from pg_replication_slots'),
  );

  test('what the server respells is no difference', async () => {
    const id = 'A0EEBC99-9C0B-4EF8-BB6D-6BB9BD380A1';
    const files = { 'in.csv': `id,code,ratio,doc\n${id}1,ab,0.1,"{""b"": 1,""a"":2}"\n${id}2,c,1e10,[]\n` };
    const setup = ['create table copy (id uuid primary key, code char(5), ratio float4, doc jsonb)'];
    const job = await loaded(
      fixture,
      [stage('read', 'source', 'file', { path: 'in.csv' }), write({ primary_key: ['id'] })],
      { files, setup },
    );
    await job.expectFound();
    await job.run(`update copy set doc = '[1]' where code = 'c'`);
    const { listed } = await job.expectFound({ different: [`${id.toLowerCase()}2`] });
    expect(Object.keys(listed.different[0].columns)).toEqual(['doc']);
  });

  test('more differences than one partition holds are all counted and repaired', async () => {
    const setup = ["insert into items select n, 'n', n from generate_series(5, 30000) n"];
    const job = await loaded(fixture, [read({ table: 'items' }), write({ primary_key: ['id'] })], { setup });
    await job.run('update copy set v = 0 where id > 1000', 'delete from copy where id <= 200');
    const result = await job.verify('--repair');
    expect(result).toMatchObject({ code: 0, missing: 200, different: 29_000 });
    expect(result.found.missing).toEqual(Array.from({ length: 100 }, (_, index) => String(index + 1)));
    expect(await job.rows('select count(*) from (table items except table copy) d')).toBe('0');
  });

  test('a repair that breaks a constraint changes nothing', async () => {
    const job = await loaded(fixture, [read({ table: 'items' }), write({ primary_key: ['id'] })]);
    await job.run(...TAMPER, 'alter table copy add check (id > 1)');
    expect(await job.verify('--repair')).toMatchObject({
      code: 65,
      errors: [{ message: expect.stringMatching(/check/) }],
    });
    expect(await job.rows()).toBe('2,B 3,c 4, 9,z');
  });
});

describe.skipIf(lacksMariaDb())('MariaDB', () => {
  const fixture = useMariaDb({
    settings: { 'log-bin': 'log', 'binlog-format': 'ROW', 'server-id': 1, 'binlog-row-metadata': 'FULL' },
  });
  everyMode(fixture);
  ownTypes(fixture, [
    ['bit(9)', "b'100000101'"],
    ['bit(1)', '1'],
    ["enum('b','a')", "'a'"],
    ["set('x','y')", "'x,y'"],
    ['year', '2024'],
    ['time', "'-100:00:01'"],
    ['float', '1.2345678'],
    ['bigint unsigned', '18446744073709551615'],
    ['tinyint(1)', '2'],
    ['json', `'{"a": 1}'`],
    ['binary(3)', "'a'"],
    ['char(3)', "'a'"],
    ['point', 'point(1, 2)'],
    ['date', "'0000-00-00'"],
  ]);
  changeCapture(fixture, 'mysql_cdc');
});

describe('DuckDB', () => {
  everyMode(duckdb);
});

describe('SQLite', () => {
  everyMode(sqlite);
  ownTypes(sqlite, [
    ['', '5'],
    ['', "'5'"],
    ['', '5.0'],
    ['int', "'2024-06-01'"],
    ['date', "'2024-06-01'"],
    ['text', "x'00ff'"],
    ['blob', "'a'"],
  ]);
  const keyed = write({ primary_key: ['id'] });

  test('a job with transforms, whose stamps are not compared', async () => {
    const job = await loaded(sqlite, [
      read({ table: 'items' }),
      stage('kept', 'transform', 'builtin.filter', { where: 'v < 4' }),
      stage('stamp', 'transform', 'builtin.standardize', { batch_id_column: 'batch', load_time_column: 'at' }),
      keyed,
    ]);
    expect((await job.expectFound()).ignored_columns).toEqual(['batch', 'at']);
    await job.run('delete from copy where id = 1', "update copy set name = 'B' where id = 2");
    await job.expectRepaired();
    expect(await job.rows()).toBe('1,a 2,b 3,c');
    expect(await job.rows('select count(distinct batch) from copy')).toBe('2');
  });

  test.each([
    [
      'the state is lost',
      async (job) => (rmSync(job.path('.jdf'), { recursive: true }), job.run('delete from copy where id = 1')),
    ],
    ['the table was emptied', (job) => job.run('delete from copy')],
  ])('where %s, a repair and the next run give each row once', async (_, disturb) => {
    const job = await loaded(sqlite, [read(INCREMENTAL), write({ mode: 'append' })]);
    await job.run("insert into items values (5, 'e', 5)");
    await disturb(job);
    await job.expectRepaired();
    expect(await job.rows()).toBe('1,a 2,b 3,c 4,');
    await job.load();
    expect(await job.rows()).toBe('1,a 2,b 3,c 4, 5,e');
  });

  test('an append that the next run would load from the start is left to that run', async () => {
    const job = await loaded(sqlite, [read(INCREMENTAL), write({ mode: 'append' })]);
    await job.run('drop table copy');
    expect(await job.verify('--repair')).toMatchObject({
      code: 65,
      missing: 4,
      says: expect.stringMatching(/jdf submit/),
    });
    await job.load();
    expect(await job.rows()).toBe('1,a 2,b 3,c 4,');
  });

  test('a file that a repair has made smaller is still appended to', async () => {
    const job = await loaded(sqlite, [
      read(INCREMENTAL),
      stage('write', 'sink', 'file', { path: 'out.csv', mode: 'append' }),
    ]);
    await job.run('delete from items where id = 2', "insert into items values (5, 'e', 5)");
    await job.expectRepaired();
    await job.load();
    expect(job.read('out.csv')).toBe('id,name,v\n1,a,1\n3,c,3\n4,,4\n5,e,5\n');
  });

  test('a pending dead letter explains its key, and keeps a repair from removing rows', async () => {
    const schema = { columns: { id: 'int', name: { type: 'string?', maxLength: 2 }, v: 'int' } };
    const job = await loaded(sqlite, [
      read(INCREMENTAL, { schema }),
      stage('renamed', 'transform', 'builtin.select', { rename: { id: 'item' } }),
      write({ primary_key: ['item'] }),
    ]);
    await job.run(
      "update items set name = 'too long', v = 5 where id = 1",
      "insert into items values (5, 'e', 6), (6, 'f', 7)",
    );
    await job.load();
    const letters = job.deadLetters();
    expect((await job.expectFound()).rejected).toBe(1);
    await job.run('delete from items where id = 2', 'delete from copy where item = 3');
    expect(await job.verify('--repair')).toMatchObject({
      code: 65,
      left_after_repair: 1,
      says: expect.stringMatching(/rejects/),
    });
    expect([await job.rows('select item, name from copy order by 1'), job.deadLetters()]).toEqual([
      '1,a 2,b 3,c 4, 5,e 6,f',
      letters,
    ]);
  });

  test('a dead letter that would now pass is left to its replay', async () => {
    const stages = (maxLength) => [
      read(INCREMENTAL, { schema: { columns: { id: 'int', name: { type: 'string?', maxLength }, v: 'int' } } }),
      write({ mode: 'append' }),
    ];
    const job = await loaded(sqlite, stages(1), { setup: ["update items set name = 'bb' where id = 2"] });
    job.define(stages(2));
    expect(await job.verify('--repair')).toMatchObject({ code: 0, status: 'equal', rejected: 1 });
    expect((await job.jdfHere(['dlq', 'replay', 'job.yaml'])).code).toBe(0);
    expect(await job.rows()).toBe('1,a 2,bb 3,c 4,');
  });

  test('the rows of other parameters and of other jobs are not removed', async () => {
    const stages = [read({ query: 'select * from items where v = :V' }), keyed];
    const days = await loaded(sqlite, stages, { args: ['-p', 'V=1'] });
    await days.load(['-p', 'V=2']);
    expect(await days.verify('-p', 'V=2')).toMatchObject({ code: 0, extra: 0, of_other_runs: 1 });
    await days.run("insert into copy values (8, 'x', 2)", "update copy set name = 'B' where id = 2");
    await days.expectFound({ extra: ['8'], different: ['2'] }, '-p', 'V=2');
    await days.expectRepaired('-p', 'V=2');
    expect(await days.rows()).toBe('1,a 2,b');

    const shared = await loaded(sqlite, [read({ query: 'select * from items where v = 1' }), keyed]);
    shared.define([read({ query: 'select * from items where v = 2' }), keyed], 'second');
    await shared.load([], 'second');
    expect(await shared.verify('--repair')).toMatchObject({ code: 0, extra: 0, of_other_runs: 1 });
    await shared.run("update copy set name = 'A' where id = 1");
    expect(await shared.verify('--repair')).toMatchObject({
      code: 65,
      different: 1,
      says: expect.stringMatching(/job second/),
    });
    expect(await shared.rows()).toBe('1,A 2,b');
  });

  test("a day's extra row is not this run's where another run had the same day", async () => {
    const stages = [read({ query: 'select id, name, :DAY as day from items where v = :V' }), keyed];
    const params = (day, v) => ['-p', `DAY=2024-06-0${day}`, '-p', `V=${v}`];
    const job = await loaded(sqlite, stages, { args: params(1, 1) });
    await job.load(params(2, 2));
    await job.run("insert into copy values (8, 'x', '2024-06-02')");
    await job.expectFound({ extra: ['8'] }, ...params(2, 2));
    await job.load(params(2, 3));
    expect(await job.verify('--repair', ...params(2, 2))).toMatchObject({ code: 0, of_other_runs: 3 });
    expect(await job.rows()).toBe('1,a 2,b 3,c 8,x');
  });

  test('many tables, one of them by name, and one that was dropped', async () => {
    const setup = ['create table more (id int primary key)', 'insert into more values (7)'];
    const job = await loaded(sqlite, [read({ tables: ['items', 'more'] }), write({ table: '{table}_copy' })], {
      setup,
    });
    await job.run('drop table more_copy');
    expect((await job.verify()).targets.map(({ status }) => status)).toEqual(['equal', 'different']);
    await job.expectFound({}, '--table', 'items');
    expect(await job.verify('--table', 'mor')).toMatchObject({ code: 78, errors: [{ hint: 'did you mean "more"?' }] });
    await job.expectRepaired('--table', 'more');
    expect(await job.rows('select id from more_copy')).toBe('7');
  });

  test('the text names keys and columns, and hides sensitive values', async () => {
    const schema = { columns: { id: 'int', name: { type: 'string?', sensitive: true }, v: 'int' } };
    const job = await loaded(sqlite, [read({ table: 'items' }, { schema }), { ...keyed, allow_sensitive: ['name'] }]);
    await job.run(...TAMPER, 'update copy set v = 7 where id = 2');
    const { code, stdout } = await job.jdfHere(['verify', 'job.yaml']);
    expect([
      code,
      ...stdout
        .replace(/\(.*\)/, '()')
        .trimEnd()
        .split('\n'),
    ]).toEqual([
      65,
      'write (): 1 missing, 1 extra, 1 different',
      '  missing    id=1',
      '  extra      id=9',
      '  different  id=2: name is ***, not ***; v is 7, not 2',
    ]);
  });
});
