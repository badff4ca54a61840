import { expect, test } from 'vitest';
import { stage } from '../support/in-process.ts';
import { createShop, read, write } from './shop.ts';

const { builtin } = stage;
const TABLES = `create table orders (id integer, user_id text, amount decimal(9,2), fee decimal(9,2), status text, made text);
  create table users (user_id text, email text, city text)`;

const edges = ({ column_flows: flows }, job) =>
  flows
    .filter((flow) => job === undefined || flow.job === job)
    .map(({ from, from_column, to_column, use, certainty }) =>
      `${to_column ?? 'rows'} ${use} ${from.replace('shop.main.', '')}.${from_column} ${certainty}`.replace(
        ' known',
        '',
      ),
    )
    .toSorted();

test('follows columns through built-in operators, and across jobs', async () => {
  const shop = createShop({
    tables: TABLES,
    base: { connections: { default: { connector: 'jdbc', url: 'sqlite:./shop.db' } } },
    jobs: {
      load: [
        read('orders', { table: 'orders' }, { connection: 'shop' }),
        read('users', { query: 'select user_id, email, city as town from users' }, { connection: 'shop' }),
        builtin('net', 'derive', ['orders'], { columns: { net: 'amount - fee', twice: 'net * 2' } }),
        builtin('split', 'route', ['net'], { routes: { paid: "status = 'paid'" } }),
        builtin('hidden', 'mask', ['users'], { columns: { email: 'email' } }),
        builtin('both', 'join', ['split.paid', 'hidden'], { on: ['user_id'] }),
        builtin('sums', 'group_agg', ['both'], {
          keys: ['town'],
          aggs: { Total: 'sum(twice)', n: 'count(*)', mean: 'sum(twice) / n', who: 'min(email)' },
        }),
        builtin('named', 'select', ['sums'], { rename: { town: 'PlaceName' } }),
        write('write', 'named', { table: 'Sums', identifiers: 'snake' }, { connection: 'shop' }),
      ],
      report: [
        read(
          'read',
          { table: 'main.sums' },
          { schema: { columns: { place_name: 'string', sum: { type: 'decimal', from: 'total' } } } },
        ),
        builtin('top', 'sql', ['read'], { query: 'select upper(place_name) as place, sum from read order by 2' }),
        stage.writeFile('top', 'out/top-${DAY}.csv'),
      ],
      send: [
        stage.readFile('out/*.csv', { schema: { columns: { sum: 'decimal' } } }),
        stage.writeFile('read', 'sent.jsonl'),
      ],
    },
  });
  await shop.catalog('collect', 'shop');
  const graph = await shop.catalog('lineage');
  expect(graph.jobs.map(({ invalid, blind_spots }) => [invalid, blind_spots])).toEqual([
    [false, []],
    [false, []],
    [false, []],
  ]);
  expect(edges(graph, 'load')).toEqual([
    'mean aggregate orders.amount',
    'mean aggregate orders.fee',
    'place_name copy users.city',
    'rows filter orders.status',
    'rows group users.city',
    'rows join orders.user_id',
    'rows join users.user_id',
    'total aggregate orders.amount',
    'total aggregate orders.fee',
    'who mask users.email',
  ]);
  expect(edges(await shop.catalog('lineage', 'sent.jsonl.sum', '--upstream'))).toEqual([
    'sum copy file:out.sum',
    'sum copy file:out/top-*.csv.sum',
    'sum copy sums.total',
    'total aggregate orders.amount',
    'total aggregate orders.fee',
  ]);
  const below = await shop.catalog('lineage', 'users', '--downstream');
  expect(below.flows.map(({ to }) => to)).toEqual(['shop.main.sums', 'file:out/top-*.csv', 'file:sent.jsonl']);
  expect(await shop.catalog('lineage', 'users.emial')).toMatchObject({
    code: 78,
    stderr: expect.stringContaining('did you mean "email"'),
  });
});

