import { describe, expect, test } from 'vitest';
import { parseTableName, styleName, tableLabel } from '../../../kit/sql/names.ts';
import { Schema } from '../../../sdk/index.ts';
import { plan } from './drive.ts';
import { jdbcSettings as settings } from './jdbc.ts';

describe('URLs', () => {
  const shop = { host: 'db.example', database: 'shop', user: 'app' };
  test.each([
    [
      'postgres://app:p%40ss@db.example:6432/shop',
      { ...shop, dialect: { name: 'postgres' }, port: 6432, password: 'p@ss' },
    ],
    ['postgresql+psycopg2://app:p@ss@db.example/shop', { ...shop, dialect: { name: 'postgres' }, password: 'p@ss' }],
    [
      'jdbc:postgresql://db.example/shop?user=app&password=p%26&sslmode=verify-ca&sslrootcert=ca.pem',
      { ...shop, password: 'p&', tls: { mode: 'verify_ca' } },
    ],
    ['postgres://[::1]:5433/shop', { host: '::1', port: 5433 }],
    ['postgres:///shop?host=/run/postgresql', { host: '/run/postgresql', database: 'shop' }],
    [
      'jdbc:mysql://db.example:3307/shop?user=app&useSSL=false',
      { ...shop, dialect: { name: 'mysql' }, tls: { mode: 'disable' } },
    ],
    [
      'mariadb://app@db.example/shop?ssl-mode=REQUIRED',
      { ...shop, dialect: { name: 'mysql' }, tls: { mode: 'require' } },
    ],
    [
      'jdbc:sqlserver://db.example:1444;databaseName=shop;user=app;password={a;b}}@c};encrypt=true;trustServerCertificate=true',
      { ...shop, dialect: { name: 'sqlserver' }, port: 1444, password: 'a;b}@c', tls: { mode: 'require' } },
    ],
    [
      'jdbc:sqlserver://db.example\\SALES;database=shop;user=app;domain=CORP',
      { ...shop, instance: 'SALES', domain: 'CORP' },
    ],
    ['sqlserver://app:a;b@db.example/shop?encrypt=true', { ...shop, password: 'a;b', tls: { mode: 'verify_full' } }],
    ['sqlite:data/shop.db', { dialect: { name: 'sqlite' }, database: '/project/data/shop.db' }],
    ['jdbc:duckdb:/var/shop.duckdb', { dialect: { name: 'duckdb' }, database: '/var/shop.duckdb' }],
    ['sqlite:///var/shop.db', { database: '/var/shop.db' }],
  ])('%s', async (url, expected) => {
    expect(await settings(url)).toMatchObject(expected);
  });

  test('options go before the URL, and the label holds no credential', async () => {
    expect(
      await settings('postgres://a:b@db.example/shop?sslmode=disable', { password: 'c', tls: { mode: 'require' } }),
    ).toMatchObject({
      password: 'c',
      tls: { mode: 'require' },
      label: 'postgres://db.example/shop',
    });
  });

  test.each([
    'db2://app:hunter2@db/x',
    'postgres:app:hunter2@db/x',
    'postgres://app:hunter2/x@db/x',
    'postgres://app:12#hunter2@db/x',
    'sqlite::memory:',
    'sqlserver://app:hunter2@a:1433,b:1433/x',
  ])('%s is refused offline, and not repeated', async (url) => {
    const { problems } = await plan('source', url, { table: 't' });
    expect(problems).toMatchObject([{ at: ['$connection', 'url'], hint: expect.any(String) }]);
    expect(JSON.stringify(problems)).not.toContain('hunter2');
  });
});

describe('names', () => {
  test.each([
    ['orders', { name: 'orders' }],
    ['sales.Order Lines', { schema: 'sales', name: 'Order Lines' }],
    ['"a.b"', { name: 'a.b' }],
    ['[dbo].[v1.0]', { schema: 'dbo', name: 'v1.0' }],
    ['"x""y".`z`', { schema: 'x"y', name: 'z' }],
  ])('%s', (text, name) => {
    expect([parseTableName(text), parseTableName(tableLabel(name))]).toEqual([name, name]);
  });

  test('snake case', () => {
    const names = ['InvoiceLineID', 'HTTPStatus', 'Unit Price (€)', '订单 号', '_id', 'address2Line', 'a__b_'];
    expect(names.map((name) => styleName(name, 'snake'))).toEqual([
      'invoice_line_id',
      'http_status',
      'unit_price',
      '订单_号',
      '_id',
      'address2_line',
      'a__b_',
    ]);
  });
});

