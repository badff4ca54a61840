import avro from 'avsc';
import fc from 'fast-check';
import { describe, expect, it, onTestFinished } from 'vitest';
import { avroReader } from '../../../kit/avro/codec.ts';
import { parseAvro } from '../../../kit/avro/schema.ts';
import { avroWriter } from '../../../kit/avro/write.ts';
import { Registry } from '../../../connectors/kafka/registry.ts';
import { DataError, stringifyJson } from '../../../sdk/index.ts';
import { lacksKafka } from '../../services/kafka/cluster.ts';
import { registered } from '../../services/kafka/registry.ts';
import { stage, until } from '../../support/in-process.ts';
import { append, read, useKafka, write } from './jobs.ts';

const record = (name, fields) => ({
  type: 'record',
  name,
  fields: Object.entries(fields).map(([field, type]) =>
    type.default === undefined ? { name: field, type } : { name: field, ...type },
  ),
});
const logical = (type, logicalType, more) => ({ type, logicalType, ...more });
const parsed = (schema) => parseAvro({ text: JSON.stringify(schema), references: [] });

const exactLong = avro.types.LongType.__with({
  fromBuffer: (bytes) => bytes.readBigInt64LE(),
  toBuffer: (value) => Buffer.from(new BigInt64Array([value]).buffer),
  fromJSON: BigInt,
  toJSON: Number,
  isValid: (value) => typeof value === 'bigint',
  compare: (a, b) => Number(a > b) - Number(a < b),
});
/** Stands for other programs. What the bytes must be is worked out from the specification, because jdf uses avsc too. */
const peer = (schema) =>
  avro.Type.forSchema(schema, { typeHook: (given) => ((given.type ?? given) === 'long' ? exactLong : undefined) });

const TREE = {
  ...record('Tree', {
    flag: 'boolean',
    int: 'int',
    long: 'long',
    float: 'float',
    double: 'double',
    text: 'string',
    bytes: 'bytes',
    hash: { type: 'fixed', name: 'Hash', size: 2 },
    colour: { type: 'enum', name: 'other.Colour', symbols: ['RED', 'BLUE'] },
    either: ['null', 'string', 'double'],
    tags: { type: 'map', values: ['null', 'Hash'] },
    children: { type: 'array', items: 'shop.Tree' },
  }),
  namespace: 'shop',
};
const bytesOf = (limits) => fc.uint8Array(limits).map((bytes) => Buffer.from(bytes));
const hash = bytesOf({ minLength: 2, maxLength: 2 });
const unicode = fc.string({ unit: 'binary' });
const treeOf = (children) =>
  fc.record(
    {
      flag: fc.boolean(),
      int: fc.integer(),
      long: fc.bigInt({ min: -(2n ** 63n), max: 2n ** 63n - 1n }),
      float: fc.float(),
      double: fc.double(),
      text: unicode,
      bytes: bytesOf(),
      hash,
      colour: fc.constantFrom('RED', 'BLUE'),
      either: fc.oneof(fc.constant(null), unicode, fc.double()),
      tags: fc.dictionary(fc.stringMatching(/^k\w*$/), fc.option(hash), { noNullPrototype: true }),
      children,
    },
    { noNullPrototype: true },
  );
const tree = treeOf(fc.array(treeOf(fc.constant([])), { maxLength: 2 }));

const hex = (text) => Buffer.from(text.replaceAll(' ', ''), 'hex');

/** As the specification has it: zigzag, and then seven bits to a byte, the lowest first. */
function varint(value) {
  const groups = (value < 0 ? -2n * BigInt(value) - 1n : 2n * BigInt(value)).toString(2).match(/.{1,7}(?=(?:.{7})*$)/g);
  return Buffer.from(groups.map((bits, index) => Number.parseInt(bits, 2) + (index > 0 ? 128 : 0)).toReversed());
}

function expectBytes(schema, value, bytes) {
  expect(avroReader(parsed(schema))(bytes, 0)).toEqual(value);
  expect(avroWriter(parsed(schema), 7)(value)).toEqual(registered(7, bytes));
}

