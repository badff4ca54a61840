// One kernel for each type reads its common spellings in place, for every format. A kernel never refuses a value: what
// it doesn't take is left HELD, for the general reader.
import { epochDay, formatDate, formatDateTime, formatTime, isDate, isInRange, SECONDS_PER_DAY } from '../calendar.js';
import type { Column, TypeName, Value } from '../column.js';
import { Decimal, POWERS_OF_TEN } from '../decimal.js';
import { instantOf, zoneOffsets } from '../time-zone.js';
import type { OffsetAt } from '../time-zone.js';
import { Timestamp } from '../timestamp.js';
import { HELD, NUMBER, TEXT } from './cells.js';
import type { Cells } from './cells.js';

const SPACE = 32;
const PLUS = 43;
const MINUS = 45;
const POINT = 46;
const ZERO = 48;
const COLON = 58;
const LETTER_T = 84;
const LETTER_Z = 90;
/** Any number of so many digits is a safe integer. */
const SAFE_DIGITS = 15;
const NO_DAY = -1_000_000;

export interface KernelSettings {
  /** The byte of the decimal separator, or -1. */
  readonly point: number;
  /** -1 where each value keeps its own. */
  readonly scale: number;
  readonly precision: number;
  readonly zone: OffsetAt | undefined;
}

export function kernelSettings(column: Column, timezone: string | undefined, point = '.'): KernelSettings {
  const zone = column.type === 'timestamp' ? (column.timezone ?? timezone) : undefined;
  return {
    point: point === '' ? -1 : point.charCodeAt(0),
    scale: column.scale ?? -1,
    precision: Math.min(column.precision ?? SAFE_DIGITS, SAFE_DIGITS),
    zone: zone === undefined ? undefined : zoneOffsets(zone),
  };
}

/** Reads the bytes of the cells' text, from `start` up to `end`, into the cell at `at`, and gives its state. */
export type Kernel = (
  bytes: Buffer,
  start: number,
  end: number,
  cells: Cells,
  at: number,
  settings: KernelSettings,
) => number;

/** Four characters, less a pattern that has `0` for each digit: a byte for each digit's value, and zero elsewhere. */
const wordAt = (view: DataView, at: number, pattern: number): number => view.getInt32(at, true) ^ pattern;

/** Zero where each byte of a word is a digit's value. `slack` has 0x76 for a digit, and 0x7f where only zero will do. */
const misfits = (word: number, slack: number): number => ((word + slack) | word) & 0x80808080;

/** The number that some digits spell, four at a time, or -1 where there is anything else. */
function digitsAt(view: DataView, start: number, end: number): number {
  let at = start + ((end - start - 1) & 3) + 1;
  let word = (view.getInt32(start, true) ^ 0x30303030) << ((start - at) << 3);
  for (let number = 0; misfits(word, 0x76767676) === 0; at += 4) {
    const pairs = (Math.imul(word, 2561) >> 8) & 0x00ff00ff;
    number = number * 10_000 + (Math.imul(pairs, 6_553_601) >> 16);
    if (at >= end) return number;
    word = view.getInt32(at, true) ^ 0x30303030;
  }
  return -1;
}

/** `minus` is 1 or 0. With a branch, the first negative number would have V8 compile the kernel again. */
const withSign = (size: number, minus: number): number => size - 2 * minus * size;

/** The offset after a minus sign, if there is one. */
const afterSign = (bytes: Buffer, start: number, end: number): number =>
  start + (start < end && bytes[start] === MINUS ? 1 : 0);

const readInt: Kernel = (bytes, start, end, cells, at) => {
  const first = afterSign(bytes, start, end);
  const number = first === end || end - first > SAFE_DIGITS ? -1 : digitsAt(cells.text.view, first, end);
  if (number < 0) return HELD;
  cells.numbers[at] = withSign(number, first - start);
  return bytes[first] !== ZERO || end - start === 1 ? TEXT : NUMBER;
};

const readInt64: Kernel = (bytes, start, end, cells, at, settings) => {
  const first = afterSign(bytes, start, end);
  if (end - first <= SAFE_DIGITS) return readInt(bytes, start, end, cells, at, settings);
  if (end - first > 19 || bytes[first] === ZERO || (end - first === 19 && bytes[first] === ZERO + 9)) return HELD;
  let others = misfits(wordAt(cells.text.view, end - 4, 0x30303030), 0x76767676);
  for (let index = first; index < end - 4; index += 4)
    others |= misfits(wordAt(cells.text.view, index, 0x30303030), 0x76767676);
  cells.numbers[at] = NaN;
  return others === 0 ? TEXT : HELD;
};

