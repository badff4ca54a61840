// Finds the cells of tabbed text.
import { copyWords, Fields, fourOf, nextSpecial } from '../../../sdk/index.js';
import { ESCAPES } from '../tabbed.js';

const [TAB, LINE_FEED, LETTER_N, BACKSLASH] = [9, 10, 78, 92];
const BACKSLASHES = fourOf(BACKSLASH);

/** By the byte after a backslash: the one that it stands for, or 0 where only the general reader knows. */
const UNESCAPED = new Uint8Array(256);
for (const [character, escape] of Object.entries(ESCAPES)) UNESCAPED[escape.charCodeAt(1)] = character.charCodeAt(0);

/** Adds a cell's text to the fields' own bytes, and points the cell there. It leaves one that has a rare escape. */
function unescapeInto(fields: Fields, bytes: Buffer, cell: number): void {
  const { starts, ends, marks, used } = fields;
  const end = ends[cell]!;
  fields.room(end - starts[cell]!);
  const { view } = fields;
  let to = used;
  for (let from = starts[cell]!, at = from; from < end;) {
    at = Math.min(nextSpecial(view, at, end, BACKSLASHES, BACKSLASHES), end);
    if (at < end && bytes[at] !== BACKSLASH) {
      at++;
      continue;
    }
    to = copyWords(view, from, at, view, to);
    if (at === end) break;
    if (UNESCAPED[bytes[at + 1]!] === 0) return;
    view.setUint8(to++, UNESCAPED[bytes[at + 1]!]!);
    from = at += 2;
  }
  [starts[cell], ends[cell], marks[cell]] = [used, to, Fields.BARE];
  fields.use(to);
}

/**
 * Finds the cells of the line at `at`. Gives the offset of its line feed, or -1 where it has another number of cells than
 * `texts`, which has a 1 for each that is only read as text.
 */
export function scanLine(bytes: Buffer, at: number, fields: Fields, texts: Uint8Array): number {
  const { starts, ends, marks, capacity, view } = fields;
  for (let field = 1, cell = fields.length; ; field++, cell += capacity, at++) {
    const start = at;
    let mark = Fields.BARE;
    let byte: number;
    for (; ; at++) {
      byte = bytes[(at = nextSpecial(view, at, bytes.length, BACKSLASHES, BACKSLASHES))]!;
      if (byte === TAB || byte === LINE_FEED) break;
      if (byte === BACKSLASH) mark = Fields.OTHER;
    }
    starts[cell] = start;
    ends[cell] = at;
    marks[cell] = mark;
    if (mark === Fields.OTHER) {
      if (at - start === 2 && bytes[start] === BACKSLASH && bytes[start + 1] === LETTER_N) marks[cell] = Fields.NULL;
      else if (texts[field - 1] === 1) unescapeInto(fields, bytes, cell);
    }
    if ((byte === LINE_FEED) !== (field === texts.length)) return -1;
    if (field === texts.length) return at;
  }
}
