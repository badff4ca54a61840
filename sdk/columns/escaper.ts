import type { TextBuffer } from './text-buffer.js';
import { copyWords, fourOf, nextSpecial } from './words.js';

/** The classes of text, which add up: it has a character with a replacement; it has one with none. */
export const [ESCAPED, LEFT] = [1, 2];

/** Finds and replaces the characters that a format can't hold as they are. */
export class Escaper {
  readonly #classes = new Uint8Array(256);
  /** By character: its replacement as two words, and the length of that. */
  readonly #replacements = new Int32Array(3 * 256);
  /** For `nextSpecial`, which can look for two characters beside those below the space. */
  readonly #first: number;
  readonly #second: number;
  readonly #hasMore: boolean;

  constructor(escapes: Readonly<Record<string, string | undefined>>) {
    for (const [character, replacement] of Object.entries(escapes)) {
      const [code, words] = [character.charCodeAt(0), Buffer.alloc(8)];
      const length = words.write(replacement ?? '');
      this.#classes[code] = replacement !== undefined && length === Buffer.byteLength(replacement) ? ESCAPED : LEFT;
      this.#replacements.set([words.readInt32LE(0), words.readInt32LE(4), length], 3 * code);
    }
    const [first = 0, second = 0, third] = Object.keys(escapes)
      .map((each) => each.charCodeAt(0))
      .filter((code) => code >= 0x20);
    [this.#first, this.#second, this.#hasMore] = [fourOf(first), fourOf(second), third !== undefined];
  }

  /** The offset of the next byte that may have a class. */
  #next(view: DataView, at: number, end: number): number {
    return this.#hasMore ? at : nextSpecial(view, at, end, this.#first, this.#second);
  }

  /** The first index from `index` on whose text may have a class, or is empty or missing, or starts with one of the `doubts`. */
  nextDoubt({ view }: TextBuffer, starts: Int32Array, ends: Int32Array, index: number, doubts: Uint8Array): number {
    for (; index < ends.length; index++) {
      const start = starts[index]!;
      const end = ends[index]!;
      if (end < 0 || end === start || doubts[view.getUint8(start)] !== 0 || this.#next(view, start, end) < end) break;
    }
    return index;
  }

  /** Gives the class of a part of the buffer. Where that is `ESCAPED`, it has added the escaped text to the buffer's end. */
  escape(text: TextBuffer, start: number, end: number): number {
    const [before, replacements] = [text.length, this.#replacements];
    for (let at = start, from = start; ; at++) {
      at = Math.min(this.#next(text.view, at, end), end);
      if (at === end && from === start) return 0;
      const code = text.bytes[at]!;
      const found = at < end ? this.#classes[code]! : ESCAPED;
      if (found === 0) continue;
      if (found === LEFT) return ((text.length = before), LEFT);
      text.room(at - from);
      text.length = copyWords(text.view, from, at, text.view, text.length);
      if (at === end) return ESCAPED;
      text.view.setInt32(text.length, replacements[3 * code]!, true);
      text.view.setInt32(text.length + 4, replacements[3 * code + 1]!, true);
      text.length += replacements[3 * code + 2]!;
      from = at + 1;
    }
  }
}
