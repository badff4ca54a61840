import type { Column, Row } from './column.js';
import { didYouMean } from './did-you-mean.js';
import { Invalid } from './errors.js';
import { valueReader } from './read-value.js';
import { rowLiteral } from './rows.js';
import type { Schema } from './schema.js';

export interface FieldMatch {
  /** For each column, the index of its field, or -1 where the input lacks it. */
  readonly indexes: number[];
  /** Fields that no column reads. */
  readonly extra: string[];
  /** Required columns that are missing, and columns that several fields could be. */
  readonly problems: { message: string; hint: string }[];
}

interface Candidates {
  readonly indexes: readonly number[];
  /** The steps from the field down to the value. */
  readonly path: readonly string[];
}

const fieldName = (column: Column): string => column.from ?? column.name;
/** Names that fold alike stand for the same field. */
export const foldName = (name: string): string => name.trim().normalize().toLowerCase();
const quoted = (names: readonly string[]): string =>
  [...names.slice(0, 20).map((name) => JSON.stringify(name)), ...(names.length > 20 ? ['…'] : [])].join(', ');

function indexBy(fields: readonly string[], keyOf: (field: string) => string | undefined): Map<string, number[]> {
  const index = new Map<string, number[]>();
  fields.forEach((field, position) => {
    const key = keyOf(field);
    if (key !== undefined) index.set(key, [...(index.get(key) ?? []), position]);
  });
  return index;
}

function findCandidates(schema: Schema, fields: readonly string[], nested: boolean): Candidates[] {
  const declared = new Set(schema.columns.map(fieldName));
  const exact = indexBy(fields, (field) => field);
  // A field that one column names exactly is never another column's loose match.
  const loose = indexBy(fields, (field) => (declared.has(field) ? undefined : foldName(field)));
  const find = (name: string): number[] | undefined => exact.get(name) ?? loose.get(foldName(name));
  return schema.columns.map((column) => {
    const whole = find(fieldName(column));
    if (whole || !nested || column.from === undefined) return { indexes: whole ?? [], path: [] };
    const [first, ...path] = column.from.split('.');
    return { indexes: find(first!) ?? [], path };
  });
}

function unread(fields: readonly string[], candidates: readonly Candidates[]): string[] {
  const read = new Set(candidates.flatMap(({ indexes }) => indexes));
  return [...new Set(fields.filter((_, index) => !read.has(index)))];
}

function ambiguity(column: Column, fields: readonly string[], { indexes }: Candidates): string {
  return `column "${column.name}" matches ${indexes.length} fields of the input (${quoted(indexes.map((index) => fields[index]!))})`;
}

/** The files of one source nearly always have the same header. */
let lastMatch: { readonly schema: Schema; readonly key: string; readonly match: FieldMatch } | undefined;

/**
 * Finds each column among an input's field names: by its `from` or its name exactly, else by the one match that ignores
 * case and outer spaces. With `nested`, as in `recordReader`, a dotted `from` also matches the field of its first step.
 */
export function matchFields(schema: Schema, fields: readonly string[], { nested = false } = {}): FieldMatch {
  const key = JSON.stringify([nested, fields]);
  if (lastMatch?.schema !== schema || lastMatch.key !== key)
    lastMatch = { schema, key, match: findMatch(schema, fields, nested) };
  const { indexes, extra, problems } = lastMatch.match;
  return { indexes: [...indexes], extra: [...extra], problems: problems.map((problem) => ({ ...problem })) };
}

function findMatch(schema: Schema, fields: readonly string[], nested: boolean): FieldMatch {
  const candidates = findCandidates(schema, fields, nested);
  const extra = unread(fields, candidates);
  // In an input with no header, the names are its first record's values.
  const matched = candidates.filter(({ indexes }) => indexes.length > 0).length;
  const mayLackHeader = matched < schema.columns.length / 2;
  const mayBeValues = mayLackHeader && schema.columns.some(({ sensitive }) => sensitive);
  const shown = mayBeValues
    ? `${fields.length} fields, whose names are hidden because they may be sensitive values`
    : undefined;
  const problems: FieldMatch['problems'] = [];
  const indexes = schema.columns.map((column, position) => {
    const found = candidates[position]!;
    if (found.indexes.length === 1) return found.indexes[0]!;
    if (found.indexes.length > 1) {
      problems.push({
        message: ambiguity(column, fields, found),
        hint: 'give the fields different names, or name the exact one with "from"',
      });
    } else if (column.default === undefined && (column.required || !column.nullable)) {
      const near = mayBeValues ? undefined : didYouMean(fieldName(column), extra);
      const origin = column.from === undefined ? '' : ` (from "${column.from}")`;
      problems.push({
        message: `required column "${column.name}"${origin} is missing from the input (${shown ?? quoted(fields)})`,
        hint: near
          ? `${near} If so, name it with "from" in the contract`
          : (mayLackHeader ? 'if this is a file with no header, set header: false; otherwise ' : '') +
            'name its field with "from", give it a "default", or make it nullable',
      });
    }
    return -1;
  });
  return { indexes, extra, problems };
}

