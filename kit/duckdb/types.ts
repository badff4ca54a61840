import { Invalid } from '../../sdk/index.js';
import type { Column, ColumnType, Decimal, Timestamp, TypeName, Value } from '../../sdk/index.js';
import type { DuckColumn } from './database.js';

/** DuckDB's times hold either microseconds in any year, or nanoseconds from 1678 to 2261. */
export type TimeUnit = 'us' | 'ns';

const PLAIN_TYPES: Partial<Record<TypeName, string>> = {
  string: 'VARCHAR',
  boolean: 'BOOLEAN',
  int: 'BIGINT',
  int64: 'BIGINT',
  double: 'DOUBLE',
  date: 'DATE',
  bytes: 'BLOB',
  json: 'JSON',
};

const TIME_TYPES: Partial<Record<TypeName, string>> = { time: 'TIME', datetime: 'TIMESTAMP', timestamp: 'TIMESTAMPTZ' };

/** What a decimal with no declared scale is stored as. */
const OPEN_DECIMAL = { precision: 38, scale: 18 };

export function duckType({ type, precision, places, scale = places }: ColumnType, unit: TimeUnit = 'us'): string {
  if (type === 'decimal') return `DECIMAL(${precision ?? OPEN_DECIMAL.precision},${scale ?? OPEN_DECIMAL.scale})`;
  return PLAIN_TYPES[type] ?? `${TIME_TYPES[type]}${unit === 'ns' ? '_NS' : ''}`;
}

const isNested = (type: string): boolean => /\]$|^(?:STRUCT|MAP|UNION|TUPLE|VARIANT)\b/.test(type);

const CONTRACT_TYPES: readonly (readonly [RegExp, ColumnType])[] = [
  [/^BOOLEAN$/, { type: 'boolean' }],
  [/^U?(?:TINYINT|SMALLINT|INTEGER)$/, { type: 'int' }],
  [/^BIGINT$/, { type: 'int64' }],
  [/^UBIGINT$/, { type: 'decimal', precision: 20, scale: 0 }],
  [/^U?HUGEINT$/, { type: 'decimal', precision: 38, scale: 0 }],
  [/^(?:FLOAT|DOUBLE)$/, { type: 'double' }],
  [/^DATE$/, { type: 'date' }],
  [/^TIME(?:_NS)?$/, { type: 'time' }],
  [/^TIMESTAMP(?:_S|_MS|_NS)?$/, { type: 'datetime' }],
  [/^TIMESTAMP(?: WITH TIME ZONE|TZ|TZ_NS)$/, { type: 'timestamp' }],
  [/^BLOB$/, { type: 'bytes' }],
  [/^JSON$/, { type: 'json' }],
];

/** Lists, structs and maps become `json`. A type with no counterpart (UUID, INTERVAL, ENUM) becomes its text. */
export function contractType(type: string): ColumnType {
  if (isNested(type)) return { type: 'json' };
  const decimal = /^DECIMAL\((\d+),\s*(\d+)\)$/.exec(type);
  if (decimal) return { type: 'decimal', precision: Number(decimal[1]), scale: Number(decimal[2]) };
  return CONTRACT_TYPES.find(([pattern]) => pattern.test(type))?.[1] ?? { type: 'string' };
}

export const contractColumn = ({ name, type }: DuckColumn): Column => ({ name, ...contractType(type), nullable: true });

/** JSON has no NaN or Infinity, so they become strings. The one that is added makes every match start outside a string. */
const withQuotedNaN = (json: string): string =>
  String.raw`case when contains(${json}, 'NaN') or contains(${json}, 'Infinity') then left(regexp_replace(${json} || 'NaN',
    '((?:"(?:[^"\\]|\\.)*"|[^"NI-]|-\d)*)(NaN|-?Infinity)', '\1"\2"', 'g'), -5) else ${json} end`;

/** SQL for a value of DuckDB type `type` whose text reads as a `wanted`. */
export function exportedValue(sql: string, type: string, wanted: TypeName = contractType(type).type): string {
  if (isNested(type)) return /DOUBLE|FLOAT/.test(type) ? withQuotedNaN(`to_json(${sql})::varchar`) : `to_json(${sql})`;
  // Older Parquet writers leave text unmarked.
  if (type === 'BLOB') return wanted === 'bytes' ? `to_base64(${sql})` : `decode(${sql})`;
  return sql;
}

/** Finds the values that DuckDB would round or refuse. Undefined where the type holds them all. */
export function lossCheck(
  column: Column,
  unit: TimeUnit,
  remedy = '',
): ((value: Value) => Invalid | undefined) | undefined {
  const refusal = (reason: string): Invalid => new Invalid(reason, column.name);
  if (column.type === 'decimal' && column.scale === undefined) {
    const [{ precision }, scale] = [OPEN_DECIMAL, column.places ?? OPEN_DECIMAL.scale];
    const problem = refusal(`the value does not fit decimal(${precision},${scale}); declare the column's own scale`);
    return (value) => ((value as Decimal).fit(precision, scale) ? undefined : problem);
  }
  if (!TIME_TYPES[column.type]) return undefined;
  if (unit === 'us') {
    const problem = refusal(`the value is finer than a microsecond${remedy && `; ${remedy}`}`);
    if (column.type === 'timestamp') return (value) => ((value as Timestamp).nanos % 1000 === 0 ? undefined : problem);
    return (value) => (/\.\d{7}/.test(value as string) ? problem : undefined);
  }
  if (column.type === 'time') return undefined;
  const problem = refusal('the value lies outside the years 1678 to 2261, which is all that nanoseconds can count');
  return (value) => {
    const year = String(value).slice(0, 4);
    return year >= '1678' && year <= '2261' ? undefined : problem;
  };
}
