import { CHANGE_COLUMN, ConfigError, defineSource, JdfError } from '../../sdk/index.js';
import type { Chunk, Column, ReadContext, Schema, SourceContext } from '../../sdk/index.js';
import { columnTypeOf, fieldTypeOf, parseAvro } from '../../kit/index.js';
import { sourceFromCatalog } from './catalog/offline.js';
import { partitionName } from './client.js';
import type { Consumer, Message, Partition, PartitionOffset } from './client.js';
import { kafkaConnection } from './connection.js';
import type { KafkaConnection } from './connection.js';
import { messageDecoder } from './decoder.js';
import { Fetcher, OutOfRange } from './fetcher.js';
import { headerId, ID_HEADERS, packFrames, prefixedId } from './frames.js';
import type { Layout, Role, SchemaId, Schemas } from './frames.js';
import type { RegisteredSchema } from './registry.js';
import { Link, testConnection } from './link.js';
import { sampledSchema, storedSchema } from './sample.js';
import { plainColumns, sourceOptions, withMetadata } from './source-options.js';
import type { SourceOptions } from './source-options.js';
import { planSource } from './source-plan.js';
import { checkStart, formatOffsets, identifyTopics, isPartition, listSplits, nextOffset, topicsOf } from './splits.js';
import type { PartitionData } from './splits.js';

type Resources = {
  readonly link: Link<Consumer>;
  readonly fetcher: Fetcher;
  /** What JSON with no contract is read as. */
  inferred?: Schema;
  /** The schema that `discover` took the columns from. */
  columnsFrom?: RegisteredSchema & { readonly id: number };
  /** Its subject, and the ids of other schemas that were met while it was still the latest. */
  followed?: { readonly subject: string; readonly older: Set<SchemaId> };
};
type Context = SourceContext<SourceOptions, KafkaConnection, Resources>;
type Reading = ReadContext<SourceOptions, KafkaConnection, Resources, PartitionData, number>;

const TUNING = {
  'queued.max.messages.kbytes': 16 * 1024,
  'fetch.max.bytes': 16 * 1024 * 1024,
  'fetch.queue.backoff.ms': 10,
  'fetch.wait.max.ms': 100,
  // With no group to be a member of, this only limits the wait for a commit's coordinator.
  'session.timeout.ms': 6000,
};
const GUARANTEES = {
  'enable.auto.commit': false,
  'enable.auto.offset.store': false,
  'enable.partition.eof': true,
  'auto.offset.reset': 'error',
  offset_commit_cb: true,
};

const offsetIn = ({ topic, partition }: Partition, offset: number): PartitionOffset => ({ topic, partition, offset });

async function registeredColumns(context: Context): Promise<Column[]> {
  const [topic] = await topicsOf(context);
  const subject = `${topic}-value`;
  const latest = topic === undefined ? undefined : await context.resources.link.registry!.latest(subject);
  if (latest?.type !== 'AVRO') {
    const message = topic === undefined ? 'no topic matches yet' : `the registry has no Avro schema under ${subject}`;
    throw new ConfigError(message, { hint: 'give the stage a schema' });
  }
  context.resources.columnsFrom = latest;
  context.resources.followed = { subject, older: new Set() };
  const type = parseAvro(latest);
  if (type.kind !== 'record') return [{ name: 'value', ...columnTypeOf(type) }];
  return type.fields.map((field) => ({ name: field.name, description: field.doc, ...fieldTypeOf(field) }));
}

/** Where the registry gives the columns, a field that it has gained since would be dropped. */
async function followRegistry(context: Reading, ids: Iterable<SchemaId>): Promise<void> {
  const { columnsFrom, followed, link } = context.resources;
  for (const id of ids) {
    if (!columnsFrom || id === columnsFrom.id || followed!.older.has(id)) continue;
    if ((await link.registry!.latest(followed!.subject))?.id !== columnsFrom.id)
      context.replan(`the registry has a new schema under ${followed!.subject}`);
    followed!.older.add(id);
  }
}

async function schemasOf(context: Reading, topic: string, role: Role, messages: readonly Message[]): Promise<Schemas> {
  const [ids, name] = [new Set<SchemaId>(), ID_HEADERS[role]];
  for (const { [role]: bytes, headers } of messages) {
    const id = headerId(headers?.findLast((header) => name in header)?.[name]) ?? prefixedId(bytes);
    if (bytes && id !== undefined) ids.add(id);
  }
  if (role === 'value') await followRegistry(context, ids);
  const schemas: Record<string, RegisteredSchema> = {};
  for (const id of ids) {
    const schema = await context.resources.link.registry!.byId(id, `${topic}-${role}`);
    if (schema) schemas[id] = schema;
  }
  return schemas;
}

