import type { ColumnType, Value } from '../column.js';
import { borrowDoubles, HELD, NULL } from './cells.js';
import type { Cells } from './cells.js';
import { KINDS } from './kernels.js';
import type { Vector } from './vector.js';

/**
 * A type's values as doubles that have the same order: a number itself, 1 for true, a decimal's units, a date's days, or the
 * microseconds of a time. NULL is NaN.
 */
export interface NumberForm {
  /** In memory that is the caller's until the batch has been returned. Undefined where some value has no exact form. */
  numbersOf(this: void, vector: Vector): Float64Array | undefined;
  boxed(this: void, number: number): Value;
}

const MICROS = 1e6;

function gather({ states, numbers }: Cells, indexes: Int32Array | undefined, into: Float64Array): boolean {
  for (let at = 0; at < into.length; at++) {
    const index = indexes === undefined ? at : indexes[at]!;
    const state = index < 0 ? NULL : states[index];
    if (state === NULL) into[at] = NaN;
    else if (state === HELD || !Number.isFinite((into[at] = numbers[index]!))) return false;
  }
  return true;
}

function addFractions({ parts }: Cells, indexes: Int32Array | undefined, seconds: Float64Array): boolean {
  for (let at = 0; at < seconds.length; at++) {
    if (Number.isNaN(seconds[at])) continue;
    const nanos = parts[indexes === undefined ? at : indexes[at]!]!;
    if (nanos % 1000 !== 0 || Math.abs(seconds[at]!) > 9e9) return false;
    seconds[at] = seconds[at]! * MICROS + nanos / 1000;
  }
  return true;
}

/** Undefined for a type that has none. */
export function numberForm({ type, scale }: ColumnType): NumberForm | undefined {
  const kind = KINDS[type];
  if (!kind || (type === 'decimal' && scale === undefined)) return undefined;
  const isTime = type === 'time' || type === 'datetime' || type === 'timestamp';
  return {
    numbersOf(vector) {
      const { cells, indexes } = vector.located();
      const into = borrowDoubles(vector.length);
      return gather(cells, indexes, into) && (!isTime || addFractions(cells, indexes, into)) ? into : undefined;
    },
    boxed(number) {
      if (Number.isNaN(number)) return null;
      if (!isTime) return kind.box(number, scale ?? 0);
      const micros = ((number % MICROS) + MICROS) % MICROS;
      return kind.box((number - micros) / MICROS, micros * 1000);
    },
  };
}

/** The array itself where it has this length, or else a longer copy. */
export function withRoom(numbers: Float64Array, length: number): Float64Array {
  if (length <= numbers.length) return numbers;
  const longer = new Float64Array(Math.max(length, 2 * numbers.length));
  longer.set(numbers);
  return longer;
}