/** Where the columns are in records that have these keys, in this order. */
interface Shape {
  readonly keys: readonly string[];
  readonly indexes: readonly number[];
  readonly paths: readonly (readonly string[])[];
  readonly extra: readonly string[];
  readonly ambiguous: Invalid | undefined;
}

const MOST_SHAPES = 1000;

function shapeOf(schema: Schema, keys: readonly string[]): Shape {
  const candidates = findCandidates(schema, keys, true);
  const unclear = candidates.findIndex(({ indexes }) => indexes.length > 1);
  const column = schema.columns[unclear];
  return {
    keys,
    // An absent column points past the last value.
    indexes: candidates.map(({ indexes }) => indexes[0] ?? keys.length),
    paths: candidates.map(({ path }) => path),
    extra: unread(keys, candidates),
    ambiguous: column && new Invalid(ambiguity(column, keys, candidates[unclear]!), column.name),
  };
}

function descend(value: unknown, path: readonly string[]): unknown {
  let current = value;
  for (const step of path) {
    if (typeof current !== 'object' || current === null || !Object.hasOwn(current, step)) return undefined;
    current = (current as Record<string, unknown>)[step];
  }
  return current;
}

function fieldReader(column: Column, timezone: string | undefined): (value: unknown) => unknown {
  const read = valueReader(column, timezone);
  if (!column.required || column.default !== undefined) return read;
  const missing = new Invalid('the value is missing, but the column is required', column.name);
  return column.nullable ? (value) => (value === undefined ? missing : read(value)) : read;
}

function compileConversion(
  schema: Schema,
  timezone: string | undefined,
): (values: unknown[], shape: Shape) => Row | Invalid {
  const steps = schema.columns.map((column, index) => {
    const field = `values[indexes[${index}]]`;
    const value = column.from?.includes('.') ? `descend(${field}, paths[${index}])` : field;
    return `const v${index} = read${index}(${value}); if (v${index} instanceof Invalid) return v${index};`;
  });
  const source = `const [${schema.names.map((_, index) => `read${index}`).join()}] = readers;
    return (values, { indexes, paths }) => {
      ${steps.join('\n')}
      return ${rowLiteral(schema.names, (index) => `v${index}`)};
    };`;
  const readers = schema.columns.map((column) => fieldReader(column, timezone));
  return new Function('readers', 'Invalid', 'descend', source)(readers, Invalid, descend);
}

/**
 * Converts keyed records (JSON objects, a driver's rows) to rows of the schema. Keys are matched as by `matchFields`,
 * record by record. `onExtra` hears of each undeclared key of each record.
 */
export function recordReader(
  schema: Schema,
  timezone: string | undefined,
  onExtra: (field: string) => void,
): (record: object) => Row | Invalid {
  const convert = compileConversion(schema, timezone);
  const shapes = new Map<string, Shape>();
  let shape = shapeOf(schema, []);

  function hasLastShape(keys: readonly string[]): boolean {
    if (keys.length !== shape.keys.length) return false;
    for (let index = 0; index < keys.length; index++) if (keys[index] !== shape.keys[index]) return false;
    return true;
  }

  return (record) => {
    if (typeof record !== 'object' || record === null || Array.isArray(record)) {
      const found = record === null ? 'null' : Array.isArray(record) ? 'an array' : `a ${typeof record}`;
      return new Invalid(`a record must be an object, not ${found}`);
    }
    const keys = Object.keys(record);
    if (!hasLastShape(keys)) {
      const signature = JSON.stringify(keys);
      if (shapes.size >= MOST_SHAPES) shapes.clear();
      shape = shapes.get(signature) ?? shapeOf(schema, keys);
      shapes.set(signature, shape);
    }
    for (const field of shape.extra) onExtra(field);
    return shape.ambiguous ?? convert(Object.values(record), shape);
  };
}
