import { expect, test } from 'vitest';
import { createTable, fillEdges, valuesIn } from '../jdbc/edges/tables.ts';
import { mirror } from './mirror.ts';

export const ITEMS =
  "create table items (id int primary key, name varchar(20)); insert into items values (1, 'a'), (2, 'b'), (3, 'c')";
export const ALL_ITEMS = 'select * from items order by id';

export function mirrorCase(server) {
  test('tables are copied, and then follow inserts, updates, key changes, deletes and truncates', async () => {
    const job = await mirror(
      server,
      `${ITEMS}; create table pairs (a varchar(9), b int, v int not null, primary key (b, a)); insert into pairs values ('x', 1, 1)`,
    );
    expect((await job.catchUp()).stages.read.rowsOut).toBe(4);
    await job.source.run(
      `insert into items values (4, 'd'); update items set name = null where id = 1; update items set id = 20 where id = 2;
       delete from items where id = 3; insert into pairs values ('y', 2, 2); truncate table pairs; insert into pairs values ('z', 3, 3)`,
    );
    await job.source.run('begin; delete from items; rollback');
    const { tables } = await job.catchUp();
    expect([tables.items.stages.read.rowsOut, tables.pairs.stages.read.rowsOut]).toEqual([5, 3]);
    expect(await job.expectSame(ALL_ITEMS)).toHaveLength(3);
    expect(await job.expectSame('select * from pairs')).toEqual([['z', '3', '3']]);
    expect((await job.catchUp()).stages.read.rowsOut).toBe(0);
  });
}

export function edgeCase(server, edges) {
  test('every value of every type reaches a mirror, by the snapshot and by the log', { timeout: 180_000 }, async () => {
    const tables = ['edges', 'later', 'fresh'];
    const job = await mirror(server, 'select 1', { read: { tables }, job: { timezone: 'Asia/Kathmandu' } });
    await fillEdges(job.source, edges);
    await job.target.run(edges.setup);
    for (const table of ['later', 'fresh']) await createTable(job.source, edges, table);
    for (const table of ['edges', 'later']) await createTable(job.target, edges, table);
    await job.catchUp();
    // A table that jdf makes holds its text as Unicode, and refuses bytes that have no character there.
    const odd = edges.columns.flatMap(([type], index) =>
      /ascii|cp1250|sjis|cp932/.test(type) ? [` and c${index} is null`] : [],
    );
    await job.source.run(
      `${edges.before ?? ''} insert into later select * from edges; insert into fresh select * from edges where true${odd.join('')}`,
    );
    await job.catchUp();
    await job.expectSame('select id from fresh order by id');
    for (const table of ['edges', 'later'])
      expect(await valuesIn(job.target, edges, table), table).toEqual(await valuesIn(job.source, edges, table));
  });
}

