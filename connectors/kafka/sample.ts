// The columns of JSON messages, for a stage with no contract. The engine widens them for the messages that follow.
import { ConfigError, Schema } from '../../sdk/index.js';
import type { SourceContext } from '../../sdk/index.js';
import { schemaOfLines } from '../../kit/index.js';
import { partitionName } from './client.js';
import type { Consumer } from './client.js';
import type { KafkaConnection } from './connection.js';
import type { Fetcher } from './fetcher.js';
import { PREFIX_LENGTH, prefixedId } from './frames.js';
import { EARLIEST, LATEST } from './link.js';
import type { Link } from './link.js';
import { withMetadata } from './source-options.js';
import type { SourceOptions } from './source-options.js';
import { missingTopic, partitionsOf, topicsOf } from './splits.js';

type Context = SourceContext<SourceOptions, KafkaConnection, { link: Link<Consumer>; fetcher: Fetcher }>;

const MOST_PARTITIONS = 4;
const MESSAGES = 200;

/** The newest values of a few partitions. */
async function newestValues(context: Context): Promise<string[]> {
  const { link, fetcher } = context.resources;
  const names = await topicsOf(context);
  const topics = await link.describe(names, 'Read');
  if (topics.length === 0 && names.length > 0) throw await missingTopic(link, names[0]!);
  const partitions = partitionsOf(topics);
  if (partitions.length === 0) return [];
  const [firsts, ends] = [await link.offsetsAt(partitions, EARLIEST), await link.offsetsAt(partitions, LATEST)];
  const filled = partitions.filter((each) => ends.get(partitionName(each))! > firsts.get(partitionName(each))!);
  const values: string[] = [];
  for (const partition of filled.slice(0, MOST_PARTITIONS)) {
    const [first, end] = [firsts, ends].map((offsets) => offsets.get(partitionName(partition))!) as [number, number];
    const start = { ...partition, offset: Math.max(first, end - MESSAGES) };
    for await (const { messages, next, caughtUp } of fetcher.read(start, context.signal)) {
      for (const { value } of messages)
        if (value) values.push(value.toString('utf8', prefixedId(value) === undefined ? 0 : PREFIX_LENGTH));
      if (caughtUp || next >= end) break;
    }
  }
  return values;
}

/** What `conclude` keeps, so that a later start loses no column. */
export function storedSchema({ watermark }: Pick<Context, 'watermark'>): Schema | undefined {
  const stored = (watermark?.detail as { schema?: ReturnType<Schema['toJSON']> } | undefined)?.schema;
  return stored && new Schema(stored.columns, stored.traits);
}

export async function sampledSchema(context: Context): Promise<Schema> {
  const { options } = context;
  const known = storedSchema(context) ?? schemaOfLines(await newestValues(context), 'the topic');
  if (!known) {
    const hint = 'submit the job once it has one, or give the stage a schema';
    throw new ConfigError('the topic has no message to take the columns from', { hint });
  }
  const own = known.columns.filter(({ name }) => !options.metadata?.some((each) => name === `kafka_${each}`));
  const keys = (options.primary_key ?? []).filter((name) => !known.column(name));
  const columns = [...keys.map((name) => ({ name, type: 'string', nullable: true }) as const), ...own];
  return new Schema(withMetadata(columns, options).columns, { inferred: true });
}
