import type { Column, Row, Value } from '../column.js';
import { Invalid } from '../errors.js';
import type { Decoded, RawRecord } from '../source.js';
import { borrowBytes, borrowDoubles, Cells, HELD, NULL, nulls, NUMBER, TEXT, Text } from './cells.js';
import { Columns } from './columns.js';
import { readJson } from './json-kernel.js';
import { kernelSettings, KINDS } from './kernels.js';
import type { Kernel, KernelSettings } from './kernels.js';
import { Vector } from './vector.js';
import { SLACK_BYTES } from './words.js';

/** How a format's fields become one column. */
export interface FieldReading {
  readonly column: Column;
  /** The index of its field in a record, or -1 where every record has the value that `read` gives for no text. */
  readonly field: number;
  /** The general reader, which alone refuses a value. It gets each field that the type's kernel leaves, with its mark. */
  read(this: void, text: string, mark: number, record: number): Value | Invalid;
  /** Fields that the kernel must leave although it could read them: all, or those that this finds. */
  readonly leaves?: true | ((bytes: Buffer, start: number, end: number) => boolean);
  /** In a `json` column, `read` parses a field that starts with a bracket. */
  readonly parsesJson?: boolean;
  /** The decimal separator, or `''` for none. The default is the point. */
  readonly point?: string;
  readonly timezone?: string;
}

/**
 * The fields that a format has found in a chunk. The format fills the arrays for the record at `length`, at
 * `field * capacity + length`, and then calls `addRecord`. `deliver` checks every column and hands them over.
 */
export class Fields {
  /** Marks: a field's bytes are its text; the same, but it was quoted. */
  static readonly BARE = 0;
  static readonly QUOTED = 1;
  /** It is NULL, where its column allows that. */
  static readonly NULL = 2;
  /** A field with this mark, or a higher one of the format's own, goes to the general reader. */
  static readonly OTHER = 3;
  /** The format holds it in binary, and has put it in `numbered` as a valid value of its column. */
  static readonly NUMBER = 255;

  length = 0;
  capacity = 0;
  starts = new Int32Array(0);
  ends = new Int32Array(0);
  marks = new Uint8Array(0);
  readonly #width: number;
  /** Each record's line, start and end. */
  #records = new Float64Array(0);
  readonly #read = new Map<number, Row | Invalid>();
  #bytes: Buffer = Buffer.alloc(0);
  #size = 0;
  #numbered: Pick<Cells, 'numbers' | 'parts'> | undefined;
  /** The chunk and the room after it, for `nextSpecial`. It may be another after `room`. */
  view: DataView = new DataView(new ArrayBuffer(0));

  constructor(width: number) {
    this.#width = width;
    this.#grow(16);
  }

  /** Starts a chunk, which must be well-formed UTF-8. */
  begin(bytes: Buffer): void {
    this.#bytes = bytes;
    this.#size = bytes.length;
    this.room(0);
    this.length = 0;
    this.#read.clear();
  }

  /** Room for the text of fields that had escapes, from the offset `used` on. `use` then says how far it is filled. */
  room(size: number): Buffer {
    if (this.#size + size + SLACK_BYTES > this.#bytes.length) {
      const length = this.#size + size + SLACK_BYTES + (this.#size >> 2);
      const larger = borrowBytes(length);
      this.#bytes.copy(larger, 0, 0, this.#size);
      this.#bytes = larger;
      this.view = new DataView(larger.buffer, larger.byteOffset, length);
    }
    return this.#bytes;
  }

  get used(): number {
    return this.#size;
  }

  use(end: number): void {
    this.#size = end;
  }

  /** The arrays and their capacity may be others afterwards. */
  addRecord(line: number, start: number, end: number): void {
    const at = 3 * this.length++;
    this.#records[at] = line;
    this.#records[at + 1] = start;
    this.#records[at + 2] = end;
    if (this.length === this.capacity) this.#grow(this.capacity * 2 + 16);
  }

