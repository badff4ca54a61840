// Writes columns as lines of text, for every text format and for databases.
import type { Value } from '../column.js';
import { Invalid } from '../errors.js';
import type { ColumnEncoder, Piece } from '../sink.js';
import { borrowBytes, HELD, NULL } from './cells.js';
import type { Columns } from './columns.js';
import { ESCAPED, Escaper, LEFT } from './escaper.js';
import { Spans } from './spans.js';
import type { Bounds } from './spans.js';
import { ODD_END, NULL_END, TextBuffer } from './text-buffer.js';
import type { Vector } from './vector.js';

/** The values whose text form a field takes without asking `write`. It must give what `write` would give. */
export interface PlainText {
  /** Characters of ASCII, with what stands for each. Text with one that has no replacement is left to `write`. */
  readonly escapes?: Readonly<Record<string, string | undefined>>;
  /** When the text is put in double quotes. */
  readonly quoted?: 'always' | 'escaped';
  /** By first byte, 1 where text may be left to `write`: `leaves` is asked only about that, and about empty text. */
  readonly doubts?: Uint8Array;
  /** Finds other text that is left to `write`. */
  leaves?(this: void, bytes: Buffer, start: number, end: number): boolean;
  /** Bounds on a number, on a decimal's units, on a date's days, or on the seconds of a time. */
  readonly min?: number;
  readonly max?: number;
  /** What the nanoseconds of a time must be a multiple of. */
  readonly step?: number;
  /** How many bytes at the end of the text are left out. */
  readonly cut?: number;
}

export interface FieldWriting {
  readonly name: string;
  readonly before: string;
  /** The text of NULL, or what gives it for the row at an index. */
  readonly nothing: string | ((index: number, columns: Columns) => string | Invalid);
  /** The general writer, which alone refuses a value. */
  write(this: void, value: Value): string | Invalid;
  readonly plain?: PlainText;
  /** Nothing will read it, so a `plain` value gets no text. Any other goes to `write` as ever, which may refuse it. */
  readonly isBlank?: boolean;
}

export interface LineSyntax {
  readonly fields: readonly FieldWriting[];
  readonly after: string;
  /** Why text with half of a surrogate pair is refused. */
  readonly malformed: string;
}

/** Gives every value no text, but leaves those that may have none in UTF-8 to the general writer. */
function leaveHeld(vector: Vector, starts: Int32Array, ends: Int32Array): void {
  const { cells, indexes } = vector.located();
  starts.fill(0, 0, vector.length);
  for (let index = 0; index < vector.length; index++)
    ends[index] = cells.states[indexes ? indexes[index]! : index] === HELD ? ODD_END : 0;
}

/** Marks the values that may lie outside the bounds as left to the general writer. */
function leaveUnbounded(vector: Vector, { min = -Infinity, max = Infinity, step }: PlainText, ends: Int32Array): void {
  const { states, numbers, parts } = vector.cells();
  const isBounded = min > -Infinity || max < Infinity;
  for (let index = 0; index < states.length; index++) {
    if (states[index] === NULL) continue;
    const number = numbers[index]!;
    const fits = (!isBounded || (number >= min && number <= max)) && (step === undefined || parts[index]! % step === 0);
    if (!fits || states[index] === HELD) ends[index] = ODD_END;
  }
}

const [NO_DOUBTS, ALL_DOUBTS] = [new Uint8Array(256), new Uint8Array(256).fill(1)];

function nextWithoutText(ends: Int32Array, index: number): number {
  while (index < ends.length && ends[index]! >= 0) index++;
  return index;
}

/** Gives NULLs their text, and other starts the bits of `flip`. */
function settleBounds({ starts, ends }: Bounds, flip: number, nullStart: number, nullEnd: number): void {
  for (let index = 0; index < ends.length; index++) {
    const isNull = ends[index]! >> 31;
    starts[index] = ((starts[index]! ^ flip) & ~isNull) | (nullStart & isNull);
    ends[index] = (ends[index]! & ~isNull) | (nullEnd & isNull);
  }
}

