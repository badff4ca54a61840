import { existsSync, writeFileSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import { typeLabel } from '../../../sdk/index.ts';
import { read, write } from './drive.ts';
import { duckdb } from './duckdb-database.ts';
import { commonSuite } from './suite/index.ts';
import { projectOn, sink, source } from './suite/jobs.ts';

describe('DuckDB', () => {
  commonSuite(duckdb);

  test('its own types are read exactly, and written back', async () => {
    const db = duckdb.open();
    await db.run(`create table odd (u ubigint, f float, d double, ns timestamp_ns, id uuid, e enum('it''s', 'b'), l int[], s struct(a text), i interval);
      create table again as from odd;
      insert into odd values (18446744073709551615, 0.1, '-inf', '2024-06-01 10:00:00.123456789', '6ba7b810-9dad-11d1-80b4-00c04fd430c8',
        'it''s', [1, null], {a: 'x' || chr(9)}, '2 days')`);
    const { schema, rows } = await read(db, { table: 'odd' });
    const types = ['decimal(20,0)', 'double', 'double', 'datetime', 'string', 'string', 'json', 'json', 'string'];
    expect(schema.columns.map((column) => typeLabel(column))).toEqual(types);
    expect(rows.flat()).toEqual([
      '18446744073709551615',
      '0.1',
      '-Infinity',
      '2024-06-01T10:00:00.123456789',
      '6ba7b810-9dad-11d1-80b4-00c04fd430c8',
      "it's",
      '[1,null]',
      '{"a":"x\\t"}',
      '2 days',
    ]);
    const columns = Object.fromEntries(schema.names.map((name, index) => [name, types[index]]));
    await write(db, { table: 'again' }, columns, [
      rows[0].map((text, index) => (types[index] === 'json' ? JSON.parse(text) : text)),
    ]);
    expect(await db.run('select count(*) from (from odd intersect from again)')).toEqual([['1']]);
  });

  test.each([
    ["date '2024-06-01'::variant", 65],
    ['{a: 1}::variant', 65],
    ['[{a: 1.10::variant}]', 65],
    ["['null'::json]", 65],
    ["{a: '12345678901234567890123.5'::json}", 65],
    [`'{"b": 1, "a": [-2, "x", null]}'::json::variant`, 0],
    [`['{"a": [1, null]}'::json, null]`, 0],
  ])('a copy of %s is exact, or stops', async (value, exit) => {
    const db = duckdb.open();
    await db.run(`create table odd as select ${value} as v union all select null`);
    const file = sink({}, { id: 'file', connector: 'file', options: { path: 'odd.jsonl' } });
    const project = projectOn(db, [source({ table: 'odd' }), sink({ table: 'again' }), file]);
    const { code, stderr } = await project.submit([], { here: true });
    expect(code, stderr).toBe(exit);
    if (exit > 0) expect(stderr).toContain('a value of column "v" would change');
    else expect(await db.run('select to_json(v) from again')).toEqual(await db.run('select to_json(v) from odd'));
  });

  test('what a column would change is refused', async () => {
    const db = duckdb.open();
    await db.run(
      "create table narrow (n utinyint, s timestamp_s, id uuid, e enum('a'), l int[], twice int as (n * 2))",
    );
    const columns = { n: 'int?', s: 'datetime?', id: 'string?', e: 'string?' };
    const rows = [-1, '2024-06-01T10:00:00.5', 'x', 'A'].map((value, index) => Array(4).fill(null).with(index, value));
    const { rejects } = await write(db, { table: 'narrow' }, columns, rows);
    expect(rejects.map(({ column }) => column)).toEqual(['n', 's', 'id', 'e']);
    await expect(write(db, { table: 'narrow' }, { l: 'json' }, [[[1.5]]])).rejects.toThrow('"l" would be changed');
    await expect(write(db, { table: 'narrow' }, { twice: 'int' }, [])).rejects.toThrow('computed by the database');
  });

  test('a parameter is not rounded to the column that it meets, and matches text as text', async () => {
    const db = duckdb.open();
    await db.run("create table t as from (values (10, '742'), (10, '00742'), (11, '742')) v (n, code)");
    const query = 'select n, code, :most as most from t where n < :most and code = :code';
    expect((await read(db, { query }, { params: { most: '10.4', code: '742' } })).rows).toEqual([
      ['10', '742', '10.4'],
    ]);
  });

  test('a source makes no file, and SQL reaches no other', async () => {
    const db = duckdb.open();
    await expect(read(db, { table: 't' })).rejects.toMatchObject({
      kind: 'config',
      message: expect.stringContaining('no file'),
    });
    expect(existsSync(db.path)).toBe(false);
    await write(db, { table: 'sales.t' }, { n: 'int' }, [[1]]);
    writeFileSync(`${db.path}.csv`, 'n\n1\n');
    await expect(read(db, { query: `from read_csv('${db.path}.csv')` })).rejects.toMatchObject({ kind: 'config' });
  });

  test('an error far into a result fails the read', async () => {
    const db = duckdb.open();
    await db.run('select 1');
    const query = "select case when i = 400000 then error('late') else i end as i from range(500000) t (i)";
    await expect(read(db, { query })).rejects.toThrow('late');
  });

  test('another process waits for the file, and gets it once an abandoned read has ended', async () => {
    const db = duckdb.open();
    await db.run('create table t as select 1 as n');
    const project = projectOn(db, [source({ table: 't' }), sink({ table: 'u' })], {
      connection: { lock_timeout: '1s' },
    });
    const stop = new AbortController();
    let refused;
    const afterChunk = async () => {
      refused = await project.submit();
      stop.abort();
    };
    await expect(read(db, { query: 'from range(10000000000)' }, { signal: stop.signal, afterChunk })).rejects.toThrow();
    expect(refused).toMatchObject({ code: 75, stderr: expect.stringContaining('one process at a time') });
    expect(await project.submit()).toMatchObject({ code: 0 });
  });
});
