import type protobuf from 'protobufjs';
import { DataError } from '../../../sdk/index.js';
import type { ColumnType, TypeName } from '../../../sdk/index.js';
import { MOST_DIGITS, optionalPeer } from '../../../kit/index.js';
import type { RegisteredSchema } from '../registry.js';
import { repeated } from './fields.js';
import type { NestedField, Shape } from './fields.js';

type Library = typeof protobuf;

const peer = optionalPeer<Library>('protobufjs', 'a topic with a Protobuf schema', 'protobufjs@8');

const SCALARS: readonly (readonly [RegExp, ColumnType])[] = [
  [/^(?:[su]?int|s?fixed)32$/, { type: 'int' }],
  [/^(?:s?int|sfixed)64$/, { type: 'int64' }],
  [/^(?:uint|fixed)64$/, { type: 'decimal', precision: 20, scale: 0 }],
  [/^(?:float|double)$/, { type: 'double' }],
  [/^bool$/, { type: 'boolean' }],
  [/^string$/, { type: 'string' }],
  [/^bytes$/, { type: 'bytes' }],
];
const WELL_KNOWN = new Map<string, TypeName>([
  ['google.protobuf.Timestamp', 'timestamp'],
  ['google.type.Date', 'date'],
  ['google.type.TimeOfDay', 'time'],
]);

/** Confluent's annotation. A registry keeps it, where it may drop comments. */
type Meta = { doc?: string; params?: { key: string; value: string }[] };

function metaOf({ parsedOptions }: protobuf.ReflectionObject): Meta {
  const options = (parsedOptions ?? []).flatMap((option) => Object.entries(option));
  return options.find(([name]) => /^\(\.?confluent\.(?:field|message)_meta\)$/.test(name))?.[1] ?? {};
}

const commentOf = (part: protobuf.ReflectionObject): string | undefined =>
  metaOf(part).doc ?? part.comment ?? undefined;

function decimalOf(field: protobuf.Field): ColumnType {
  const params = new Map([metaOf(field).params ?? []].flat().map(({ key, value }) => [key, Number(value)]));
  const [precision, scale = 0] = [params.get('precision'), params.get('scale')];
  if (precision === undefined) return { type: 'decimal' };
  return precision > MOST_DIGITS ? { type: 'string' } : { type: 'decimal', precision, scale };
}

const scalarOf = (name: string): ColumnType | undefined => SCALARS.find(([pattern]) => pattern.test(name))?.[1];

/** Of one value of the field. Only a message can be absent by its type. */
function valueShape(library: Library, field: protobuf.Field): Shape {
  const scalar = scalarOf(field.type);
  if (scalar) return { native: field.type, ...scalar, nullable: false };
  const found = field.parent!.lookup(field.type, [library.Type, library.Enum]);
  const native = (found?.fullName ?? field.type).replace(/^\./, '');
  if (found instanceof library.Enum)
    return { native, type: 'string', nullable: false, properties: { values: Object.keys(found.values) } };
  if (native === 'confluent.type.Decimal') return { native, ...decimalOf(field), nullable: true };
  const wrapped = /^google\.protobuf\.(\w+)Value$/.exec(native)?.[1]!.toLowerCase();
  const known = WELL_KNOWN.has(native) ? { type: WELL_KNOWN.get(native)! } : scalarOf(wrapped ?? '');
  if (known || !found) return { native, type: 'json', ...known, nullable: true };
  return { ...messageShape(library, found as protobuf.Type), nullable: true };
}

function fieldOf(library: Library, field: protobuf.Field): NestedField {
  const value = valueShape(library, field);
  const shape =
    field instanceof library.MapField
      ? repeated(`map<${field.keyType}, ${value.native}>`, value)
      : field.repeated
        ? repeated(`repeated ${value.native}`, value)
        : { ...value, nullable: !field.required && (value.nullable || Boolean(field.hasPresence)) };
  const { default: fallback, proto3_optional: isOptional } = field.options ?? {};
  const properties = {
    ...shape.properties,
    number: field.id,
    oneof: isOptional ? undefined : field.partOf?.name,
    default: fallback === undefined ? undefined : JSON.stringify(fallback),
  };
  return { ...shape, name: field.name, comment: commentOf(field), properties };
}

const messageShape = (library: Library, message: protobuf.Type): Shape => ({
  native: message.fullName.slice(1),
  type: 'json',
  nullable: false,
  comment: commentOf(message),
  inner: { identity: message, fields: () => message.fieldsArray.map((field) => fieldOf(library, field)) },
});

/** Of the file's first message, which is the one that serializers take by default. */
export function protobufShape({ text, references }: RegisteredSchema, project: string): Shape {
  const library = peer.load(project);
  const root = new library.Root();
  const parse = (source: string): protobuf.IParserResult =>
    library.parse(source, root, { keepCase: true, alternateCommentMode: true });
  const { package: scope } = parse(text);
  const message = (scope ? root.define(scope) : root).nestedArray.find((part) => part instanceof library.Type);
  if (!message) throw new DataError('it has no message');
  for (const reference of references) parse(reference.text);
  root.deferred = [];
  try {
    root.resolveAll();
  } catch {
    // A registry gives no text for Google's and Confluent's own types. Each field's presence is settled by now.
  }
  return messageShape(library, message);
}
