import type { Column, Row } from './column.js';

const STRING_OR_BLANKS = /("[^"\\]*(?:\\.[^"\\]*)*")|\s+/g;
const MARK = '$native';

/**
 * A value in its source's own text, where the column's type would refuse or respell it: PostgreSQL's `infinity`, JSON's
 * `null`. It occurs only in a column with `verbatim`, so no stage ever computes with one.
 */
export class NativeValue {
  readonly text: string;
  /** `text` is a JSON document, which any system reads. Other text means something only to the source's system. */
  readonly isJson: boolean;

  constructor(text: string, isJson: boolean) {
    this.text = text;
    this.isJson = isJson;
  }

  /** A document has no blanks between its tokens here. */
  toString(): string {
    return this.isJson ? this.text.replaceAll(STRING_OR_BLANKS, '$1') : this.text;
  }

  toJSON(): string {
    return this.text;
  }

  [Symbol.toPrimitive](hint: string): string {
    if (hint === 'string') return this.toString();
    throw new TypeError("a value in its source's own text can only be copied");
  }
}

export const holdsNative = ({ verbatim }: Column): boolean => verbatim === 'all' || verbatim === 'json';

/** The row for a dead letter. A value that would be read back as another is written as `{"$native": text}`. */
export function withNativeMarks(row: object): object {
  const isMarked = (value: unknown): value is NativeValue =>
    value instanceof NativeValue && (!value.isJson || value.text.trim() === 'null');
  if (!Object.values(row).some(isMarked)) return row;
  return Object.fromEntries(
    Object.entries(row as Row).map(([name, value]) => [name, isMarked(value) ? { [MARK]: value.text } : value]),
  );
}

/** The value that `withNativeMarks` wrote, or one that is still itself. */
export function markedNative(value: unknown, { type }: Column): NativeValue | undefined {
  if (value instanceof NativeValue) return value;
  const text = (value as Record<string, unknown> | null | undefined)?.[MARK];
  if (typeof text !== 'string' || Object.keys(value as object).length > 1) return undefined;
  return new NativeValue(text, type === 'json' && text.trim() === 'null');
}
