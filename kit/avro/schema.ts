import { DataError, parseJson } from '../../sdk/index.js';
import type { Column, ColumnType, Json, JsonData, TypeName } from '../../sdk/index.js';

const PRIMITIVES = ['null', 'boolean', 'int', 'long', 'float', 'double', 'bytes', 'string'] as const;

type Logical = { readonly logicalType?: string; readonly precision?: number; readonly scale?: number };

export type AvroField = {
  readonly name: string;
  readonly type: AvroType;
  readonly aliases?: readonly string[];
  readonly doc?: string;
  readonly default?: JsonData;
};

/** A schema with its names resolved, so it may contain itself. */
export type AvroType = Logical &
  (
    | { readonly kind: (typeof PRIMITIVES)[number] }
    | { readonly kind: 'fixed'; readonly name: string; readonly size: number }
    | { readonly kind: 'enum'; readonly name: string; readonly symbols: readonly string[] }
    | { readonly kind: 'array' | 'map'; readonly items: AvroType }
    | { readonly kind: 'union'; readonly branches: readonly AvroType[] }
    | { readonly kind: 'record'; readonly name: string; readonly doc?: string; readonly fields: AvroField[] }
  );

type Declared = string | readonly Declared[] | Declaration;

interface Declaration extends Logical {
  readonly type: Declared;
  readonly name: string;
  readonly namespace?: string;
  readonly aliases?: readonly string[];
  readonly doc?: string;
  readonly default?: JsonData;
  readonly size: number;
  readonly symbols: string[];
  readonly items: Declared;
  readonly values: Declared;
  readonly fields: readonly Declaration[];
}

const qualified = (name: string, namespace: string): string =>
  name.includes('.') || !namespace ? name : `${namespace}.${name}`;

/** `references` define the types that it names. Its writer or a registry has checked the schema already. */
export function parseAvro({
  text,
  references = [],
}: {
  text: string;
  references?: readonly { text: string }[];
}): AvroType {
  const named = new Map<string, AvroType>();

  function define(declared: Declaration, outer: string, logical: Logical): AvroType {
    const name = qualified(declared.name, declared.namespace ?? outer);
    const fields: AvroField[] = [];
    const type: AvroType =
      declared.type === 'fixed'
        ? { kind: 'fixed', name, size: declared.size, ...logical }
        : declared.type === 'enum'
          ? { kind: 'enum', name, symbols: declared.symbols }
          : { kind: 'record', name, doc: declared.doc, fields };
    named.set(name, type);
    const namespace = name.replace(/\.?[^.]*$/, '');
    for (const { name: field, aliases, doc, default: fallback, type: own } of type.kind === 'record'
      ? declared.fields
      : [])
      fields.push({ name: field, aliases, doc, default: fallback, type: resolve(own, namespace) });
    return type;
  }

  function resolve(declared: Declared, namespace: string): AvroType {
    if (typeof declared === 'string') {
      const kind = PRIMITIVES.find((primitive) => primitive === declared);
      const type = kind ? { kind } : (named.get(qualified(declared, namespace)) ?? named.get(declared));
      if (!type) throw new DataError(`the Avro schema has no type ${declared}`);
      return type;
    }
    if (!('type' in declared)) return { kind: 'union', branches: declared.map((branch) => resolve(branch, namespace)) };
    const { type, logicalType, precision, scale } = declared;
    const logical = { logicalType, precision, scale };
    if (type === 'array') return { kind: type, items: resolve(declared.items, namespace) };
    if (type === 'map') return { kind: type, items: resolve(declared.values, namespace) };
    if (type === 'record' || type === 'error' || type === 'enum' || type === 'fixed')
      return define(declared, namespace, logical);
    const inner = resolve(type, namespace);
    return 'name' in inner || logicalType === undefined ? inner : { ...inner, ...logical };
  }

  const parse = (json: string): AvroType => resolve(parseJson(json) as Declared, '');
  for (const reference of references) parse(reference.text);
  return parse(text);
}

// How Avro's types and jdf's correspond.

export const MOST_DIGITS = 38;
export const AVRO_NAME = /^[A-Za-z_]\w*$/;

