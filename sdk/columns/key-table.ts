import type { Value } from '../column.js';
import type { Decimal } from '../decimal.js';
import { borrowInts } from './cells.js';
import { ODD_END, NULL_END, TextBuffer } from './text-buffer.js';
import { Vector } from './vector.js';
import { copyWords } from './words.js';

// A slot has a key's number plus one, its hash, and two more words. They are the key itself where it has up to eight
// bytes, so finding such a key waits for memory only once. Otherwise they are its place among the long keys.
const SLOT = 4;
const INLINE_BYTES = 8;
const CACHED_BYTES = 2 ** 18;
/** No UTF-8 text has this byte. */
const MARK = 0xff;

/** A vector whose text is equal where the values are: 1.50 and 1.5, 0 and -0. */
function comparable(vector: Vector): Vector {
  const { type, scale } = vector.type;
  const mapped = (text: (value: Value) => string): Vector =>
    Vector.of(
      { type: 'string' },
      vector.map((value) => (value === null ? null : text(value))),
    );
  if (type === 'double') return mapped(String);
  if (type !== 'decimal' || scale !== undefined) return vector;
  return mapped((value) => String(value).replace((value as Decimal).scale === 0 ? /$/ : /\.?0*$/, ''));
}

/** The word at `at`, of which `count` bytes are the key's. */
const wordAt = (view: DataView, at: number, count: number): number =>
  count >= 4 ? view.getInt32(at, true) : count <= 0 ? 0 : view.getInt32(at, true) & ((1 << (count << 3)) - 1);

// Each loop has a function of its own. V8 compiles a function while its first loop runs, and again for each later one.

/** `bounds` has the keys' starts, and then their ends. */
function hashKeys(view: DataView, bounds: Int32Array, hashes: Int32Array): void {
  for (let row = 0, { length } = hashes; row < length; row++) {
    const end = bounds[length + row]!;
    const size = end - bounds[row]!;
    let hash = size;
    for (let at = bounds[row]!; at < end; at += 4) {
      hash = Math.imul(hash ^ wordAt(view, at, end - at), 0x9e3779b1);
      hash ^= hash >>> 15;
    }
    hashes[row] = (Math.imul(hash, 0x85ebca6b) & ~15) | Math.min(size, 15);
  }
}

/** A loop this short lets the processor wait for many slots at once. */
function touchSlots(slots: Int32Array, shift: number, hashes: Int32Array, into: Int32Array): void {
  for (let row = 0; row < hashes.length; row++) into[row] = slots[(hashes[row]! >>> shift) * SLOT]!;
}

/** The same for the long keys that those slots point to. */
function touchLongKeys(slots: Int32Array, shift: number, hashes: Int32Array, keys: Buffer, into: Int32Array): void {
  for (let row = 0; row < hashes.length; row++) {
    const at = (hashes[row]! >>> shift) * SLOT;
    into[row] = keys[slots[at + 1] === hashes[row] && (hashes[row]! & 15) > INLINE_BYTES ? slots[at + 2]! : 0]!;
  }
}

/** Numbers keys from 0, in the order in which it first sees them. NULL is a value like any other. */
export class KeyTable {
  size = 0;
  #slots = new Int32Array(SLOT << 4);
  #shift = 32 - 4;
  readonly #longKeys = new TextBuffer();
  readonly #text = new TextBuffer();
  #scratch = new Int32Array(0);

  /** The memory that it holds. */
  get bytes(): number {
    return this.#slots.byteLength + this.#longKeys.bytes.length;
  }

  /**
   * The number of each row's key, good until the batch has been returned. The vectors are the key's columns, and have the
   * same types in every call.
   */
  add(vectors: readonly Vector[], length: number): Int32Array {
    return this.#number(vectors, length, true);
  }

  /** Like `add`, with -1 for a key that was never added. */
  find(vectors: readonly Vector[], length: number): Int32Array {
    return this.#number(vectors, length, false);
  }

