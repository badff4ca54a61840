import type { ColumnType, TypeName } from '../../sdk/index.js';
import {
  boundText,
  columnList,
  doubleQuote,
  holdsAll,
  isSameType,
  refusing,
  signed,
  sizesOf,
  sql,
  UUID,
  WITHOUT_NUL,
} from '../../kit/index.js';
import type { Copied, DialectSpec, Refusal, Session, TableColumn, Typed } from '../../kit/index.js';
import { arrayLiteral, changedBy } from './literals.js';
import { postgresReading } from './reading.js';
import { postgresRights } from './rights.js';
import { postgresUrl } from './url.js';
import { postgresWriting } from './writing.js';

const PLAIN = new Map<string, Omit<Typed, 'native'>>([
  ['boolean', { type: 'boolean' }],
  ['smallint', { type: 'int', ...signed(16) }],
  ['integer', { type: 'int', ...signed(32) }],
  ['bigint', { type: 'int64' }],
  ['real', { type: 'double', single: true }],
  ['double precision', { type: 'double' }],
  ['numeric', { type: 'decimal' }],
  ['money', { type: 'decimal', precision: 19, scale: 2, min: '-92233720368547758.08', max: '92233720368547758.07' }],
  ['date', { type: 'date' }],
  ['time without time zone', { type: 'time', fraction: 6 }],
  ['timestamp without time zone', { type: 'datetime', fraction: 6 }],
  ['timestamp with time zone', { type: 'timestamp', fraction: 6 }],
  ['bytea', { type: 'bytes' }],
  ['json', { type: 'json' }],
  ['jsonb', { type: 'json' }],
]);

/** `native` is what `format_type` gives. Arrays, ranges, intervals and the rest are their own text. */
export function typeOf(native: string): Typed {
  const name = native.replace(/\(.*\)/, '');
  const [size, scale = 0] = sizesOf(native);
  const typed: Typed = { type: 'string', ...PLAIN.get(name), native };
  if (size === undefined) return typed;
  if (typed.fraction !== undefined) return { ...typed, fraction: size };
  if (name === 'numeric')
    return size <= 38 && scale >= 0 && scale <= size ? { ...typed, precision: size, scale } : typed;
  return name === 'character' || name === 'character varying' ? { ...typed, length: size } : typed;
}

const CREATED: Record<TypeName, string> = {
  string: 'text',
  boolean: 'boolean',
  int: 'bigint',
  int64: 'bigint',
  double: 'double precision',
  decimal: 'numeric',
  date: 'date',
  time: 'time without time zone',
  timestamp: 'timestamp with time zone',
  datetime: 'timestamp without time zone',
  bytes: 'bytea',
  json: 'jsonb',
};

export function columnFor({ type, precision, scale }: ColumnType): Typed {
  return typeOf(CREATED[type] + (precision === undefined ? '' : `(${precision},${scale})`));
}

// JSON.stringify writes these escapes only for NUL and for half of a surrogate pair.
const JSONB_REFUSES = /(?<!\\)(?:\\\\)*\\u(?:0000|d[89a-f])/;

const IS_HEX = Uint8Array.from({ length: 256 }, (_, byte) => Number(/[\da-f]/i.test(String.fromCharCode(byte))));
const UUID_FORM = Buffer.from('00000000-0000-0000-0000-000000000000');
const DASH = 45;

function isOddUuid(bytes: Buffer, start: number, end: number): boolean {
  if (end - start !== UUID_FORM.length) return true;
  for (let at = start; at < end; at++)
    if (UUID_FORM[at - start] === DASH ? bytes[at] !== DASH : IS_HEX[bytes[at]!] === 0) return true;
  return false;
}

/** Text that the server would refuse, and so fail the whole load, or would change. */
function refusals(column: TableColumn): (Refusal | false)[] {
  const { type, native, precision, length, isCopy } = column;
  // The encoder's own limits cover the other types.
  const isUnchecked = type === 'string' ? length === undefined : type === 'decimal' && precision === undefined;
  const isChanged = isUnchecked && !isCopy && changedBy(column);
  return [
    native === 'uuid' && [(text) => !UUID.test(text), 'is not a UUID', { leaves: isOddUuid }],
    native === 'jsonb' && [
      (text) => JSONB_REFUSES.test(text),
      'holds a NUL or half of a surrogate pair, which jsonb cannot store',
    ],
    type === 'string' && [
      (text) => text.includes('\0'),
      'holds a NUL character, which PostgreSQL cannot store',
      WITHOUT_NUL,
    ],
    isChanged
      ? [
          isChanged,
          type === 'decimal' ? `does not fit ${native}` : `would be rounded, cut or reinterpreted by ${native}`,
        ]
      : false,
  ];
}