/** An encoder that writes each row as one line. A value that nothing has changed is copied as bytes. `ends` has the offset after each line. */
export function lineEncoder({
  fields,
  after,
  malformed,
}: LineSyntax): ColumnEncoder<Piece & { readonly ends: Int32Array }> {
  const text = new TextBuffer();
  const spans = new Spans(text);
  const escapers = fields.map(({ plain }) => plain?.escapes && new Escaper(plain.escapes));

  /** Sets the bounds of one field's final text. */
  function place(
    field: number,
    columns: Columns,
    bounds: Bounds,
    refused: Uint8Array,
    problems: [number, Invalid][],
  ): void {
    const { name, nothing, write, plain, isBlank } = fields[field]!;
    const [{ length }, vector, escaper, { starts, ends }] = [columns, columns.column(name), escapers[field], bounds];
    let hasNoNull = false;
    if (plain && isBlank) leaveHeld(vector, starts, ends);
    else if (plain) hasNoNull = text.spell(vector, starts, ends);
    else vector.values().forEach((value, index) => (ends[index] = value === null ? NULL_END : ODD_END));
    if (plain && (plain.min ?? plain.max ?? plain.step) !== undefined) leaveUnbounded(vector, plain, ends);
    if (isBlank && plain && !ends.includes(ODD_END)) return;
    const nullStart = text.length;
    if (typeof nothing === 'string') text.text(nothing);
    const [nullEnd, leaves, quoted] = [text.length, plain?.leaves, plain?.quoted];

    const cut = plain?.cut ?? 0;
    if (cut > 0) for (let index = 0; index < length; index++) if (ends[index]! >= 0) ends[index]! -= cut;

    const doubts = leaves === undefined ? NO_DOUBTS : (plain!.doubts ?? ALL_DOUBTS);
    for (let index = 0; index < length; index++) {
      if (escaper !== undefined) index = escaper.nextDoubt(text, starts, ends, index, doubts);
      else if (leaves === undefined) index = nextWithoutText(ends, index);
      if (index === length) break;
      const start = starts[index]!;
      const end = ends[index]!;
      if (end === NULL_END && typeof nothing === 'string') continue;
      const before = text.length;
      let found = end < 0 || (leaves !== undefined && leaves(text.bytes, start, end)) ? LEFT : 0;
      if (found === 0 && escaper !== undefined) found = escaper.escape(text, start, end);
      if (found === 0) continue;
      if (found === LEFT && refused[index] === 0) {
        const written =
          end === NULL_END ? (nothing as Exclude<typeof nothing, string>)(index, columns) : write(vector.get(index));
        if (written instanceof Invalid || !text.text(written)) {
          refused[index] = 1;
          problems.push([index, new Invalid(written instanceof Invalid ? written.reason : malformed, name)]);
        }
      }
      // Those that differ from the column's usual way of quoting get the complement of their start.
      starts[index] = (found === ESCAPED ? quoted === 'escaped' : quoted === 'always') ? ~before : before;
      ends[index] = text.length;
    }
    if (!hasNoNull || quoted === 'always') settleBounds(bounds, quoted === 'always' ? -1 : 0, nullStart, nullEnd);
  }

  return {
    encodeColumns(columns, reject) {
      const { length } = columns;
      text.begin(fields.flatMap(({ name, plain }) => (plain ? [columns.column(name)] : [])));
      spans.begin(fields.length, length);
      const [refused, problems] = [borrowBytes(length).fill(0), [] as [number, Invalid][]];
      fields.forEach(({ before }, field) =>
        spans.add(before, (bounds) => place(field, columns, bounds, refused, problems)),
      );
      for (const [index, problem] of problems.toSorted(([a], [b]) => a - b)) reject(index, problem);
      const rows = length - problems.length;
      return { ...spans.join(after, refused, rows), rows };
    },
  };
}
