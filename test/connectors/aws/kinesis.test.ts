import { createHash } from 'node:crypto';
import { Kinesis } from '@aws-sdk/client-kinesis';
import { NodeHttpHandler } from '@smithy/node-http-handler';
import protobuf from 'protobufjs';
import { describe, expect, test } from 'vitest';
import { kinesisSink } from '../../../connectors/kinesis/sink.ts';
import { kinesisSource } from '../../../connectors/kinesis/source.ts';
import { ExpiredRecords, followShards } from '../../../kit/index.ts';
import { checkConnector } from '../../../testing/index.ts';
import { reaching, useEmulator } from '../../services/aws.ts';
import { PUBLISHING_STEPS } from '../../support/crash-matrix.ts';
import { answer, startHttp } from '../../support/http-server.ts';
import { range, until } from '../../support/in-process.ts';
import { APPENDED, copyJob, passedIn, IN } from '../copy-jobs.ts';

const kinesis = ({ connection }, options) => ({ connector: 'kinesis', connection, options });
let streams = 0;

describe('Kinesis, on kinesalite', () => {
  const server = useEmulator('kinesalite');

  async function createStream(StreamName = `stream_${++streams}`) {
    const client = new Kinesis({ ...server.settings, requestHandler: new NodeHttpHandler() });
    async function change(action, request) {
      await client[action]({ StreamName, ...request });
      await until(
        async () =>
          (await client.describeStreamSummary({ StreamName })).StreamDescriptionSummary.StreamStatus === 'ACTIVE',
      );
    }
    await change('createStream', { ShardCount: 1 });
    const put = async (...records) => {
      for (const record of records) {
        const Data = Buffer.isBuffer(record) ? record : Buffer.from(JSON.stringify(record, null, 1));
        await client.putRecord({ StreamName, PartitionKey: String(record.key), Data });
      }
    };
    return { stream: StreamName, change, put };
  }

  test('it conforms', async () => {
    for (const index of range(1, 45)) await createStream(`fixture_${index}`);
    const options = ({ name }) => ({ stream: `fixture_${name.split('_').at(-1)}` });
    const suite = {
      source: kinesisSource,
      sink: kinesisSink,
      connection: server.connection,
      sourceOptions: options,
      sinkOptions: options,
    };
    expect(passedIn(await checkConnector({ ...suite, rows: 600 }))).toContain('sink: resume');
  });

  test('each record comes once and each key in order, through a split, a merge and kills', async () => {
    const { stream, change, put } = await createStream();
    const job = copyJob(kinesis(server, { stream }), APPENDED);
    const shard = (index) => `shardId-00000000000${index}`;
    const changes = [
      () => change('splitShard', { ShardToSplit: shard(0), NewStartingHashKey: String(2n ** 127n) }),
      () => change('mergeShards', { ShardToMerge: shard(1), AdjacentShardToMerge: shard(2) }),
    ];
    let n = 0;
    const send = () => put(...range(1, 20).map(() => ({ n: ++n, key: n % 5 })));
    for (const [index, reshard] of changes.entries()) {
      await send().then(reshard).then(send);
      await job.submit(['--until-idle'], { env: { JDF_CRASH_AT: `${PUBLISHING_STEPS[2 + index]}:2` } });
      await until(async () => (await job.load(), job.lines().length >= n));
    }
    for (const key of range(0, 4))
      expect(job.rows().flatMap((row) => (row.key === key ? row.n : []))).toEqual(
        range(1, n).filter((each) => each % 5 === key),
      );
  });

  test("the producer library's records are unpacked, and a bad record keeps its bytes", async () => {
    const { stream, put } = await createStream();
    const { root } = protobuf.parse(
      'syntax = "proto2"; message R { required uint64 k = 1; required bytes data = 3; } message A { repeated string keys = 1; repeated R records = 3; }',
    );
    const message = root
      .lookupType('A')
      .encode({ keys: ['a'], records: [1, 2].map((n) => ({ k: 0, data: Buffer.from(`{"n":${n}}`) })) })
      .finish();
    await put(
      Buffer.concat([Buffer.from('f3899ac2', 'hex'), message, createHash('md5').update(message).digest()]),
      Buffer.of(255),
    );
    const job = copyJob(kinesis(server, { stream }), APPENDED);
    await job.load();
    expect([job.rows(), job.deadLetters()]).toMatchObject([[{ n: 1 }, { n: 2 }], [{ raw: 'base64:/w==' }]]);
  });

  test('only the records that failed are sent again, and a key keeps its order', async () => {
    const { stream } = await createStream();
    let calls = 0;
    const proxy = await startHttp(async ({ headers, text }) => {
      const request = JSON.parse(text);
      const fails = request.Records?.length > 1 && ++calls % 2 === 1 && request.Records.shift();
      const { 'content-length': _, ...own } = headers;
      const reply = await fetch(server.endpoint, { method: 'POST', headers: own, body: JSON.stringify(request) });
      const body = await reply.json();
      if (fails) body.Records.unshift({ ErrorCode: 'ProvisionedThroughputExceededException' });
      return answer(reply.status, body);
    });
    const rows = range(1, 30).map((n) => ({ n, key: n % 3 }));
    const writing = copyJob(IN, kinesis(reaching(proxy.url), { stream, partition_key: 'key' }));
    expect((await writing.load([...rows, { n: 0, key: null }])).write.rejected).toBe(1);
    const reading = copyJob(kinesis(server, { stream }), APPENDED);
    await reading.load();
    const byKey = (all) => all.toSorted((a, b) => a.key - b.key);
    expect([calls > 1, byKey(reading.rows())]).toEqual([true, byKey(rows)]);
  });
});

test.each([
  ['is gone', { other: ['1', Date.now()] }],
  ['keeps no records that old', { shard: ['1', Date.now() - 2e6] }],
])('a position in a shard that %s is not passed over', async (reason, position) => {
  const log = { retentionMs: 1e6, shards: async () => [{ id: 'shard', parents: [] }] };
  const error = await followShards(log, position, new AbortController().signal)
    .next()
    .catch((thrown) => thrown);
  expect([error instanceof ExpiredRecords, error.message]).toEqual([true, expect.stringContaining(reason)]);
});
