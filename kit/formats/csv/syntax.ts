// CSV is scanned as "byte text": UTF-8 bytes read as Latin-1. That string costs only a copy, takes one byte a
// character, and has the bytes' own offsets. Only fields that hold other than ASCII are really decoded.

import type { DecimalMark } from '../spelling.js';

export const LF = 0x0a;
export const CR = 0x0d;
const SPACE = 0x20;
const TAB = 0x09;
export const BACKSLASH = 0x5c;

export type Dialect = {
  readonly delimiter: string;
  /** One ASCII character, or empty. */
  readonly quote: string;
  /** Inside quotes, a backslash makes text of the quote or backslash after it. */
  readonly backslash?: boolean;
};

const toByteText = (text: string): string => Buffer.from(text).toString('latin1');

export const fromByteText = (text: string): string =>
  /[\x80-\xff]/.test(text) ? Buffer.from(text, 'latin1').toString() : text;

/** The offset after the line end at `at`: LF, CRLF or CR. */
export function afterLineEnd(text: string, at: number): number {
  return text.charCodeAt(at) === CR && text.charCodeAt(at + 1) === LF ? at + 2 : at + 1;
}

/** The offset after a run of empty lines, or `at` where there is none. */
export function afterEmptyLines(text: string, at: number): number {
  while (at < text.length && (text.charCodeAt(at) === LF || text.charCodeAt(at) === CR)) at++;
  return at;
}

export function countLineEnds(text: string): number {
  let count = 0;
  for (let at = 0; at < text.length; at++) {
    const code = text.charCodeAt(at);
    if (code === LF || (code === CR && text[at + 1] !== '\n')) count++;
  }
  return count;
}

export interface SplitRecord {
  readonly fields: string[];
  readonly quoted: boolean[];
  /** Where the record's text ends, before its line end. */
  readonly end: number;
  /** A quote was still open where the text ended. */
  readonly unclosed: boolean;
}

/**
 * The grammar. A quote opens a field only at its start, spaces aside; anywhere else it is text. A field with more text
 * after its closing quote (`"Big" Joe`) was not quoted after all, and is taken as it stands.
 */
export class CsvSyntax {
  /** As byte text. */
  readonly delimiter: string;
  readonly quote: string;

  readonly #backslash: boolean;

  constructor({ delimiter, quote, backslash = false }: Dialect) {
    this.#backslash = backslash;
    this.delimiter = toByteText(delimiter);
    this.quote = quote;
  }

  #isPadding(text: string, at: number): boolean {
    return text.charCodeAt(at) === SPACE && !this.delimiter.includes(' ');
  }

  /** Whether the quote at `at` opens a field. `floor` is the start of the record, or the end of its last quoted part. */
  opensField(text: string, at: number, floor: number, recordStart: number): boolean {
    while (at > floor && this.#isPadding(text, at - 1)) at--;
    if (at === recordStart) return true;
    const { delimiter } = this;
    if (delimiter.length === 1) return text.charCodeAt(at - 1) === delimiter.charCodeAt(0);
    // Delimiters such as `||` can overlap, so they are counted from the left.
    let found = text.indexOf(delimiter, floor);
    while (found >= 0 && found + delimiter.length < at) found = text.indexOf(delimiter, found + delimiter.length);
    return found >= 0 && found + delimiter.length === at;
  }

  /** The offset of the quote that closes the one at `open`, or -1. */
  closingQuote(text: string, open: number): number {
    const code = this.quote.charCodeAt(0);
    if (this.#backslash) {
      let at = open + 1;
      while (at < text.length && text.charCodeAt(at) !== code) at += text.charCodeAt(at) === BACKSLASH ? 2 : 1;
      return at < text.length ? at : -1;
    }
    let at = text.indexOf(this.quote, open + 1);
    while (at >= 0 && text.charCodeAt(at + 1) === code) at = text.indexOf(this.quote, at + 2);
    return at;
  }

  #unquote(inner: string): string {
    const { quote } = this;
    if (!this.#backslash) return inner.replaceAll(quote + quote, () => quote);
    return inner.replaceAll(/\\(.)/gs, (pair, next: string) => (next === quote || next === '\\' ? next : pair));
  }

  /** Whether a field that was taken as it stands is one that backslashes would have kept in its quotes. */
  looksEscaped(field: string): boolean {
    const text = field.trimStart();
    return !this.#backslash && text[0] === this.quote && text[this.closingQuote(text, 0) - 1] === '\\';
  }

  /** Whether a field that was taken as it stands has run on past a delimiter or a line end, behind a quote that was lost. */
  looksUnclosed(field: string): boolean {
    return (
      field.trimStart()[0] === this.quote && (field.includes(fromByteText(this.delimiter)) || /[\r\n]/.test(field))
    );
  }

  #isFieldEnd(text: string, at: number): boolean {
    const code = text.charCodeAt(at);
    return (
      at >= text.length ||
      code === LF ||
      code === CR ||
      (code === this.delimiter.charCodeAt(0) && text.startsWith(this.delimiter, at))
    );
  }

  /** Whether only spaces lie between a closing quote and the end of its field. */
  closesField(text: string, close: number): boolean {
    let at = close + 1;
    while (this.#isPadding(text, at)) at++;
    return this.#isFieldEnd(text, at);
  }

  /** Gives up after `mostFields`, where the record then seems to end. */
  split(text: string, start: number, mostFields = Infinity): SplitRecord {
    const fields: string[] = [];
    const quoted: boolean[] = [];
    for (let at = start; ; at += this.delimiter.length) {
      const from = at;
      let open = at;
      while (this.#isPadding(text, open)) open++;
      const close = text[open] === this.quote ? this.closingQuote(text, open) : undefined;
      if (close === -1) return { fields, quoted, end: text.length, unclosed: true };
      if (close !== undefined) at = close + 1;
      while (!this.#isFieldEnd(text, at)) at++;
      const isQuoted = close !== undefined && this.closesField(text, close);
      const value = isQuoted ? this.#unquote(text.slice(open + 1, close)) : text.slice(from, at);
      fields.push(fromByteText(value));
      quoted.push(isQuoted);
      if (fields.length >= mostFields || !text.startsWith(this.delimiter, at))
        return { fields, quoted, end: at, unclosed: false };
    }
  }

  /** The number of fields in a record that holds only delimiters and white space, else 0. */
  blankFields(text: string, start: number, end: number): number {
    let fields = 1;
    for (let at = start; at < end;) {
      const code = text.charCodeAt(at);
      if (code === this.delimiter.charCodeAt(0) && text.startsWith(this.delimiter, at)) {
        fields++;
        at += this.delimiter.length;
      } else if (code === SPACE || code === TAB) at++;
      else return 0;
    }
    return fields;
  }
}

/** All that is needed to decode a file's records. */
export type CsvShape = Dialect & {
  readonly fields: readonly string[];
  /** How many empty fields follow those, where the writer ends every row with a delimiter. */
  readonly spare?: number;
  /** A blank record with the header's number of fields is a row. */
  readonly keepsBlank: boolean;
  readonly mark?: DecimalMark;
  /** The writer put a space after every delimiter. */
  readonly padded?: boolean;
};

/** Whether a record is a gap between rows, and no row itself. */
export function isGap(syntax: CsvSyntax, shape: CsvShape, text: string, start: number, end: number): boolean {
  const fields = syntax.blankFields(text, start, end);
  return fields > 0 && !(shape.keepsBlank && fields === shape.fields.length + (shape.spare ?? 0));
}