/** Takes `-123.45` as the number -12345 with the part 2. With too many digits the number is NaN. */
const readUnits: Kernel = (bytes, start, end, cells, at, { point }) => {
  const first = afterSign(bytes, start, end);
  let units = 0;
  let whole = end;
  for (let index = first; index < end; index++) {
    const code = bytes[index]!;
    if ((code - ZERO) >>> 0 <= 9) units = units * 10 + (code - ZERO);
    else if (code === point && whole === end) whole = index;
    else return HELD;
  }
  if (whole === first || whole === end - 1) return HELD;
  const places = whole === end ? 0 : end - whole - 1;
  cells.parts[at] = places;
  cells.numbers[at] = whole - first + places > SAFE_DIGITS ? NaN : withSign(units, first - start);
  const isPadded = bytes[first] === ZERO && whole - first > 1;
  return isPadded || (units === 0 && first > start) || (places > 0 && point !== POINT) ? NUMBER : TEXT;
};

const readDecimal: Kernel = (bytes, start, end, cells, at, settings) => {
  let state = readUnits(bytes, start, end, cells, at, settings);
  if (state === HELD) return HELD;
  const { scale, precision } = settings;
  const missing = scale < 0 ? 0 : scale - cells.parts[at]!;
  if (missing !== 0) {
    if (missing < 0 || missing > SAFE_DIGITS) return HELD;
    cells.numbers[at]! *= POWERS_OF_TEN[missing]!;
    cells.parts[at] = scale;
    state = NUMBER;
  }
  return Math.abs(cells.numbers[at]!) < POWERS_OF_TEN[precision]! ? state : HELD;
};

const readDouble: Kernel = (bytes, start, end, cells, at, settings) => {
  const state = readUnits(bytes, start, end, cells, at, settings);
  if (state === HELD) return HELD;
  const places = cells.parts[at]!;
  const units = cells.numbers[at]!;
  if (Number.isNaN(units)) {
    // A long whole number may be an id, which must not lose digits.
    if (places === 0 || end - start > 40 || settings.point !== POINT) return HELD;
    cells.numbers[at] = Number(bytes.toString('latin1', start, end));
    return NUMBER;
  }
  // Both operands are exact, so the quotient is the nearest double.
  const number = units / POWERS_OF_TEN[places]!;
  cells.numbers[at] = units === 0 && bytes[start] === MINUS ? -0 : number;
  return places > 0 && (bytes[end - 1] === ZERO || Math.abs(number) < 1e-6) ? NUMBER : state;
};

const [TRUE, FALSE] = [Buffer.from('true'), Buffer.from('false')];

const readBoolean: Kernel = (bytes, start, end, cells, at) => {
  if (start === end) return HELD;
  const first = bytes[start]!;
  const word = first === ZERO + 1 || (first | SPACE) === TRUE[0] ? TRUE : FALSE;
  cells.numbers[at] = word === TRUE ? 1 : 0;
  if (end - start === 1) return first === ZERO || first === ZERO + 1 || (first | SPACE) === word[0] ? NUMBER : HELD;
  if (end - start !== word.length) return HELD;
  let state = TEXT;
  for (let index = 0; index < word.length; index++) {
    if (bytes[start + index] === word[index]! - SPACE) state = NUMBER;
    else if (bytes[start + index] !== word[index]) return HELD;
  }
  return state;
};

/** The number of two digits that start a word. */
const pairOf = (word: number): number => (word & 15) * 10 + ((word >> 8) & 15);

function twoDigits(view: DataView, at: number): number {
  const word = view.getUint16(at, true) ^ 0x3030;
  return misfits(word, 0x7676) === 0 ? pairOf(word) : -1;
}

/** `2024-06-01` as days since the epoch. */
function dayAt(view: DataView, at: number): number {
  const head = wordAt(view, at, 0x30303030);
  const tail = wordAt(view, at + 6, 0x30302d30);
  const middle = wordAt(view, at + 4, 0x2d30302d);
  if ((misfits(head, 0x76767676) | misfits(middle, 0x7f76767f) | misfits(tail, 0x76767f76)) !== 0) return NO_DAY;
  const year = pairOf(head) * 100 + pairOf(head >> 16);
  const month = pairOf(middle >> 8);
  const day = pairOf(tail >> 16);
  return isDate(year, month, day) ? epochDay(year, month, day) : NO_DAY;
}

