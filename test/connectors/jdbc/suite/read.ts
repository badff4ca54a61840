import { expect, test } from 'vitest';
import { typeLabel } from '../../../../sdk/index.ts';
import { read, write } from '../drive.ts';

const sorted = (rows) => rows.map(String).toSorted();

export function readTests({ open, types }) {
  test('a table brings its own types and key', async () => {
    const db = await open();
    await db.run('create table items (id bigint not null primary key, price decimal(12,2), day date)');
    await db.run("insert into items values (9007199254740993, 7.5, '2024-02-29'), (9007199254740994, null, null)");
    const { schema, rows, splits } = await read(db, { table: 'items' });
    expect(schema.columns.map((column) => [column.name, typeLabel(column), column.nullable])).toEqual([
      ['id', 'int64', false],
      ['price', 'decimal(12,2)', true],
      ['day', 'date', true],
    ]);
    expect(schema.traits.key).toEqual(['id']);
    expect(splits[0].split.fields).toEqual(['id', 'price', 'day']);
    expect(rows).toEqual([
      ['9007199254740993', '7.50', '2024-02-29'],
      ['9007199254740994', null, null],
    ]);
  });

  test('parameters are bound, and quoted text and comments are left alone', async () => {
    const db = await open();
    const hostile = "x'); drop table notes; -- \\";
    await write(db, { table: 'notes' }, { id: 'int', note: 'string' }, [
      [1, hostile],
      [2, '00742'],
      [3, '742'],
    ]);
    const query = `select id, ':since' as label /* :a */ from notes where note in (:note, :code) and id < :most order by id; -- :b`;
    const { rows } = await read(db, { query }, { params: { note: hostile, code: '00742', most: '10' } });
    expect(rows).toEqual([
      ['1', ':since'],
      ['2', ':since'],
    ]);
  });

  test('a date against an instant means midnight in the zone of the job', async () => {
    const db = await open();
    const times = [
      '05-31T15:59:59.5',
      '05-31T16:00:00',
      '05-31T16:00:00.5',
      '06-01T00:00:00',
      '06-01T16:00:00',
      '06-02T00:00:00',
    ];
    await write(
      db,
      { table: 'events' },
      { id: 'int', seen: 'timestamp' },
      times.map((time, id) => [id, `2024-${time}Z`]),
    );
    const query = 'select id, seen from events where seen >= :since and seen < :until order by id';
    const params = { since: '2024-06-01', until: '2024-06-02' };
    expect((await read(db, { query }, { params })).rows.map(([id]) => id)).toEqual(['3', '4']);
    expect((await read(db, { query }, { params, timezone: 'Asia/Shanghai' })).rows).toEqual([
      ['1', '2024-05-31T16:00:00Z'],
      ['2', '2024-05-31T16:00:00.5Z'],
      ['3', '2024-06-01T00:00:00Z'],
    ]);
    const unselected = { query: query.replace(', seen', '') };
    expect((await read(db, unselected, { params, timezone: 'Asia/Shanghai' })).rows.flat()).toEqual(['1', '2', '3']);
  });

  test('a row that breaks the contract is rejected with its place, and absent columns take their defaults', async () => {
    const db = await open();
    await write(db, { table: 'raw' }, { id: 'int', n: 'string?' }, [
      [1, '1'],
      [2, 'x\ty'],
      [3, null],
      [4, '4'],
    ]);
    const columns = { n: 'int', channel: { type: 'string', default: 'web' } };
    const { rows, rejects } = await read(db, { query: 'select id, n from raw order by id' }, { columns });
    expect(rows).toEqual([
      ['1', 'web'],
      ['4', 'web'],
    ]);
    expect(rejects).toMatchObject([
      { line: 2, column: 'n', raw: '2\tx\\ty' },
      { line: 3, column: 'n' },
    ]);
  });

  test('fetch_size bounds a chunk', async () => {
    const db = await open();
    await write(
      db,
      { table: 'many' },
      { id: 'int' },
      Array.from({ length: 250 }, (_, id) => [id]),
    );
    const { rows, splits } = await read(db, { table: 'many', fetch_size: 100 });
    expect(rows).toHaveLength(250);
    expect(splits[0].chunks).toBeGreaterThanOrEqual(3);
  });

  test('mistakes in names are the job’s, and say what exists', async () => {
    const db = await open();
    await db.run('create table "Orders" (id int)');
    expect((await read(db, { table: 'orders' })).rows).toEqual([]);
    await expect(read(db, { table: 'ordres' })).rejects.toMatchObject({
      kind: 'config',
      hint: 'did you mean "Orders"?',
    });
    await expect(read(db, { query: 'select nope from "Orders"' })).rejects.toMatchObject({
      kind: 'config',
      message: expect.stringMatching(/nope/),
    });
    await expect(read(db, { table: 'orders', split_by: 'di' })).rejects.toThrow('split_by "di" is not a column');
  });

  test('split_by reads a NULL key exactly once', async () => {
    const db = await open();
    await write(db, { table: 'parts' }, { k: 'int?' }, [[1], [50], [null], [100]]);
    const { rows, splits } = await read(db, { table: 'parts', split_by: 'k', splits: 2 });
    expect(sorted(rows)).toEqual(['', '1', '100', '50']);
    expect(splits).toHaveLength(3);
  });

  test.each([
    ['skewed numbers', 'int64', (n) => String(n < 396 ? n : 2n ** 62n + BigInt(n))],
    ['text', 'string', (n) => `${["it's", 'É', 'e', '订单', 'a\\b', 'E '][n % 6]}${n}`],
    ['instants', 'timestamp', (n) => `2024-06-01T00:00:00.${String(n).padStart(5, '0')}1Z`],
  ])('split_by makes even ranges of %s', async (_, type, keyOf) => {
    const db = await open();
    const keys = Array.from({ length: 400 }, (_, n) => [keyOf(n)]);
    await write(db, { table: 'parts', mode: 'append', primary_key: ['k'] }, { k: type }, keys);
    const { rows, splits } = await read(
      db,
      { table: 'parts', split_by: 'k' },
      { connection: { max_connections: 2 }, parallelism: 2 },
    );
    expect(sorted(rows)).toEqual(sorted(keys));
    expect(splits.map((split) => split.rows.length)).toEqual([200, 200]);
  });

  test('split_by works on a query, with one connection, and with no rows', async () => {
    const db = await open();
    await db.run(`create table parts (k int, v ${types.text})`);
    const options = { query: 'select k, v from parts where k > :least', split_by: 'k', splits: 4 };
    const more = { params: { least: '1' }, connection: { max_connections: 1 } };
    expect((await read(db, options, more)).rows).toEqual([]);
    await db.run("insert into parts values (1, 'a'), (2, 'b'), (2, 'c'), (2, 'd'), (3, 'e')");
    expect(sorted((await read(db, options, more)).rows)).toEqual(['2,b', '2,c', '2,d', '3,e']);
  });

  test('tables takes names and patterns, but no view and not the commit log', async () => {
    const db = await open();
    for (const table of ['shop_a', 'shop_b', 'shop_old', 'other']) await write(db, { table }, { id: 'int' }, [[1]]);
    await db.run('create view shop_view as select id from other');
    await db.run('create table jdf_runs (id int)');
    expect((await read(db, { tables: ['*'], exclude: ['shop_*'] })).tables).toEqual(['other']);
    const options = { tables: ['shop_*', { name: 'shop_b', cursor: 'id' }, 'shop_view'], exclude: ['*_old'] };
    expect((await read(db, options)).tables).toEqual(['shop_a', 'shop_b', 'shop_view']);
    expect((await read(db, options, { table: 'shop_a' })).watermark).toBeUndefined();
    expect((await read(db, options, { table: 'shop_b' })).watermark.value).toBe('1');
  });

  test('an abort ends a read, and frees its connection', async () => {
    const db = await open();
    await write(
      db,
      { table: 'many' },
      { id: 'int' },
      Array.from({ length: 2000 }, (_, id) => [id]),
    );
    const stop = new AbortController();
    const options = { query: 'select a.id from many a, many b, many c', fetch_size: 10 };
    const reading = read(db, options, { columns: { id: 'int' }, signal: stop.signal, afterChunk: () => stop.abort() });
    await expect(reading).rejects.toThrow();
    expect((await write(db, { table: 'many', mode: 'replace' }, { id: 'int' }, [[1]])).confirmed).toBe(1);
  });
}