/** What both sources do alike. `server.full` makes a table's log hold whole rows. */
export function commonCases(server) {
  test('soft deletes, metadata and an operator work on a change stream', async () => {
    const shout = {
      id: 'shout',
      type: 'transform',
      operator: 'builtin.derive',
      inputs: ['read'],
      options: { columns: { name: 'upper(name)' } },
    };
    const job = await mirror(server, ITEMS, {
      read: { metadata: ['table', 'operation'] },
      between: [shout],
      write: { deleted_at: 'gone' },
    });
    await job.catchUp();
    await job.source.run("update items set name = 'z' where id < 3; delete from items where id = 2");
    await job.catchUp();
    expect(
      await job.target.run(
        'select id, name, _table, _operation, count(gone) from items group by 1, 2, 3, 4 order by id',
      ),
    ).toEqual([
      ['1', 'Z', 'items', 'update', '0'],
      ['2', 'Z', 'items', 'update', '1'],
      ['3', 'C', 'items', 'snapshot', '0'],
    ]);
  });

  test('plain rows hold each change once, in the order of their positions', async () => {
    const sink = { connector: 'file', options: { path: 'log.jsonl', mode: 'append' } };
    const job = await mirror(server, `${ITEMS}; ${server.full('items')}`, { read: { output: 'rows' }, sink });
    await job.catchUp();
    await job.source.run(
      "update items set name = 'x' where id = 1; update items set id = 9 where id = 2; delete from items where id = 3; truncate table items",
    );
    await job.catchUp();
    const rows = job
      .read('log.jsonl')
      .trim()
      .split('\n')
      .map((line) => JSON.parse(line));
    const told = rows.map((row) => `${row._operation} ${row.id} ${row.name}`);
    expect(told.slice(0, 3).toSorted()).toEqual(['snapshot 1 a', 'snapshot 2 b', 'snapshot 3 c']);
    expect(told.slice(3)).toEqual(['update 1 x', 'delete 2 b', 'insert 9 b', 'delete 3 c', 'truncate null null']);
    const positions = rows.slice(2).map((row) => row._position);
    expect([...new Set(positions)].toSorted()).toEqual(positions);
    expect(rows.map((row) => row._committed_at && Math.abs(Date.parse(row._committed_at) - Date.now()) < 36e5)).toEqual(
      [...Array(3).fill(null), ...Array(5).fill(true)],
    );
  });

  test('a running job takes up added columns, and copies a table again only where old rows got a value', async () => {
    const job = await mirror(server, ITEMS, { write: { on_schema_change: 'add_columns' } });
    const running = job.follow();
    await running.same(ALL_ITEMS);
    await job.source.run(
      "update items set name = 'old' where id = 2; alter table items add note varchar(9); insert into items values (4, 'd', 'new')",
    );
    await running.same(ALL_ITEMS);
    await job.source.run(
      'delete from items where id = 1; alter table items add stock int default 7; update items set stock = 8 where id = 4',
    );
    await running.same(ALL_ITEMS);
    expect((await running.stop()).log.match(/.*copied again/g)).toEqual([
      'table items has values in its new column "stock", so it is copied again',
    ]);
  });

  test('a table that is added later, or made anew, is copied', async () => {
    const job = await mirror(server, ITEMS);
    await job.catchUp();
    await job.source.run(
      "create table more (id int primary key); insert into more values (5); drop table items; create table items (id int primary key, name varchar(20)); insert into items values (7, 'g')",
    );
    await job.catchUp();
    expect(await job.expectSame(ALL_ITEMS)).toHaveLength(1);
    await job.expectSame('select * from more');
  });

  test('a transaction of many chunks is published whole, and the commit table stays small', async () => {
    const job = await mirror(server, `${ITEMS}; create table wide (id int primary key, text text)`, {
      job: { checkpoint_interval: '10ms' },
    });
    const running = job.follow();
    await running.same(ALL_ITEMS);
    await job.source.run(
      "insert into wide with recursive n (i) as (select 0 union all select i + 1 from n where i < 99) select a.i * 100 + b.i, repeat('x', 300) from n a, n b",
    );
    const seen = new Set(['0']);
    await running.reaches(async () =>
      seen.add((await running.look('select count(*) from wide')).inTarget[0][0]).has('10000'),
    );
    expect([...seen]).toEqual(['0', '10000']);
    for (let round = 0; round < 22; round++) {
      await job.source.run(`update items set name = '${round}'`);
      await running.same(ALL_ITEMS);
    }
    expect(await job.target.run("select count(*) from jdf_commits where stage like '%items%'")).toEqual([['20']]);
  });

  test('a lost connection is taken up where it was', async () => {
    const job = await mirror(server, ITEMS);
    const running = job.follow();
    await running.same(ALL_ITEMS);
    await job.source.run('delete from items where id = 1');
    await running.same(ALL_ITEMS);
    await server.disconnectReader(job.source);
    await job.source.run('delete from items where id = 2');
    await running.same(ALL_ITEMS);
    expect((await running.stop()).stages.read).toMatchObject({ rowsOut: 5 });
  });

  test('a crash of the server loses no change, and repeats none', async () => {
    const job = await mirror(server, ITEMS);
    await job.catchUp();
    await job.source.run('delete from items where id = 1');
    await server.fixture.service.restart();
    await job.source.run('delete from items where id = 2');
    expect((await job.catchUp()).stages.read.rowsOut).toBe(2);
    expect(await job.expectSame(ALL_ITEMS)).toHaveLength(1);
  });

  test('`state set` moves the position, and copies nothing', async () => {
    const job = await mirror(server, ITEMS);
    await job.catchUp();
    await job.source.run("insert into items values (4, 'skipped')");
    const place = await server.endOfLog(job.source);
    await job.source.run("insert into items values (5, 'read')");
    expect(await job.jdfHere(['state', 'set', 'job.yaml', place])).toMatchObject({ code: 0 });
    expect((await job.catchUp()).stages.read.rowsOut).toBe(1);
    expect((await job.target.run('select id from items order by id')).flat()).toEqual(['1', '2', '3', '5']);
  });
}

