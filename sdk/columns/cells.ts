import { isAscii } from 'node:buffer';
import type { Value } from '../column.js';

/** The cell's bytes are its value's text form. Its number and part are set too, where its type has them. */
export const TEXT = 0;
/** Its number and part hold the value. */
export const NUMBER = 1;
export const NULL = 2;
/** The value is in `held`. */
export const HELD = 3;

/** V8 gives each string over 128 KiB memory pages of its own, which costs ten times as much as the copy. */
const WINDOW_BITS = 16;
const WINDOW_SIZE = 2 ** WINDOW_BITS + 2048;

/** Well-formed UTF-8 that cells point into. */
export class Text {
  readonly bytes: Buffer;
  readonly view: DataView;
  readonly #isAscii: boolean;
  readonly #windows: string[];

  /** The view of text that kernels read must go on for `SLACK_BYTES` past the bytes. */
  constructor(bytes: Buffer, view: DataView) {
    this.bytes = bytes;
    this.view = view;
    this.#isAscii = isAscii(bytes);
    this.#windows = Array.from({ length: (bytes.length >> WINDOW_BITS) + 1 }, () => '');
  }

  /** ASCII is cut from a string of the bytes around it, which is many times faster than a call into Node. */
  slice(start: number, end: number): string {
    const { bytes } = this;
    const window = start >> WINDOW_BITS;
    const base = window << WINDOW_BITS;
    let isDecoded = end - base > WINDOW_SIZE;
    if (!this.#isAscii) for (let at = start; at < end && !isDecoded; at++) isDecoded = bytes[at]! > 127;
    if (isDecoded) return bytes.toString('utf8', start, end);
    return (this.#windows[window] ||= bytes.toString('latin1', base, base + WINDOW_SIZE)).slice(
      start - base,
      end - base,
    );
  }
}

const NO_TEXT = new Text(Buffer.alloc(0), new DataView(new ArrayBuffer(0)));
const MOST_REUSED_BYTES = 2 ** 24;

/**
 * The memory that a lane uses again for each packet. It stays in the cache. Typed arrays of their own would also cost a
 * full garbage collection for every 10 MB of them.
 */
const arena = { buffer: new ArrayBuffer(0), used: 0, round: 0 };

/** Ends the life of all cells that were made on this thread since the last call. */
export function recycleCells(): void {
  const size = Math.min(2 * arena.used, MOST_REUSED_BYTES);
  if (arena.used > arena.buffer.byteLength && size > arena.buffer.byteLength) arena.buffer = new ArrayBuffer(size);
  arena.used = 0;
  arena.round++;
}

/** Memory that holds anything at first, and is good until the next `recycleCells`. */
function borrow(size: number): readonly [buffer: ArrayBuffer, offset: number] {
  const offset = arena.used;
  arena.used += size + (-size & 7);
  return arena.used <= arena.buffer.byteLength ? [arena.buffer, offset] : [new ArrayBuffer(size), 0];
}

export const borrowBytes = (size: number): Buffer => Buffer.from(...borrow(size), size);
export const borrowInts = (length: number): Int32Array => new Int32Array(...borrow(4 * length), length);
export const borrowDoubles = (length: number): Float64Array => new Float64Array(...borrow(8 * length), length);

/** Changes when borrowed memory is used again. */
export const currentRound = (): number => arena.round;

/**
 * A column's values, with no object for any that has a usual form. `numbers` has a number itself, 1 for true, a decimal's
 * units, a date's days, or the seconds of a time. `parts` has a decimal's scale, or the nanoseconds of a time. An int64
 * that no double holds has NaN, and is read from its text.
 */
export class Cells {
  readonly length: number;
  readonly numbers: Float64Array;
  readonly parts: Int32Array;
  readonly starts: Int32Array;
  readonly ends: Int32Array;
  readonly states: Uint8Array;
  text = NO_TEXT;
  /** Every state is known to be `TEXT`. */
  isAllText = false;
  held: readonly Value[] = [null];

  readonly #round = arena.round;

  /** Its arrays hold anything at first. */
  constructor(length: number, hasNumbers: boolean) {
    const numbered = hasNumbers ? length : 0;
    const [buffer, offset] = borrow(numbered * 12 + length * 9);
    this.length = length;
    this.numbers = new Float64Array(buffer, offset, numbered);
    this.parts = new Int32Array(buffer, offset + numbered * 8, numbered);
    this.starts = new Int32Array(buffer, offset + numbered * 12, length);
    this.ends = new Int32Array(buffer, offset + numbered * 12 + length * 4, length);
    this.states = new Uint8Array(buffer, offset + numbered * 12 + length * 8, length);
  }

  get isAlive(): boolean {
    return this.#round === arena.round;
  }

  /** A negative index gives NULL. */
  take(indexes: Int32Array): Cells {
    const taken = new Cells(indexes.length, this.numbers.length > 0);
    const { numbers, parts, starts, ends, states } = this;
    let held: Value[] | undefined;
    for (let at = 0; at < indexes.length; at++) {
      const index = indexes[at]!;
      const state = (taken.states[at] = index < 0 ? NULL : states[index]!);
      if (state === NULL) continue;
      if (state === HELD) (held ??= nulls(indexes.length))[at] = this.held[index]!;
      taken.starts[at] = starts[index]!;
      taken.ends[at] = ends[index]!;
      if (numbers.length === 0) continue;
      taken.numbers[at] = numbers[index]!;
      taken.parts[at] = parts[index]!;
    }
    taken.text = this.text;
    if (held) taken.held = held;
    return taken;
  }
}

const NULLS: Value[] = [null];

/** An array that V8 never has to convert, whatever is put in it. Copying one is many times faster than filling it. */
export function nulls(length: number): Value[] {
  while (NULLS.length < length) NULLS.push(null);
  return NULLS.slice(0, length);
}

let ascending = new Int32Array(0);

/** The indexes from `start` up to `end`, in an array that must not be changed. */
export function indexesFrom(start: number, end: number): Int32Array {
  if (ascending.length < end) ascending = Int32Array.from({ length: Math.max(2 * end, 2 ** 10) }, (_, at) => at);
  return ascending.subarray(start, end);
}
