import { expect, test } from 'vitest';
import { identifyRequest } from '../../../connectors/rest/source.ts';
import { apiJob, fromFile, jsonLines, toFile } from '../../support/api-job.ts';
import { answer, startHttp } from '../../support/http-server.ts';
import { api, items, source } from './support.ts';

const PAGED = { records: 'data', paginator: { type: 'offset' } };
const pageOf = (all, { offset }, size = 2) => ({ data: all.slice(+offset, +offset + size) });

test('numbers keep every digit with and without a contract, and a bad record is rejected alone', async () => {
  const good = '{"id":9007199254740993,"amount":12345678901234567.10,"more":{"n":123456789012345678901}}';
  const server = await startHttp(({ path }) => answer(200, path === '/a' ? `[${good},{"id":"x"},7]` : `[${good}]`));
  const schema = { columns: { id: 'int64', amount: 'decimal(20,2)', more: 'json' } };
  const stages = [source('a', { path: 'a' }, { schema }), source('b', { path: 'b' }, { schema: undefined })];
  const job = apiJob(api(server.url), [...stages, toFile('a'), toFile('b')]);
  expect(await job.run()).toMatchObject({ exitCode: 0, stages: { a: { rowsIn: 3, rejected: 2 } } });
  expect([job.lines('a'), job.lines('b')]).toEqual([[good], [good]]);
  expect(JSON.stringify(job.deadLetters())).toContain('the record is not a JSON object');
});

test('a token that expires during a Retry-After is renewed, and every page is read once', async () => {
  const issued = [];
  let throttled = false;
  const served = [];
  const server = await startHttp(({ path, query, headers, at }) => {
    if (path === '/token') return { access_token: `access-${issued.push(at) - 1}`, expires_in: 1 };
    if (query.offset === '2' && !throttled) {
      throttled = true;
      return answer(429, '', { 'retry-after': '2' });
    }
    served.push([query.offset, headers.authorization]);
    return pageOf(items(0, 5), query);
  });
  const auth = {
    type: 'client_credentials',
    token_url: `${server.url}/token`,
    client_id: 'c',
    client_secret: 'hush-hush',
  };
  const job = apiJob(api(server.url, { auth }), [source('a', PAGED), toFile('a')]);
  expect(await job.run()).toMatchObject({ exitCode: 0, stages: { a: { retries: 1 } } });
  expect([job.rows('a'), served.map(([offset]) => offset)]).toEqual([items(0, 5), ['0', '1', '2', '3', '4', '5']]);
  expect(served[2][1]).not.toBe(served[0][1]);
  const [refused, retried] = server.requests.filter(({ query }) => query.offset === '2');
  expect(retried.at - refused.at).toBeGreaterThanOrEqual(1990);
});

test('a failed run resumes at its page, and no secret is stored or shown', async () => {
  let down = true;
  const server = await startHttp(async ({ query, url }) => {
    const at = Number(query.at ?? 0);
    if (query.k !== 'key-of-the-api' || query.tenant !== 'tenant/of/ours') return answer(400);
    if (at === 4 && down) return answer(503, `no ${url}`);
    return { data: items(at, at + 2), next: at < 4 && `${url.replace(/&at=\d/, '')}&at=${at + 2}` };
  });
  const auth = { type: 'api_key', in: 'query', name: 'k', key: 'key-of-the-api' };
  const options = { query: { tenant: '${env:T}' }, records: 'data', paginator: { type: 'next_link', path: 'next' } };
  const stage = source('a', options, { retry: { max_attempts: 1000, backoff_ms: [20] } });
  const job = apiJob(api(server.url, { auth }), [stage, toFile('a')], { job: { checkpoint_interval: '1ms' } });
  const stop = new AbortController();
  const env = { T: 'tenant/of/ours' };
  const first = job.run({ env, signal: stop.signal });
  await expect.poll(() => job.stored(), { timeout: 60_000 }).toContain('at=4"');
  stop.abort();
  expect(await first).toMatchObject({ status: 'interrupted' });
  expect(job.stored() + job.logs.join()).not.toMatch(/key-of-the-api|of(\/|%2F)ours/);
  [down, server.requests.length] = [false, 0];
  expect(await job.run({ env })).toMatchObject({ exitCode: 0, resumed: true });
  expect([job.rows('a'), server.requests.every(({ query }) => query.at === '4')]).toEqual([items(0, 6), true]);
});

