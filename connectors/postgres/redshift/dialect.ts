// Redshift speaks PostgreSQL's protocol, with other types, no COPY from a client, and keys that it doesn't enforce.
import type { ColumnType } from '../../../sdk/index.js';
import { doubleQuote, refusing, WITHOUT_NUL } from '../../../kit/index.js';
import type { DialectSpec, Typed } from '../../../kit/index.js';
import { columnFor as postgresColumnFor, postgres, typeOf as postgresTypeOf } from '../dialect.js';
import { postgresUrl } from '../url.js';

const LONGEST_TEXT = 65_535;

export function typeOf(native: string): Typed {
  if (native.startsWith('binary varying'))
    return { type: 'bytes', native, length: Number(/\d+/.exec(native)?.[0]) || undefined };
  return native === 'super' ? { type: 'json', native } : postgresTypeOf(native);
}

/** TEXT would mean 256 bytes, and NUMERIC no places. */
function columnFor({ type, precision = 38, places = 18, scale = places }: ColumnType): Typed {
  if (type === 'string' || type === 'json') return typeOf(`character varying(${LONGEST_TEXT})`);
  if (type === 'bytes') return typeOf('binary varying(1024000)');
  return postgresColumnFor(type === 'decimal' ? { type, precision, scale } : { type });
}

export const redshift: DialectSpec = {
  name: 'redshift',
  title: 'Redshift',
  url: { port: 5439, access: postgresUrl.access },
  dataset: () => ({ defaultSchema: 'public' }),
  connect: async (settings, signal) => (await import('./session.js')).RedshiftSession.open(settings, signal),
  quote: doubleQuote,
  foldName: (name) => name.toLowerCase(),
  refuseName: (name) =>
    Buffer.byteLength(name) > 127 ? 'is longer than the 127 bytes that Redshift keeps' : undefined,
  quotedText: postgres.quotedText,
  sessionHasZone: true,
  transactionalDdl: true,
  writing: { lacksConstraints: true, foldsQuoted: true },
  columnFor,
  refuseAlteration: () => 'Redshift changes no column inside a transaction',

  cellText: ({ type, native, length = Infinity }, standard) =>
    refusing(standard, [
      native === 'super' && [() => true, 'cannot be loaded into a super column: make that a varchar'],
      type === 'string' && [(text) => Buffer.byteLength(text) > length, `has more bytes than ${native} holds`],
      type === 'string' && [
        (text) => text.includes('\0'),
        'holds a NUL character, which Redshift cannot store',
        WITHOUT_NUL,
      ],
      native.startsWith('character(') && [
        (text) => /[^\0-\x7f]/.test(text),
        `is not ASCII, which is all that ${native} holds`,
      ],
    ]),

  // Its comparisons ignore blanks at the end.
  differs(left, right, { type }) {
    const lengths = type === 'string' ? ` or octet_length(${left}) <> octet_length(${right})` : '';
    return `(case when ${left} is null and ${right} is null then false else coalesce(${left} <> ${right}${lengths}, true) end)`;
  },
};