  /** Adds a record that the format has read, or refused, by other means. */
  addRead(row: Row | Invalid, line: number, start: number, end: number): void {
    for (let field = 0; field < this.#width; field++) this.marks[field * this.capacity + this.length] = Fields.OTHER;
    this.#read.set(this.length, row);
    this.addRecord(line, start, end);
  }

  /** Arrays like `marks`, with the meaning that they have in `Cells`. Ask for them after the last `addRecord`. */
  numbered(): { readonly numbers: Float64Array; readonly parts: Int32Array } {
    const { length } = this.marks;
    if (this.#numbered?.parts.length !== length)
      this.#numbered = { numbers: new Float64Array(length), parts: new Int32Array(length) };
    return this.#numbered;
  }

  /** The text of the record at an index. */
  record(index: number): string {
    return this.#bytes.toString('utf8', this.#records[3 * index + 1], this.#records[3 * index + 2]);
  }

  #grow(capacity: number): void {
    const { starts, ends, marks, length } = this;
    this.starts = new Int32Array(capacity * this.#width);
    this.ends = new Int32Array(capacity * this.#width);
    this.marks = new Uint8Array(capacity * this.#width);
    for (let field = 0, from = 0; field < this.#width; field++, from += this.capacity) {
      this.starts.set(starts.subarray(from, from + length), field * capacity);
      this.ends.set(ends.subarray(from, from + length), field * capacity);
      this.marks.set(marks.subarray(from, from + length), field * capacity);
    }
    const records = new Float64Array(3 * capacity);
    records.set(this.#records);
    [this.#records, this.capacity] = [records, capacity];
  }

  /** A record is rejected for its first column that is refused. `rawOf` may change the text of a rejected record. */
  deliver(
    readings: readonly FieldReading[],
    output: Decoded,
    rawOf = (text: string, _index: number): RawRecord => text,
  ): void {
    const text = new Text(this.#bytes.subarray(0, this.#size), this.view);
    const problems = new Map<number, Invalid>();
    for (const [index, row] of this.#read) if (row instanceof Invalid) problems.set(index, row);
    const vectors = readings.map((reading) => [reading.column.name, this.#vector(reading, text, problems)] as const);
    const lines = linesOf(this.#records, borrowDoubles(this.length));
    const all = new Columns(new Map(vectors), lines);
    const raw = (index: number): RawRecord => rawOf(this.record(index), index);

    if (output.addColumns) return output.addColumns(all, problems, raw);
    all.rows().forEach((row, index) => {
      if (problems.has(index)) output.reject(problems.get(index)!, lines[index]!, raw(index));
      else output.add(row, lines[index]!, () => raw(index));
    });
  }

  #vector(reading: FieldReading, text: Text, problems: Map<number, Invalid>): Vector {
    const { column, field, leaves } = reading;
    const { length } = this;
    const settle = (values: Value[], index: number, read: (index: number) => Value | Invalid): void => {
      if (problems.has(index)) return;
      const row = this.#read.get(index) as Row | undefined;
      const value = row ? row[column.name]! : read(index);
      if (value instanceof Invalid) problems.set(index, value);
      else values[index] = value;
    };
    if (field < 0) {
      const [values, value] = [nulls(length), reading.read('', Fields.OTHER, -1)];
      if (value instanceof Invalid || this.#read.size > 0)
        for (let index = 0; index < length; index++) settle(values, index, () => value);
      else values.fill(value);
      return Vector.of(column, values);
    }

    const kind = KINDS[column.type];
    const cells = new Cells(length, kind !== undefined);
    const from = field * this.capacity;
    const marks = this.marks.subarray(from, from + length);
    cells.starts.set(this.starts.subarray(from, from + length));
    cells.ends.set(this.ends.subarray(from, from + length));
    cells.text = text;
    if (this.#numbered && kind) {
      cells.numbers.set(this.#numbered.numbers.subarray(from, from + length));
      cells.parts.set(this.#numbered.parts.subarray(from, from + length));
    }
    const settings = kernelSettings(column, reading.timezone, reading.point);
    const convert = converterOf(kernelOf(reading));
    const states = convert(cells, marks, column.nullable, settings, leaves === true ? undefined : leaves);
    cells.isAllText = states === 1 << TEXT;
    if (states & (1 << HELD)) {
      const held = (cells.held = nulls(length));
      const read = (index: number): Value | Invalid =>
        reading.read(text.slice(cells.starts[index]!, cells.ends[index]!), marks[index]!, index);
      settleHeld(cells.states, held, (index) => settle(held, index, read));
    }
    return Vector.ofCells(column, cells);
  }
}

// V8 optimises a function for its loop, along with all else that it does. So loops stand alone.

function linesOf(records: Float64Array, lines: Float64Array): Float64Array {
  for (let index = 0; index < lines.length; index++) lines[index] = records[3 * index]!;
  return lines;
}

function settleHeld(states: Uint8Array, held: readonly Value[], settle: (index: number) => void): void {
  for (let index = 0; index < states.length; index++) {
    if (states[index] !== HELD) continue;
    settle(index);
    if (held[index] === null) states[index] = NULL;
  }
}

const leave: Kernel = () => HELD;
const takeText: Kernel = () => TEXT;

function kernelOf({ column: { type }, leaves, parsesJson }: FieldReading): Kernel {
  if (leaves === true) return leave;
  return KINDS[type]?.read ?? (type === 'string' ? takeText : type === 'json' && parsesJson ? readJson : leave);
}

/** Sets the state of each cell. Gives a bit for each state that it has set. */
type Converter = (
  cells: Cells,
  marks: Uint8Array,
  nullable: boolean,
  settings: KernelSettings,
  leaves: ((bytes: Buffer, start: number, end: number) => boolean) | undefined,
) => number;

const converters = new Map<Kernel, Converter>();

/** Each kernel gets a loop of its own, into which V8 inlines it. The number keeps V8 from sharing the loops' code. */
function converterOf(kernel: Kernel): Converter {
  if (converters.has(kernel)) return converters.get(kernel)!;
  const source = `return function convert${converters.size}(cells, marks, nullable, settings, leaves) {
    const { starts, ends, states, text: { bytes } } = cells;
    let found = 0;
    for (let index = 0; index < marks.length; index++) {
      const mark = marks[index];
      let state = ${HELD};
      if (mark === ${Fields.NUMBER}) state = ${NUMBER};
      else if (mark > ${Fields.QUOTED}) state = mark === ${Fields.NULL} && nullable ? ${NULL} : ${HELD};
      else if (leaves === undefined || !leaves(bytes, starts[index], ends[index]))
        state = kernel(bytes, starts[index], ends[index], cells, index, settings);
      states[index] = state;
      found |= 1 << state;
    }
    return found;
  };`;
  return converters.set(kernel, new Function('kernel', source)(kernel) as Converter).get(kernel)!;
}