/** Reads `08:00:00[.fraction]` as seconds and nanoseconds. Gives the offset after it, or -1. */
function readClock(bytes: Buffer, start: number, end: number, cells: Cells, at: number): number {
  if (end - start < 8) return -1;
  const head = wordAt(cells.text.view, start, 0x303a3030);
  const tail = wordAt(cells.text.view, start + 4, 0x30303a30);
  const hour = pairOf(head);
  const minute = (head >> 24) * 10 + (tail & 15);
  const second = pairOf(tail >> 16);
  if ((misfits(head, 0x767f7676) | misfits(tail, 0x76767f76)) !== 0 || hour > 23 || minute > 59 || second > 59)
    return -1;
  let index = start + 8;
  let nanos = 0;
  if (index < end && bytes[index] === POINT) {
    let worth = 100_000_000;
    for (index++; index < end && worth > 0; index++) {
      const digit = bytes[index]! - ZERO;
      if (digit >>> 0 > 9) break;
      nanos += digit * worth;
      worth = (worth / 10) | 0;
    }
    if (index === start + 9) return -1;
  }
  cells.numbers[at] = hour * 3600 + minute * 60 + second;
  cells.parts[at] = nanos;
  return index;
}

/** A date and a clock as wall seconds. Gives what `readClock` gives. */
function readWallTime(bytes: Buffer, start: number, end: number, cells: Cells, at: number): number {
  if (end - start < 19 || (bytes[start + 10] !== LETTER_T && bytes[start + 10] !== SPACE)) return -1;
  const day = dayAt(cells.text.view, start);
  const after = day === NO_DAY ? -1 : readClock(bytes, start + 11, end, cells, at);
  cells.numbers[at]! += day * SECONDS_PER_DAY;
  return after;
}

/** The text form's fraction of a second has no zero at its end. */
const clockState = (bytes: Buffer, start: number, end: number): number =>
  end - start === 8 || bytes[end - 1] !== ZERO ? TEXT : NUMBER;

const readDate: Kernel = (bytes, start, end, cells, at) =>
  end - start === 10 && (cells.numbers[at] = dayAt(cells.text.view, start)) !== NO_DAY ? TEXT : HELD;

const readTime: Kernel = (bytes, start, end, cells, at) =>
  readClock(bytes, start, end, cells, at) === end ? clockState(bytes, start, end) : HELD;

const readDateTime: Kernel = (bytes, start, end, cells, at) => {
  if (readWallTime(bytes, start, end, cells, at) !== end) return HELD;
  return bytes[start + 10] === LETTER_T ? clockState(bytes, start + 11, end) : NUMBER;
};

const readTimestamp: Kernel = (bytes, start, end, cells, at, { zone }) => {
  const after = readWallTime(bytes, start, end, cells, at);
  if (after < 0) return HELD;
  if (after === end - 1 && bytes[after] === LETTER_Z)
    return bytes[start + 10] === LETTER_T ? clockState(bytes, start + 11, after) : NUMBER;
  if (after === end) {
    const seconds = zone && instantOf(cells.numbers[at]!, zone);
    if (typeof seconds !== 'number') return HELD;
    cells.numbers[at] = seconds;
  } else {
    const sign = bytes[after];
    if (sign !== PLUS && sign !== MINUS) return HELD;
    if (end - after !== 3 && (end - after !== 6 || bytes[after + 3] !== COLON)) return HELD;
    const hours = twoDigits(cells.text.view, after + 1);
    const minutes = end - after === 3 ? 0 : twoDigits(cells.text.view, after + 4);
    if ((hours | minutes) < 0 || hours > 23 || minutes > 59) return HELD;
    cells.numbers[at]! += (sign === MINUS ? 60 : -60) * (hours * 60 + minutes);
  }
  return isInRange(cells.numbers[at]!) ? NUMBER : HELD;
};

/** V8 keeps a number that it knows to be a small integer inside its object. */
const small = (number: number): number => ((number | 0) === number ? number | 0 : number);

export interface Kind {
  readonly read: Kernel;
  /** The value of a cell's number and part. */
  box(this: void, number: number, part: number): Value;
  /** Its values are their own text form. */
  readonly isText: boolean;
}

/** The types that have a number. */
export const KINDS: Partial<Record<TypeName, Kind>> = {
  boolean: { read: readBoolean, box: (number) => number === 1, isText: false },
  int: { read: readInt, box: small, isText: false },
  int64: { read: readInt64, box: (number) => BigInt(small(number)), isText: false },
  double: { read: readDouble, box: (number) => number, isText: false },
  decimal: { read: readDecimal, box: (units, scale) => Decimal.fromUnits(small(units), scale), isText: false },
  date: { read: readDate, box: formatDate, isText: true },
  time: { read: readTime, box: formatTime, isText: true },
  datetime: { read: readDateTime, box: formatDateTime, isText: true },
  timestamp: { read: readTimestamp, box: (seconds, nanos) => Timestamp.fromEpoch(seconds, nanos), isText: false },
};