test('an incremental read asks from its watermark, and loads ties and late records once', async () => {
  const record = (id, time) => ({ id, at: `2024-06-01T${time}+02:00` });
  const all = [record(1, '09:00:00'), record(2, '10:00:00.700400'), record(3, '08:00:00')];
  const server = await startHttp(({ query }) =>
    pageOf(
      all.filter(({ at }) => !query.q || at >= query.q.slice(6)),
      query,
    ),
  );
  const incremental = { cursor: 'at', param: 'q', template: 'at ge {cursor}', lookback: '1m' };
  const stage = source('a', { ...PAGED, incremental }, { schema: { columns: { id: 'int', at: 'timestamp' } } });
  const job = apiJob(api(server.url), [stage, toFile('a', { mode: 'append' })]);
  async function ids() {
    expect(await job.run()).toMatchObject({ exitCode: 0 });
    return job.exists('out/a.jsonl') ? job.rows('a').map(({ id }) => id) : [];
  }
  expect(await ids()).toEqual([1, 2, 3]);
  all.push(record(4, '10:00:00.700400'), record(5, '09:59:30'), record(1, '10:00:00.700900'));
  expect(await ids()).toEqual([4, 5, 1]);
  expect(server.requests.at(-1).query.q).toBe('at ge 2024-06-01T09:59:00.000000+02:00');
  expect(await ids()).toEqual([]);
});

const SINCE = { cursor: 'at', param: 'since' };

test('a read that is known to be incomplete moves no watermark', async () => {
  const all = items(0, 5).map(({ id }) => ({ id, at: 9 - id }));
  const server = await startHttp(({ query: { offset = 0 } }) => ({ ...pageOf(all, { offset }), has_more: offset < 3 }));
  const stage = source('a', { records: 'data', incremental: SINCE }, { schema: undefined });
  const job = apiJob(api(server.url), [stage, toFile('a', { mode: 'append' })]);
  expect(await job.run()).toMatchObject({ exitCode: 65, error: { message: expect.stringContaining('"has_more"') } });
  stage.options.paginator = { type: 'offset' };
  job.save();
  expect([(await job.run()).exitCode, job.rows('a')]).toEqual([0, all]);
});

test('a record at the watermark, or with no cursor, is appended once, and upserted again when it changes', async () => {
  const all = [
    { id: 1, at: 5, views: 0 },
    { id: 2, at: null, views: 0 },
  ];
  const server = await startHttp(() => all);
  const read = (id) =>
    source(id, { incremental: SINCE }, { schema: { columns: { id: 'int', at: 'int?', views: 'int' } } });
  const upsert = {
    id: 'keep',
    type: 'sink',
    connector: 'jdbc',
    inputs: ['b'],
    options: { table: 't', mode: 'upsert', primary_key: ['id'] },
  };
  const connections = { ...api(server.url), db: { connector: 'jdbc', url: 'sqlite:out.db' } };
  const job = apiJob(connections, [read('a'), toFile('a', { mode: 'append' }), read('b'), upsert]);
  const loaded = async () => {
    const { stages, error } = await job.run();
    return error ?? [stages.a.rowsOut, stages.b.rowsOut];
  };
  expect([await loaded(), await loaded()]).toEqual([
    [2, 2],
    [0, 0],
  ]);
  all[0].views++;
  all.push({ id: 3, at: 5, views: 0 });
  expect(await loaded()).toEqual([1, 2]);
});

test.each(['T10:00:00', 'T10:00:00Z', ''])('a record dated 2999-01-01%s hides no later record', async (clock) => {
  const all = [{ id: 1, at: `2999-01-01${clock}` }];
  const server = await startHttp(({ query: { since = '' } }) => all.filter(({ at }) => at >= since));
  const job = apiJob(api(server.url), [source('a', { incremental: SINCE }), toFile('a', { mode: 'append' })]);
  const loaded = async () => ((await job.run()).exitCode === 0 ? job.rows('a').map(({ id }) => id) : 'failed');
  expect(await loaded()).toEqual([1]);
  for (const id of [2, 3]) {
    all.push({ id, at: `2024-06-0${id}${clock}` });
    expect(await loaded()).toEqual([id]);
  }
  expect([await loaded(), server.requests.at(-1).query.since]).toEqual([[], `2024-06-03${clock}`]);
});

test('a late record is found among very many ties', async () => {
  const all = items(0, 60_000).map(({ id }) => ({ id, at: 5 }));
  const server = await startHttp(({ query }) => pageOf(all, query, 10_000));
  const stage = source('a', { ...PAGED, incremental: SINCE }, { schema: undefined });
  const job = apiJob(api(server.url), [stage, toFile('a', { mode: 'append' })]);
  expect((await job.run()).stages.a.rowsOut).toBe(60_000);
  all.splice(7, 0, { id: -1, at: 5 });
  expect([(await job.run()).exitCode, job.rows('a')]).toEqual([0, [{ id: -1, at: 5 }]]);
});

test('a field that first shows on a later page gets a column in a stage with no contract', async () => {
  const all = [...items(0, 4), { id: 4, note: 'new' }];
  const server = await startHttp(({ query }) => pageOf(all, query));
  const stage = source('a', PAGED, { schema: undefined });
  const job = apiJob(api(server.url), [stage, toFile('a')]);
  expect([(await job.run()).exitCode, job.rows('a').at(-1)]).toEqual([0, all[4]]);
});

