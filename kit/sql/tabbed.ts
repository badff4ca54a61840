// Rows cross between databases and workers as tabbed text, which is PostgreSQL's COPY format and MySQL's for LOAD DATA:
// UTF-8, a tab between cells, a line feed after each row, `\N` for NULL, and backslash escapes.
import { asBuffer } from '../as-buffer.js';

/**
 * With loose types, each value has its own storage class. Where its column doesn't tell which, a cell starts with `\T`, `\R` or `\I`,
 * which stand for no character. Bytes that end in `TEXT_MARK` are text that is not UTF-8, or holds a NUL.
 */
export const TEXT_MARK = '\\T';

export const NULL_CELL = '\\N';

/** A chunk is closed once it has this many bytes. */
export const CHUNK_BYTES = 512 * 1024;

export const ESCAPES: Record<string, string> = { '\\': '\\\\', '\t': '\\t', '\n': '\\n', '\r': '\\r' };
const ESCAPED: Record<string, string> = { t: '\t', n: '\n', r: '\r', b: '\b', f: '\f', v: '\v', T: '', R: '', I: '' };
const SPECIAL = /[\\\t\n\r]/;

export function escapeCell(text: string): string {
  return SPECIAL.test(text) ? text.replaceAll(/[\\\t\n\r]/g, (character) => ESCAPES[character]!) : text;
}

/** Bytes stay as their `\x` hex text. */
export function unescapeCell(cell: string): string | null {
  if (!cell.includes('\\')) return cell;
  if (cell === NULL_CELL) return null;
  return cell.startsWith('\\x') ? cell : cell.replaceAll(/\\(.)/gs, (_, next: string) => ESCAPED[next] ?? next);
}

/** Bytes as read from a database. No escaped text starts this way, so they are never taken for text. */
export const bytesCell = (bytes: Uint8Array): string => `\\x${asBuffer(bytes).toString('hex')}`;

/** The bytes of a cell's `\x` hex text. */
export const bytesOfHex = (text: string): Buffer => Buffer.from(text.slice(2), 'hex');

/** The lines of a chunk, without their line feeds. */
export function linesOf(bytes: Uint8Array): string[] {
  return asBuffer(bytes).toString().split('\n').slice(0, -1);
}

/** The rows of a chunk, for a driver that takes values. */
export function parseLines(bytes: Uint8Array): (string | null)[][] {
  return linesOf(bytes).map((line) => line.split('\t').map(unescapeCell));
}

/** UTF-8 in a buffer of its own, which the engine can free. */
export function encodeText(text: string): Uint8Array {
  const bytes = Buffer.allocUnsafeSlow(Buffer.byteLength(text));
  bytes.write(text);
  return bytes;
}

/** The chunk with each line changed, and without those for which `change` gives nothing. */
export function mapLines(bytes: Uint8Array, change: (line: string) => string | undefined): Uint8Array {
  const lines = linesOf(bytes).flatMap((line) => change(line) ?? []);
  return Buffer.from(lines.map((line) => `${line}\n`).join(''));
}

export function lineCount(bytes: Uint8Array): number {
  let count = 0;
  for (let at = 0; (at = bytes.indexOf(0x0a, at) + 1) > 0;) count++;
  return count;
}

/** For a `load` that takes values: the rows in runs of about `size` characters, each with its number where `next` gives one. */
export async function* rowRuns(
  pieces: AsyncIterable<{ readonly bytes: Uint8Array }>,
  size: number,
  next?: () => number,
): AsyncGenerator<(string | null)[][]> {
  let [rows, taken]: [(string | null)[][], number] = [[], 0];
  for await (const { bytes } of pieces) {
    for (const line of linesOf(bytes)) {
      if (rows.length > 0 && taken + line.length > size) {
        yield rows;
        [rows, taken] = [[], 0];
      }
      rows.push([...line.split('\t').map(unescapeCell), ...(next ? [String(next())] : [])]);
      taken += line.length + 1;
    }
  }
  if (rows.length > 0) yield rows;
}