describe('Avro', () => {
  const [readTree, writeTree] = [avroReader(parsed(TREE)), avroWriter(parsed(TREE), 7)];
  const suit = { type: 'enum', name: 'Suit', symbols: ['constructor', '红'] };

  it.each([
    ['int', -64, '7f'],
    ['int', 64, '80 01'],
    ['int', -(2 ** 31), 'ff ff ff ff 0f'],
    ['boolean', true, '01'],
    ['float', 1.5, '00 00 c0 3f'],
    ['double', -2, '00 00 00 00 00 00 00 c0'],
    ['string', 'é\uFFFD', '0a c3 a9 ef bf bd'],
    [record('test', { a: 'long', b: 'string' }), { a: 27n, b: 'foo' }, '36 06 66 6f 6f'],
    [record('my-db.订单', { 名: 'bytes' }), { 名: Buffer.of(1) }, '02 01'],
    [{ type: 'array', items: 'long' }, [3n, 27n], '04 06 36 00'],
    [{ type: 'map', values: 'int' }, JSON.parse('{"__proto__":1}'), '02 12 5f 5f 70 72 6f 74 6f 5f 5f 02 00'],
    [{ type: 'fixed', name: 'Two', size: 2 }, Buffer.of(1, 2), '01 02'],
    [['null', 'string'], null, '00'],
    [['null', 'string'], 'a', '02 02 61'],
    [['int', suit], '红', '02 02'],
    [record('List', { next: ['null', 'List'] }), { next: { next: null } }, '02 00'],
  ])("has the specification's bytes for a %j", (schema, value, bytes) => expectBytes(schema, value, hex(bytes)));

  it('has them for every size of long', () => {
    for (let power = 1n; power <= 2n ** 63n; power *= 2n)
      for (const value of [power - 1n, -power]) expectBytes('long', value, varint(value));
  });

  it('gives a value that is only bytes no length, as Confluent does', () =>
    expectBytes('bytes', hex('02 ff'), hex('02 ff')));

  it('reads what it writes', () => {
    const property = fc.property(tree, (value) => void expect(readTree(writeTree(value), 5)).toEqual(value));
    fc.assert(property, { seed: 1, numRuns: 200 });
  });

  it('answers damaged bytes with a value or a DataError', () => {
    const outcomes = new Set();
    for (const [value, at, byte] of fc.sample(fc.tuple(tree, fc.nat(), fc.nat(255)), { seed: 2, numRuns: 500 })) {
      const bytes = writeTree(value).subarray(5);
      bytes[at % bytes.length] = byte;
      try {
        outcomes.add(typeof readTree(bytes, 0));
      } catch (error) {
        outcomes.add(error.constructor);
      }
    }
    expect(outcomes).toEqual(new Set(['object', DataError]));
    expect(avroReader(parsed({ type: 'array', items: 'null' }))(hex('03 00 02 00'), 0)).toEqual([null, null, null]);
  });

  it.each([
    [{ type: 'array', items: 'null' }, '80 80 80 80 04', 'ends too soon'],
    [{ type: 'array', items: 'double' }, '80 80 80 10', 'ends too soon'],
    ['string', '04 c3 28', 'not UTF-8'],
    ['string', '01', 'ends too soon'],
    ['boolean', '02', 'not 0 or 1'],
    ['int', '80 80 80 80 10', 'too large'],
    ['long', `${'80'.repeat(9)} 02`, 'too large'],
    ['int', '00 00', '1 bytes are left over'],
    [suit, '04', 'no symbol 2'],
    [['null', 'int'], '04', 'union index'],
    [record('List', { next: ['null', 'List'] }), `${'02'.repeat(300)}00`, 'nested too deeply'],
  ])('refuses a damaged %j', (schema, bytes, reason) => {
    expect(() => avroReader(parsed(schema))(hex(bytes), 0)).toThrow(reason);
  });

  it.each([
    [logical('int', 'date'), varint(-1), '"1969-12-31"'],
    [logical('int', 'time-millis'), varint(3_600_001), '"01:00:00.001"'],
    [logical('long', 'time-micros'), varint(86_399_999_999n), '"23:59:59.999999"'],
    [logical('long', 'timestamp-millis'), varint(-1), '"1969-12-31T23:59:59.999Z"'],
    [logical('long', 'timestamp-nanos'), varint(1_717_228_800_000_000_001n), '"2024-06-01T08:00:00.000000001Z"'],
    [logical('long', 'local-timestamp-micros'), varint(1_717_228_800_000_000n), '"2024-06-01T08:00:00"'],
    [logical('bytes', 'decimal', { precision: 5, scale: 2 }), hex('00 80'), '1.28'],
    [[logical('bytes', 'decimal', { precision: 5, scale: 2 })], hex('00 04 00 80'), '1.28'],
    [logical('fixed', 'decimal', { name: 'Money', size: 3, precision: 5, scale: 2 }), hex('ff ff 7f'), '-1.29'],
    [logical('bytes', 'decimal', { precision: 60, scale: 40 }), hex('ff'), `-0.${'0'.repeat(39)}1`],
    [logical('string', 'date'), hex('02 61'), '"a"'],
  ])('keeps a %j exact', (schema, bytes, json) => {
    const value = avroReader(parsed(schema))(bytes, 0);
    expect(stringifyJson(value)).toBe(json);
    expect(avroWriter(parsed(schema), 1)(value)).toEqual(registered(1, bytes));
  });

  it.each([
    ['int', 2 ** 31, 'beyond'],
    ['float', 0.123_456_789_012, 'more digits'],
    ['string', '\uD800', 'Unicode'],
    [logical('long', 'timestamp-millis'), '2024-06-01T08:00:00.0001Z', 'finer'],
    [logical('bytes', 'decimal', { precision: 5, scale: 2 }), 1.001, 'decimal places'],
    [record('A', { a: ['null', 'int'] }), { b: 1 }, 'no field "b"'],
    [record('A', { a: 'int' }), {}, 'field "a": it is null'],
    [record('A', { a: { type: 'string', default: null } }), {}, 'field "a": it is null'],
  ])('refuses to change a value to fit %j', (schema, value, reason) => {
    expect(avroWriter(parsed(schema), 1)(value).reason).toContain(reason);
  });
});

