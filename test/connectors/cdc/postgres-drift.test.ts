import { writeFileSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import { lacksPostgres } from '../../services/postgres.ts';
import { until } from '../../support/in-process.ts';
import { ALL_ITEMS, ITEMS } from './common.ts';
import {
  TO_FILE,
  copiedAgain,
  ddlCase,
  firstStartCase,
  followHint,
  lockCases,
  positionCases,
  restoreCase,
  rowsIn,
  sharedDriftCases,
  silenceCase,
} from './drift.ts';
import { mirror } from './mirror.ts';
import { usePostgresLog } from './servers.ts';

const PARTED = `create table $ (id int primary key, a text, b int) partition by range (id);
  create table $_low partition of $ for values from (0) to (10); create table $_high partition of $ for values from (10) to (20);
  insert into $ values (1, 'x', 1), (11, 'y', 2)`;
const NEW_PART = 'create table $_new partition of $ for values from (20) to (30); insert into $ values (21)';
const typed = (type, column, value) =>
  `create type $_type as ${type}; create table $ (id int primary key, a ${column}, b int); insert into $ values (1, '${value}')`;
const GENERATED =
  "create table $ (id int primary key, a text, b int generated always as (length(a)) stored); insert into $ values (1, 'x')";

describe.skipIf(lacksPostgres())('postgres_cdc between runs', () => {
  const server = usePostgresLog();
  restoreCase(server);

  test('the job goes on where a standby was promoted', async () => {
    const { service } = server.fixture;
    const job = await mirror(server, ITEMS);
    await job.catchUp();
    await job.source.run('delete from items where id = 1');
    await service.restart(() => writeFileSync(service.server.path('data/standby.signal'), ''));
    await job.source.run('select pg_promote()');
    await job.source.run('delete from items where id = 2');
    expect((await job.catchUp()).stages.read.rowsOut).toBe(2);
    expect(await job.expectSame(ALL_ITEMS)).toHaveLength(1);
  });

  ddlCase(server, {
    hidden: {
      rewritten: 'alter table $ alter b type int using b * 100',
      there_and_back: 'alter table $ alter a type char(1) using left(a, 1); alter table $ alter a type varchar(9)',
      added_again: 'alter table $ drop b; alter table $ add b int',
      exchanged:
        'alter table $ add c int; alter table $ rename b to d; alter table $ rename c to b; alter table $ drop d',
      renamed_back: 'alter table $ rename b to c; update $ set c = 5; alter table $ rename c to b',
      filled: 'alter table $ add c float8 default random(); alter table $ alter c drop default',
      swapped:
        'create table $_new (like $ including all); insert into $_new values (9); alter table $ rename to $_old; alter table $_new rename to $',
      label: [typed("enum ('sad')", '$_type', 'sad'), "alter type $_type rename value 'sad' to 'glad'"],
      labels: [typed("enum ('sad')", '$_type[]', '{sad}'), "alter type $_type rename value 'sad' to 'glad'"],
      fields: [typed('(n int)', '$_type', '(1)'), 'alter type $_type add attribute m int'],
      stored: [GENERATED, "insert into $ values (2, 'yy'); alter table $ alter b drop expression"],
      attached: [
        PARTED,
        'begin; create table $_new (like $); insert into $_new values (21); alter table $ attach partition $_new for values from (20) to (30); commit',
      ],
      detached: [PARTED, 'alter table $ detach partition $_low'],
      reattached: [
        PARTED,
        'alter table $ detach partition $_low; delete from $_low; alter table $ attach partition $_low for values from (0) to (10)',
      ],
      dropped: [PARTED, 'drop table $_low'],
      emptied: [PARTED, 'truncate $_high'],
      came_and_went: [PARTED, `${NEW_PART}; drop table $_new`],
    },
    harmless: {
      vacuumed: 'update $ set b = 3; vacuum full $',
      truncated: 'truncate $; insert into $ values (7)',
      longer: "alter table $ alter a type varchar(20); insert into $ values (3, 'longer text')",
      tuned:
        'alter table $ alter a set not null; alter table $ alter b set default 4; create index on $ (b); alter table $ add c int',
      grown: [typed("enum ('sad')", '$_type', 'sad'), "alter type $_type add value 'glad'; update $ set a = 'glad'"],
      computed: [GENERATED, "insert into $ values (2, 'yy'), (3, null); update $ set a = 'xxx' where id = 1"],
      extended: [PARTED, NEW_PART],
    },
  });
  lockCases(server);
  positionCases(server);
  sharedDriftCases(server);
  firstStartCase(server);
  silenceCase(server);

  test('a column that is dropped in one run and added in the next loses its old values', async () => {
    const job = await mirror(server, ITEMS);
    for (const ddl of ['select 1', 'alter table items drop name', 'alter table items add name varchar(20)']) {
      await job.source.run(ddl);
      await job.catchUp();
    }
    await job.expectSame(ALL_ITEMS);
  });

  test("a table is copied again after any gap in the user's publication", async () => {
    const job = await mirror(server, `${ITEMS}; create publication own for table items`, {
      read: { publication: 'own' },
    });
    await job.catchUp();
    const gaps = [
      ['alter publication own drop table items', 'alter publication own add table items'],
      ['alter publication own set table items where (id < 0)', 'alter publication own set table items'],
      ['alter publication own set table items (id)', 'alter publication own set table items'],
      [
        "alter publication own set (publish = 'insert')",
        "alter publication own set (publish = 'insert, update, delete, truncate')",
      ],
      ['drop publication own', 'create publication own for tables in schema public'],
      ['create schema away; alter table items set schema away', 'alter table away.items set schema public'],
    ];
    for (const [index, [leave, comeBack]] of gaps.entries()) {
      for (const text of [leave, `set search_path = public, away; update items set name = '${index}'`, comeBack])
        await job.source.run(text);
      expect(copiedAgain(await job.catchUp()), leave).toEqual(['items']);
      await job.expectSame(ALL_ITEMS);
    }
  });

  test('the tables are copied again where the slot is gone, or is past the position', async () => {
    const job = await mirror(server, ITEMS);
    await job.catchUp();
    await job.source.run('delete from items where id = 1');
    await until(() =>
      job.source.run(`select pg_replication_slot_advance('${job.slot}', pg_current_wal_lsn())`).catch(() => false),
    );
    expect((await job.catchUp()).log).toContain("past this job's position");
    await job.expectSame(ALL_ITEMS);
    await job.source.run('delete from items where id = 2');
    await until(() => job.source.run(`select pg_drop_replication_slot('${job.slot}')`).catch(() => false));
    expect((await job.catchUp()).log).toContain('is gone');
    expect(await job.expectSame(ALL_ITEMS)).toHaveLength(1);
  });

  test("a copy of the project leaves the job's slot alone, and works with one of its own", async () => {
    const job = await mirror(server, ITEMS);
    await job.catchUp();
    await job.source.run('delete from items where id = 1');
    const copy = await mirror(server, 'select 1', { url: () => job.source.url, read: { slot: job.slot } });
    expect(await copy.tryToCatchUp()).toMatchObject({
      exitCode: 78,
      error: { hint: expect.stringContaining('option "slot"') },
    });
    copy.change({ read: { slot: copy.slot } });
    await copy.catchUp();
    expect((await job.catchUp()).stages.read.rowsOut).toBe(1);
    expect(await copy.target.run(ALL_ITEMS)).toEqual(await job.expectSame(ALL_ITEMS));
  });

  test('with no snapshot, what the log lacks stops the job until it may copy', async () => {
    const job = await mirror(server, ITEMS, { read: { snapshot: 'none' } });
    await job.catchUp();
    await job.source.run('alter table items alter name type varchar(20) using upper(name)');
    expect(await job.tryToCatchUp()).toMatchObject({
      exitCode: 1,
      error: { hint: expect.stringContaining('snapshot: replace') },
    });
    job.change({ read: { snapshot: 'replace' } });
    await job.catchUp();
    await job.expectSame(ALL_ITEMS);
  });

  test('plain rows follow a renamed column, and each stop has a hint that loses and repeats none', async () => {
    const setup = `${ITEMS}; alter table items add shout text generated always as (upper(name)) stored, replica identity full`;
    const job = await mirror(server, setup, { read: { output: 'rows', metadata: [] }, sink: TO_FILE });
    await job.catchUp();
    await job.source.run(
      "update items set name = 'x' where id = 1; update items set name = 'y' where id = 1; alter table items rename name to title",
    );
    await job.catchUp();
    await job.source.run("insert into items values (4, 'd')");
    job.remove('.jdf');
    await followHint(job, (await job.tryToCatchUp()).error);
    await job.catchUp();
    await job.source.run("insert into items values (5, 'e'); alter table items alter id type int using id * 10");
    const { error } = await job.tryToCatchUp();
    expect(error.message).toContain('was rewritten');
    await followHint(job, error);
    await job.catchUp();
    expect(rowsIn(job).slice(3)).toEqual([
      { id: 1, title: 'x', shout: 'X' },
      { id: 1, title: 'y', shout: 'Y' },
      { id: 4, title: 'd', shout: 'D' },
      { id: 5, title: 'e', shout: 'E' },
    ]);
  });

  test('a table that is swapped by two renames as the job starts is followed', async () => {
    const job = await mirror(
      server,
      `${ITEMS}; create table next (like items including all); insert into next values (9, 'i')`,
      { read: { tables: ['items'] } },
    );
    const run = await server.connect(job.source.url);
    await run('begin; alter table items rename to old');
    const done = job.catchUp();
    await Promise.race([
      done,
      until(async () => (await job.source.run('select 1 from pg_locks where not granted')).length > 0),
    ]);
    await run('commit; alter table next rename to items');
    await done;
    expect(await job.expectSame(ALL_ITEMS)).toHaveLength(1);
  });
});
