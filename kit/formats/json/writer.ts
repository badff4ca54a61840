import { stringifyJson } from '../../../sdk/index.js';
import type { PlainText, Schema, TypeName } from '../../../sdk/index.js';
import type { FileEncoder, FormatWriter } from '../format.js';
import { assembleLines, checkSameEncoding, textEncoder } from '../text-output.js';

const ESCAPED = [...Array.from({ length: 32 }, (_, code) => String.fromCharCode(code)), '"', '\\'];

function plainText(type: TypeName): PlainText {
  if (type === 'double') return { min: -Number.MAX_VALUE, max: Number.MAX_VALUE };
  if (['boolean', 'int', 'int64', 'decimal', 'json'].includes(type)) return {};
  if (type !== 'string') return { quoted: 'always' };
  const escapes = ESCAPED.map((character) => [character, JSON.stringify(character).slice(1, -1)] as const);
  return { quoted: 'always', escapes: Object.fromEntries(escapes) };
}

/** Writes each row as one JSON object, with its keys in the schema's order. */
function objectEncoder({ columns }: Schema, before: string, after: string): FileEncoder {
  const fields = columns.map(({ name, type }, index) => ({
    name,
    before: `${index > 0 ? ',' : `${before}{`}${JSON.stringify(name)}:`,
    nothing: 'null',
    write: stringifyJson,
    plain: plainText(type),
  }));
  return textEncoder(fields, `${fields.length > 0 ? '' : `${before}{`}}${after}`);
}

export const jsonLinesWriter: FormatWriter = {
  encoder: ({ schema }) => objectEncoder(schema, '', '\n'),
  assemble: (pieces, _context, existing) => assembleLines(pieces, { header: '', lineEnding: '\n' }, existing),
  checkAppend: (existing) => checkSameEncoding(existing),
};

/** One array, with a record a line. Every record is encoded with a comma in front, and the first loses it. */
export const jsonArrayWriter: FormatWriter = {
  encoder: ({ schema }) => objectEncoder(schema, ',\n', ''),
  async *assemble(pieces) {
    let empty = true;
    yield Buffer.from('[');
    for await (const { bytes } of pieces) {
      yield empty ? bytes.subarray(1) : bytes;
      empty &&= bytes.length === 0;
    }
    yield Buffer.from(empty ? ']\n' : '\n]\n');
  },
};
