// The one shape that the three schema languages are read into, and its flat form in the catalog.
import { stringifyJson } from '../../../sdk/index.js';
import type { CatalogField } from '../../../sdk/index.js';
import { columnTypeOf, fieldTypeOf, isDecimal, parseAvro } from '../../../kit/index.js';
import type { AvroType } from '../../../kit/index.js';
import type { RegisteredSchema } from '../registry.js';

/** A record, a message or an object. `identity` tells when one lies inside itself. */
interface Structure {
  readonly identity: unknown;
  fields(): NestedField[];
}

export type Shape = Omit<CatalogField, 'name'> & {
  readonly inner?: Structure;
  /** How many lists or maps lie between it and `inner`. */
  readonly repeats?: number;
};

export type NestedField = Shape & { readonly name: string };

/** A topic's property `key` or `value`. `record` is false where the schema has no fields of its own, as for a string. */
export type SchemaFacts = {
  readonly format: string;
  readonly type: string;
  readonly record: boolean;
  readonly version: number;
  readonly id: number;
};

export const isRecord = ({ inner, repeats }: Shape): boolean => inner !== undefined && !repeats;

export const repeated = (native: string, { inner, repeats = 0 }: Partial<Shape>): Shape => ({
  native,
  type: 'json',
  nullable: false,
  inner,
  repeats: repeats + 1,
});

/** Types that use each other many times have more paths than anyone can read. */
const MOST_FIELDS = 5000;

interface Branch {
  readonly field: NestedField;
  readonly around: readonly unknown[];
  branches: Branch[];
}

function branchesOf({ field: { name, nullable, inner, repeats = 0 }, around }: Branch): Branch[] {
  if (!inner || around.includes(inner.identity)) return [];
  const prefix = name && `${name}${'[]'.repeat(repeats)}.`;
  return inner.fields().map((field) => ({
    field: { ...field, name: prefix + field.name, nullable: nullable || field.nullable },
    around: [...around, inner.identity],
    branches: [],
  }));
}

/** Each field followed by those inside it. The deepest levels are left out where there would be too many. */
function flatten(top: NestedField): CatalogField[] {
  const root: Branch = { field: top, around: [], branches: [] };
  for (let level = [root], count = 0; level.length > 0; level = level.flatMap(({ branches }) => branches)) {
    const below = level.map(branchesOf);
    count += below.flat().length;
    if (count > MOST_FIELDS && level[0] !== root) break;
    level.forEach((branch, index) => (branch.branches = below[index]!));
  }
  const list = ({ field: { inner: _inner, repeats: _repeats, ...field }, branches }: Branch): CatalogField[] => [
    field,
    ...branches.flatMap(list),
  ];
  return list(root);
}

/** Named as the source names its columns: a record's own fields, or else `value`. */
export function valueFields(shape: Shape): CatalogField[] {
  if (!isRecord(shape)) return flatten({ ...shape, name: 'value' });
  return flatten({ ...shape, name: '', nullable: false }).slice(1);
}

export const keyFields = (shape: Shape): CatalogField[] => flatten({ ...shape, name: 'kafka_key' });

function nativeOf(type: AvroType): string {
  if (isDecimal(type)) return `decimal(${type.precision},${type.scale ?? 0})`;
  if (type.kind === 'union') return `union<${type.branches.map(nativeOf).join(', ')}>`;
  if ('items' in type) return `${type.kind}<${nativeOf(type.items)}>`;
  if (type.kind === 'fixed') return `fixed(${type.size})`;
  return 'name' in type ? type.name : (type.logicalType ?? type.kind);
}

function shapeOf(type: AvroType): Shape {
  if (type.kind === 'union') {
    const others = type.branches.filter(({ kind }) => kind !== 'null');
    if (others.length === 1) return { ...shapeOf(others[0]!), ...columnTypeOf(type) };
  }
  if ('items' in type) return repeated(nativeOf(type), shapeOf(type.items));
  const shape = { native: nativeOf(type), ...columnTypeOf(type) };
  if (type.kind === 'enum') return { ...shape, properties: { values: [...type.symbols] } };
  if (type.kind !== 'record') return shape;
  const fields = (): (Shape & { name: string })[] =>
    type.fields.map((declared) => {
      const { name, type: own, doc, default: fallback } = declared;
      const field = shapeOf(own);
      const properties = { ...field.properties, default: fallback === undefined ? undefined : stringifyJson(fallback) };
      return { ...field, ...fieldTypeOf(declared), name, comment: doc, properties };
    });
  return { ...shape, comment: type.doc, inner: { identity: type, fields } };
}

export const avroShape = (schema: RegisteredSchema): Shape => shapeOf(parseAvro(schema));