test('every built-in transform says what it does', async () => {
  const schema = { columns: { k: 'string', n: 'int', at: 'timestamp', doc: 'json' } };
  const cases = {
    filter: [{ where: 'n > 0' }, 'rows filter n'],
    dedup: [{ keys: ['k'], order_by: 'at desc' }, 'rows group k', 'rows sort at'],
    sort: [{ order_by: 'n' }, 'rows sort n'],
    quality: [{ rules: [{ check: 'not_null', column: 'k' }] }],
    explode: [{ column: 'doc', name: 'item', type: 'int' }, 'item compute doc'],
    flatten: [{ column: 'doc', fields: { city: 'string' } }, 'city compute doc'],
    surrogate_key: [{ columns: ['k', 'n'], name: 'key' }, 'key compute k', 'key compute n'],
    standardize: [{ trim: true, rename: { n: 'm' }, load_time_column: 'loaded' }, 'k compute k', 'm copy n'],
    lookup: [{ on: ['k'], columns: { n: 'other' } }, 'other copy n', 'rows join k'],
    window_agg: [
      { time: 'at', size: '1h', aggs: { total: 'sum(n)' } },
      'rows group at',
      'total aggregate n',
      'window_end compute at',
      'window_start compute at',
    ],
  };
  const jobOf = (name, options) => [
    stage.readFile('in.jsonl', { schema }),
    ...(name === 'lookup' ? [stage.readFile('in.jsonl', { id: 'small', schema })] : []),
    { ...builtin('step', name, ['read'], options), ...(name === 'lookup' && { broadcast: { small: 'small' } }) },
    stage.writeFile('step', `${name}.jsonl`),
  ];
  const jobs = Object.fromEntries(Object.entries(cases).map(([name, [options]]) => [name, jobOf(name, options)]));
  const graph = await createShop({ jobs }).catalog('lineage');
  expect(graph.jobs.filter(({ invalid, blind_spots }) => invalid || blind_spots.length > 0)).toEqual([]);
  for (const [name, [, ...expected]] of Object.entries(cases)) {
    const found = edges(graph, name).map((edge) => edge.replace('file:in.jsonl.', ''));
    expect([name, ...found.filter((edge) => !/^(\w+) copy \1$/.test(edge))]).toEqual([name, ...expected]);
  }
});

test('says what it cannot see, and believes an operator that says what it does', async () => {
  const operators = `import { defineOperator, uses } from 'jdf';
    export const silent = defineOperator({ process: (batch) => batch });
    export const open = defineOperator({ process: (batch) => batch, lineage: () => ({ columns: { a: uses('compute', ['b']) } }) });`;
  const source = read(
    'read',
    { query: 'select * from t where c > 0' },
    { schema: { columns: { a: 'int', b: 'int' } } },
  );
  const through = (id) => [source, stage.custom(id), stage.writeFile(id, `${id}.csv`)];
  const jobs = {
    open: through('open'),
    silent: through('silent'),
    unknown: [read('read', { table: 't' }), stage.writeFile('read')],
    unparsed: [read('read', { query: 'select a from t indexed by i' }), stage.writeFile('read')],
  };
  const graph = await createShop({ jobs, files: { 'operators.ts': operators } }).catalog('lineage');
  expect(edges(graph, 'open')).toEqual(['a compute t.b', 'b copy t.b', 'rows filter t.c']);
  expect(edges(graph, 'silent')).toEqual([
    'a compute t.a likely',
    'a compute t.b possible',
    'b compute t.a possible',
    'b compute t.b likely',
    'rows filter t.c',
  ]);
  expect(graph.jobs.map(({ blind_spots }) => blind_spots.map(({ reason }) => reason).join())).toEqual([
    '',
    './operators.ts#silent is custom code',
    expect.stringContaining("aren't known offline"),
    'its query could not be parsed',
  ]);
});

test('follows SQL over columns whose types are not known offline, or says that it cannot', async () => {
  const asking = (query) => [
    read('read', { table: 't' }),
    builtin('ask', 'sql', ['read'], { query }),
    stage.writeFile('ask'),
  ];
  const shop = createShop({
    tables: 'create table t (id integer, made datetime, loose)',
    jobs: {
      followed: asking('select max(made) as last from read'),
      untyped: asking('select sum(loose) as n from read'),
    },
  });
  await shop.catalog('collect');
  const graph = await shop.catalog('lineage');
  expect(edges(graph, 'followed')).toEqual(['last aggregate t.made']);
  expect(graph.jobs.map(({ blind_spots }) => blind_spots)).toEqual([
    [],
    [{ stage: 'ask', reason: 'builtin.sql could not be followed by column' }],
  ]);
});

test('follows documents into their child tables', async () => {
  const shop = createShop({
    tables: TABLES,
    jobs: {
      load: [
        { id: 'docs', type: 'source', connector: 'file', options: { path: 'in.jsonl' } },
        write('put', 'docs', { table: 'carts', primary_key: ['id'], nested: 'tables' }),
      ],
    },
  });
  shop.write('in.jsonl', '{"id":1,"to":{"city":"Köln"},"items":[{"sku":"a"}]}\n');
  const flows = (await shop.catalog('lineage')).column_flows.map(
    ({ from_column, to, to_column }) => `${from_column} ${to.split('.').at(-1)}.${to_column}`,
  );
  expect(flows.toSorted()).toEqual([
    'id carts.id',
    'id carts__items._parent_id',
    'items carts__items._index',
    'items carts__items.sku',
    'to carts.to__city',
  ]);
});
