// Fits values to an Avro schema. A value is converted as a column of the field's type would convert it, so none is rounded.
import { DataError, ExactNumber, Invalid, stringifyJson, Timestamp, valueReader } from '../../sdk/index.js';
import type { Decimal } from '../../sdk/index.js';
import { asBuffer } from '../as-buffer.js';
import { avroEncoder, avroReader } from './codec.js';
import { columnTypeOf, isDecimal, isJsonText, MOST_DIGITS, timeTypeOf } from './schema.js';
import type { AvroField, AvroType } from './schema.js';

const isObject = (value: unknown): value is Record<string, unknown> =>
  typeof value === 'object' && value !== null && [Object.prototype, null].includes(Object.getPrototypeOf(value));

/** Gives what `avroEncoder` takes, or an `Invalid` that says why the value doesn't fit. */
type Fit = (value: unknown) => unknown;

/** A default is JSON of the underlying type, with a character for each byte. */
type Scope = { readonly records: Map<AvroType, Fit>; readonly isDefault?: boolean };

/** Big-endian two's complement, in as few bytes as it needs and at least `least`. */
function twosComplement(units: bigint, least: number): Buffer {
  let size = least;
  while (BigInt.asIntN(8 * size, units) !== units) size++;
  return Buffer.from(
    BigInt.asUintN(8 * size, units)
      .toString(16)
      .padStart(2 * size, '0'),
    'hex',
  );
}

function unitsOf(value: unknown, { precision, scale = 0 }: AvroType): bigint | undefined {
  if (precision! <= MOST_DIGITS) return BigInt((value as Decimal).units);
  const [, sign, whole, fraction = ''] = /^(-?)0*(\d+)(?:\.(\d*?)0*)?$/.exec(value as string) ?? [];
  const fits = whole !== undefined && fraction.length <= scale && (whole === '0' || whole.length + scale <= precision!);
  return fits ? BigInt(sign + whole + fraction.padEnd(scale, '0')) : undefined;
}

function fitBytes(value: unknown, type: AvroType): Buffer | Invalid {
  const size = type.kind === 'fixed' ? type.size : undefined;
  const units = isDecimal(type) ? unitsOf(value, type) : null;
  if (units === undefined) return new Invalid(`it does not fit decimal(${type.precision},${type.scale ?? 0})`);
  const bytes = units === null ? asBuffer(value as Uint8Array) : twosComplement(units, size ?? 1);
  return bytes.length === (size ?? bytes.length) ? bytes : new Invalid(`it has ${bytes.length} bytes, not ${size}`);
}

/** 0.1 is no float, but it is what the nearest one prints as. */
const isFloat = (value: number, single = Math.fround(value)): boolean =>
  Object.is(single, value) || [6, 7, 8, 9].some((digits) => Number(single.toPrecision(digits)) === value);

const INSTANTS = {
  date: (value: unknown) => Timestamp.from(`${value}T00:00:00Z`),
  time: (value: unknown) => Timestamp.from(`1970-01-01T${value}Z`),
  datetime: (value: unknown) => Timestamp.from(`${value}Z`),
  timestamp: (value: unknown) => value as Timestamp,
};

/** Takes a value of the type's column. */
function scalarFit(type: AvroType): Fit {
  const time = timeTypeOf(type);
  if (time) {
    return (value) => {
      const nanos = INSTANTS[time.type](value).epochNanoseconds;
      const units = nanos / time.nanosInUnit;
      if (units * time.nanosInUnit !== nanos) return new Invalid(`it is finer than Avro's ${type.logicalType}`);
      if (BigInt.asIntN(64, units) !== units) return new Invalid(`it is beyond Avro's ${type.logicalType}`);
      return type.kind === 'int' ? Number(units) : units;
    };
  }
  if (isJsonText(type)) return (value) => stringifyJson(value);
  switch (type.kind) {
    case 'int':
      return (value) => (((value as number) | 0) === value ? value : new Invalid("it is beyond Avro's int"));
    case 'float':
      return (value) => (isFloat(value as number) ? value : new Invalid("it has more digits than Avro's float"));
    case 'enum':
      return (value) => {
        const index = type.symbols.indexOf(value as string);
        return index < 0 ? new Invalid(`it is none of ${type.symbols.join(', ')}`) : index;
      };
    case 'string':
      return (value) => (/\p{Surrogate}/u.test(value as string) ? new Invalid('it is not valid Unicode') : value);
    case 'bytes':
    case 'fixed':
      return (value) => fitBytes(value, type);
    default:
      return (value) => value;
  }
}

function unionFit(types: readonly AvroType[], scope: Scope): Fit {
  const branches = types.map((type, index) => ({ index, kind: type.kind, fit: compile(type, scope) }));
  // Most scalars would convert to a string, and "1" to a number. A default takes the first branch that fits.
  const [forText, forOthers] = [-1, 1].map((place) =>
    branches.toSorted((a, b) =>
      scope.isDefault ? 0 : place * (Number(a.kind === 'string') - Number(b.kind === 'string')),
    ),
  );
  return (value) => {
    let problem: Invalid | undefined;
    for (const { index, kind, fit } of typeof value === 'string' ? forText! : forOthers!) {
      if ((kind === 'null') !== (value === null)) continue;
      const fitted = fit(value);
      if (!(fitted instanceof Invalid)) return [index, fitted];
      problem = fitted;
    }
    return problem ?? new Invalid(value === null ? 'it is null' : 'it is not null');
  };
}