/** These meet nothing that differs between databases, so one of them is enough. */
export function sharedCodeCases(server) {
  test('an added column stops a sink that may not add it, and nothing is lost', async () => {
    const job = await mirror(server, ITEMS);
    job.change({ write: { on_schema_change: 'fail' } });
    await job.catchUp();
    await job.source.run(
      "delete from items where id = 1; alter table items add note varchar(9); update items set note = 'n'",
    );
    expect(await job.tryToCatchUp()).toMatchObject({
      exitCode: 78,
      error: { hint: expect.stringContaining('evolve') },
    });
    job.change({ write: { on_schema_change: 'evolve' } });
    await job.catchUp();
    await job.expectSame(ALL_ITEMS);
  });

  test('a contract checks upserts, lets deletes by, and drops what it lacks', async () => {
    const schema = { columns: { id: 'int64', name: { type: 'string', maxLength: 1 } } };
    const job = await mirror(server, `${ITEMS}; alter table items add spare int`, { schema });
    expect((await job.catchUp()).log).toContain('"spare"');
    await job.source.run(
      "delete from items where id = 1; update items set name = 'long' where id = 2; update items set name = 'x' where id = 3",
    );
    expect(await job.tryToCatchUp()).toMatchObject({
      exitCode: 65,
      error: { message: expect.stringMatching(/row of items with id = 2 .*column "name"/) },
    });
    job.edit({ job: { rejects: { changes: 'skip' } } });
    await job.catchUp();
    expect(await job.target.run(ALL_ITEMS)).toEqual([
      ['2', 'b'],
      ['3', 'x'],
    ]);
    expect(job.deadLetters()).toMatchObject([{ column: 'name' }]);

    job.edit({ job: { rejects: { changes: 'stop' } } });
    await job.source.run("update items set name = 'long' where id = 3");
    expect((await job.tryToCatchUp()).error.hint).toContain('--reload');
    await job.source.run("update items set name = 'y'");
    expect(await job.submit(['--reload', '--until-idle'], { here: true })).toMatchObject({ code: 0 });
    await job.catchUp();
    await job.expectSame('select id, name from items order by id');
  });

  test.each([
    ['merge', ['1', '2', '3', '4', '99']],
    ['replace', ['1', '2', '3', '4']],
    ['none', ['4', '99']],
  ])('snapshot: %s', async (snapshot, ids) => {
    const job = await mirror(server, ITEMS, { read: { snapshot } });
    await job.target.run(
      "create table items (id int primary key, name varchar(20)); insert into items values (99, 'z')",
    );
    await job.catchUp();
    await job.source.run("insert into items values (4, 'd')");
    await job.catchUp();
    expect((await job.target.run('select id from items order by id')).flat()).toEqual(ids);
  });
}

export function failedTableCases(server) {
  const OTHERS = 'create table first (id int primary key, n int); create table last (id int primary key, n int)';
  const change = (id) =>
    `insert into first values (${id}, 1); insert into last values (${id}, 1); insert into items values (${id}, 'bad')`;

  async function expectOthersGoOn(job, table, exitCode, cause) {
    const result = await job.tryToCatchUp();
    expect(result).toMatchObject({ exitCode, tables: { [table]: { exitCode }, last: { exitCode: 0 } } });
    expect(result.error.message).toMatch(cause);
    for (const other of ['first', 'last']) await job.expectSame(`select * from ${other} order by id`);
  }

  test('a table with no key leaves the others alone, and is copied once it has one', async () => {
    const job = await mirror(server, `${ITEMS}; ${OTHERS}; create table loose (n int not null)`);
    for (const id of [10, 11]) {
      await job.source.run(`${change(id)}; insert into loose values (${id})`);
      await expectOthersGoOn(job, 'loose', 78, /^1 of 4 tables failed; loose: .*no primary key/);
    }
    await job.source.run('alter table loose add primary key (n)');
    await job.catchUp();
    expect(await job.expectSame('select * from loose order by n')).toHaveLength(2);
  });

  test.each([
    ['refuses a commit', "add constraint good check (name <> 'bad')", 'drop constraint good', 65],
    ['does not fit', 'add more int not null default 0; alter table items alter more drop default', 'drop more', 78],
  ])('a target that %s leaves the others alone, and misses no change', async (_, damage, remedy, exitCode) => {
    const job = await mirror(server, `${ITEMS}; ${OTHERS}`, { write: { on_schema_change: 'fail' } });
    await job.catchUp();
    await job.target.run(`alter table items ${damage}`);
    for (const id of [10, 11]) {
      await job.source.run(`${change(id)}; delete from items where id = ${id - 9}`);
      await expectOthersGoOn(job, 'items', exitCode, /^1 of 3 tables failed; items: /);
    }
    await job.target.run(`alter table items ${remedy}`);
    await job.catchUp();
    expect(await job.expectSame(ALL_ITEMS)).toHaveLength(3);
  });
}
