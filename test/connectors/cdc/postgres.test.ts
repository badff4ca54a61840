import pg from 'pg';
import { describe, expect, onTestFinished, test } from 'vitest';
import { postgresCdcSource } from '../../../connectors/postgres/changes/source.ts';
import { checkConnector } from '../../../testing/index.ts';
import { directUrl, lacksPostgres } from '../../services/postgres.ts';
import { until } from '../../support/in-process.ts';
import { postgresEdges } from '../jdbc/edges/postgres.ts';
import { usePostgres } from '../jdbc/postgres-database.ts';
import { ALL_ITEMS, ITEMS, commonCases, edgeCase, failedTableCases, mirrorCase, sharedCodeCases } from './common.ts';
import { killCase } from './kills.ts';
import { complaints, mirror } from './mirror.ts';
import { postgresRights } from './rights.ts';
import { usePostgresLog } from './servers.ts';
import { jdbcSink } from '../jdbc/jdbc.ts';

const LARGE = "repeat('0123456789', 1000)";
const DOCUMENTS = `create table documents (id int primary key, n int, body text); alter table documents alter body set storage external`;

const leftOnServer = (job) =>
  job.source.run(
    'select slot_name::text from pg_replication_slots where database = current_database() union all select pubname from pg_publication',
  );

describe.skipIf(lacksPostgres())('postgres_cdc', () => {
  const server = usePostgresLog();
  mirrorCase(server);
  edgeCase(server, postgresEdges);
  commonCases(server);
  sharedCodeCases(server);
  killCase(server);
  failedTableCases(server);
  postgresRights(server);

  test('every type comes by the log as it does by the snapshot', async () => {
    const columns = `id int primary key, b boolean, big bigint, r real, d float8, n numeric(38,18), m money, day date, t time, wall timestamp,
      at timestamptz, span interval, bin bytea, doc jsonb, u uuid, list text[], mood mood, "odd ""name" char(4), words text`;
    const values = `true, -9223372036854775808, 0.1, 1e-300, 20.000000000000000001, -1234567.89, '0001-01-01', '23:59:59.999999', '2024-03-10 02:30:00.7004',
      '1890-01-01 00:00:00.000001+05', '1 year -2 days 00:00:01.5', '\\x005c0a09ff', '{"n": 12345678901234567890.5, "s": "a\\tb"}',
      'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11', '{"a,b",NULL}', 'fine', 'é', E'\\\\N\\t\\n\\r\\\\x41 😀'`;
    const setup = `create type mood as enum ('fine'); create table edges (${columns})`;
    const job = await mirror(server, `${setup}; insert into edges values (1, ${values})`, {
      job: { timezone: 'Asia/Kolkata' },
    });
    await job.target.run(setup);
    await job.catchUp();
    await job.source.run(
      `insert into edges values (2, ${values}); insert into edges (id, words) values (3, ''), (4, null)`,
    );
    await job.catchUp();
    expect(await job.expectSame('select edges::text from edges order by id')).toHaveLength(4);
  });

  test.each(['default', 'full'])(
    'an unchanged TOAST value stays, in one commit and in two (replica identity %s)',
    async (identity) => {
      const job = await mirror(server, `${DOCUMENTS}; alter table documents replica identity ${identity}`);
      await job.catchUp();
      await job.source.run(
        `insert into documents select g, 0, ${LARGE} || g from generate_series(1, 100) g; update documents set n = 1 where id = 1`,
      );
      await job.catchUp();
      await job.source.run(
        'update documents set n = 2 where id > 1; update documents set body = null where id = 3; delete from documents where id = 4; update documents set id = 500 where id = 5',
      );
      await job.catchUp();
      const rows = await job.expectSame('select id, n, length(body), md5(body) from documents order by id');
      expect(rows.slice(0, 3).map((row) => row.slice(1, 3))).toEqual([
        ['1', '10001'],
        ['2', '10001'],
        ['2', null],
      ]);
    },
  );

  test('a value is not looked up before its transaction can be seen', async () => {
    const job = await mirror(server, DOCUMENTS);
    const running = job.follow();
    // From then on the job writes nothing of its own, for which it would wait too.
    for (const id of [8, 9]) {
      await job.source.run(`insert into documents (id) values (${id})`);
      await running.same('select * from documents order by id');
    }
    const configure = async (setting) => {
      await job.source.run('select 1');
      const admin = new pg.Client(job.source.url);
      await admin.connect();
      for (const text of [`alter system ${setting}`, 'select pg_reload_conf()']) await admin.query(text);
      await admin.end();
    };
    // With a standby that never answers, a commit is in the log and stays unseen.
    await configure("set synchronous_standby_names = 'absent'");
    onTestFinished(() => configure('reset synchronous_standby_names'));
    const writer = "from pg_stat_activity where wait_event = 'SyncRep' and query like '%into documents%'";
    await until(async () => (await job.source.run('show synchronous_standby_names'))[0][0] === 'absent');
    // Commits wait only once the checkpointer has read the setting.
    await job.source.run('checkpoint');
    const writing = job.source.run(
      `insert into documents values (1, 0, ${LARGE}); update documents set n = 1 where id = 1`,
    );
    await running.reaches(async () => (await job.source.run(`select 1 ${writer}`)).length > 0);
    await running.reaches(
      async () =>
        (await job.source.run("select 1 from pg_stat_activity where query like 'select 1 from pg_locks%'")).length > 0,
    );
    await configure('reset synchronous_standby_names');
    await writing;
    await running.same('select n, md5(body) from documents order by id');
    expect(await job.target.run('select n, length(body) from documents where id = 1')).toEqual([['1', '10000']]);
  });

  test('a partitioned table is one table, and an identity index is its key', async () => {
    const job = await mirror(
      server,
      `create table parts (id int primary key, v int) partition by range (id);
       create table low partition of parts for values from (0) to (10); create table high partition of parts default;
       create table coded (id int primary key, code text not null unique); alter table coded replica identity using index coded_code_key;
       insert into parts values (1, 1), (2, 2); insert into coded values (1, 'a'), (2, 'b')`,
    );
    await job.catchUp();
    await job.source.run(
      "update parts set id = 11 where id = 1; update coded set code = 'c' where id = 1; delete from coded where id = 2",
    );
    await job.catchUp();
    expect(await job.target.tables()).toEqual(['coded', 'jdf_commits', 'parts']);
    await job.expectSame('select * from parts order by id');
    await job.expectSame('select * from coded');
  });

  test('the slot is confirmed after publishing, and advances while only other tables change', async () => {
    const job = await mirror(server, `${ITEMS}; create table other (n int)`, { read: { tables: ['items'] } });
    const isPast = async (place) =>
      (
        await job.source.run(
          `select confirmed_flush_lsn >= '${place}' from pg_replication_slots where slot_name = '${job.slot}'`,
        )
      )[0][0] === 't';
    await job.catchUp();
    await job.source.run('insert into other values (1)');
    const idle = await server.endOfLog(job.source);
    await job.catchUp();
    await until(() => isPast(idle));

    await job.source.run('delete from items');
    const pending = await server.endOfLog(job.source);
    expect(await job.submit(['--until-idle'], { env: { JDF_CRASH_AT: 'decided' } })).toMatchObject({
      signal: 'SIGKILL',
    });
    expect(await isPast(pending)).toBe(false);
    await job.catchUp();
    await until(() => isPast(pending));
    await job.expectSame(ALL_ITEMS);
  });

  test('`state release` drops the slot and the publication', async () => {
    const job = await mirror(server, ITEMS);
    await job.catchUp();
    expect((await job.jdfHere(['state', 'release', 'job.yaml'])).stdout).toContain(
      `dropped replication slot ${job.slot}`,
    );
    expect(await leftOnServer(job)).toEqual([]);
  });

  test("with the owner's publication, a user needs only to read and replicate", async () => {
    const job = await mirror(server, `${ITEMS}; create role "app" login password 'app-s3cret'`, {
      url: (url) => url.replace(/\/\/.*@/, '//app:app-s3cret@'),
    });
    const said = await complaints(job);
    for (const remedy of [
      'grant select on "public"."items" to app',
      'alter role app replication',
      'create publication',
    ])
      expect(said).toContain(remedy);
    await job.source.run(
      'alter role app replication; grant select on items to app; create publication "it\'s" for table items where (id > 1)',
    );
    job.change({ read: { publication: "it's" } });
    expect(await complaints(job)).toContain('only some rows or columns');
    await job.source.run('alter publication "it\'s" set table items');
    await job.catchUp();
    await job.source.run('delete from items where id = 1');
    await job.catchUp();
    await job.expectSame(ALL_ITEMS);
  });

  test('validation names every table that cannot be captured, and neither it nor a preview creates anything', async () => {
    const job = await mirror(
      server,
      `${ITEMS}; create table keyless (n int); create unlogged table fleeting (id int primary key);
       create table nameless (id int primary key); alter table nameless replica identity nothing; create table swaps (id int primary key deferrable)`,
    );
    const said = await complaints(job);
    for (const part of [
      'keyless has no primary key',
      'fleeting is unlogged',
      'nameless has no replica identity',
      'swaps has a deferrable key',
    ])
      expect(said).toContain(part);
    job.change({ read: { tables: ['items'] } });
    expect(await complaints(job)).toBe('');
    expect(await job.jdfHere(['preview', 'job.yaml'])).toMatchObject({
      code: 0,
      stdout: expect.stringMatching(/3 +c/),
    });
    expect([await leftOnServer(job), await job.target.tables()]).toEqual([[], []]);
    job.change({});
    expect(await job.tryToCatchUp()).toMatchObject({ exitCode: 78 });
    expect(await job.source.run('select tablename from pg_publication_tables')).toEqual([['items']]);
  });

  test('two tables may not share a target', async () => {
    const job = await mirror(server, `${ITEMS}; create table more (like items including all)`, {
      write: { table: 'one' },
    });
    expect(await complaints(job)).toContain('both items and more would be applied to table one');
    expect(await job.tryToCatchUp()).toMatchObject({ exitCode: 78 });
  });

  test('it conforms', async () => {
    const db = await server.fixture.open();
    await db.run(`
      create function log_whole_rows() returns event_trigger language plpgsql as $$ begin
        execute (select coalesce(string_agg(format('alter table %s replica identity full', object_identity), ';'), '')
          from pg_event_trigger_ddl_commands() where object_type = 'table' and schema_name = 'public');
      end $$;
      create event trigger log_whole_rows on ddl_command_end when tag in ('CREATE TABLE') execute function log_whole_rows()`);
    const results = await checkConnector({
      source: postgresCdcSource,
      sink: jdbcSink,
      rows: 60,
      connection: { url: db.url },
      sourceOptions: ({ name }) => ({ tables: [name], slot: name, output: 'rows', metadata: [] }),
      sinkOptions: ({ name }) => ({ table: name, primary_key: ['id'] }),
    });
    expect(results.filter(({ status }) => status !== 'passed')).toEqual([]);
  });
});

describe.skipIf(lacksPostgres())('postgres_cdc on a server as it is installed', () => {
  const server = { connector: 'postgres_cdc', fixture: usePostgres() };

  test('validation asks for wal_level', async () => {
    expect(await complaints(await mirror(server, ITEMS, { url: directUrl }))).toContain(
      'alter system set wal_level = logical',
    );
  });
});