type TimeType = { readonly type: 'date' | 'time' | 'timestamp' | 'datetime'; readonly nanosInUnit: bigint };

/** By the underlying type and the logical one. A logical type on any other is ignored, as Avro says. */
const TIME_TYPES = new Map<string, TimeType>([
  ['int date', { type: 'date', nanosInUnit: 86_400_000_000_000n }],
  ['int time-millis', { type: 'time', nanosInUnit: 1_000_000n }],
  ['long time-micros', { type: 'time', nanosInUnit: 1000n }],
  ...Object.entries({ millis: 1_000_000n, micros: 1000n, nanos: 1n }).flatMap(
    ([unit, nanosInUnit]): [string, TimeType][] => [
      [`long timestamp-${unit}`, { type: 'timestamp', nanosInUnit }],
      [`long local-timestamp-${unit}`, { type: 'datetime', nanosInUnit }],
    ],
  ),
]);

export const timeTypeOf = ({ kind, logicalType }: AvroType): TimeType | undefined =>
  TIME_TYPES.get(`${kind} ${logicalType}`);

export const isDecimal = ({ kind, logicalType, precision }: AvroType): boolean =>
  logicalType === 'decimal' && precision !== undefined && (kind === 'bytes' || kind === 'fixed');

/** JSON text in a string. Other readers see the string. */
export const isJsonText = ({ kind, logicalType }: AvroType): boolean => kind === 'string' && logicalType === 'json';

const PLAIN_TYPES: Partial<Record<AvroType['kind'], TypeName>> = {
  boolean: 'boolean',
  int: 'int',
  long: 'int64',
  float: 'double',
  double: 'double',
  bytes: 'bytes',
  fixed: 'bytes',
  string: 'string',
  enum: 'string',
};

export function columnTypeOf(type: AvroType): ColumnType & { readonly nullable: boolean } {
  if (type.kind === 'union') {
    const others = type.branches.filter(({ kind }) => kind !== 'null');
    const nullable = others.length < type.branches.length;
    return others.length === 1 ? { ...columnTypeOf(others[0]!), nullable } : { type: 'json', nullable };
  }
  const nullable = type.kind === 'null';
  if (isJsonText(type)) return { type: 'json', nullable };
  if (!isDecimal(type)) return { type: timeTypeOf(type)?.type ?? PLAIN_TYPES[type.kind] ?? 'json', nullable };
  const { precision, scale = 0 } = type;
  return precision! > MOST_DIGITS ? { type: 'string', nullable } : { type: 'decimal', precision, scale, nullable };
}

/** Registries have long taken a default of null for a type that has none, and earlier messages then give that. */
export function fieldTypeOf({ type, default: fallback }: AvroField): ReturnType<typeof columnTypeOf> {
  const own = columnTypeOf(type);
  return { ...own, nullable: own.nullable || fallback === null };
}

const AVRO_TYPES: Record<TypeName, Json> = {
  string: 'string',
  boolean: 'boolean',
  int: 'long',
  int64: 'long',
  double: 'double',
  // Avro's decimals have one scale for all values.
  decimal: 'string',
  date: { type: 'int', logicalType: 'date' },
  time: { type: 'long', logicalType: 'time-micros' },
  timestamp: { type: 'long', logicalType: 'timestamp-micros' },
  datetime: { type: 'long', logicalType: 'local-timestamp-micros' },
  bytes: 'bytes',
  json: { type: 'string', logicalType: 'json' },
};

/** The text of a record's schema. Nullable fields default to null, so that adding one is a compatible change. */
export function avroSchemaOf(name: string, columns: readonly Column[]): string {
  const fields = columns.map(({ name: field, type, precision, scale, nullable, description: doc }) => {
    const own =
      precision === undefined ? AVRO_TYPES[type] : { type: 'bytes', logicalType: 'decimal', precision, scale };
    return nullable ? { name: field, doc, type: ['null', own], default: null } : { name: field, doc, type: own };
  });
  return JSON.stringify({
    type: 'record',
    name: name.replaceAll(/\W/g, '_').replace(/^\d/, '_$&'),
    namespace: 'jdf',
    fields,
  });
}
