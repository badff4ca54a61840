import { cpSync, rmSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import { createShop, read, toFile, toTable } from '../dlq/shop.js';

const INCREMENTAL = { table: 'events', incremental: { cursor: 'id' } };
const source = (options = INCREMENTAL, id = 'read') =>
  read({ id, connector: 'jdbc', connection: 'source', schema: undefined, options });
const table = (options = {}, id = 'store') => ({
  ...toTable({ mode: 'append', ...options }, ['read'], id),
  connection: 'target',
});
const file = (options = {}) => toFile(options, ['read']);

/** A job over a table of events. `TARGET` and `SOURCE` in a run's `env` name other database files. */
function withEvents(stages, count = 3) {
  const shop = createShop(stages, {
    'conf/base.yaml': {
      connections: {
        source: { connector: 'jdbc', url: '${env:SOURCE}' },
        target: { connector: 'jdbc', url: '${env:TARGET}' },
      },
    },
  });
  const envOf = ({ SOURCE = 'source.db', TARGET = 'dev.db', ...rest } = {}) => ({
    SOURCE: `sqlite:${SOURCE}`,
    TARGET: `sqlite:${TARGET}`,
    ...rest,
  });
  const project = {
    ...shop,
    add(...ids) {
      shop.sql('create table if not exists events (id integer primary key)', 'source.db');
      shop.sql(`insert into events values ${ids.map((id) => `(${id})`)}`, 'source.db');
    },
    ids: (name = 'orders', database = 'dev.db') => shop.sql(`select id from ${name} order by id`, database).flat(),
    lines: (name = 'out.csv') => shop.read(name).split('\n').slice(1, -1).map(Number),
    go: (code = 0, { env, params = {}, ...options } = {}) => shop.run(params, code, { env: envOf(env), ...options }),
    command: (args, code = 0) => shop.json(args, code, { env: envOf() }),
    async killAt(step, args = []) {
      const killed = await shop.jdf(['submit', 'job.yaml', ...args], { env: envOf({ JDF_CRASH_AT: step }) });
      expect(killed.signal, killed.stderr).toBe('SIGKILL');
    },
    loseState: () => rmSync(shop.path('.jdf'), { recursive: true }),
    /** Gives the function that puts the copy back. */
    backUp(name) {
      const copy = shop.path(`${name}.copy`);
      cpSync(shop.path(name), copy, { recursive: true });
      return () => {
        rmSync(shop.path(name), { recursive: true });
        cpSync(copy, shop.path(name), { recursive: true });
      };
    },
  };
  project.add(...Array.from({ length: count }, (_, index) => index + 1));
  return project;
}

describe('a database target', () => {
  test('that is another one gets every row, and each goes on from its own position', async () => {
    const job = withEvents([source(), table()]);
    await job.go();
    job.add(4);
    const { warnings } = await job.go(0, { env: { TARGET: 'prod.db' } });
    expect(warnings.join()).toMatch(/table orders .* not the target .* loaded from the start/);
    job.add(5);
    expect((await job.go()).stages.read.rowsIn).toBe(2);
    await job.go(0, { env: { TARGET: 'prod.db' } });
    expect([job.ids(), job.ids('orders', 'prod.db')]).toEqual([
      [1, 2, 3, 4, 5],
      [1, 2, 3, 4, 5],
    ]);
  });

  test.for(['drop table orders', 'delete from orders'])('is loaded again after "%s"', async (statement) => {
    const job = withEvents([source(), table()]);
    await job.go();
    job.sql(statement, 'dev.db');
    job.add(4);
    await job.go();
    await job.go();
    expect(job.ids()).toEqual([1, 2, 3, 4]);
  });

  test.for([
    ['drop table orders', 'append'],
    ['delete from orders', 'upsert'],
  ])('that collects several tables gets them all again after "%s"', async ([statement, mode]) => {
    const job = withEvents([source({ tables: ['*'], incremental: { cursor: 'id' } }), table({ mode })]);
    job.sql('create table later (id integer primary key)', 'source.db');
    job.sql('insert into later values (9)', 'source.db');
    await job.go();
    job.sql(statement, 'dev.db');
    await job.go();
    await job.go();
    expect(job.ids()).toEqual([1, 2, 3, 9]);
  });

  test.for([
    ['append', 78],
    ['upsert', 0],
  ])('gets no row of a full refresh a second time by %s', async ([mode, code]) => {
    const job = withEvents([source(), table({ mode })]);
    await job.go();
    job.add(4);
    job.setJob([source({ table: 'events' }), table({ mode: 'replace' })]);
    await job.go();
    job.setJob([source(), table({ mode })]);
    await job.go(code);
    expect(job.ids()).toEqual([1, 2, 3, 4]);
  });

  test('is loaded again where a backfill was the first to find it empty', async () => {
    const query = "select id from events where '2024-06-0' || id <= :DAY";
    const job = withEvents([
      source({ query, incremental: { cursor: 'id' } }),
      table({ mode: 'upsert', primary_key: ['id'] }),
    ]);
    const today = { params: { DAY: '2024-06-03' } };
    await job.go(0, today);
    job.sql('delete from orders', 'dev.db');
    await job.command(['backfill', 'job.yaml', '--param-range', 'DAY=2024-06-01..2024-06-01']);
    await job.go(0, today);
    expect(job.ids()).toEqual([1, 2, 3]);
  });

  test('gives the position back to a state that is lost, old, or in another store', async () => {
    const job = withEvents([source(), table()]);
    await job.go();
    const restore = job.backUp('.jdf');
    const moves = [restore, job.loseState, () => undefined];
    for (const [index, move] of moves.entries()) {
      job.add(10 + 2 * index);
      await job.go();
      move();
      job.add(11 + 2 * index);
      const { stages } = await job.go(0, { env: index === 2 ? { JDF_HOME: job.path('other') } : {} });
      expect(stages.read.rowsIn).toBe(1);
    }
    expect(job.ids()).toEqual([1, 2, 3, 10, 11, 12, 13, 14, 15]);
  });

  test('that was restored from a backup gets the rows since then', async () => {
    const job = withEvents([source(), table()]);
    await job.go();
    const restore = job.backUp('dev.db');
    job.add(4);
    await job.go();
    restore();
    expect((await job.go()).warnings.join()).toContain('is behind the state');
    expect(job.ids()).toEqual([1, 2, 3, 4]);
  });

  test('keeps its position when the stages are given other ids', async () => {
    const job = withEvents([source(), table()]);
    await job.go();
    job.setJob([source(INCREMENTAL, 'events'), { ...table(), inputs: ['events'] }]);
    job.add(4);
    await job.go();
    job.setJob([source(INCREMENTAL, 'events'), { ...table({}, 'keep'), inputs: ['events'] }]);
    job.add(5);
    await job.go();
    expect(job.ids()).toEqual([1, 2, 3, 4, 5]);
  });

  test('that a job of another name has loaded is not appended to again', async () => {
    const job = withEvents([source(), table()]);
    await job.go();
    job.setJob([source(), table()], { name: 'renamed' });
    expect((await job.go(78)).error.message).toContain('already has some of these rows');
    expect(job.ids()).toEqual([1, 2, 3]);
  });

  test('keeps rows from elsewhere, through a first load and a reload', async () => {
    const job = withEvents([source(), table({ mode: 'upsert' })]);
    job.sql('create table orders (id integer primary key)', 'dev.db');
    job.sql('insert into orders values (99)', 'dev.db');
    await job.go();
    expect((await job.go(0, { reload: true })).stages.read.rowsIn).toBe(3);
    expect(job.ids()).toEqual([1, 2, 3, 99]);
  });

  test.for(['append', 'upsert'])('ends equal to its source after --reload, in mode %s', async (mode) => {
    const job = withEvents([source(), table({ mode })]);
    await job.go();
    job.sql('delete from events where id = 2', 'source.db');
    await job.killAt('drained', ['--reload']);
    expect(job.ids()).toEqual([1, 2, 3]);
    await job.go();
    job.add(4);
    await job.go();
    expect(job.ids()).toEqual([1, 3, 4]);
  });
});

describe('a position of version 0.1.0', () => {
  function removeRecords(job) {
    job.sql('update jdf_watermarks set history = null', '.jdf/state.db');
    job.sql("delete from jdf_commits where stage = ''", 'dev.db');
    job.sql("update jdf_commits set receipt = json_remove(receipt, '$.target')", 'dev.db');
  }

  test('gives way where one of two targets was emptied', async () => {
    const upsert = (name) => table({ table: name, mode: 'upsert' }, name);
    const job = withEvents([source(), upsert('orders'), upsert('copies')]);
    await job.go();
    removeRecords(job);
    job.sql('delete from orders', 'dev.db');
    await job.go();
    expect(job.ids()).toEqual([1, 2, 3]);
  });

  test('gives way where the target was dropped after a decision', async () => {
    const job = withEvents([source(), table()]);
    await job.go();
    job.add(4);
    await job.killAt('decided');
    removeRecords(job);
    const older = "json_remove(decision, '$.sources[0].history', '$.sinks[0].entry')";
    job.sql(`update jdf_runs set decision = ${older} where status = 'publishing'`, '.jdf/state.db');
    job.sql('drop table orders', 'dev.db');
    await job.go();
    expect(job.ids()).toEqual([1, 2, 3, 4]);
  });
});

describe('a file target', () => {
  test('that is deleted or has another path gets every row', async () => {
    const job = withEvents([source(), file()]);
    await job.go();
    rmSync(job.path('out.csv'));
    job.add(4);
    await job.go();
    job.setJob([source(), file({ path: 'other.csv' })]);
    await job.go();
    expect([job.lines(), job.lines('other.csv')]).toEqual([
      [1, 2, 3, 4],
      [1, 2, 3, 4],
    ]);
  });

  test('that collects several tables gets them all again', async () => {
    const job = withEvents([source({ tables: ['*'], incremental: { cursor: 'id' } }), file()]);
    job.sql('create table later as select 9 id', 'source.db');
    await job.go();
    rmSync(job.path('out.csv'));
    job.add(4, 5);
    await job.go();
    await job.go();
    expect(job.lines().toSorted()).toEqual([1, 2, 3, 4, 5, 9]);
  });

  test('that is named for the day gets only the new rows', async () => {
    const job = withEvents([source(), file({ path: 'out/${DAY:YYYYMMDD}.csv' })]);
    await job.go(0, { params: { DAY: '2024-06-01' } });
    job.add(4);
    await job.go(0, { params: { DAY: '2024-06-02' } });
    expect(job.lines('out/20240602.csv')).toEqual([4]);
    rmSync(job.path('out'), { recursive: true });
    job.add(5);
    await job.go(0, { params: { DAY: '2024-06-02' } });
    expect(job.lines('out/20240602.csv')).toEqual([5]);
  });

  test.for(['lost', 'old'])('stops a run whose state is %s, and the hint leads to the right rows', async (how) => {
    const job = withEvents([source(), file()]);
    await job.go();
    const restore = job.backUp('.jdf');
    job.add(4);
    await job.go();
    (how === 'old' ? restore : job.loseState)();
    job.add(5);
    expect((await job.go(78)).error.hint).toContain("remove this job's rows");
    expect(job.lines()).toEqual([1, 2, 3, 4]);
    rmSync(job.path('out.csv'));
    await job.go();
    expect(job.lines()).toEqual([1, 2, 3, 4, 5]);
  });

  test('that a person has shortened stops the run until it is accepted', async () => {
    const job = withEvents([source(), file()]);
    await job.go();
    job.write('out.csv', 'id\n3\n');
    job.add(4);
    expect((await job.go(78)).error.hint).toContain('jdf state accept');
    await job.command(['state', 'accept', 'job.yaml']);
    await job.go();
    expect(job.lines()).toEqual([3, 4]);
  });
});

describe('several targets', () => {
  test('a dropped one is loaded again beside an upsert, and stops the run beside an append', async () => {
    const job = withEvents([source(), table({ mode: 'upsert' }), table({ table: 'log' }, 'log')]);
    await job.go();
    job.sql('drop table log', 'dev.db');
    await job.go();
    job.sql('drop table orders', 'dev.db');
    expect((await job.go(78)).error.hint).toContain('--reload');
    await job.go(0, { reload: true });
    expect([job.ids(), job.ids('log')]).toEqual([
      [1, 2, 3],
      [1, 2, 3],
    ]);
  });

  test.for([
    ['whole', { table: 'events' }],
    ['incremental', INCREMENTAL],
  ])('the first is not repeated after a %s read was abandoned for the second', async ([, options]) => {
    const job = withEvents([source(options), table(), table({ table: 'second' }, 'second')]);
    job.sql('create table second (id integer check (id <> 2))', 'dev.db');
    const { runId } = await job.go(65);
    await job.command(['runs', 'abandon', runId]);
    job.sql('drop table second', 'dev.db');
    await job.go();
    expect([job.ids(), job.ids('second')]).toEqual([
      [1, 2, 3],
      [1, 2, 3],
    ]);
  });
});

describe('a source', () => {
  test('at another address stops the run, until the position is accepted or all is reloaded', async () => {
    const job = withEvents([source(), table()]);
    await job.go();
    cpSync(job.path('source.db'), job.path('moved.db'));
    job.sql('insert into events values (7)', 'moved.db');
    const moved = { env: { SOURCE: 'moved.db' } };
    await job.go(78, moved);
    await job.command(['state', 'accept', 'job.yaml']);
    await job.go(0, moved);
    expect(job.ids()).toEqual([1, 2, 3, 7]);
    await job.go(78);
    await job.go(0, { reload: true });
    expect(job.ids()).toEqual([1, 2, 3]);
  });

  test('that deletes its files stops the run once the target is dropped', async () => {
    const inbox = read({ schema: { columns: { id: 'int' } }, options: { path: 'box/*.csv', after: 'delete' } });
    const job = withEvents([inbox, table()]);
    job.write('box/1.csv', 'id\n1\n');
    await job.go();
    job.sql('drop table orders', 'dev.db');
    job.write('box/2.csv', 'id\n2\n');
    expect((await job.go(78)).error.message).toContain("was dropped, and what earlier runs read can't be read again");
    await job.command(['state', 'accept', 'job.yaml']);
    await job.go();
    expect(job.ids()).toEqual([2]);
  });

  test('that archives its files loads them again for a target that was emptied when the state was lost', async () => {
    const inbox = read({ schema: { columns: { id: 'int' } }, options: { path: 'box/*.csv', after: 'archive' } });
    const job = withEvents([inbox, table()]);
    job.write('box/1.csv', 'id\n1\n');
    await job.go();
    job.sql('delete from orders', 'dev.db');
    job.loseState();
    job.write('box/2.csv', 'id\n2\n');
    await job.go();
    expect(job.ids()).toEqual([1, 2]);
  });

  test('whose old files are gone stops the run that would load a dropped target without them', async () => {
    const files = read({ schema: { columns: { id: 'int' } }, options: { path: 'box/*.csv', incremental: true } });
    const job = withEvents([files, table()]);
    job.write('box/1.csv', 'id\n1\n');
    job.write('box/2.csv', 'id\n2\n');
    await job.go();
    rmSync(job.path('box/1.csv'));
    job.sql('drop table orders', 'dev.db');
    await job.go(1);
    expect((await job.go(1)).error.message).toContain('box/1.csv was loaded before and is gone');
    job.write('box/1.csv', 'id\n1\n');
    await job.go();
    expect(job.ids()).toEqual([1, 2]);
  });
});

describe('an unfinished run', () => {
  const WHOLE = [source({ table: 'events' }), table({ mode: 'replace' })];

  test('starts again on another database', async () => {
    const job = withEvents(WHOLE);
    await job.killAt('drained');
    job.sql('create table events (id integer primary key)', 'other.db');
    job.sql('insert into events values (7)', 'other.db');
    expect((await job.go(0, { env: { SOURCE: 'other.db' } })).resumed).toBe(false);
    expect(job.ids()).toEqual([7]);
  });

  test('that has decided is finished only where it was meant to be', async () => {
    const job = withEvents(WHOLE);
    await job.killAt('decided');
    const { error } = await job.go(78, { env: { TARGET: 'prod.db' } });
    expect(error.message).toMatch(/dev\.db.*prod\.db|another place/);
    expect(job.exists('prod.db')).toBe(false);
    await job.go();
    expect(job.ids()).toEqual([1, 2, 3]);
  });

  test.for([
    ['a whole read', 'decided', WHOLE],
    ['a whole read', 'drained', WHOLE],
    ['an incremental read', 'decided', [source(), table()]],
    ['an incremental read', 'published', [source(), table()]],
  ])('of %s, killed once %s, is followed by the rows that came since', async ([, step, stages]) => {
    const job = withEvents(stages);
    await job.killAt(step);
    job.add(4);
    await job.go();
    expect(job.ids()).toEqual([1, 2, 3, 4]);
  });

  test('that stamps its rows is not appended again by the retry that finishes it', async () => {
    const stamp = { id: 'stamp', type: 'transform', operator: 'builtin.derive', inputs: ['read'] };
    const stages = [source({ table: 'events' }), { ...stamp, options: { columns: { at: 'now()' } } }];
    const job = withEvents([...stages, { ...table(), inputs: ['stamp'] }]);
    await job.killAt('decided');
    await job.go();
    expect(job.ids()).toEqual([1, 2, 3]);
  });

  test('whose target was dropped after the decision gives way to a load from the start', async () => {
    const job = withEvents([source(), table()]);
    await job.go();
    job.add(4);
    await job.killAt('decided');
    job.sql('drop table orders', 'dev.db');
    await job.go();
    expect(job.ids()).toEqual([1, 2, 3, 4]);
  });
});

describe('an append of a whole input', () => {
  const DAILY = source({ query: 'select id from events where :DAY is not null' });

  test('is refused for the same rows, in any order and with no state, and taken for others', async () => {
    const job = withEvents([source({ query: 'select id from events' }), table()]);
    await job.go();
    job.loseState();
    job.setJob([source({ query: 'select id from events order by id desc' }), table()]);
    expect((await job.go(78)).error.hint).toContain('--append-again');
    await job.go(0, { reload: true });
    expect(job.ids()).toEqual([1, 2, 3]);
    await job.command(['submit', 'job.yaml', '--append-again']);
    job.sql('update events set id = id + 10', 'source.db');
    await job.go();
    expect(job.ids()).toEqual([1, 1, 2, 2, 3, 3, 11, 12, 13]);
  });

  test('is not finished where another copy of the project has appended it since the decision', async () => {
    const job = withEvents([source({ table: 'events' }), table()]);
    await job.killAt('decided');
    const restore = job.backUp('.jdf');
    job.loseState();
    await job.go();
    restore();
    await job.go(78);
    expect(job.ids()).toEqual([1, 2, 3]);
  });

  test('takes the place of its only earlier load under --reload, and never of several', async () => {
    const job = withEvents([source({ table: 'events' }), table()]);
    await job.go();
    job.add(4);
    await job.go(0, { reload: true });
    expect(job.ids()).toEqual([1, 2, 3, 4]);
    job.sql('update events set id = id + 10', 'source.db');
    await job.go();
    job.add(15);
    await job.go(78, { reload: true });
    expect(job.ids()).toEqual([1, 2, 3, 4, 11, 12, 13, 14]);
  });

  test('that the sink chose for a keyless table stops once the table has grown, until a mode is named', async () => {
    const job = withEvents([source({ table: 'plain' }), table({ mode: undefined })]);
    job.sql('create table plain as select id from events', 'source.db');
    await job.go();
    job.sql('insert into plain values (4)', 'source.db');
    expect((await job.go(78)).error.hint).toContain('set mode: replace');
    job.setJob([source({ table: 'plain' }), table({ mode: 'replace' })]);
    await job.go();
    expect(job.ids()).toEqual([1, 2, 3, 4]);
  });

  test('is refused for the same parameters, until the target is emptied or the sink allows it', async () => {
    const job = withEvents([DAILY, table()], 1);
    const day = { params: { DAY: '2024-06-01' } };
    await job.go(0, day);
    job.add(2);
    await job.go(78, day);
    job.sql('delete from orders', 'dev.db');
    await job.go(0, day);
    job.setJob([DAILY, table({ allow_repeat: true })]);
    await job.go(0, day);
    expect(job.ids()).toEqual([1, 1, 2, 2]);
  });

  test('is skipped by a backfill, also by one that was killed before the day was submitted', async () => {
    const days = source({ query: "select id from events where '2024-06-0' || id = :DAY" });
    const job = withEvents([days, table()]);
    const backfill = ['backfill', 'job.yaml', '--param-range', 'DAY=2024-06-01..2024-06-03'];
    const env = { SOURCE: 'sqlite:source.db', TARGET: 'sqlite:dev.db' };
    await job.go(0, { params: { DAY: '2024-06-03' } });
    await job.jdf(backfill, { env: { ...env, JDF_CRASH_AT: 'drained:2' } });
    await job.go(0, { params: { DAY: '2024-06-02' } });
    const { code, stderr } = await job.jdfHere(backfill, { env });
    expect([code, job.ids()]).toEqual([0, [1, 2, 3]]);
    expect(stderr).toContain('3 skipped');
  });

  test('is refused for the files of an archive under --fresh', async () => {
    const inbox = read({ schema: { columns: { id: 'int' } }, options: { path: 'box/*.csv', after: 'archive' } });
    const job = withEvents([inbox, table()]);
    for (const id of [1, 2]) {
      job.write(`box/${id}.csv`, `id\n${id}\n`);
      await job.go();
    }
    await job.go(78, { fresh: true });
    expect(job.ids()).toEqual([1, 2]);
  });
});
