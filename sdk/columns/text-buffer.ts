/// <reference lib="es2024.string" />
import { civilDate, SECONDS_PER_DAY } from '../calendar.js';
import type { ColumnType, TypeName } from '../column.js';
import { Decimal, POWERS_OF_TEN } from '../decimal.js';
import { doubleText } from '../exact-json.js';
import { NativeValue } from '../native-value.js';
import { textWriter } from '../write-value.js';
import { borrowInts, indexesFrom, NULL, NUMBER, TEXT } from './cells.js';
import type { Cells, Text } from './cells.js';
import type { Vector } from './vector.js';

const [MINUS, POINT, ZERO, COLON, LETTER_T, LETTER_Z] = [0x2d, 0x2e, 0x30, 0x3a, 0x54, 0x5a];
const BILLION = 1e9;
/** Longer text is copied faster by a call into Node than by a loop. */
const SHORT_TEXT = 64;
/** The most that a number or a time takes. There is always this much room after the end, so bytes can move as words. */
const SLACK = 48;

/** In place of a cell's end: it is NULL; or it has no text form in UTF-8, being a `NativeValue` or having half of a surrogate pair. */
export const [NULL_END, ODD_END] = [-1, -2];

/** Builds UTF-8 text as bytes. Values take their `textWriter` form. */
export class TextBuffer {
  bytes = Buffer.allocUnsafeSlow(2 ** 12);
  view = new DataView(this.bytes.buffer);
  length = 0;
  /** The bytes begin with a copy of this, so that cells which point into it need no copy of their own. */
  #base: Text | undefined;

  /** Empties the buffer, but for the text that most of these vectors' cells are likely to lie in. */
  begin(vectors: readonly Vector[]): void {
    const text = vectors.map((vector) => vector.located().cells.text).find(({ bytes }) => bytes.length > 0);
    if (text !== this.#base) {
      this.length = 0;
      text?.bytes.copy(this.room(text.bytes.length));
    }
    this.#base = text;
    this.length = text?.bytes.length ?? 0;
  }

  room(size: number): Buffer {
    if (this.length + size + SLACK > this.bytes.length) {
      const larger = Buffer.allocUnsafeSlow(Math.ceil((this.length + size) * 1.5) + SLACK);
      this.bytes.copy(larger, 0, 0, this.length);
      this.bytes = larger;
      this.view = new DataView(larger.buffer);
    }
    return this.bytes;
  }

  /** False, with nothing added, where the text has half of a surrogate pair. */
  text(text: string): boolean {
    const { length } = text;
    if (length <= SHORT_TEXT) {
      const bytes = this.room(length);
      let [bits, at] = [0, this.length];
      for (let index = 0; index < length; index++) bits |= bytes[at++] = text.charCodeAt(index);
      if (bits < 128) return ((this.length = at), true);
    }
    if (!text.isWellFormed()) return false;
    this.length += this.room(length > 2 ** 16 ? Buffer.byteLength(text) : length * 3).write(text, this.length);
    return true;
  }

  append(from: Buffer, start: number, end: number): void {
    const bytes = this.room(end - start);
    if (end - start > SHORT_TEXT) this.length += from.copy(bytes, this.length, start, end);
    else for (let index = start; index < end; index++) bytes[this.length++] = from[index]!;
  }

  /**
   * Sets each value's start and end in the buffer, and adds the text of those that aren't in it yet. True where it knows
   * that every value has text.
   */
  spell(vector: Vector, starts: Int32Array, ends: Int32Array): boolean {
    const { cells, indexes: given } = vector.located();
    const [indexes, isInPlace] = [given ?? indexesFrom(0, vector.length), cells.text === this.#base];
    if (isInPlace && cells.isAllText) {
      if (given === undefined) return (starts.set(cells.starts), ends.set(cells.ends), true);
      if (copyBounds(cells, given, starts, ends)) return true;
    }
    const others = borrowInts(indexes.length + 1);
    const count = pointAtCells(cells, indexes, isInPlace ? TEXT : NULL, starts, ends, others);
    if (count > 0) this.#spellOthers(vector.type, cells, indexes, others.subarray(0, count), starts, ends);
    return false;
  }

  #spellOthers(
    type: ColumnType,
    cells: Cells,
    indexes: Int32Array,
    others: Int32Array,
    starts: Int32Array,
    ends: Int32Array,
  ): void {
    const [writeNumber, write] = [NUMBER_WRITERS[type.type], textWriter({ ...type, name: '', nullable: true })];
    for (let at = 0; at < others.length; at++) {
      const index = others[at]!;
      const cell = indexes[index]!;
      const state = cells.states[cell];
      starts[index] = this.length;
      let isSpelled = true;
      if (state === NUMBER) {
        this.room(0);
        writeNumber!(this, cells.numbers, cells.parts[cell]!, cell);
      } else if (state === TEXT) this.append(cells.text.bytes, cells.starts[cell]!, cells.ends[cell]!);
      else {
        const value = cells.held[cell]!;
        isSpelled = !(value instanceof NativeValue) && this.text(write(value));
      }
      ends[index] = isSpelled ? this.length : ODD_END;
    }
  }
}

