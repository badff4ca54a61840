import type { ColumnType, Value } from '../column.js';
import { Decimal } from '../decimal.js';
import { JdfError } from '../errors.js';
import { Timestamp } from '../timestamp.js';
import { borrowInts, Cells, currentRound, HELD, indexesFrom, NULL, nulls, NUMBER, TEXT } from './cells.js';
import { KINDS } from './kernels.js';
import type { Kind } from './kernels.js';

type Form = Kind | 'text' | 'json';

const formOf = ({ type }: ColumnType): Form => KINDS[type] ?? (type === 'json' ? 'json' : 'text');

function valueAt(cells: Cells, kind: Form, index: number): Value {
  const state = index < 0 ? NULL : cells.states[index];
  if (state === NULL) return null;
  if (state === HELD) return cells.held[index]!;
  if (typeof kind === 'string' || (kind.isText && state === TEXT)) {
    const text = cells.text.slice(cells.starts[index]!, cells.ends[index]!);
    return kind === 'json' ? (JSON.parse(text) as Value) : text;
  }
  const number = cells.numbers[index]!;
  if (state === NUMBER || !Number.isNaN(number)) return kind.box(number, cells.parts[index]!);
  return BigInt(cells.text.slice(cells.starts[index]!, cells.ends[index]!));
}

/** Puts a value in a cell's number and part where they hold it, and gives the cell's state. */
function lower(value: Value, { type, scale }: ColumnType, cells: Cells, index: number): number {
  if (value === null) return NULL;
  if (typeof value === 'string' || cells.numbers.length === 0) return HELD;
  if (typeof value !== 'object') {
    const number = (cells.numbers[index] = Number(value));
    return type === 'double' || Number.isSafeInteger(number) ? NUMBER : HELD;
  }
  if (value instanceof Timestamp) {
    cells.numbers[index] = value.seconds;
    cells.parts[index] = value.nanos;
  } else if (value instanceof Decimal && typeof value.units === 'number' && value.scale === (scale ?? value.scale)) {
    cells.numbers[index] = value.units;
    cells.parts[index] = value.scale;
  } else return HELD;
  return NUMBER;
}

// V8 optimises a function for its loop, along with all else that it does. So loops stand alone.

function valuesOf(cells: Cells, form: Form, indexes: Int32Array): Value[] {
  const values = nulls(indexes.length);
  for (let at = 0; at < values.length; at++) values[at] = valueAt(cells, form, indexes[at]!);
  return values;
}

function valuesAt(known: readonly Value[], indexes: Int32Array): Value[] {
  const values = nulls(indexes.length);
  for (let at = 0; at < values.length; at++) values[at] = known[indexes[at]!]!;
  return values;
}

/** Sets the cells of the values that differ from those at their places in `before`. */
function lowerChanged(
  values: readonly Value[],
  before: readonly Value[] | undefined,
  indexes: Int32Array,
  type: ColumnType,
  cells: Cells,
): void {
  for (let at = 0; at < values.length; at++) {
    const value = values[at]!;
    // Zero is left out because it equals -0.
    if (before === undefined || indexes[at]! < 0 || value !== before[indexes[at]!] || value === 0)
      cells.states[at] = lower(value, type, cells, at);
  }
}

const expired = (): JdfError =>
  new JdfError('a column was read after its batch had been returned', { hint: 'keep its values() instead' });

let picked: { readonly from: Int32Array; readonly places: Int32Array; readonly result: Int32Array } | undefined;

/** The items at these places, and -1 for a negative place. The columns of one batch all ask for the same. */
export function pick(from: Int32Array, places: Int32Array): Int32Array {
  if (picked?.from === from && picked.places === places) return picked.result;
  const result = borrowInts(places.length);
  for (let at = 0; at < places.length; at++) result[at] = places[at]! < 0 ? -1 : from[places[at]!]!;
  picked = { from, places, result };
  return result;
}

