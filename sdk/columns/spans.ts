import { borrowBytes, borrowInts } from './cells.js';
import type { TextBuffer } from './text-buffer.js';
import { copyWords, SLACK_BYTES } from './words.js';

const QUOTE = 0x22;

/** One piece of text for each row. A negative start stands for its complement, in double quotes. */
export interface Bounds {
  readonly starts: Int32Array;
  readonly ends: Int32Array;
}

/** Whether each text lies right after the one before it and the separator, with no quotes to add. */
function adjoins(bytes: Buffer, before: Bounds, separator: number, starts: Int32Array): boolean {
  const { starts: firsts, ends } = before;
  for (let row = 0; row < ends.length; row++) {
    const end = ends[row]!;
    if (starts[row] !== end + 1 || bytes[end] !== separator || firsts[row]! < 0) return false;
  }
  return true;
}

function sizeOf({ starts, ends }: Bounds): number {
  let size = 0;
  for (let row = 0; row < ends.length; row++) {
    const sign = starts[row]! >> 31;
    size += ends[row]! - (starts[row]! ^ sign) - 2 * sign;
  }
  return size;
}

/** The text before each span, and after the last, runs from one of `fixed` to the next. `bounds` has each span's starts and then its ends. */
function interleave(
  text: DataView,
  fixed: Int32Array,
  bounds: Int32Array,
  refused: Uint8Array,
  output: DataView,
  ends: Int32Array,
): void {
  const [width, { length }] = [fixed.length - 2, refused];
  const heads = fixed.map((start) => text.getInt32(start, true));
  let at = 0;
  for (let row = 0, kept = 0; row < length; row++) {
    if (refused[row] !== 0) continue;
    for (let span = 0, cell = row, from = fixed[0]!; ; span++, cell += 2 * length) {
      const to = fixed[span + 1]!;
      if (to - from > 4) copyWords(text, from, to, output, at);
      else output.setInt32(at, heads[span]!, true);
      at += to - from;
      from = to;
      if (span === width) break;
      const start = bounds[cell]!;
      if (start < 0) output.setUint8(at++, QUOTE);
      at = copyWords(text, start < 0 ? ~start : start, bounds[cell + length]!, output, at);
      if (start < 0) output.setUint8(at++, QUOTE);
    }
    ends[kept++] = at;
  }
}

/** Joins fields into lines. Fields that already stand side by side in every row are copied as one span. */
export class Spans {
  readonly #text: TextBuffer;
  #bounds = new Int32Array(0);
  #length = 0;
  /** The text before each span. */
  #befores: string[] = [];

  constructor(text: TextBuffer) {
    this.#text = text;
  }

  begin(fields: number, rows: number): void {
    if (this.#bounds.length < 2 * fields * rows) this.#bounds = new Int32Array(3 * fields * rows);
    [this.#length, this.#befores] = [rows, []];
  }

  #boundsOf(span: number): Bounds {
    const [at, length] = [2 * span * this.#length, this.#length];
    return {
      starts: this.#bounds.subarray(at, at + length),
      ends: this.#bounds.subarray(at + length, at + 2 * length),
    };
  }

  /** Adds a field, whose bounds in the text `place` sets. */
  add(before: string, place: (bounds: Bounds) => void): void {
    const span = this.#befores.length;
    const [own, separator] = [this.#boundsOf(span), before.charCodeAt(0)];
    const last = span > 0 && before.length === 1 && separator < 0x80 && this.#boundsOf(span - 1);
    place(own);
    if (last && adjoins(this.#text.bytes, last, separator, own.starts)) last.ends.set(own.ends);
    else this.#befores.push(before);
  }

  /** The lines of the `kept` rows that are not `refused`, and the offset after each. */
  join(after: string, refused: Uint8Array, kept: number): { bytes: Buffer; ends: Int32Array } {
    const text = this.#text;
    const fixed = Int32Array.from(['', ...this.#befores, after], (each) => (text.text(each), text.length));
    let size = (text.length - fixed[0]!) * this.#length;
    for (let span = 0; span < this.#befores.length; span++) size += sizeOf(this.#boundsOf(span));
    const [room, ends] = [borrowBytes(size + SLACK_BYTES), borrowInts(kept)];
    interleave(text.view, fixed, this.#bounds, refused, new DataView(room.buffer, room.byteOffset, room.length), ends);
    return { bytes: room.subarray(0, ends.at(-1) ?? 0), ends };
  }
}