/** False where an index is negative. */
function copyBounds(cells: Cells, indexes: Int32Array, starts: Int32Array, ends: Int32Array): boolean {
  const { starts: ownStarts, ends: ownEnds } = cells;
  for (let index = 0; index < indexes.length; index++) {
    const cell = indexes[index]!;
    if (cell < 0) return false;
    starts[index] = ownStarts[cell]!;
    ends[index] = ownEnds[cell]!;
  }
  return true;
}

/**
 * Gives each value the bounds of its cell, or `NULL_END`. Lists in `others` those that are neither NULL nor in the state
 * `usual`, and gives their number. NULLs come at random, so no branch depends on them.
 */
function pointAtCells(
  cells: Cells,
  indexes: Int32Array,
  usual: number,
  starts: Int32Array,
  ends: Int32Array,
  others: Int32Array,
): number {
  const { states, starts: ownStarts, ends: ownEnds } = cells;
  const settled = (1 << usual) | (1 << NULL);
  let count = 0;
  for (let index = 0; index < indexes.length; index++) {
    const cell = indexes[index]!;
    if (cell < 0) {
      ends[index] = NULL_END;
      continue;
    }
    const bit = 1 << states[cell]!;
    starts[index] = ownStarts[cell]!;
    ends[index] = ownEnds[cell]! | ((bit << (31 - NULL)) >> 31);
    others[count] = index;
    count += ((bit & settled) - 1) >>> 31;
  }
  return count;
}

/** Writes a number below a billion, and then one more byte unless that is 0. */
function digits(output: TextBuffer, number: number, width: number, then: number): void {
  const { bytes, length } = output;
  for (let at = length + width - 1, rest = number | 0; at >= length; at--) {
    const tens = (rest / 10) | 0;
    bytes[at] = ZERO + rest - tens * 10;
    rest = tens;
  }
  bytes[length + width] = then;
  output.length = length + width + (then === 0 ? 0 : 1);
}

function whole(output: TextBuffer, number: number, then: number): void {
  if (number >= BILLION) {
    const low = number % BILLION;
    whole(output, (number - low) / BILLION, 0);
    return digits(output, low, 9, then);
  }
  let width = 1;
  while (number >= POWERS_OF_TEN[width]!) width++;
  digits(output, number, width, then);
}

function date(output: TextBuffer, days: number, then: number): void {
  const { year, month, day } = civilDate(days);
  digits(output, year, 4, MINUS);
  digits(output, month, 2, MINUS);
  digits(output, day, 2, then);
}

function clock(output: TextBuffer, second: number, nanos: number, then: number): void {
  digits(output, (second / 3600) | 0, 2, COLON);
  digits(output, ((second / 60) | 0) % 60, 2, COLON);
  digits(output, second % 60, 2, nanos === 0 ? then : POINT);
  if (nanos === 0) return;
  let places = 9;
  for (; nanos % 10 === 0; places--) nanos = (nanos / 10) | 0;
  digits(output, nanos, places, then);
}

/** It gets the array, because a double that is passed to a function may have to be allocated. */
type NumberWriter = (output: TextBuffer, numbers: Float64Array, part: number, index: number) => void;

const units: NumberWriter = (output, numbers, scale, index) => {
  const number = numbers[index]!;
  if (scale > 9) return void output.text(Decimal.fromUnits(number, scale).toString());
  if (number < 0) output.bytes[output.length++] = MINUS;
  const size = Math.abs(number);
  const power = POWERS_OF_TEN[scale]!;
  const fraction = size < BILLION ? (size | 0) % (power | 0) : size % power;
  whole(output, (size - fraction) / power, scale === 0 ? 0 : POINT);
  if (scale > 0) digits(output, fraction, scale, 0);
};

const wallTime =
  (then: number): NumberWriter =>
  (output, numbers, nanos, index) => {
    const days = Math.floor(numbers[index]! / SECONDS_PER_DAY) | 0;
    date(output, days, LETTER_T);
    clock(output, (numbers[index]! - days * SECONDS_PER_DAY) | 0, nanos, then);
  };

const integer: NumberWriter = (output, numbers, _, index) => units(output, numbers, 0, index);

const NUMBER_WRITERS: Partial<Record<TypeName, NumberWriter>> = {
  boolean: (output, numbers, _, index) => output.text(numbers[index] === 1 ? 'true' : 'false'),
  int: integer,
  int64: integer,
  double: (output, numbers, _, index) => output.text(doubleText(numbers[index]!)),
  decimal: units,
  date: (output, numbers, _, index) => date(output, numbers[index]! | 0, 0),
  time: (output, numbers, nanos, index) => clock(output, numbers[index]! | 0, nanos, 0),
  datetime: wallTime(0),
  timestamp: wallTime(LETTER_Z),
};
