// A stream as a log of shards, and its records as lines of JSON.
import { isUtf8 } from 'node:buffer';
import { hash } from 'node:crypto';
import type { _Record as StreamRecord } from '@aws-sdk/client-kinesis';
import { asBuffer, failing, protobufFields } from '../../kit/index.js';
import type { ShardedLog } from '../../kit/index.js';
import { describeStream } from './client.js';
import type { Kinesis } from './client.js';

/** `since` is the time from which a shard that has no position is read. The default is its start. */
export async function logOf(
  client: Kinesis,
  StreamName: string,
  since: number | undefined,
  abortSignal: AbortSignal,
): Promise<ShardedLog<StreamRecord>> {
  const fail = failing(`read stream ${StreamName}`);
  return {
    retentionMs: (await describeStream(client, StreamName, abortSignal)).RetentionPeriodHours! * 3_600_000,
    sequenceOf: ({ SequenceNumber }) => SequenceNumber!,
    timeOf: ({ ApproximateArrivalTimestamp }) => ApproximateArrivalTimestamp!.getTime(),
    async shards() {
      const found = [];
      for (let NextToken: string | undefined; ;) {
        const page = await client.listShards(NextToken ? { NextToken } : { StreamName }, { abortSignal }).catch(fail);
        for (const { ShardId, ParentShardId, AdjacentParentShardId } of page.Shards!)
          found.push({ id: ShardId!, parents: [ParentShardId ?? [], AdjacentParentShardId ?? []].flat() });
        if (!(NextToken = page.NextToken)) return found;
      }
    },
    async open(ShardId, after) {
      const first =
        since === undefined
          ? ({ ShardIteratorType: 'TRIM_HORIZON' } as const)
          : ({ ShardIteratorType: 'AT_TIMESTAMP', Timestamp: new Date(since) } as const);
      const from =
        after === undefined
          ? first
          : ({ ShardIteratorType: 'AFTER_SEQUENCE_NUMBER', StartingSequenceNumber: after } as const);
      return (await client.getShardIterator({ StreamName, ShardId, ...from }, { abortSignal }).catch(fail))
        .ShardIterator;
    },
    async read(ShardIterator) {
      const page = await client
        .getRecords({ ShardIterator }, { abortSignal })
        .catch((error: Error) => (/ExpiredIterator|ThroughputExceeded/.test(error.name) ? undefined : fail(error)));
      if (!page) return 'stale';
      const { Records: items = [], NextShardIterator: next, MillisBehindLatest: behind } = page;
      return { items, next: next ?? undefined, isAtEnd: behind === 0 && items.length === 0 };
    },
  };
}

const PACKED = Buffer.from('f3899ac2', 'hex');
const DIGEST_SIZE = 16;

/** The Kinesis Producer Library packs many records into one. */
function unpacked(data: Buffer): Buffer[] {
  const message = data.subarray(PACKED.length, -DIGEST_SIZE);
  if (
    !data.subarray(0, PACKED.length).equals(PACKED) ||
    !hash('md5', message, 'buffer').equals(data.subarray(-DIGEST_SIZE))
  )
    return [data];
  return protobufFields<Buffer>(message, 3).map((record) => protobufFields<Buffer>(record, 3)[0] ?? Buffer.alloc(0));
}

export type RecordFormat = 'json' | 'text' | 'bytes';

/** A record that is not of the format becomes a line that is rejected, and that keeps its bytes. */
export function linesOf(records: readonly StreamRecord[], format: RecordFormat): string[] {
  return records
    .flatMap(({ Data }) => unpacked(asBuffer(Data!)))
    .map((data) => {
      if (format === 'bytes') return JSON.stringify({ value: data.toString('base64') });
      const text = isUtf8(data) ? data.toString() : undefined;
      if (text !== undefined && format === 'text') return JSON.stringify({ value: text });
      // A line end is white space between tokens, and a mistake inside a string.
      const line = text?.replaceAll(/"(?:[^"\\]|\\.)*"|[\r\n]/gs, (token) => (token.length === 1 ? ' ' : token)).trim();
      return line && !/[\r\n]/.test(line) ? line : `base64:${data.toString('base64')}`;
    });
}
