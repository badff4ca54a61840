// The light check between stages: what an operator hands back, and what a sink's contract takes.
import { inspect } from 'node:util';
import { borrowDoubles } from '../../sdk/columns/cells.js';
import { linesAt, splitRows } from '../../sdk/columns/columns.js';
import {
  Columns,
  Decimal,
  Invalid,
  JdfError,
  NativeValue,
  Timestamp,
  typeLabel,
  valueReader,
  Vector,
} from '../../sdk/index.js';
import type { Column, Row, Schema, TypeName, Value } from '../../sdk/index.js';
import { cloneValue } from '../plan/pack/values.js';
import type { LaneStage } from './lane-stage.js';

const isInteger = (value: unknown): boolean => typeof value === 'bigint' || Number.isSafeInteger(value);
const isText = (value: unknown): boolean => typeof value === 'string';

/** What may be read as each type. Stricter than a source: text is never taken for a number, nor a double for a decimal. */
const ACCEPTS: Record<TypeName, (value: unknown) => boolean> = {
  string: isText,
  boolean: (value) => typeof value === 'boolean',
  int: isInteger,
  int64: isInteger,
  double: (value) => typeof value === 'number',
  decimal: (value) => value instanceof Decimal || isInteger(value),
  date: isText,
  time: isText,
  datetime: isText,
  timestamp: (value) => value instanceof Timestamp || value instanceof Date,
  bytes: (value) => value instanceof Uint8Array,
  json: () => true,
};

/** The index of the next value that needs a closer look, or the length. */
function nextDoubt(
  { type, precision = 16, scale, nullable }: Column,
  values: readonly unknown[],
  start: number,
): number {
  const limit = 10 ** Math.min(precision, 16);
  for (let index = start; index < values.length; index++) {
    const value = values[index];
    let isRight: boolean;
    if (typeof value === 'string') isRight = type === 'string';
    else if (typeof value === 'number') isRight = type === 'double' || (type === 'int' && Number.isSafeInteger(value));
    else if (typeof value === 'bigint') isRight = type === 'int64' && BigInt.asIntN(64, value) === value;
    else if (value === null) isRight = nullable;
    else if (type === 'timestamp') isRight = value instanceof Timestamp;
    else if (type !== 'decimal') isRight = type === 'boolean' && typeof value === 'boolean';
    else
      isRight =
        value instanceof Decimal &&
        value.scale === (scale ?? value.scale) &&
        value.units < limit &&
        value.units > -limit;
    if (!isRight) return index;
  }
  return values.length;
}

function describe(value: unknown, { sensitive }: Column): string {
  const kind = typeof value === 'object' ? (value?.constructor?.name ?? 'object') : typeof value;
  return sensitive
    ? `a ${kind}`
    : `the ${kind} ${inspect(value, { depth: 0, maxStringLength: 40, breakLength: Infinity })}`;
}

export type Refuse = (index: number, problem: Invalid) => void;

/** Makes values fit one column. */
export class ColumnFit {
  readonly column: Column;
  readonly #read: ReturnType<typeof valueReader>;

  constructor(column: Column) {
    this.column = column;
    this.#read = valueReader(column, undefined);
  }

  /** The value for a row that lacks the column. */
  absent(): Value | Invalid {
    return this.#read(undefined);
  }

  #look(value: unknown): Value | Invalid {
    const { column } = this;
    if (value === null || value === undefined)
      return column.nullable ? null : new Invalid(`it is ${value}, but the column is not nullable`, column.name);
    if (value instanceof NativeValue) return value;
    if (!ACCEPTS[column.type](value))
      return new Invalid(`${typeLabel(column)} was expected, not ${describe(value, column)}`, column.name);
    return this.#read(isMutable(column) ? cloneValue(value) : value);
  }

  /**
   * Changes the array in place, so that it shares nothing with whoever made the values. `known` may settle a value that
   * is in doubt, and gives undefined where it doesn't.
   */
  values(values: unknown[], refuse: Refuse, known?: (index: number) => Value | Invalid | undefined): Value[] {
    const { column } = this;
    for (let index = 0; (index = nextDoubt(column, values, index)) < values.length; index++) {
      const settled = known?.(index);
      const value = settled === undefined ? this.#look(values[index]) : settled;
      if (value instanceof Invalid) refuse(index, value);
      values[index] = value instanceof Invalid ? null : value;
    }
    return values as Value[];
  }

  /** A vector that has the column's type already keeps its bytes. */
  vector(vector: Vector, refuse: Refuse): Vector {
    const { column } = this;
    if (typeLabel(vector.type) !== typeLabel(column))
      return Vector.of(column, this.values([...vector.values()], refuse));
    if (!column.nullable && (vector.type as Partial<Column>).nullable !== false)
      for (let index = 0; index < vector.length; index++)
        if (vector.get(index) === null) refuse(index, this.#look(null) as Invalid);
    return vector;
  }
}

export const isMutable = ({ type }: Pick<Column, 'type'>): boolean => type === 'json' || type === 'bytes';

/** A column's values for a plugin that may change them in place. */
export const ownValues = (vector: Vector): readonly Value[] =>
  isMutable(vector.type) ? vector.copies(cloneValue) : vector.values();