function recordFit(type: Extract<AvroType, { kind: 'record' }>, scope: Scope): Fit {
  const names = new Set(type.fields.map(({ name }) => name));
  const defaults: unknown[] = [];
  scope.records.set(type, (record) => {
    if (!isObject(record)) return new Invalid('it is not an object');
    for (const key in record)
      if (!names.has(key) && !scope.isDefault) return new Invalid(`${type.name} has no field "${key}"`);
    const values: unknown[] = [];
    for (const [index, { name, type: own, default: fallback = null }] of type.fields.entries()) {
      const value = Object.hasOwn(record, name)
        ? fits[index]!(record[name])
        : (defaults[index] ??= compile(own, { records: new Map(), isDefault: true })(fallback));
      if (value instanceof Invalid) return new Invalid(`field "${name}": ${value.reason}`);
      values.push(value);
    }
    return values;
  });
  const fits = type.fields.map((field) => compile(field.type, scope));
  return scope.records.get(type)!;
}

function compile(type: AvroType, scope: Scope): Fit {
  switch (type.kind) {
    case 'null':
      return (value) => (value === null ? null : new Invalid('it is not null'));
    case 'union':
      return unionFit(type.branches, scope);
    case 'record':
      return scope.records.get(type) ?? recordFit(type, scope);
    case 'array':
    case 'map': {
      const fitItem = compile(type.items, scope);
      const [isOfKind, noun] = type.kind === 'array' ? [Array.isArray, 'an array'] : [isObject, 'an object'];
      return (value) => {
        if (!isOfKind(value)) return new Invalid(`it is not ${noun}`);
        const items = Object.values(value).map((item) => fitItem(item));
        const problem = items.find((item) => item instanceof Invalid);
        return problem ?? (type.kind === 'array' ? items : Object.keys(value).map((key, index) => [key, items[index]]));
      };
    }
    default: {
      const own = scope.isDefault ? { ...type, logicalType: undefined } : type;
      const column = { name: type.kind, ...columnTypeOf(own), sensitive: true };
      const [convert, fit] = [valueReader(column, undefined), scalarFit(own)];
      return (value) => {
        if (value === null) return new Invalid('it is null');
        if (scope.isDefault && column.type === 'bytes') return fit(Buffer.from(String(value), 'latin1'));
        const converted = convert(value instanceof ExactNumber && isDecimal(own) ? value.text : value);
        return converted instanceof Invalid ? converted : fit(converted);
      };
    }
  }
}

/** With a `schemaId` it writes a registered message: a zero byte, that id, and the value. */
export function avroWriter(type: AvroType, schemaId?: number): (value: unknown) => Buffer | Invalid {
  const [fit, encode] = [compile(type, { records: new Map() }), avroEncoder(type)];
  const prefix = Buffer.alloc(5);
  prefix.writeUInt32BE(schemaId ?? 0, 1);
  return (value) => {
    const fitted = fit(value);
    if (fitted instanceof Invalid) return fitted;
    return schemaId === undefined ? encode(fitted) : Buffer.concat([prefix, encode(fitted)]);
  };
}

// Avro's schema resolution, for a record's own fields. Their values are converted by the columns that take them.

type Fields = Record<string, unknown>;

/** A default is written as JSON of the underlying type, so it goes through the encoding to become a value. */
function defaultReader(field: AvroField): () => unknown {
  if (field.default === null) return () => null;
  const alone: AvroType = { kind: 'record', name: field.name, fields: [field] };
  const [bytes, read] = [avroWriter(alone)({}), avroReader(alone)];
  if (bytes instanceof Invalid) throw new DataError(bytes.reason);
  return () => (read(bytes, 0) as Fields)[field.name];
}

/** Gives a record of `writer` the names that `reader` has for its fields, and the defaults of those that it lacks. */
export function evolver(writer: AvroType, reader: AvroType): (value: unknown) => unknown {
  if (writer.kind !== 'record' || reader.kind !== 'record') return (value) => value;
  const written = new Set(writer.fields.map(({ name }) => name));
  const isKept = (name: string): boolean => reader.fields.some((field) => field.name === name);
  const renamed = new Map<string, string>();
  const defaults: [string, () => unknown][] = [];
  for (const field of reader.fields.filter(({ name }) => !written.has(name))) {
    const former = field.aliases?.find((alias) => written.has(alias) && !isKept(alias));
    if (former !== undefined) renamed.set(former, field.name);
    else if (field.default !== undefined) defaults.push([field.name, defaultReader(field)]);
  }
  if (renamed.size + defaults.length === 0) return (value) => value;
  return (record) =>
    Object.fromEntries([
      ...Object.entries(record as Fields).map(([name, value]) => [renamed.get(name) ?? name, value]),
      ...defaults.map(([name, read]) => [name, read()]),
    ]);
}