describe.skipIf(lacksKafka())('kafka with a schema registry', () => {
  const servers = useKafka();
  const send = (id, schema, value) => ({ value: registered(id, peer(schema).toBuffer(value)) });

  it('finds the columns, reads every version and reference, and replays a rejected record', async () => {
    const { kafka, registry, job } = servers;
    const topic = await kafka.createTopic();
    const address = record('Address', { city: 'string' });
    const first = record('User', { id: 'long' });
    const second = (home) =>
      record('User', {
        id: 'long',
        tier: { type: 'string', default: 'free' },
        home: { type: ['null', home], default: null },
      });
    registry.register('address', address);
    const ids = [
      registry.register(`${topic}-value`, first),
      registry.register(`${topic}-value`, second('Address'), {
        references: [{ name: 'Address', subject: 'address', version: 1 }],
      }),
    ];
    await kafka.send(topic, [
      send(ids[0], first, { id: 2n ** 62n + 1n }),
      send(ids[1], second(address), { id: 2n, tier: 'gold', home: { city: '上海' } }),
      send(999, first, { id: 3n }),
      send(ids[1], first, { id: 4n }),
      { value: { id: 5 } },
    ]);
    const lenient = { job: { rejects: { max_ratio: 1 } } };
    const project = job([read({ topic, format: 'avro' }), append()], lenient);
    await project.catchUp();
    expect(project.lines()).toEqual([
      '{"id":4611686018427387905,"tier":"free","home":null}',
      '{"id":2,"tier":"gold","home":{"city":"上海"}}',
    ]);
    expect(project.deadLetters().map(({ reason }) => reason)).toEqual(
      ['schema 999, which the registry lacks', 'ends too soon', 'does not start with the id'].map((part) =>
        expect.stringContaining(part),
      ),
    );

    const stages = (id) => [read({ topic, format: 'avro' }, { id }), append()];
    const narrow = job(stages('int'), lenient);
    await narrow.catchUp();
    expect(narrow.deadLetters()[0].raw).toBe('{"id":4611686018427387905}');
    narrow.edit({ stages: stages('int64') });
    await narrow.jdfHere(['dlq', 'replay', 'job.yaml']);
    expect(narrow.lines()).toEqual(['{"id":2}', '{"id":4611686018427387905}']);
  });

  it("reads earlier messages with the latest schema's aliases and defaults, and keeps a null", async () => {
    const { kafka, registry, job } = servers;
    const topic = await kafka.createTopic();
    const first = record('User', { name: 'string' });
    const second = record('User', {
      full_name: { type: 'string', default: '', aliases: ['name'] },
      tier: { type: ['string', 'null'], default: 'free' },
      tags: { type: { type: 'array', items: 'string' }, default: [] },
      since: { type: logical('int', 'date'), default: 1 },
    });
    const latest = { ...second, fields: [...second.fields, { name: 'note', type: 'string', default: null }] };
    const ids = [first, second, latest].map((schema) => registry.register(`${topic}-value`, schema));
    await kafka.send(topic, [
      send(ids[0], first, { name: 'a' }),
      send(ids[1], second, { full_name: 'b', tier: null, tags: ['x'], since: 2 }),
    ]);
    const project = job([read({ topic, format: 'avro' }), append()]);
    expect((await project.catchUp()).warnings).toEqual([]);
    expect(project.rows()).toEqual([
      { full_name: 'a', tier: 'free', tags: [], since: '1970-01-02', note: null },
      { full_name: 'b', tier: null, tags: ['x'], since: '1970-01-03', note: null },
    ]);
    const schema_registry = { ...registry.settings, password: 'wrong-s3cret' };
    const refused = job([read({ topic, format: 'avro' }), append()], { connection: { schema_registry } });
    expect((await refused.catchUp()).error).toMatchObject({
      kind: 'config',
      hint: expect.stringContaining('schema_registry'),
    });
  });

  it('takes up a field that the registry gains while the job runs', async () => {
    const { kafka, registry, job } = servers;
    const topic = await kafka.createTopic();
    const versions = [
      record('User', { name: 'string' }),
      record('User', { name: 'string', tier: { type: 'string', default: '' } }),
    ];
    const produce = (version, value) =>
      kafka.send(topic, [send(registry.register(`${topic}-value`, version), version, value)]);
    await produce(versions[0], { name: 'a' });
    const project = job([read({ topic, format: 'avro' }), append()], { job: { checkpoint_interval: '100ms' } });
    const stop = project.follow();
    await until(() => project.rows().length === 1);
    await produce(versions[1], { name: 'b', tier: 'gold' });
    await until(() => project.rows().length === 2);
    await stop();
    expect(project.rows()).toEqual([{ name: 'a' }, { name: 'b', tier: 'gold' }]);
  });

  it("finds a topic's schemas and their references in its own context, where ids mean other schemas", async () => {
    const { kafka, registry, job } = servers;
    const [topic, other] = [await kafka.createTopic(), await kafka.createTopic()];
    const place = record('Place', { city: 'string' });
    const user = (home) => record('User', { home });
    registry.register('place', record('Place', { street: 'string' }));
    registry.register(':.eu:place', place);
    const references = [{ name: 'Place', subject: 'place', version: 1 }];
    const id = registry.register(`:.eu:${topic}-value`, user('Place'), { references });
    registry.register(':.us:first', '"int"');
    expect(registry.register(`:.us:${other}-value`, user('int'))).toBe(id);
    await kafka.send(topic, [send(id, user(place), { home: { city: 'Oslo' } })]);
    await kafka.send(other, [send(id, user('int'), { home: 7 })]);
    const project = job([read({ topic: [topic, other], format: 'avro' }), append()]);
    await project.catchUp();
    expect(project.lines().toSorted()).toEqual(['{"home":7}', '{"home":{"city":"Oslo"}}']);
  });

  it('takes the schemas of keys and values from headers, also in a replay', async () => {
    const { kafka, registry, job } = servers;
    const topic = await kafka.createTopic();
    const schema = record('Count', { n: 'long' });
    const id = registry.register(`${topic}-value`, schema);
    registry.register(`${topic}-key`, '"int"');
    const headers = ['key', 'value'].map((role) => {
      const [entry] = registry.subjects.get(`${topic}-${role}`);
      // One is valid UTF-8, and both hold zero bytes.
      entry.guid = `${role === 'key' ? '00' : 'ff'}000000-0000-0000-0000-000000000001`;
      return { [`__${role}_schema_id`]: hex(`01${entry.guid.replaceAll('-', '')}`) };
    });
    await kafka.send(topic, [
      { key: varint(5), value: varint(0), headers },
      { key: varint(6), value: varint(2n ** 60n), headers },
      send(id, schema, { n: 1n }),
    ]);
    const stages = (n) => [read({ topic, format: 'avro', key_format: 'avro' }, { n, kafka_key: 'int?' }), append()];
    const project = job(stages('int'));
    await project.catchUp();
    project.edit({ stages: stages('int64') });
    await project.jdfHere(['dlq', 'replay', 'job.yaml']);
    expect(project.lines()).toEqual([
      '{"n":0,"kafka_key":5}',
      '{"n":1,"kafka_key":null}',
      `{"n":${2n ** 60n},"kafka_key":6}`,
    ]);
  });

  it('is refused by every version in a transitive mode, but never with a schema that the subject has', async () => {
    const { kafka, registry, job } = servers;
    const topic = await kafka.createTopic();
    const subject = `${topic}-value`;
    const stages = (columns) => [stage.readFile('in.csv', { schema: { columns } }), write({ topic, format: 'avro' })];
    const project = job(stages({ n: 'string' }), { files: { 'in.csv': 'n\n1\n' } });
    await project.run();
    registry.register(subject, record(`jdf.${topic}_value`, { n: 'long' }));
    project.write('in.csv', 'n\n2\n');
    expect((await project.run()).error).toBeUndefined();
    registry.transitive.add(subject);
    project.edit({ stages: stages({ n: 'int' }) });
    const { code, stdout, stderr } = await project.jdfHere(['validate', '--connect', 'job.yaml']);
    expect([code, stdout + stderr]).toEqual([78, expect.stringContaining('would refuse these columns')]);
  });

  it('asks again for a schema that the registry lacked', async () => {
    const { registry } = servers;
    const context = {
      connection: { schema_registry: { ...registry.settings, timeout: '1m' } },
      root: '.',
      secret() {},
      signal: new AbortController().signal,
    };
    const client = await Registry.open(context);
    onTestFinished(() => client.close());
    const next = registry.register('earlier', '"int"') + 1;
    expect(await client.byId(next, 'later')).toBeUndefined();
    registry.register('later', '"long"');
    expect(await client.byId(next, 'later')).toMatchObject({ text: '"long"' });
  });

  it('registers the columns, reads every type back, and refuses an incompatible change before any row moves', async () => {
    const { kafka, registry, job } = servers;
    const topic = await kafka.createTopic();
    const columns = {
      id: 'int64',
      ok: 'boolean',
      amount: 'decimal(12,2)',
      ratio: 'double',
      day: 'date',
      time: 'time',
      at: 'timestamp',
      local: 'datetime',
      blob: 'bytes',
      note: 'string?',
      data: 'json',
    };
    const line =
      '{"id":9007199254740993,"ok":true,"amount":-7.50,"ratio":0.1,"day":"2024-02-29","time":"23:59:59.000001","at":"2024-06-01T08:00:00.123456Z","local":"1900-01-01T00:00:00","blob":"AP8=","note":null,"data":{"n":[12345678901234567890]}}';
    const stages = (more) => [
      stage.readFile('in.jsonl', { schema: { columns: { ...columns, ...more } } }),
      write({ topic, format: 'avro', key: 'id', key_format: 'avro' }),
    ];
    const writer = job(stages(), { files: { 'in.jsonl': `${line}\n` } });
    await writer.run();
    const [{ value }] = await kafka.messages(topic);
    const [{ schema }] = registry.subjects.get(`${topic}-value`);
    expect(peer(JSON.parse(schema)).fromBuffer(value.subarray(5))).toMatchObject({
      id: 9_007_199_254_740_993n,
      day: 19_782,
      at: 1_717_228_800_123_456n,
    });
    const reader = job([read({ topic, format: 'avro', key_format: 'avro', metadata: ['key'] }), append()]);
    await reader.catchUp();
    expect(reader.lines()).toEqual([line.replace(/}$/, ',"kafka_key":{"id":9007199254740993}}')]);

    writer.edit({ stages: stages({ added: { type: 'int', default: 1 } }) });
    expect(await writer.run()).toMatchObject({
      exitCode: 78,
      error: { message: expect.stringContaining('would refuse these columns') },
    });
  });

  it("writes under a subject's own schema, with its defaults", async () => {
    const { kafka, registry, job } = servers;
    const topic = await kafka.createTopic();
    const state = { type: 'enum', name: 'State', symbols: ['NEW', 'PAID'] };
    const extra = record('Extra', { tags: { type: 'array', items: 'string' }, mark: { type: 'bytes', default: 'ÿ' } });
    const order = record('Order', { n: 'int', state, extra: { type: extra, default: { tags: ['a'], mark: 'ÿ' } } });
    const id = registry.register(`${topic}-value`, order);
    const files = { 'in.csv': 'n,state\n1,PAID\n2,LOST\n' };
    const project = job(
      [stage.readFile('in.csv', { schema: undefined }), write({ topic, format: 'avro', avro_schema: 'latest' })],
      { files },
    );
    await project.run();
    expect(await kafka.messages(topic)).toMatchObject([
      send(id, order, { n: 1, state: 'PAID', extra: { tags: ['a'], mark: Buffer.of(255) } }),
    ]);
    expect(project.deadLetters()[0].reason).toBe('field "state": it is none of NEW, PAID');
    project.write('in.csv', 'n,stat\n1,PAID\n');
    expect((await project.run()).error.message).toContain('has no field "stat"');
  });
});