/** The index of the next row that is no object, or that has another number of keys. */
function nextMisshapen(rows: readonly unknown[], width: number, start: number): number {
  for (let index = start; index < rows.length; index++) {
    const row = rows[index];
    if (typeof row !== 'object' || row === null) return index;
    let keys = 0;
    for (const _ in row) keys++;
    if (keys !== width) return index;
  }
  return rows.length;
}

/** Whether each value is the very one at its place in `indexes`. */
function areTakenFrom(values: readonly unknown[], source: readonly Value[], indexes: Int32Array): boolean {
  for (let at = 0; at < values.length; at++)
    if (indexes[at]! < 0 || !Object.is(values[at], source[indexes[at]!])) return false;
  return true;
}

/** Checks what an operator hands to one output. What doesn't fit is the operator's mistake, never the data's. */
export class OutputFit {
  readonly schema: Schema;
  readonly #stage: LaneStage;
  readonly #output: string;
  readonly #fits: ReadonlyMap<string, ColumnFit>;
  /** The columns that the operator's rows hold. The others follow from its input. */
  readonly #own: readonly string[];

  constructor(stage: LaneStage, output: string, following: readonly string[] = []) {
    this.#stage = stage;
    this.#output = output;
    this.schema = stage.operands.outputs.get(output)!;
    this.#fits = new Map(this.schema.columns.map((column) => [column.name, new ColumnFit(column)]));
    const followers = new Set(following);
    this.#own = this.schema.names.filter((name) => !followers.has(name));
  }

  get hasFollowers(): boolean {
    return this.#own.length < this.#fits.size;
  }

  readonly fail = (_: number, { column, reason }: Invalid): never => {
    const where = this.#output === '' ? 'its output schema' : `side output "${this.#output}"`;
    const cause = column === undefined ? reason : `column "${column}": ${reason}`;
    throw new JdfError(
      `operator ${this.#stage.program.pluginName} returned a row that doesn't fit ${where}: ${cause}`,
      {
        hint: `the columns are ${this.schema.names.join(', ')}; to change them, give the stage a schema, or the operator a schema(input)`,
      },
    );
  };

  #fit(name: string): ColumnFit {
    if (!this.#fits.has(name)) this.fail(0, new Invalid('it is not in the schema', name));
    if (this.hasFollowers && !this.#own.includes(name))
      this.fail(0, new Invalid("it is not among the operator's columns, so it can't be changed", name));
    return this.#fits.get(name)!;
  }

  #checkShape(row: unknown): void {
    if (typeof row !== 'object' || row === null)
      this.fail(0, new Invalid(`a row must be an object, not ${row === null ? 'null' : typeof row}`));
    for (const name in row as object) this.#fit(name);
  }

  #absent({ column }: ColumnFit): Value | Invalid {
    return column.default === undefined
      ? new Invalid('it is missing', column.name)
      : this.#fits.get(column.name)!.absent();
  }

  /** One column that the operator has made. */
  column(name: string, given: Vector<unknown> | readonly unknown[], length: number): Vector {
    const fit = this.#fit(name);
    if (given?.length !== length)
      this.fail(0, new Invalid(`it has ${given?.length ?? 'no'} values for ${length} rows`, name));
    if (given instanceof Vector) return fit.vector(given as Vector, this.fail);
    return Vector.of(fit.column, fit.values([...given], this.fail));
  }

  /** The output's columns among these. */
  columns({ vectors, lines, length }: Columns): Columns {
    const fitted = new Map<string, Vector>();
    for (const [name, fit] of this.#fits) {
      const vector = vectors.get(name);
      const absent = vector ? null : this.#absent(fit);
      if (absent instanceof Invalid) this.fail(0, absent);
      fitted.set(name, vector ? fit.vector(vector, this.fail) : Vector.of(fit.column, Array(length).fill(absent)));
    }
    return new Columns(fitted, lines);
  }

  /** `indexes` has each row's place in `input`, or -1. A value that is the same as there keeps its bytes. */
  rows(rows: readonly unknown[], input?: Columns, indexes?: Int32Array): Columns {
    const own = this.#own;
    for (let index = 0; (index = nextMisshapen(rows, own.length, index)) < rows.length; index++)
      this.#checkShape(rows[index]);
    const lines = input ? linesAt(input.lines, indexes!) : borrowDoubles(rows.length).fill(0);
    const made = new Map(splitRows(own, rows as Row[]).map((values, at) => [own[at]!, values]));

    const vectors = new Map<string, Vector>();
    for (const [name, fit] of this.#fits) {
      const [values, before] = [made.get(name), input?.vectors.get(name)];
      if (values === undefined) {
        vectors.set(name, fit.vector(before!.take(indexes!), this.fail));
        continue;
      }
      const like =
        before && !isMutable(fit.column) && typeLabel(before.type) === typeLabel(fit.column) ? before : undefined;
      if (like && areTakenFrom(values, like.values(), indexes!)) {
        vectors.set(name, fit.vector(like.take(indexes!), this.fail));
        continue;
      }
      fit.values(values, this.fail, (index) => {
        const value = values[index];
        if (typeof value === 'string' && like && indexes![index]! >= 0 && value === like.get(indexes![index]!))
          return value;
        if (Object.hasOwn(rows[index] as object, name)) return undefined;
        this.#checkShape(rows[index]);
        return this.#absent(fit);
      });
      vectors.set(name, Vector.of(fit.column, values, like, indexes));
    }
    return new Columns(vectors, lines);
  }
}
