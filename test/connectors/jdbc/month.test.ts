// A shop's database through a month of writes and DDL. Each day its mirror must equal it, as the databases themselves say.
import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { lacksPostgres, runOnPostgres as run, startPostgres } from '../../services/postgres.ts';
import { createProject, REPOSITORY } from '../../support/project.ts';
import { randomOf } from '../../support/random.ts';

const TABLES = `create sequence clock;
  create table artists (id int primary key, name varchar(12) not null, v bigint not null default nextval('clock'));
  create table albums (id int primary key, artist int references artists on delete cascade, price numeric(6,2),
    v bigint not null default nextval('clock'));
  create table genres (code text primary key, plays smallint)`;

function changesOf(random, day) {
  const [table, id] = [random.pick(['artists', 'albums']), () => random.int(1, 12)];
  const writes = [
    () => `insert into artists (id, name) values (${id()}, 'day ${day}') on conflict do nothing`,
    () =>
      `insert into albums (id, artist, price) select ${id()}, min(id), ${day}.25 from artists on conflict do nothing`,
    () => `insert into genres values ('g${id()}', ${day}) on conflict (code) do update set plays = ${day}`,
    () => `update albums set price = price / 3, v = nextval('clock') where id % 3 = ${day % 3}`,
    () => `delete from ${table} where id = ${id()}`,
    () => `delete from genres where code = 'g${id()}'`,
  ];
  const alterations = [
    `alter table ${table} add c${day} int not null default ${day}`,
    `alter table ${table} add was${day} text default 'old'; alter table ${table} rename was${day} to now${day}`,
    `alter table albums alter price type numeric(${8 + 2 * day}, ${2 + day})`,
    `alter table artists alter name type text using 'x' || name, alter name drop not null; update artists set name = null, v = nextval('clock') where id = ${id()}`,
    'alter table genres alter plays type bigint; update genres set plays = plays + 5000000000',
    `create table extra${day} as select 1 as id; alter table extra${day} add primary key (id)`,
    'truncate albums',
  ];
  return [...random.list(3, 8, () => random.pick(writes)()), ...(random.chance(0.5) ? [random.pick(alterations)] : [])];
}

const CHINOOK = join(REPOSITORY, '../shared/data/chinook/Chinook_PostgreSql.sql');

/** Four of its tables get a cursor, which a trigger moves. */
const chinook = () =>
  `${readFileSync(CHINOOK, 'utf8').split('\\c chinook;')[1]}; create sequence clock;
  create function touch() returns trigger language plpgsql as $$ begin new.v = nextval('clock'); return new; end $$;
  ${['customer', 'invoice', 'invoice_line', 'track']
    .map(
      (table) => `alter table ${table} add v bigint not null default nextval('clock');
        create trigger touch before update on ${table} for each row execute function touch()`,
    )
    .join(';')}`;

function chinookChanges({ int, pick, list, chance }, day) {
  const writes = [
    () => `with made as (insert into invoice (invoice_id, customer_id, invoice_date, total)
        select max(invoice_id) + 1, ${int(1, 59)}, '2026-01-01'::date + ${day}, 0.99 from invoice returning invoice_id)
      insert into invoice_line select (select max(invoice_line_id) + 1 from invoice_line), invoice_id, ${int(1, 3503)}, 0.99, 1 from made`,
    () => `update track set unit_price = unit_price * 1.07 where album_id = ${int(1, 347)}`,
    () => `update customer set company = null, phone = 'día ${day}' where customer_id = ${int(1, 59)}`,
    () => `update artist set name = name || '!' where artist_id = ${int(1, 275)}`,
    () => `delete from playlist_track where track_id = ${int(1, 3503)}`,
    (id = int(1, 412)) =>
      `delete from invoice_line where invoice_id = ${id}; delete from invoice where invoice_id = ${id}`,
  ];
  const alterations = [
    `alter table ${pick(['customer', 'album'])} add c${day} int not null default ${day}`,
    `alter table track alter unit_price type numeric(${10 + day}, ${2 + day})`,
    `alter table customer alter email drop not null; update customer set email = null where customer_id = ${day}`,
    `alter table invoice add a${day} text default 'old'; alter table invoice rename a${day} to b${day}`,
    'alter table invoice_line alter quantity type bigint using quantity + 5000000000',
    `create table review${day} (id int primary key, track_id int references track); insert into review${day} values (1, ${day})`,
  ];
  return [...list(3, 8, () => pick(writes)()), ...(chance(0.4) ? [pick(alterations)] : [])];
}

describe.skipIf(lacksPostgres()).each([
  ['a shop', () => TABLES, changesOf, 12],
  ['Chinook', chinook, chinookChanges, 4],
])('a mirror of %s', (title, tablesOf, changesFor, days) => {
  let server;
  beforeAll(async () => void (server = await startPostgres({ settings: { wal_level: 'logical' } })), 60_000);
  afterAll(() => server?.stop());

  test.skipIf(title === 'Chinook' && !existsSync(CHINOOK)).each([
    ['by cursor', 'jdbc', { incremental: { cursor: 'v' } }, []],
    ['by change capture', 'postgres_cdc', {}, ['--until-idle']],
  ])('%s equals its source after each day', { timeout: 240_000 }, async (_, connector, options, args) => {
    const [from, to] = [await server.createDatabase(), await server.createDatabase()];
    const project = createProject({
      'conf/base.yaml': { connections: { from: { connector: 'jdbc', url: from }, to: { connector: 'jdbc', url: to } } },
      'job.yaml': {
        stages: [
          { id: 'read', type: 'source', connector, connection: 'from', options: { tables: ['*'], ...options } },
          {
            id: 'write',
            type: 'sink',
            connector: 'jdbc',
            connection: 'to',
            inputs: ['read'],
            options: { table: '{table}', mode: 'mirror' },
          },
        ],
      },
    });
    await run(from, tablesOf());
    const random = randomOf(Number(process.env.JDF_MONTH_SEED ?? 1));
    for (let day = 1; day <= Number(process.env.JDF_MONTH_DAYS ?? days); day++) {
      const changes = changesFor(random, day);
      for (const change of changes) await run(from, change);
      const about = `day ${day}: ${changes.join('; ')}`;
      const { code, stderr } = await project.submit(args, { here: true });
      expect(code, `${about}\n${stderr}`).toBe(0);
      const tables = await run(
        from,
        `select table_name, string_agg(column_name, ', ' order by ordinal_position)
        from information_schema.columns where table_schema = 'public' group by 1`,
      );
      for (const [table, columns] of tables) {
        const rows = `select ${columns.replace(/\w*price/, 'trim_scale($&)')} from ${table} as t order by ${columns}`;
        expect(await run(to, rows), about).toEqual(await run(from, rows));
      }
      const verified = await project.jdfHere(['verify', 'job.yaml']);
      expect(verified.code, `${about}\n${verified.stdout}${verified.stderr}`).toBe(0);
    }
  });
});
