import { DataError, textWriter } from '../../../sdk/index.js';
import type { Column, FieldWriting, PlainText } from '../../../sdk/index.js';
import type { FileWriteContext, FormatWriter } from '../format.js';
import { delimiterOf } from '../options.js';
import type { WriteOptions } from '../options.js';
import { assembleLines, checkSameEncoding, loadCharset, textEncoder } from '../text-output.js';
import { COMMON_DELIMITERS } from './head.js';
import { peekHead } from './reader.js';

const FORMULA = /^(?:[\t\r\n]|\s*[=+\-@＝＋－＠])/;

/** A spreadsheet reads this as the number that it is. */
const SIGNED_NUMBER = /^-\d+(?:[.,]\d+)?(?:e[+-]?\d+)?$/i;

/** A BOM says that the file is for a spreadsheet. */
const escapesFormulas = (options: WriteOptions): boolean => options.escape_formulas ?? options.bom ?? false;

/** A string as the file holds it. */
export function withoutFormula(text: string, options: WriteOptions): string {
  if (!escapesFormulas(options) || !FORMULA.test(text)) return text;
  return options.escape_formulas || !SIGNED_NUMBER.test(text) ? `'${text}` : text;
}

/** The characters that numbers, booleans, dates and base64 are written with. */
const PLAIN_CHARACTERS = /[\w.:+\-/=]/;

const quoted = (text: string): string => `"${text.includes('"') ? text.replaceAll('"', '""') : text}"`;

/** Writes text so that it reads back as that text, and never as NULL or as a blank row. */
function fieldWriter(special: string, options: WriteOptions, isString: boolean): (text: string) => string {
  const codes = [...special].map((character) => `\\u{${character.codePointAt(0)!.toString(16)}}`).join('');
  const needsQuotes = new RegExp(`["\\r\\n${codes}]|^[ \\t]*$|^\\ufeff`, 'u');
  const nulls = options.null_values ?? [];
  const escapes = isString && escapesFormulas(options);
  return (value) => {
    const text = escapes ? withoutFormula(value, options) : value;
    return needsQuotes.test(text) || (nulls.length > 0 && nulls.includes(text)) ? quoted(text) : text;
  };
}

/** The text that `fieldWriter` only has to put in quotes, if anything. */
function plainText(delimiter: string, options: WriteOptions, isString: boolean): PlainText | undefined {
  if (!/^[\0-\x7f]*$/.test(delimiter)) return undefined;
  // By first byte: the text may be a marker of NULL, start with a BOM, or be a formula.
  const doubts = new Uint8Array(256);
  for (const marker of [...(options.null_values ?? []), '\ufeff']) doubts[Buffer.from(marker)[0]!] = 1;
  if (isString && escapesFormulas(options)) {
    for (const byte of Buffer.from('=+-@')) doubts[byte] = 1;
    doubts.fill(1, 0, 0x21).fill(1, 0xc2, 0xe4);
  }
  const same = [...`\r\n${delimiter}`].map((character) => [character, character] as const);
  return {
    escapes: { ...Object.fromEntries(same), '"': '""' },
    quoted: 'escaped',
    doubts: doubts.slice().fill(1, 0, 0x21),
    leaves: (bytes, start, end) =>
      start === end || doubts[bytes[start]!] === 1 || (bytes[start]! <= 0x20 && bytes[end - 1]! <= 0x20),
  };
}

function valueWriting(column: Column, delimiter: string, options: WriteOptions): Pick<FieldWriting, 'write' | 'plain'> {
  const { type } = column;
  const field = fieldWriter(delimiter, options, type === 'string');
  const text = textWriter(column);
  if (options.decimal_separator === ',' && (type === 'decimal' || type === 'double'))
    return { write: (value) => field(text(value).replace('.', ',')) };
  if (!['string', 'json', 'bytes'].includes(type) && !PLAIN_CHARACTERS.test(delimiter))
    return { write: text, plain: {} };
  return { write: (value) => field(text(value)), plain: plainText(delimiter, options, type === 'string') };
}

const lineEndingOf = (options: WriteOptions): string => (options.line_ending === 'crlf' ? '\r\n' : '\n');

export function csvFields({ schema, options }: FileWriteContext, delimiter: string): FieldWriting[] {
  return schema.columns.map((column, index) => ({
    name: column.name,
    before: index > 0 ? delimiter : '',
    nothing: options.null_values?.[0] ?? '',
    ...valueWriting(column, delimiter, options),
  }));
}

export function csvWriter(usualDelimiter: string): FormatWriter {
  const delimiterFor = (options: WriteOptions): string => delimiterOf(options) ?? usualDelimiter;
  return {
    async encoder(context) {
      const charset = await loadCharset(context.options.encoding);
      return textEncoder(csvFields(context, delimiterFor(context.options)), lineEndingOf(context.options), charset);
    },

    async *assemble(pieces, { schema, options }, existing) {
      const charset = await loadCharset(options.encoding);
      const delimiter = delimiterFor(options);
      const lineEnding = lineEndingOf(options);
      // A name that holds any common delimiter is quoted, so that a reader can tell the real one from the header.
      const names = schema.names.map(fieldWriter(delimiter + COMMON_DELIMITERS.join(''), options, true));
      const header = options.header === false || names.length === 0 ? '' : names.join(delimiter) + lineEnding;
      yield* assembleLines(pieces, { header: (options.bom ? '\ufeff' : '') + header, lineEnding, charset }, existing);
    },

    async checkAppend(existing, { schema, options }) {
      const delimiter = delimiterFor(options);
      await checkSameEncoding(existing, options.encoding);
      const head = await peekHead(
        existing,
        { options: { delimiter, encoding: options.encoding }, contract: undefined },
        delimiter,
      );
      if (!head) return;
      const found = head.shape.fields;
      const expected = schema.names.map((name) => withoutFormula(name, options));
      const namesAgree =
        options.header === false ||
        expected.every((name, index) => [name.trim(), schema.names[index]!.trim()].includes(found[index]!));
      if (found.length === expected.length && namesAgree) return;
      throw new DataError(
        `can't append to ${existing.name}: its columns are (${found.join(', ')}), and the rows have (${expected.join(', ')})`,
        { hint: 'put the columns in that order with builtin.select, set the same delimiter, or write to another file' },
      );
    },
  };
}