/** One column's values, which never change. They stay in the input's bytes until something asks for them. */
export class Vector<T = Value> {
  readonly type: ColumnType;
  readonly length: number;
  #cells: Cells | undefined;
  #values: readonly Value[] | undefined;
  /** Its values were given, and not built from its source. */
  #isMade = false;
  /** Where its values come from. Where it has values of its own, some of them may. */
  readonly #source: Vector | undefined;
  readonly #places: Int32Array | undefined;
  readonly #round = currentRound();

  private constructor(type: ColumnType, length: number, source?: Vector, indexes?: Int32Array) {
    this.type = type;
    this.length = length;
    this.#source = source;
    this.#places = indexes;
  }

  /** The place of each value in its source. They may lie in borrowed memory. */
  get #indexes(): Int32Array | undefined {
    if (this.#places && this.#round !== currentRound()) throw expired();
    return this.#places;
  }

  /**
   * Takes the array over. Each value must be NULL or of the type. One that equals the value of `like` at its place in
   * `indexes` keeps the bytes that it has there.
   */
  static of(type: ColumnType, values: readonly Value[], like?: Vector, indexes?: Int32Array): Vector {
    const vector = new Vector(type, values.length, like, indexes);
    vector.#values = values;
    vector.#isMade = true;
    return vector;
  }

  /** @internal */
  static ofCells(type: ColumnType, cells: Cells): Vector {
    const vector = new Vector(type, cells.length);
    vector.#cells = cells;
    return vector;
  }

  get(index: number): T {
    if (this.#values) return this.#values[index] as T;
    if (this.#cells) return valueAt(this.cells(), formOf(this.type), index) as T;
    return this.#source!.get(this.#indexes![index]!) as T;
  }

  /** All values. Neither the array nor a `json` or `bytes` value in it may be changed. */
  values(): readonly T[] {
    return (this.#values ??= this.#build()) as readonly T[];
  }

  /** A new array of what `convert` makes of each value. */
  map<Out>(convert: (value: T, index: number) => Out): Out[] {
    const values = this.values();
    const converted = nulls(values.length) as Out[];
    for (let index = 0; index < values.length; index++) converted[index] = convert(values[index]!, index);
    return converted;
  }

  /** The values at these indexes, in their order. */
  take(indexes: Int32Array): Vector<T> {
    return new Vector<T>(this.type, indexes.length, this as Vector, indexes);
  }

  #build(): Value[] {
    const known = this.#source && this.#source.#values;
    if (known) return valuesAt(known, this.#indexes!);
    const { cells, indexes = indexesFrom(0, this.length) } = this.located();
    return valuesOf(cells, formOf(this.type), indexes);
  }

  /**
   * The values, for someone who may change them. `copy` gets those that the vector holds as objects.
   * @internal
   */
  copies(copy: (value: Value) => Value): Value[] {
    if (this.#isMade) return this.map((value) => copy(value as Value));
    const { cells, indexes = indexesFrom(0, this.length) } = this.located();
    const values = valuesOf(cells, formOf(this.type), indexes);
    for (let at = 0; at < values.length; at++) if (cells.states[indexes[at]!] === HELD) values[at] = copy(values[at]!);
    return values;
  }

  /**
   * Its cells without gathering them: a row's cell is the one at its place in `indexes`, where there are any.
   * @internal
   */
  located(): { readonly cells: Cells; readonly indexes: Int32Array | undefined } {
    if (this.#isMade || this.#cells || !this.#source) return { cells: this.cells(), indexes: undefined };
    const { cells, indexes } = this.#source.located();
    return { cells, indexes: indexes ? pick(indexes, this.#indexes!) : this.#indexes };
  }

  /** @internal */
  cells(): Cells {
    if (this.#cells?.isAlive) return this.#cells;
    if (!this.#values && !this.#source) throw expired();
    const [source, indexes, values] = [this.#source, this.#indexes!, this.#values];
    const from = source?.located();
    const cells =
      from?.cells.take(from.indexes ? pick(from.indexes, indexes) : indexes) ??
      new Cells(this.length, KINDS[this.type.type] !== undefined);
    if (values && (this.#isMade || !source)) {
      lowerChanged(values, source && source.#values, indexes, this.type, cells);
      cells.held = values;
    }
    return (this.#cells = cells);
  }
}
