import type { Row, Value } from '../column.js';
import { didYouMean } from '../did-you-mean.js';
import { JdfError } from '../errors.js';
import { setField } from '../exact-json.js';
import { rowBuilder, rowLiteral, WIDEST_GENERATED } from '../rows.js';
import type { Schema } from '../schema.js';
import { borrowDoubles, borrowInts, indexesFrom, nulls } from './cells.js';
import { Vector } from './vector.js';

/** The key under which a row may carry its index. A spread copies it. */
export const ROW_INDEX = Symbol('index');

type Arrays = readonly (readonly Value[])[];

/** Turns rows into columns and back. Generated, so that every access to a property has a fixed name. */
interface Transposer {
  split?(rows: readonly Row[], into: Arrays): void;
  join?(columns: Arrays, into: unknown[]): Row[];
  joinIndexed?(columns: Arrays, into: unknown[], indexes: Int32Array): Row[];
}

const MOST_TRANSPOSERS = 1000;
const byText = new Map<string, Transposer>();
const byArray = new WeakMap<readonly string[], Transposer>();

function transposerOf(names: readonly string[]): Transposer {
  if (!byArray.has(names)) {
    const text = JSON.stringify(names);
    if (byText.size >= MOST_TRANSPOSERS) byText.clear();
    byArray.set(names, byText.get(text) ?? byText.set(text, {}).get(text)!);
  }
  return byArray.get(names)!;
}

/** V8's optimiser takes gigabytes for a loop with thousands of variables, so the step of a wide row is a function. */
const MOST_VARIABLES = 64;

/** `step` gives the code for the row `at`, from the code for a column's value in that row. */
function compile<Built>(
  names: readonly string[],
  parameters: string,
  step: (cell: (index: number) => string) => string,
): Built {
  const loop = (body: string): string => `for (let at = 0; at < rows.length; at++) { ${body} } return rows;`;
  const source =
    names.length > MOST_VARIABLES
      ? `const step = (at, ${parameters}) => { ${step((index) => `columns[${index}][at]`)} };
        return (${parameters}) => { ${loop(`step(at, ${parameters});`)} };`
      : `return (${parameters}) => { ${names.map((_, index) => `const c${index} = columns[${index}];`).join(' ')}
        ${loop(step((index) => `c${index}[at]`))} };`;
  return new Function('INDEX', source)(ROW_INDEX) as Built;
}

/** Each named property of the rows, as an array. */
export function splitRows(names: readonly string[], rows: readonly Row[]): Value[][] {
  if (names.length > WIDEST_GENERATED) return names.map((name) => rows.map((row) => row[name]!));
  const columns = names.map(() => nulls(rows.length));
  (transposerOf(names).split ??= compile<NonNullable<Transposer['split']>>(
    names,
    'rows, columns',
    (cell) =>
      `const row = rows[at]; ${names.map((name, at) => `${cell(at)} = row[${JSON.stringify(name)}];`).join(' ')}`,
  ))(rows, columns);
  return columns;
}

/** With `indexes`, each row carries its own under `ROW_INDEX`. */
export function joinRows(names: readonly string[], columns: Arrays, length: number, indexes?: Int32Array): Row[] {
  if (names.length > WIDEST_GENERATED) {
    const build = rowBuilder(names);
    return Array.from({ length }, (_, at) =>
      Object.assign(build(...columns.map((values) => values[at]!)), indexes && { [ROW_INDEX]: indexes[at] }),
    );
  }
  const transposer = transposerOf(names);
  const kind = indexes ? 'joinIndexed' : 'join';
  transposer[kind] ??= compile<never>(names, 'columns, rows, indexes', (cell) => {
    const literal = rowLiteral(names, cell);
    return `rows[at] = ${indexes ? `${literal.slice(0, -1)}${names.length > 0 ? ', ' : ''}[INDEX]: indexes[at]}` : literal};`;
  });
  return transposer[kind]!(columns, nulls(length), indexes!);
}

/** The indexes below `length` that pass a test. They are good until the batch has been returned. */
export function indexesWhere(length: number, test: (index: number) => unknown): Int32Array {
  const indexes = borrowInts(length);
  let count = 0;
  for (let index = 0; index < length; index++) if (test(index)) indexes[count++] = index;
  return indexes.subarray(0, count);
}

/** The lines of the rows at these indexes, and 0 for a negative index. */
export function linesAt(lines: Float64Array, indexes: Int32Array): Float64Array {
  const taken = borrowDoubles(indexes.length);
  for (let at = 0; at < taken.length; at++) taken[at] = indexes[at]! < 0 ? 0 : lines[indexes[at]!]!;
  return taken;
}

/** Some rows as columns. It never changes, so any number of stages can read one. */
export class Columns {
  readonly vectors: ReadonlyMap<string, Vector>;
  /** Each row's line in its split, or 0 where that isn't known. */
  readonly lines: Float64Array;
  readonly length: number;

  constructor(vectors: ReadonlyMap<string, Vector>, lines: Float64Array) {
    this.vectors = vectors;
    this.lines = lines;
    this.length = lines.length;
  }

  /** The rows must fit the schema. */
  static of({ columns, names }: Schema, rows: readonly Row[], lines?: ArrayLike<number>): Columns {
    const vectors = splitRows(names, rows).map((values, at) => [names[at]!, Vector.of(columns[at]!, values)] as const);
    return new Columns(new Map(vectors), lines ? new Float64Array(lines) : new Float64Array(rows.length));
  }

  column<T = Value>(name: string): Vector<T> {
    const vector = this.vectors.get(name);
    if (vector) return vector as Vector<T>;
    const names = [...this.vectors.keys()];
    throw new JdfError(`"${name}" is not a column (${names.join(', ')})`, { hint: didYouMean(name, names) });
  }

  /** New objects, which share `json` and `bytes` values with the columns. */
  rows(names: readonly string[] = [...this.vectors.keys()]): Row[] {
    return joinRows(
      names,
      names.map((name) => this.column(name).values()),
      this.length,
    );
  }

  row(index: number, names: Iterable<string> = this.vectors.keys()): Row {
    const row: Row = {};
    for (const name of names) setField(row, name, this.column(name).get(index));
    return row;
  }

  /** The rows at these indexes, in their order. A column is only gathered when it is read. */
  take(indexes: Int32Array): Columns {
    const vectors = new Map<string, Vector>();
    for (const [name, vector] of this.vectors) vectors.set(name, vector.take(indexes));
    return new Columns(vectors, linesAt(this.lines, indexes));
  }

  /** The rows whose index passes the test. */
  keep(test: (index: number) => unknown): Columns {
    const indexes = indexesWhere(this.length, test);
    return indexes.length === this.length ? this : this.take(indexes);
  }

  /** Parts of at most `size` rows, none of them empty. */
  *slices(size: number): Generator<Columns> {
    if (this.length > 0 && this.length <= size) return yield this;
    for (let start = 0; start < this.length; start += size)
      yield this.take(indexesFrom(start, Math.min(start + size, this.length)));
  }
}
