import { DataError } from '../../sdk/index.js';
import type { ByteQueue } from './byte-queue.js';
import type { FilePosition, FileReadContext } from './format.js';
import { maxRecordSize } from './options.js';
import type { ReadOptions } from './options.js';
import { checkUtf8 } from './text-input.js';

/** The size at which text is cut for the workers. */
export const CHUNK_SIZE = 256 * 1024;

/** Once every lane has had work, chunks of twice the size save a tenth of the time. Larger ones mostly cost memory. */
export const chunkSizeAfter = (bytes: number): number => (bytes < 16 * CHUNK_SIZE ? CHUNK_SIZE : 2 * CHUNK_SIZE);

/**
 * A chunk is turned into strings a window at a time. V8 gives each string over 128 KiB memory pages of its own, which
 * costs ten times as much as the copy.
 */
const WINDOW_SIZE = 60 * 1024;

/** The end of a window of about `size` bytes from `start`: just after an LF, or the end of the bytes. */
function windowEnd(bytes: Buffer, start: number, size = WINDOW_SIZE): number {
  return bytes.indexOf(0x0a, start + size) + 1 || bytes.length;
}

/** The whole records at the start of some bytes. */
export interface Scanned {
  readonly length: number;
  readonly lines: number;
  readonly records: number;
}

export interface Cutter {
  /** `last` says that nothing follows the bytes, so all of them must be taken. `line` is the first one's number. */
  scan(bytes: Buffer, last: boolean, line: number): Scanned;
  /** What may have made one record too large. */
  readonly oversizeHint: string;
}

export interface TextCut {
  readonly bytes: Buffer;
  readonly line: number;
  readonly records: number;
  readonly position: FilePosition;
}

/** The records, each with an LF after it, in memory of their own. */
export function joinLines(records: readonly Buffer[]): Buffer {
  const bytes = Buffer.alloc(
    records.reduce((size, record) => size + record.length + 1, 0),
    '\n',
  );
  records.reduce((at, record) => at + record.copy(bytes, at) + 1, 0);
  return bytes;
}

export function oversize(place: string, options: ReadOptions, hint: string): DataError {
  return new DataError(`${place}: the record that starts here is larger than ${maxRecordSize(options)} bytes`, {
    hint: `${hint}; if the record really is that large, raise max_record_size`,
  });
}

function scanByWindow(cutter: Cutter, bytes: Buffer, last: boolean, line: number): Scanned {
  const total = { length: 0, lines: 0, records: 0 };
  for (let size = WINDOW_SIZE; ;) {
    const end = windowEnd(bytes, total.length, size);
    const final = end === bytes.length;
    const { length, lines, records } = cutter.scan(
      bytes.subarray(total.length, end),
      last && final,
      line + total.lines,
    );
    total.length += length;
    total.lines += lines;
    total.records += records;
    if (final) return total;
    size = length === 0 ? size * 4 : WINDOW_SIZE;
  }
}

type Cutting = Pick<FileReadContext, 'options' | 'chunkRows'> & { name: string; chunkSize?: number };

/** Cuts text that stands at `from` into chunks of whole records. The cuts depend only on the text and on `chunkRows`. */
export async function* cutText(
  text: ByteQueue,
  from: FilePosition,
  cutter: Cutter,
  { name, options, chunkRows, chunkSize }: Cutting,
): AsyncGenerator<TextCut> {
  const limit = maxRecordSize(options);
  let { offset, line } = from;
  const usual = (): number => Math.min(chunkSize ?? chunkSizeAfter(offset), limit);
  for (let size = usual(); ;) {
    const window = await text.peek(size);
    if (window.bytes.length === 0) return;
    const whole = scanByWindow(cutter, window.bytes, window.last, line);
    const share = (chunkRows?.(line) ?? Infinity) / whole.records;
    const part =
      share < 1 && scanByWindow(cutter, window.bytes.subarray(0, Math.ceil(whole.length * share)), false, line);
    const { length, lines, records } = part && part.length > 0 ? part : whole;
    if (length === 0) {
      if (size >= limit) throw oversize(`${name}:${line}`, options, cutter.oversizeHint);
      size = Math.min(size * 2, limit);
      continue;
    }
    const bytes = text.take(length);
    checkUtf8(bytes, name, line);
    const position = { offset: offset + length, line: line + lines };
    yield { bytes, line, records, position };
    ({ offset, line } = position);
    size = usual();
  }
}

/** The bytes with a line end after their last record, which stops every scan. A replayed record comes without one. */
export const withLineEnd = (bytes: Buffer): Buffer =>
  bytes.at(-1) === 0x0a || bytes.at(-1) === 0x0d ? bytes : Buffer.concat([bytes, Buffer.of(0x0a)]);