test('a request is told from another by what it selects, and not by its credentials, times or page size', () => {
  const of = (options) => identifyRequest(new URL('https://api/v1'), {}, { path: '/orders', ...options });
  const query = {
    region: 'eu',
    api_key: 'a',
    from: '2024-06-01',
    q: 'created>2024-06-01T10:00:00Z',
    until: 1717236000,
  };
  const same = { limit: 5, until: 1717322400, q: 'created>2024-06-02T11:00:00Z', api_key: 'b', region: 'eu' };
  expect(of({ query: same })).toEqual(of({ query }));
  for (const other of [
    { query: { ...query, region: 'us' } },
    { query, body: { shop: 2 } },
    { query, headers: { 'X-Tenant': 'b' } },
  ])
    expect(of(other)).not.toEqual(of({ query }));
});

test('a silent server ends the run with exit 75', async () => {
  const server = await startHttp(() => undefined);
  const job = apiJob(api(server.url, { timeout: '50ms' }), [source('a', {}), toFile('a')]);
  expect(await job.run()).toMatchObject({
    exitCode: 75,
    error: { message: expect.stringContaining('no whole answer') },
  });
});

test("child requests keep their parents' order, encode values, and survive a failure midway", async () => {
  const keys = ['a/b?c#d', '..', 'gone', '中 文', null, 'flaky'];
  let failed = false;
  const server = await startHttp(({ path, query }) => {
    if (query.of === 'gone') return answer(404, { error: 'no such user' });
    if (query.of === 'flaky' && query.offset === '2' && !failed) {
      failed = true;
      return answer(502);
    }
    return path === `/v1/users/${encodeURIComponent(query.of)}/orders` ? pageOf(items(0, 3), query) : answer(400);
  });
  const options = {
    ...PAGED,
    path: '/users/{key}/orders',
    query: { of: '{key}' },
    include: { user: 'key' },
    not_found: 'reject',
  };
  const child = source('a', options, { inputs: ['rows', 'more'], schema: { columns: { user: 'string', id: 'int' } } });
  const parents = keys.map((key) => ({ key }));
  const files = { 'rows.jsonl': jsonLines(parents.slice(0, 3)), 'more.jsonl': jsonLines(parents.slice(3)) };
  const stages = [fromFile({ key: 'string?' }), fromFile({ key: 'string?' }, 'more'), child, toFile('a')];
  const job = apiJob(api(`${server.url}/v1/`), stages, { files, job: { parallelism: 4 } });
  expect(await job.run()).toMatchObject({ exitCode: 0, stages: { a: { rowsOut: 9, rejected: 3, retries: 1 } } });
  expect(job.rows('a')).toEqual(
    [keys[0], keys[3], keys[5]].flatMap((user) => items(0, 3).map(({ id }) => ({ user, id }))),
  );
  expect(job.deadLetters().map(({ reason }) => reason)).toEqual([
    expect.stringContaining('row 2: column "key": ".." can\'t be part of a URL'),
    expect.stringContaining('404 Not Found: {"error":"no such user"}'),
    expect.stringContaining("NULL can't be part of a URL"),
  ]);
});

test('mistakes are found offline', async () => {
  const stages = [
    fromFile({ key: 'string' }),
    source(
      'a',
      { path: '/u/{kee}', incremental: { cursor: 'id', param: 'since' } },
      { inputs: ['rows'], schema: undefined },
    ),
    source('b', { path: 'https://host/u/{key}', method: 'GET', body: { a: 1 } }),
    toFile('a', { mode: 'append' }),
    toFile('b'),
  ];
  const problems = await apiJob(api('host/v1'), stages, { files: { 'rows.jsonl': '' } }).problems();
  const expected = [
    'not an HTTP address',
    'placeholder "kee" is not a column',
    'before its parent has run',
    'one watermark',
    'whole address',
    'a GET has no body',
    'has no inputs',
  ];
  expect(expected.filter((text) => !problems.join().includes(text))).toEqual([]);
});

test('a Retry-After is waited out under retry_class none too', async () => {
  let calls = 0;
  const server = await startHttp(() => (++calls === 1 ? answer(429, '', { 'retry-after': '0.2' }) : [{ id: 1 }]));
  const read = { id: 'a', type: 'source', connector: 'rest', retry_class: 'none', schema: { columns: { id: 'int' } } };
  const job = apiJob(api(server.url), [{ ...read, options: { path: '/items' } }, toFile('a')]);
  expect(await job.run()).toMatchObject({ exitCode: 0, stages: { a: { rowsOut: 1 } } });
  expect(server.requests[1].at - server.requests[0].at).toBeGreaterThanOrEqual(190);
});
