const VALUES = [
  ['0', '1', '2', '-9223372036854775808', '9223372036854775807'],
  ['1.0', '-0.0', '0.1', '1.5', '5e-324', '1e300', '9e999', '-9e999', '1e19', '4611686018427387904.0'],
  [
    "''",
    "'1'",
    "'1.0'",
    "'007'",
    "'1e'",
    "'Infinity'",
    "'NaN'",
    "'true'",
    "'null'",
    "'abc'",
    "'\\N'",
    "'\\T1'",
    "'\\x00'",
    "'订\ufffd'",
  ],
  ["'2024-06-01'", "'2024/6/1'", "'2024-06-01 10:00:00.500'", "'2024-06-01T10:00:00+05:45'", "'8:00'"],
  [`'{"a": 1.10, "a": 2}'`, "'a' || char(0, 9, 10) || 'b'", "cast(x'e9' as text)", "x''", "x'00ff'", "x'31'"],
].flat();

/** A declared type of each affinity, and each that jdf gives a meaning. */
const DECLARED = [
  '',
  'INTEGER',
  'UNSIGNED BIG INT',
  'REAL',
  'NUMERIC',
  'DECIMAL(5,2)',
  'DECIMAL_TEXT(5,2)',
  'TEXT',
  'VARCHAR(3)',
  'BLOB',
  'BOOLEAN',
  'DATE',
  'TIME',
  'DATETIME',
  'TIMESTAMP',
  'JSON',
  'JSON_TEXT',
  'UUID',
];

export const sqliteEdges = {
  setup: 'select 1',
  byStatement: true,
  columns: [
    ...DECLARED.map((type) => [type, VALUES]),
    // jdf takes the type of these from their values.
    ['', ['1', '2']],
    ['', ['1', '2.0', '9007199254740993']],
    ['', ["x'00'"]],
    ['DATETIME', ['1717236000', '1.5']],
    ['TIMESTAMP', ["'2024-06-01 10:00:00'"]],
  ],
  uncovered: `select column1 from (values ('integer'), ('real'), ('text'), ('blob'), ('null')) except select typeof(c0) from edges`,
  shown: (column) =>
    `nullif(typeof(${column}) || ' ' || iif(typeof(${column}) = 'real', quote(${column}) || ' ' || atan2(${column}, -1), hex(${column})), 'null ')`,
  types: (table) => `select type from pragma_table_info('${table}')`,
  createdAs: (type) => type,
};