/** These name things in their own database, or take no input. */
const ONLY_AS_TEXT =
  /^(?:reg(?:class|collation|config|dictionary|namespace|oper|operator|proc|procedure|role|type)|aclitem|gtsvector|pg_(?:node_tree|ndistinct|dependencies|mcv_list|brin_\w+_summary))\b/;
const UNORDERED =
  /^(?:json|jsonpath|xml|point|line|lseg|box|path|polygon|circle|xid|cid|refcursor|\w+_snapshot)\b(?!8)/;

/** A type of the source's own making is kept where this database has it too, with the same parts. */
async function columnsLike(columns: readonly Copied[], session: Session): Promise<(Typed | undefined)[]> {
  const names = [...new Set(columns.flatMap(({ source }) => [source.declared ?? [], source.native].flat()))];
  const rows = await session.rows(
    sql`select name from json_array_elements_text(${boundText(JSON.stringify(names))}::json) name
      where (select typtype <> 'p' from pg_type where oid = case when name !~ '\\.' or has_schema_privilege(
        to_regnamespace(substring(name from '^("(?:[^"]|"")*"|[^.]*)\\.'))::oid, 'usage') then to_regtype(name) end)`,
  );
  const present = rows.map(([name]) => name!).filter((name) => !ONLY_AS_TEXT.test(name));
  const fields: TableColumn[] = await session.describeQuery([
    `select ${present.map((name) => `null::${name}`).join(', ')}`,
  ]);
  return columns.map(({ source, keyColumns }) => {
    const has = (name: string | undefined): boolean => {
      const own = fields[present.indexOf(name!)];
      const hasLabels = (source.labels ?? []).every((label) => own?.labels?.includes(label));
      return own !== undefined && isSameType(source, own) && hasLabels;
    };
    if (keyColumns > 0 && UNORDERED.test(source.native)) return undefined;
    if (has(source.declared)) return source;
    return has(source.native) ? { ...source, declared: undefined } : undefined;
  });
}

export const postgres: DialectSpec = {
  name: 'postgres',
  title: 'PostgreSQL',
  url: postgresUrl,
  dataset: ({ properties }) => ({
    defaultSchema: (properties.search_path ?? properties.currentschema)?.split(',')[0]!.trim() ?? 'public',
  }),
  reading: postgresReading,
  writing: postgresWriting,
  rights: postgresRights,
  queries: { systemTables: /^pg_/i },
  foldName: (name) => name.toLowerCase(),
  connect: async (settings, signal) => (await import('./session.js')).PostgresSession.open(settings, signal),
  quote: doubleQuote,
  refuseName: (name) =>
    Buffer.byteLength(name) > 63 ? 'is longer than the 63 bytes that PostgreSQL keeps' : undefined,
  quotedText:
    /\b[eE]'(?:[^'\\]|\\[^]|'')*'|'[^']*'|"[^"]*"|(?<![\w$])\$(?<tag>(?:[A-Za-z_]\w*)?)\$[^]*?\$\k<tag>\$|--[^\n]*|\/\*(?:\/\*[^]*?\*\/|[^])*?\*\//,
  sessionHasZone: true,
  transactionalDdl: true,
  columnFor,

  columnsLike,
  declaredType: ({ declared, native }) => declared ?? native,
  cellText(column, standard) {
    const takesLists = column.native.endsWith('[]') && !column.isCopy;
    const text: typeof standard = (value) => arrayLiteral(standard(value), column.native.startsWith('json'));
    const write = refusing(takesLists ? text : standard, refusals(column));
    return takesLists ? (value) => write(value) : write;
  },
  parsesJson: ({ native }) => native === 'jsonb',

  copiedCell(source, target) {
    const isNumeric = source.type === 'decimal' && target.native.startsWith('numeric');
    // jsonb's text is JSON, but not all JSON is jsonb.
    const keepsAll =
      holdsAll(source, target) ||
      (isNumeric && target.native === 'numeric') ||
      (source.type === 'json' && target.native === 'json');
    return (cell) => (keepsAll || (isNumeric && cell === 'NaN') ? cell : undefined);
  },

  insertFrom: (table, columns, select) =>
    sql`insert into ${table} (${columnList(postgres, columns)}) overriding system value ${select}`,

  differs(left, right, { type, native }) {
    // Some types have no equality, and some collations ignore case.
    const asText = type === 'string' || native === 'json';
    return asText
      ? `${left}::text collate "C" is distinct from ${right}::text collate "C"`
      : `${left} is distinct from ${right}`;
  },
};