describe('a source', () => {
  const messages = async (options, url = 'sqlite:x.db') =>
    (await plan('source', url, options, { params: { since: '2024-06-01' } })).problems.map(({ message }) => message);

  test('reports each unknown parameter', async () => {
    const { problems } = await plan(
      'source',
      'sqlite:x.db',
      { query: 'select :sinse, :other, :sinse' },
      { params: { since: '1' } },
    );
    expect(problems).toMatchObject([
      { at: ['query'], hint: 'did you mean "since"?' },
      { message: expect.stringContaining(':other') },
    ]);
  });

  test('finds no parameter in PostgreSQL’s casts, slices, strings and comments', async () => {
    const query = `select :since::date, a[lo:hi], E'\\' :a', 'x\\', $$ :b $$, $f$ $$ :c $f$, ":d" /* /* :e */ :f */ -- :g`;
    expect(await messages({ query }, 'postgres://db/x')).toEqual([]);
    expect(await messages({ query: `${query}\n, :h` }, 'postgres://db/x')).toEqual([
      '":h" is not a parameter of this job',
    ]);
  });

  test.each([
    [{}, 'names nothing to read'],
    [{ table: 'a', query: 'select 1' }, 'exclude each other'],
    [{ table: 'a.b.c' }, 'is not a table name'],
    [{ table: 'a', exclude: ['b'] }, 'only applies to "tables"'],
    [{ table: 'a', splits: 2 }, 'needs a column'],
    [{ table: 'a', incremental: {} }, 'needs a cursor'],
  ])('refuses %j', async (options, message) => {
    expect(await messages(options)).toEqual([expect.stringContaining(message)]);
  });

  test('has a watermark for its address and cursor, whatever its password', async () => {
    const identity = async (url, cursor) =>
      (await plan('source', url, { table: 't', incremental: { cursor } })).traits.incremental.identity;
    const identities = [
      await identity('postgres://u:one@a/x', 'id'),
      await identity('jdbc:postgresql://a/x?password=two', 'id'),
      await identity('postgres://b/x', 'id'),
      await identity('postgres://a/x', 'changed'),
      await identity('postgres://a/x?currentSchema=other', 'id'),
    ];
    expect(identities.map((one) => identities.indexOf(one))).toEqual([0, 0, 2, 3, 4]);
  });
});

describe('a sink', () => {
  const schema = Schema.from({ columns: { id: 'int', valid_to: 'date' } });
  const planned = (options, more) => plan('sink', 'sqlite:x.db', { table: 't', ...options }, { schema, ...more });

  test.each([
    [{}, { idempotent: false, replaces: false, upserts: false }],
    [{ primary_key: ['id'] }, { idempotent: true, replaces: false, upserts: true }],
    [
      { primary_key: ['id'], detect_deletes: true },
      { replaces: true, upserts: true },
    ],
    [
      { mode: 'replace', allow_partial: true },
      { idempotent: true, replaces: true, allowsPartial: true },
    ],
    [
      { mode: 'delete_insert', where: 'id = 1' },
      { idempotent: true, replaces: true },
    ],
  ])('%j has its traits', async (options, traits) => {
    expect(await planned(options)).toMatchObject({ traits, problems: [] });
  });

  test.each([
    [{ mode: 'upsert' }, 'needs a key'],
    [{ table: 'raw.t' }, 'SQLite has no schemas'],
    [{ order_by: 'id' }, 'no meaning in mode append'],
    [{ mode: 'delete_insert' }, 'needs the window'],
    [{ mode: 'delete_insert', where: 'day = :day' }, '":day" is not a parameter'],
    [{ primary_key: ['id'], deleted_at: 'gone' }, 'only set by delete detection'],
    [{ mode: 'scd2', primary_key: ['id'] }, 'fills column "valid_to" itself'],
    [{ primary_key: ['id'], as_of: 'today' }, 'is not a date'],
  ])('refuses %j', async (options, message) => {
    expect((await planned(options)).problems).toMatchObject([{ message: expect.stringContaining(message) }]);
  });

  test('refuses to let many tables replace one', async () => {
    expect((await planned({ mode: 'replace' }, { table: 'a' })).problems).toMatchObject([
      { hint: 'put {table} in the name' },
    ]);
  });
});
