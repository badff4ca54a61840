// Takes a list or an object whose text is already what `stringifyJson` would write. It is then only parsed if a stage reads it.
import { HELD, TEXT } from './cells.js';
import type { Kernel } from './kernels.js';
import { fourOf, nextSpecial } from './words.js';

const [QUOTE, COMMA, MINUS, POINT, ZERO, COLON, BACKSLASH] = [34, 44, 45, 46, 48, 58, 92];
/** Each is closed by the character two after it. */
const [OPEN_ARRAY, OPEN_OBJECT] = [0x5b, 0x7b];
const [QUOTES, BACKSLASHES] = [fourOf(QUOTE), fourOf(BACKSLASH)];
const [NULL, TRUE, FALSE] = ['null', 'true', 'alse'].map((word) => Buffer.from(word).readInt32LE());
const LETTER_F = 0x66;
const SHORT_ESCAPES = Buffer.from('"\\bfnrt');
const [MOST_DIGITS, MOST_ZEROS, DEEPEST] = [15, 5, 32];

/** A hash of each key of the objects that are open. Of two equal keys, the parser keeps one. */
const keys = new Int32Array(128);

const isDigit = (byte: number): boolean => (byte - ZERO) >>> 0 <= 9;

// Each of these gives the offset after the value at `at`, or -1. None starts at or after `end`.

function afterString(view: DataView, at: number, end: number): number {
  while ((at = nextSpecial(view, at + 1, end, QUOTES, BACKSLASHES)) < end) {
    const byte = view.getUint8(at);
    if (byte === QUOTE) return at + 1;
    if (byte !== BACKSLASH || !SHORT_ESCAPES.includes(view.getUint8(++at))) break;
  }
  return -1;
}

/** A double prints as it was written if it has few digits, no zero at the end of its fraction, and few at its start. */
function afterNumber(view: DataView, start: number, end: number): number {
  const first = view.getUint8(start) === MINUS ? start + 1 : start;
  let at = first;
  while (at < end && isDigit(view.getUint8(at))) at++;
  const isSmall = view.getUint8(first) === ZERO;
  if (at === first || (isSmall && at > first + 1)) return -1;
  if (view.getUint8(at) !== POINT) return at - first <= MOST_DIGITS ? at : -1;
  const fraction = ++at;
  while (isSmall && at < end && view.getUint8(at) === ZERO) at++;
  if (at - fraction > MOST_ZEROS) return -1;
  while (at < end && isDigit(view.getUint8(at))) at++;
  return at > fraction && view.getUint8(at - 1) !== ZERO && at - first <= MOST_DIGITS + 1 ? at : -1;
}

/** The object's other keys are those from `first` up to `place`. An object lists keys that look like numbers first. */
function afterKey(view: DataView, start: number, end: number, first: number, place: number): number {
  const isPlain = view.getUint8(start) === QUOTE && !isDigit(view.getUint8(start + 1)) && place < keys.length;
  const after = isPlain ? afterString(view, start, end) : -1;
  if (after < 0 || view.getUint8(after) !== COLON) return -1;
  let hash = 0;
  for (let at = start + 1; at < after; at++) hash = Math.imul(hash ^ view.getUint8(at), 0x01000193);
  for (let other = first; other < place; other++) if (keys[other] === hash) return -1;
  keys[place] = hash;
  return after + 1;
}

function afterScalar(view: DataView, at: number, end: number): number {
  const byte = view.getUint8(at);
  if (byte === QUOTE) return afterString(view, at, end);
  if (byte < COLON) return afterNumber(view, at, end);
  if (byte === LETTER_F) return view.getInt32(at + 1, true) === FALSE ? at + 5 : -1;
  const word = view.getInt32(at, true);
  return word === TRUE || word === NULL ? at + 4 : -1;
}

const opens = (byte: number): boolean => byte === OPEN_ARRAY || byte === OPEN_OBJECT;

function afterNested(view: DataView, at: number, end: number, depth: number, firstKey: number): number {
  const open = view.getUint8(at++);
  if (depth === DEEPEST) return -1;
  if (view.getUint8(at) === open + 2) return at + 1;
  for (let nextKey = firstKey; at < end;) {
    if (open === OPEN_OBJECT) at = afterKey(view, at, end, firstKey, nextKey++);
    if (at < 0 || at >= end) break;
    at = opens(view.getUint8(at)) ? afterNested(view, at, end, depth + 1, nextKey) : afterScalar(view, at, end);
    if (at < 0 || at >= end) break;
    const byte = view.getUint8(at++);
    if (byte !== COMMA) return byte === open + 2 ? at : -1;
  }
  return -1;
}

export const readJson: Kernel = (bytes, start, end, cells) =>
  start < end && opens(bytes[start]!) && afterNested(cells.text.view, start, end, 0, 0) === end ? TEXT : HELD;
