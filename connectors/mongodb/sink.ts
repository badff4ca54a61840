import { ConfigError, defineSink, Type } from '../../sdk/index.js';
import type { Schema, Static } from '../../sdk/index.js';
import { datasetOf, labelOf, Link, mongoConnection, planConnection, testConnection } from './connection.js';
import { bsonEncoder } from './encoder.js';
import { publish, stagingName } from './publish.js';
import type { Target } from './publish.js';

const sinkOptions = Type.Object({
  collection: Type.String({
    minLength: 1,
    description: '`{table}` stands for the source table. A missing collection is created.',
  }),
  mode: Type.Optional(
    Type.Enum(['append', 'replace', 'upsert'], {
      description: 'How documents are written. The default is `upsert` with a key, else `append`.',
    }),
  ),
  primary_key: Type.Optional(
    Type.Array(Type.String(), {
      minItems: 1,
      uniqueItems: true,
      description: "The columns that identify a document. The default is the source's key, or `_id`.",
    }),
  ),
});

type Stage = {
  readonly options: Static<typeof sinkOptions>;
  readonly schema: Schema | undefined;
  readonly table: string | undefined;
};

function targetOf({ options, schema, table = '{table}' }: Stage): Omit<Target, 'hasTransactions'> {
  const key = options.primary_key ?? schema?.traits.key ?? (schema?.column('_id') ? ['_id'] : []);
  const mode = options.mode ?? (key.length > 0 ? 'upsert' : 'append');
  return { collection: options.collection.replaceAll('{table}', () => table), mode, key: mode === 'upsert' ? key : [] };
}

export const mongoSink = defineSink<typeof sinkOptions, typeof mongoConnection, Link, Target>({
  name: 'mongodb',
  summary: 'Writes a collection of MongoDB or DocumentDB, exactly once.',
  options: sinkOptions,
  connection: mongoConnection,
  test: testConnection,

  plan(context) {
    const { options, schema, connection } = context;
    const { collection, mode, key } = targetOf(context);
    planConnection(context);
    options.primary_key?.forEach((name, index) => context.column(name, ['primary_key', index], 'primary key'));
    if (schema && mode === 'upsert' && key.length === 0)
      context.problem(['mode'], 'mode upsert needs a key, and the input has none', 'add primary_key: [COLUMN, …]');
    const streamKey = schema?.traits.changes ? schema.traits.key : undefined;
    if (streamKey && key.some((name) => !streamKey.includes(name)))
      context.problem(
        ['primary_key'],
        `a delete in the change stream names only ${streamKey.join(', ')}`,
        'leave primary_key out',
      );
    for (const name of key.filter((each) => /^\$|\./.test(each)))
      context.problem(
        ['primary_key'],
        `MongoDB would take the key "${name}" for a path`,
        'rename it with builtin.select',
      );
    return {
      label: `collection ${collection}${connection ? ` in ${labelOf(connection)}` : ''}`,
      destination: collection,
      dataset: datasetOf(collection, connection),
      delivery: mode === 'replace' ? 'atomic' : 'progressive',
      idempotent: mode !== 'append',
      replaces: mode === 'replace',
      replacesByChoice: true,
      canReplace: true,
      upserts: mode === 'upsert',
      key,
      takesChanges: (options.mode ?? 'upsert') === 'upsert',
      takesNative: ['mongodb'],
      rejectsLate: true,
    };
  },

  setup: (context) => new Link(context),

  async inspect(context) {
    const [link, target] = [context.resources, targetOf(context)];
    const [present] = await link.collections(target.collection);
    if (present && present.type !== 'collection')
      throw new ConfigError(`${target.collection} is a ${present.type}`, { hint: 'name a plain collection' });
    const { setName, msg } = await link.call(() => link.db.command({ isMaster: 1 }));
    return { ...target, hasTransactions: (setName !== undefined || msg === 'isdbgrid') && !present?.options?.capped };
  },

  async locate({ resources: link, target }) {
    const first = await link.call(() => link.db.collection(target.collection).findOne({}, { projection: { _id: 1 } }));
    return { address: `${link.label} ${target.collection}`, size: Number(first !== null) };
  },

  encoder: ({ schema, target }) => bsonEncoder(schema, target.key),
  publish,
  discard: (id, { resources: link }) => link.call(async () => void (await link.db.collection(stagingName(id)).drop())),
  teardown: ({ resources }) => resources.close(),
});
