import { once } from 'node:events';
import { createServer } from 'node:http';
import { text } from 'node:stream/consumers';
import { expect, onTestFinished, test, vi } from 'vitest';
import { runJob } from '../../../dist/index.js';
import { Secrets } from '../../../engine/config/secrets.ts';
import { deliver } from '../../../engine/run/notify/notify.ts';
import { post } from '../../../engine/run/notify/post.ts';
import { answer, startHttp } from '../../support/http-server.ts';
import { createJob, stage } from '../../support/in-process.ts';
import { check, createShop, read, toFile } from '../dead-letters/shop.js';
import { source, streamProject } from '../stream/topics.js';

/** A loopback webhook. `statusOf` gives the status for a path and the number of its request, or nothing to hang. */
async function startWebhook(statusOf = () => 200) {
  const got = {};
  const server = createServer(async (request, response) => {
    const path = request.url.slice(1);
    const body = JSON.parse(await text(request));
    const status = statusOf(path, (got[path] ??= []).push(body));
    if (status) response.writeHead(status).end(request.url);
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => server.close().closeAllConnections());
  return { got, url: (path) => `http://127.0.0.1:${server.address().port}/${path}` };
}

test('a webhook that answers 200 with an error has not taken the message', async () => {
  const { url } = await startHttp(({ path }) => ({ errcode: path === '/good' ? 0 : 40001 }));
  const send = (path) => post(url + path, { text: 'hello' }, new Secrets());
  expect([await send('/good'), await send('/bad')]).toEqual([undefined, 'it answered 200 with an error in the body']);
});

/** Gives the warning, if the notification failed. */
async function sendNotice(url, format, lines = []) {
  const notice = { event: 'failure', title: 'shop failed', lines, data: {} };
  let warning;
  await deliver(
    { project: { notify: [{ url, format }] }, secrets: new Secrets() },
    () => [notice],
    (text) => (warning = text),
  );
  return warning;
}

test("Slack's Retry-After is waited out, and its error code is named", async () => {
  const { url, requests } = await startHttp(({ path, at }) => {
    if (path === '/archived') return answer(410, 'channel_is_archived');
    return at - requests[0].at < 1900 ? answer(429, 'rate_limited', { 'retry-after': '2' }) : answer(200, 'ok');
  });
  expect([await sendNotice(url, 'slack'), requests.length]).toEqual([undefined, 2]);
  expect(await sendNotice(`${url}/archived`, 'slack')).toContain('410 (channel_is_archived)');
});

test('a Teams connector that throttles inside a 200 is tried again, and one that posts nothing is named', async () => {
  const throttled = 'Webhook message delivery failed with error: Microsoft Teams endpoint returned HTTP error 429';
  const answers = [throttled, '1', ''];
  const { url } = await startHttp(() => answer(200, answers.shift()));
  const send = () => sendNotice(`${url}/webhookb2/a@b/IncomingWebhook/c/d`, 'teams');
  expect([await send(), await send()]).toEqual([undefined, expect.stringContaining('Workflows webhook')]);
});

test.each([
  ['teams', '订', ({ text }) => Math.max(Buffer.byteLength(text), 2 * text.length) <= 28_000],
  ['slack', '&', ({ text }) => JSON.parse(text).text.length <= 40_000],
])('a long message fits the limit of %s, with each of its lines', async (format, character, fits) => {
  const { url, requests } = await startHttp((request) => answer(fits(request) ? 202 : 413));
  const lines = Array.from({ length: 11 }, (_, index) => `line ${index} ${character.repeat(2000)}`);
  expect(await sendNotice(url, format, lines)).toBeUndefined();
  expect(requests[0].text).toContain('line 10');
});

test('a failure reaches each form as plain text, and a secret reaches nothing', async () => {
  const SECRET = 'planted-s3cret-value';
  const { got, url } = await startWebhook();
  const shop = createShop([read(), { ...check, options: { key: '${env:KEY}' } }, toFile()], {
    'conf/base.yaml': { notify: ['slack', 'teams', 'json'].map((format) => ({ url: url(format), format })) },
    'check.mjs': `import { defineOperator, Type } from 'jdf';
      export const check = defineOperator({
        options: Type.Object({ key: Type.String() }),
        process(batch, { options }) { throw new Error('<!channel> [a](b) ' + options.key); },
      });`,
  });
  const { runId } = await shop.run({}, 1, { env: { KEY: SECRET } });
  expect(got.json).toMatchObject([
    { version: 1, event: 'failure', job: 'shop', run_id: runId, error: { stage: 'check' } },
  ]);
  expect(got.slack).toMatchObject([
    { mrkdwn: false, text: expect.stringContaining('&lt;!channel&gt; [a](b) ${env:KEY}') },
  ]);
  const [{ contentType, content }] = got.teams[0].attachments;
  expect([contentType, content.type]).toEqual(['application/vnd.microsoft.card.adaptive', 'AdaptiveCard']);
  expect(content.body[1].inlines).toMatchObject([{ type: 'TextRun', text: expect.stringContaining('<!channel>') }]);

  const failure = JSON.parse(shop.read(`.jdf/dlq/shop/${runId}/failure.json`));
  expect(failure).toMatchObject({
    error: { stack: expect.stringContaining('check.mjs') },
    sources: [{ splits: [{ name: 'in/a.csv' }] }],
  });
  expect(failure.snapshot.stages[1].options.key).toBe('${env:KEY}');
  expect([JSON.stringify(got), ...shop.list('.jdf/**').map(shop.read)].join()).not.toContain(SECRET);

  shop.write('job.yaml', 'stages: [');
  await shop.run({}, 78);
  expect(got.json[1]).toMatchObject({ event: 'failure', exit_code: 78, run_id: null });
});

test('rejects and a backlog are told of only above their thresholds', async () => {
  const { got, url } = await startWebhook();
  const notify = [{ url: url('all'), on: ['failure', 'rejects', 'dlq_backlog'], backlog: 2 }];
  const shop = createShop(undefined, { 'conf/base.yaml': { notify } }, { rejects: { warn_ratio: 0.4, max_ratio: 1 } });
  await shop.run();
  expect(got).toEqual({});
  shop.write('in/b.csv', 'id,user,amount\n7,fay,-1.00\n');
  await shop.run({}, 0, { appendAgain: true });
  expect(got.all).toMatchObject([
    { event: 'rejects', stages: [{ stage: 'check', rejected: 2, rows_in: 4 }] },
    { event: 'dlq_backlog', pending: 3 },
  ]);
});

test('an unbounded job tells of rejects while it runs, and once in a window', async () => {
  const { got, url } = await startWebhook();
  const base = { plugins: ['./topic.mjs'], notify: [{ url: url('all'), on: ['rejects'] }] };
  const project = streamProject([source({ n: 'int' }), toFile({}, ['read'])], { files: { 'conf/base.yaml': base } });
  project.produce('a', [{ n: 1 }, { n: 'x' }]);
  const stop = new AbortController();
  const running = runJob(project.path('job.yaml'), { env: {}, stopSignal: stop.signal });
  await vi.waitUntil(() => got.all, { timeout: 100_000 });
  project.produce('a', [{ n: 'y' }, { n: 2 }]);
  await vi.waitUntil(() => project.read('out.csv').includes('2'), { timeout: 100_000 });
  stop.abort();
  expect((await running).stages.read.rejected).toBe(2);
  expect(got.all).toMatchObject([{ event: 'rejects', stages: [{ stage: 'read', rejected: 1 }] }]);
});

test('a webhook that refuses, fails or hangs changes nothing but the log, which has no URL', async () => {
  const { got, url } = await startWebhook(
    (path, count) => ({ gone: 404, down: 500, busy: count > 1 ? 200 : 429 })[path],
  );
  const notify = ['gone', 'down', 'busy', 'hung'].map((path) => ({ url: url(path), on: ['rejects'] }));
  const shop = createShop(undefined, { 'conf/base.yaml': { notify } });
  const said = [];
  await shop.run({}, 0, { onLog: (entry) => said.push(entry.text) });
  expect([got.gone.length, got.down.length, got.busy.length]).toEqual([1, 3, 2]);
  expect(said.filter((line) => line.includes('webhook')).toSorted()).toEqual([
    'the rejects notification to webhook 1 (json) failed: it answered 404',
    'the rejects notification to webhook 2 (json) failed: it answered 500',
    'the rejects notification to webhook 4 (json) failed: it did not answer in time',
  ]);
});

test('a change of columns notifies, and a run without one does not', async () => {
  const { got, url } = await startWebhook();
  const write = stage.sink('jdbc', 'read', { options: { table: 't', primary_key: ['id'] } });
  const project = createJob({
    stages: [stage.source('file', { options: { path: 'in.jsonl' } }), write],
    base: {
      connections: { db: { connector: 'jdbc', url: 'sqlite:t.db' } },
      notify: [{ url: url('a'), on: ['schema_change'] }],
    },
  });
  for (const line of ['{"id":1}', '{"id":2,"note":"x"}', '{"id":3,"note":"y"}']) {
    project.write('in.jsonl', line);
    expect(await project.run()).toMatchObject({ exitCode: 0 });
  }
  expect(got.a).toMatchObject([{ event: 'schema_change' }]);
  expect(JSON.stringify(got.a)).toContain('note');
});
