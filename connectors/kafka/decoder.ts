import { isUtf8 } from 'node:buffer';
import {
  CHANGE_COLUMN,
  DataError,
  Invalid,
  parseJson,
  recordReader,
  Schema,
  stringifyJson,
  Timestamp,
} from '../../sdk/index.js';
import type { Decoder, DecoderContext, Row } from '../../sdk/index.js';
import { asBuffer, avroReader, evolver, lineReader, parseAvro } from '../../kit/index.js';
import {
  headerId,
  ID_HEADERS,
  isObject,
  lastHeader,
  PREFIX_LENGTH,
  prefixedId,
  rawRecordOf,
  replayedFrame,
  unpackFrames,
} from './frames.js';
import type { Frame, Layout, Role } from './frames.js';
import { metadataField, metadataIn } from './source-options.js';
import type { MessageFormat, MetadataName, SourceOptions } from './source-options.js';

/** Reads a key or a value. Throws a `DataError` that says what is wrong with it. */
class PayloadReader {
  readonly #role: Role;
  readonly #option: string;
  readonly #avroReaders = new Map<string, (bytes: Buffer, start: number) => unknown>();

  constructor(role: Role) {
    this.#role = role;
    this.#option = role === 'key' ? 'key_format' : 'format';
  }

  /** The frame's key or value must not be null. */
  read(format: MessageFormat, frame: Frame, layout: Layout): unknown {
    const bytes = frame[this.#role]!;
    if (format === 'bytes') return bytes;
    if (format === 'avro') return this.#avro(bytes, frame, layout);
    if (format === 'text') return this.#text(bytes);
    const text = this.jsonText(bytes);
    return this.#withReason('', () => parseJson(text));
  }

  /** JSON that was written through a registry has its header too. */
  jsonText(bytes: Buffer): string {
    const isRegistered = prefixedId(bytes) !== undefined;
    if (isRegistered && !/^\s*[{["\dtfn-]/.test(bytes.toString('latin1', PREFIX_LENGTH, PREFIX_LENGTH + 64)))
      throw new DataError(`the ${this.#role} is not JSON, and names a registered schema; try ${this.#option}: avro`);
    return this.#text(isRegistered ? bytes.subarray(PREFIX_LENGTH) : bytes).replace(/^\uFEFF/, '');
  }

  #text(bytes: Buffer): string {
    if (isUtf8(bytes)) return bytes.toString();
    throw new DataError(`the ${this.#role} is not UTF-8; set ${this.#option} to bytes or avro`);
  }

  #avro(bytes: Buffer, frame: Frame, { topic, schemas, keySchemas = schemas, reader }: Layout): unknown {
    const inHeader = headerId(lastHeader(frame, ID_HEADERS[this.#role]));
    const id = inHeader ?? prefixedId(bytes);
    if (id === undefined)
      throw new DataError(`the ${this.#role} does not start with the id of a registered schema; check ${this.#option}`);
    const schema = (this.#role === 'key' ? keySchemas : schemas)?.[id];
    if (schema?.type !== 'AVRO')
      throw new DataError(
        `the ${this.#role} names schema ${id}, which ${schema ? `is ${schema.type}, not Avro` : 'the registry lacks'}`,
      );
    return this.#withReason(` is not Avro of schema ${id}`, () => {
      const wanted = this.#role === 'value' ? reader : undefined;
      const key = `${topic} ${id} ${wanted}`;
      if (!this.#avroReaders.has(key)) {
        const type = parseAvro(schema);
        const read = avroReader(type);
        const evolve = evolver(type, wanted === undefined ? type : parseAvro(schemas![wanted]!));
        this.#avroReaders.set(key, (message, start) => evolve(read(message, start)));
      }
      return this.#avroReaders.get(key)!(bytes, inHeader === undefined ? PREFIX_LENGTH : 0);
    });
  }

  #withReason(reason: string, read: () => unknown): unknown {
    try {
      return read();
    } catch (error) {
      throw error instanceof DataError ? new DataError(`the ${this.#role}${reason}: ${error.message}`) : error;
    }
  }
}

type Fields = Record<string, unknown>;

const fieldsOf = (value: unknown): Fields => (isObject(value) ? value : { value });

export function messageDecoder(context: DecoderContext<SourceOptions>): Decoder {
  const { options, timezone } = context;
  const { format = 'json', key_format: keyFormat = 'text', tombstones, primary_key: keyNames = [] } = options;
  const isChangeStream = tombstones === 'delete';
  const schema = isChangeStream ? context.schema.without(CHANGE_COLUMN) : context.schema;
  const [keys, values] = [new PayloadReader('key'), new PayloadReader('value')];
  // Told after the chunk, because `on_extra_columns: fail` throws, and must fail the run rather than one message.
  const extras = new Set<string>();
  const onExtra = (field: string): void => void extras.add(field);
  const readRecord = recordReader(schema, timezone, onExtra);
  const readJson = lineReader<Fields>(
    { sampled: !!schema.traits.inferred },
    { ...context, schema, options: {} },
    onExtra,
    (own, more) => Object.assign(own, more),
  );
  const keySchema = new Schema(keyNames.map((name) => ({ ...schema.column(name)!, nullable: false })));
  const readKey = recordReader(keySchema, timezone, () => {});
  const nulls = Object.fromEntries(schema.names.map((name) => [name, null]));

  const keyOf = (frame: Frame, layout: Layout): unknown => frame.key && keys.read(keyFormat, frame, layout);
  const getters: Record<MetadataName, (frame: Frame, layout: Layout) => unknown> = {
    topic: (_, { topic }) => topic,
    partition: (_, { partition }) => partition,
    offset: ({ offset }) => offset,
    timestamp: ({ timestamp }) =>
      timestamp < 0 ? null : Timestamp.fromEpoch(Math.floor(timestamp / 1000), (timestamp % 1000) * 1e6),
    key: keyOf,
    headers: ({ headers }) => parseJson(headers),
    tombstone: ({ value }) => value === null,
  };
  const wanted = metadataIn(schema).map((name) => [metadataField(name), getters[name]] as const);

  /** The fields of the primary key. They come from the message's key for an upsert too, so that its delete finds it. */
  function keyFields(frame: Frame, layout: Layout): Fields {
    const key = keyOf(frame, layout);
    if (key === null) throw new DataError('the message has no key, and primary_key needs one');
    const fields = keySchema.columns.map(({ name, from = name }) => from);
    if (!isObject(key)) {
      if (fields.length > 1) throw new DataError('the key is not an object, as a primary_key of several columns needs');
      return { [fields[0]!]: key };
    }
    const row = readKey(key);
    if (row instanceof Invalid) throw new DataError(`the key's "${row.column}": ${row.reason}`);
    return Object.fromEntries(fields.map((field, index) => [field, row[keyNames[index]!]]));
  }

  function tombstoneRow(more: Fields): Row | Invalid {
    if (tombstones === 'keep') return readRecord(more);
    if (!isChangeStream) return new Invalid('the message is a tombstone; set tombstones to skip, keep or delete');
    const key = readKey(more);
    return key instanceof Invalid ? key : { ...nulls, ...key, [CHANGE_COLUMN]: 'delete' };
  }

  function rowOf(frame: Frame, layout: Layout): Row | Invalid {
    const more = isChangeStream ? keyFields(frame, layout) : {};
    for (const [field, get] of wanted) more[field] = get(frame, layout);
    if (frame.value === null) return tombstoneRow(more);
    const row =
      format === 'json' || layout.rejected?.value === 'record'
        ? readJson(values.jsonText(frame.value), more)
        : readRecord(Object.assign(fieldsOf(values.read(format, frame, layout)), more));
    return isChangeStream && !(row instanceof Invalid) ? Object.assign(row, { [CHANGE_COLUMN]: 'upsert' }) : row;
  }

  function orInvalid<T>(read: () => T): T | Invalid {
    try {
      return read();
    } catch (error) {
      if (error instanceof DataError) return new Invalid(error.message);
      throw error;
    }
  }

  function recordText(frame: Frame, layout: Layout): string | undefined {
    const { value } = frame;
    if (layout.rejected?.value === 'record') return value!.toString();
    if (format !== 'avro' || value === null) return undefined;
    const text = orInvalid(() => stringifyJson(fieldsOf(values.read(format, frame, layout))));
    return text instanceof Invalid ? undefined : text;
  }

  return (chunk, decoded) => {
    const layout = chunk.layout as Layout;
    const bytes = asBuffer(chunk.bytes);
    extras.clear();
    for (const frame of layout.rejected ? [replayedFrame(bytes, layout.rejected)] : unpackFrames(bytes)) {
      const line = layout.rejected ? chunk.line : frame.offset + 1;
      if (frame.value === null && tombstones === 'skip') continue;
      const raw = (): ReturnType<typeof rawRecordOf> => rawRecordOf(frame, layout, recordText(frame, layout));
      const row = orInvalid(() => rowOf(frame, layout));
      if (row instanceof Invalid) decoded.reject(row, line, raw());
      else decoded.add(row, line, raw);
    }
    for (const field of extras) decoded.extra(field);
  };
}
