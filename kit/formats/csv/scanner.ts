import { copyWords, Fields, fourOf, nextSpecial } from '../../../sdk/index.js';
import { BACKSLASH, CR, LF } from './syntax.js';
import type { CsvShape } from './syntax.js';

const [SPACE, TAB] = [0x20, 0x09];
const { BARE, QUOTED, NULL } = Fields;

/** Finds the fields of plain records. It stops at anything else (a blank row, a stray quote), which the general grammar takes. */
export class CsvScanner {
  /** The next record. */
  start = 0;
  line = 0;
  readonly #fields: Fields;
  readonly #delimiter: Buffer;
  readonly #quote: number;
  readonly #backslash: boolean;
  // The words that `nextSpecial` looks for.
  readonly #delimiters: number;
  readonly #quotes: number;
  readonly #escapes: number;
  readonly #named: number;
  readonly #width: number;
  readonly #countsRows: boolean;
  /** The line ends inside the quotes of the record that is being scanned. */
  #innerLines = 0;

  constructor(shape: CsvShape, fields: Fields, countsRows: boolean) {
    this.#fields = fields;
    this.#delimiter = Buffer.from(shape.delimiter);
    this.#quote = shape.quote === '' ? -1 : shape.quote.charCodeAt(0);
    this.#backslash = shape.backslash ?? false;
    this.#delimiters = fourOf(this.#delimiter[0]!);
    this.#quotes = fourOf(this.#quote);
    this.#escapes = this.#backslash ? fourOf(BACKSLASH) : this.#quotes;
    this.#named = shape.fields.length;
    this.#width = shape.fields.length + (shape.spare ?? 0);
    this.#countsRows = countsRows;
  }

  /** The bytes end with a line end. */
  scan(bytes: Buffer): void {
    while (this.start < bytes.length && this.#record(bytes));
  }

  #startsBlank(bytes: Buffer, at: number): boolean {
    while (bytes[at] === SPACE || bytes[at] === TAB || this.#delimiter.includes(bytes[at]!)) at++;
    return bytes[at] === LF || bytes[at] === CR;
  }

  #padsQuote(bytes: Buffer, at: number): boolean {
    while (bytes[++at] === SPACE);
    return bytes[at] === this.#quote;
  }

  /** Adds the text with each doubled quote once. */
  #undouble(bytes: Buffer, start: number, end: number): void {
    const fields = this.#fields;
    fields.room(end - start);
    const { view } = fields;
    let used = fields.used;
    for (let at = start; start < end; at++) {
      at = nextSpecial(view, at, end, this.#quotes, this.#quotes);
      if (at < end && bytes[at] !== this.#quote) continue;
      used = copyWords(view, start, Math.min(++at, end), view, used);
      start = at + 1;
    }
    fields.use(used);
  }

  /** Sets the cell of the field whose quote opens at `at`. Gives the offset after it, or -1. */
  #quoted(bytes: Buffer, at: number, cell: number): number {
    const fields = this.#fields;
    const start = at + 1;
    let isDoubled = false;
    for (;;) {
      at = nextSpecial(fields.view, at + 1, bytes.length, this.#quotes, this.#escapes);
      if (at >= bytes.length) return -1;
      const byte = bytes[at]!;
      if (byte === this.#quote) {
        if (bytes[at + 1] !== byte) break;
        if (this.#backslash) return -1;
        isDoubled = true;
        at++;
      } else if (byte === LF || (byte === CR && bytes[at + 1] !== LF)) this.#innerLines++;
      else if (byte === BACKSLASH && this.#backslash) return -1;
    }
    if (cell < 0) return at === start ? at + 1 : -1;
    fields.starts[cell] = isDoubled ? fields.used : start;
    if (isDoubled) this.#undouble(bytes, start, at);
    fields.ends[cell] = isDoubled ? fields.used : at;
    fields.marks[cell] = QUOTED;
    return at + 1;
  }

  #record(bytes: Buffer): boolean {
    const fields = this.#fields;
    const { starts, ends, marks, capacity, view } = fields;
    const delimiters = this.#delimiters;
    const delimiter = delimiters & 255;
    const quote = this.#quote;
    const named = this.#named;
    const last = this.#width - 1;
    const rest = this.#delimiter.length - 1;
    let at = this.start;
    let byte = bytes[at]!;
    if ((byte <= SPACE || byte === delimiter) && this.#startsBlank(bytes, at)) return false;
    this.#innerLines = 0;

    for (let field = 0, cell = fields.length; ; field++, cell += capacity) {
      let word = view.getInt32(at, true);
      if ((word & 255) === quote) {
        if ((at = this.#quoted(bytes, at, field < named ? cell : -1)) < 0) return false;
        byte = bytes[at]!;
      } else {
        const start = at;
        if ((word & 255) === SPACE && this.#padsQuote(bytes, at)) return false;
        // As in `nextSpecial`, but the byte that is found comes from the word, which is at hand.
        for (; ; word = view.getInt32(at, true)) {
          const other = word ^ delimiters;
          const found = (((other - 0x01010101) & ~other) | ((word - 0x0e0e0e0e) & ~word)) & 0x80808080;
          if (found === 0) {
            at += 4;
            continue;
          }
          const shift = ~Math.clz32(found & (~found + 1)) & 24;
          at += shift >> 3;
          byte = (word >> shift) & 255;
          if (byte === delimiter || byte === LF || byte === CR) break;
          at++;
        }
        if (field < named) {
          starts[cell] = start;
          ends[cell] = at;
          marks[cell] = start === at ? NULL : BARE;
        } else if (start < at) return false;
      }
      if (field >= last) break;
      if (byte !== delimiter) return false;
      for (let index = 1; index <= rest; index++) if (bytes[++at] !== this.#delimiter[index]) return false;
      at++;
    }
    if (byte !== LF && byte !== CR) return false;
    fields.addRecord(this.line, this.start, at);
    this.start = byte === CR && at + 1 < bytes.length && bytes[at + 1] === LF ? at + 2 : at + 1;
    this.line += this.#countsRows ? 1 : 1 + this.#innerLines;
    return true;
  }
}