async function layoutOf(
  context: Reading,
  { topic, partition }: Partition,
  messages: readonly Message[],
): Promise<Layout> {
  const {
    options,
    resources: { columnsFrom },
  } = context;
  const schemas = options.format === 'avro' && (await schemasOf(context, topic, 'value', messages));
  // In another topic's context, the same number may stand for another schema.
  const reader = `columns ${columnsFrom?.id}`;
  return {
    version: 1,
    topic,
    partition,
    ...(schemas && { schemas }),
    ...(columnsFrom && { schemas: { ...schemas, [reader]: columnsFrom }, reader }),
    ...(options.key_format === 'avro' && { keySchemas: await schemasOf(context, topic, 'key', messages) }),
  };
}

/** Gives where to go on after an offset that the partition doesn't have, or throws. */
function pastExpired({ options, log, count }: Context, name: string, { bounds }: OutOfRange): number {
  const { offset, first, end } = bounds;
  if (offset > end) {
    throw new JdfError(
      `${name} ends at offset ${end}, before the position ${offset}: it was cut short or created again`,
      {
        hint: `give \`jdf state set\` the offsets that \`jdf state show\` prints, with ${name}=earliest or ${name}=latest`,
      },
    );
  }
  const message = `offsets ${offset} to ${first - 1} of ${name} expired before they were read`;
  if (options.expired === 'fail')
    throw new JdfError(message, {
      hint: "to go on without them, set expired: skip; to prevent it, raise the topic's retention",
    });
  log.warn(message);
  count('expired_offsets', first - offset);
  return first;
}

async function* chunksFrom(context: Reading, start: PartitionOffset): AsyncGenerator<Chunk<number>> {
  const { options, resources, signal } = context;
  for await (const fetched of resources.fetcher.read(start, signal)) {
    const messages = fetched.messages.filter(({ value }) => value !== null || options.tombstones !== 'skip');
    const skipped = fetched.messages.length - messages.length;
    if (skipped > 0) context.count('skipped_tombstones', skipped);
    const marks = { position: fetched.next, caughtUp: fetched.caughtUp };
    if (messages.length === 0) yield { rows: [], ...marks };
    else {
      const layout = await layoutOf(context, start, messages);
      yield { bytes: packFrames(messages), layout, line: messages[0]!.offset + 1, records: messages.length, ...marks };
    }
  }
}

export const kafkaSource = defineSource<typeof sourceOptions, typeof kafkaConnection, Resources, PartitionData, number>(
  {
    name: 'kafka',
    summary: 'Reads Kafka topics without end, each message once.',
    options: sourceOptions,
    connection: kafkaConnection,
    test: testConnection,
    plan: planSource,
    fromCatalog: sourceFromCatalog,

    schema({ options }) {
      const columns = plainColumns(options);
      return columns && withMetadata(columns, options);
    },

    async setup(context) {
      const group = { 'group.id': context.options.group ?? `jdf.${context.job}.${context.stage}` };
      const link = await Link.open(
        context,
        ({ KafkaConsumer }, settings) => new KafkaConsumer({ ...TUNING, ...settings, ...GUARANTEES, ...group }),
      );
      return { link, fetcher: new Fetcher(link, context.log) };
    },

    discover: async (context) =>
      context.options.format === 'json'
        ? sampledSchema(context)
        : withMetadata(await registeredColumns(context), context.options),

    identify: identifyTopics,
    checkPosition: checkStart,
    splits: listSplits,

    async *read(context): AsyncGenerator<Chunk<number>> {
      const { schema } = context;
      if (schema.traits.inferred)
        context.resources.inferred = schema.traits.changes ? schema.without(CHANGE_COLUMN) : schema;
      if (!isPartition(context)) {
        if (context.position === undefined) yield { rows: [{ [CHANGE_COLUMN]: 'truncate' }], position: 1 };
        return;
      }
      const { name, data } = context.split;
      for (let offset = context.position ?? data!.start; ;) {
        try {
          return yield* chunksFrom(context, offsetIn(data!, offset));
        } catch (error) {
          if (!(error instanceof OutOfRange)) throw error;
          offset = pastExpired(context, name, error);
        }
      }
    },

    decoder: messageDecoder,

    conclude(read, context) {
      const schema = context.contract ? undefined : (context.resources.inferred ?? storedSchema(context));
      const offsets = read.filter(isPartition).map((each) => offsetIn(each.split.data!, nextOffset(each)));
      const value = formatOffsets(offsets.map((at) => [partitionName(at), at.offset]));
      return {
        watermark: { value: value || 'none', detail: JSON.parse(JSON.stringify({ version: 1, schema })) },
        acknowledge: offsets.length > 0 ? offsets : undefined,
      };
    },

    acknowledge: (offsets, { resources }) => resources.fetcher.commit(offsets as PartitionOffset[]),

    async teardown({ resources: { fetcher, link } }) {
      await fetcher.close();
      await link.close();
    },
  },
);