  /** Puts each key's bytes in `#text`. The scratch array then begins with their starts, and goes on with their ends. */
  #spell(vectors: readonly Vector[], length: number): void {
    const text = this.#text;
    const size = 2 * length * (vectors.length + 2);
    if (this.#scratch.length < size) this.#scratch = new Int32Array(size);
    const scratch = this.#scratch;
    const first = vectors.length === 1 ? 0 : 2 * length;
    text.begin(vectors);
    vectors.forEach((vector, column) => {
      const starts = scratch.subarray(first + 2 * column * length);
      const ends = starts.subarray(length);
      if (text.spell(vector, starts, ends)) return;
      for (let row = 0; row < length; row++) {
        const end = ends[row]!;
        if (end !== NULL_END && end !== ODD_END) continue;
        starts[row] = text.length;
        text.room(1)[text.length++] = MARK;
        if (end === ODD_END) text.text(JSON.stringify(vector.get(row)));
        ends[row] = text.length;
      }
    });
    if (vectors.length === 1) return;
    for (let row = 0; row < length; row++) {
      scratch[row] = text.length;
      for (let column = 0, at = first + row; column < vectors.length; column++, at += 2 * length) {
        text.room(scratch[at + length]! - scratch[at]! + 1);
        if (column > 0) text.bytes[text.length++] = MARK - 1;
        text.length = copyWords(text.view, scratch[at]!, scratch[at + length]!, text.view, text.length);
      }
      scratch[length + row] = text.length;
    }
  }

  #number(vectors: readonly Vector[], length: number, adds: boolean): Int32Array {
    this.#spell(vectors.map(comparable), length);
    const [{ view }, scratch, numbers] = [this.#text, this.#scratch, borrowInts(length)];
    hashKeys(view, scratch, numbers);
    touchSlots(this.#slots, this.#shift, numbers, scratch.subarray(2 * length));
    if (this.#longKeys.length > CACHED_BYTES)
      touchLongKeys(this.#slots, this.#shift, numbers, this.#longKeys.bytes, scratch.subarray(2 * length));
    return this.#findAll(view, scratch, numbers, adds);
  }

  /** Replaces each hash with its key's number. */
  #findAll(view: DataView, bounds: Int32Array, hashes: Int32Array, adds: boolean): Int32Array {
    for (let row = 0, { length } = hashes; row < length; row++)
      hashes[row] = this.#find(view, bounds[row]!, bounds[length + row]! - bounds[row]!, hashes[row]!, adds);
    return hashes;
  }

  #find(view: DataView, start: number, size: number, hash: number, adds: boolean): number {
    const slots = this.#slots;
    const isInline = size <= INLINE_BYTES;
    const low = isInline ? wordAt(view, start, size) : this.#longKeys.length;
    const high = isInline ? wordAt(view, start + 4, size - 4) : size;
    let at = (hash >>> this.#shift) * SLOT;
    for (; slots[at] !== 0; at = (at + SLOT) & (slots.length - 1)) {
      if (slots[at + 1] !== hash || slots[at + 3] !== high) continue;
      if (isInline ? slots[at + 2] === low : this.#isLongKey(slots[at + 2]!, view, start, size)) return slots[at]! - 1;
    }
    if (!adds) return -1;
    if (!isInline) this.#longKeys.append(this.#text.bytes, start, start + size);
    slots[at] = ++this.size;
    slots[at + 1] = hash;
    slots[at + 2] = low;
    slots[at + 3] = high;
    if (this.size * SLOT * 2 > slots.length) this.#grow();
    return this.size - 1;
  }

  #isLongKey(kept: number, view: DataView, start: number, size: number): boolean {
    const own = this.#longKeys.view;
    for (let at = 0; at < size; at += 4)
      if (wordAt(own, kept + at, size - at) !== wordAt(view, start + at, size - at)) return false;
    return true;
  }

  #grow(): void {
    const old = this.#slots;
    const slots = (this.#slots = new Int32Array(old.length * 2));
    const shift = --this.#shift;
    for (let from = 0; from < old.length; from += SLOT) {
      if (old[from] === 0) continue;
      let at = (old[from + 1]! >>> shift) * SLOT;
      while (slots[at] !== 0) at = (at + SLOT) & (slots.length - 1);
      for (let word = 0; word < SLOT; word++) slots[at + word] = old[from + word]!;
    }
  }
}
