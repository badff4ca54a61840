const DAYS = ["'infinity'", "'-infinity'", "'0044-03-15 (BC)'", "'10000-01-01'", "'2024-06-01'"];
const FLOATS = ["'nan'", "'inf'", "'-inf'", "'-0.0'", '0.1'];
const NANOS = ["'infinity'", "'-infinity'", "'1677-09-22 00:00:00'", "'2262-04-11 23:47:16.854775806'"];

const VALUES = {
  BOOLEAN: [true, false],
  TINYINT: [-128, 127],
  SMALLINT: [-32_768, 32_767],
  INTEGER: [-2_147_483_648],
  BIGINT: ['-9223372036854775808', '9223372036854775807'],
  HUGEINT: [`'${-(2n ** 127n)}'`, `'${2n ** 127n - 1n}'`, 1],
  UTINYINT: [255],
  USMALLINT: [65_535],
  UINTEGER: [4_294_967_295],
  UBIGINT: ['18446744073709551615'],
  UHUGEINT: [`'${2n ** 128n - 1n}'`, 0],
  BIGNUM: [`'-${'9'.repeat(300)}'`],
  'DECIMAL(38,10)': [`'-${'9'.repeat(28)}.${'9'.repeat(10)}'`],
  'DECIMAL(3,3)': ['0.001'],
  FLOAT: [...FLOATS, "'1e-45'", "'3.4028235e38'"],
  DOUBLE: [...FLOATS, "'5e-324'", "'1.7976931348623157e308'", "'1e23'"],
  DATE: [...DAYS, "'5881580-07-10'"],
  TIME: ["'24:00:00'", "'23:59:59.999999'"],
  TIME_NS: ["'24:00:00'", "'23:59:59.999999999'"],
  'TIME WITH TIME ZONE': ["'24:00:00-15:59:59'"],
  TIMESTAMP: [...DAYS, "'294247-01-10 04:00:54.775806'"],
  TIMESTAMP_S: DAYS,
  TIMESTAMP_MS: DAYS,
  TIMESTAMP_NS: NANOS,
  'TIMESTAMP WITH TIME ZONE': [...DAYS, "'1800-01-01 00:00:00.5+05:45'"],
  TIMESTAMPTZ_NS: NANOS,
  INTERVAL: ["'83 years 3 months -999 days 00:16:39.999999'", "'36 hours'"],
  VARCHAR: ["''", "' a '", "'\\N'", "'\\x00'", "'a' || chr(0) || chr(9) || chr(10) || '\\'", "'订单😀'"],
  BLOB: ["''", "'\\x00\\xff\\x5c'"],
  BIT: ["'0010'"],
  UUID: ["'ffffffff-ffff-ffff-ffff-ffffffffffff'"],
  "ENUM('', 'it''s')": ["''", "'it''s'"],
  GEOMETRY: ["'POINT (0.12345678901234568 1)'", "'POLYGON EMPTY'"],
  JSON: ["'null'", `'{"b": 1.10,  "a": 1e400, "a": 2}'`, `'"\\\\"'`],
  'INTEGER[]': ['[]', '[null, 1]'],
  'DOUBLE[]': ["['nan', 'inf', '-0.0', '0.1']"],
  'FLOAT[2]': ["['0.1', '-inf']"],
  'VARCHAR[][]': ["[['NULL', null, '', chr(9) || '\\'], null]"],
  'DECIMAL(38,3)[]': ["['123456789012345678901234567890.120']"],
  'BLOB[]': ["['\\x00\\xff'::blob]"],
  // The parts of these two travel as JSON, so only what JSON tells apart is listed.
  'JSON[]': [`['{"a":[1.5,null]}', null]`],
  VARIANT: ['1::ubigint::variant', "'1'::variant", '{a: [1.5::double]}::variant'],
  'STRUCT(a HUGEINT, "b c" DATE)': [`{a: '${2n ** 127n - 1n}', 'b c': 'infinity'}`, "{a: null, 'b c': null}"],
  'MAP(INTEGER, INTERVAL)': ["map {2: '1 day', 1: null}", 'map {}'],
  'UNION(a VARCHAR, b INTEGER)': ["union_value(a := '1')", 'union_value(b := 1)'],
  'TUPLE(INTEGER, VARCHAR)': ["(1, 'a')"],
};

export const duckdbEdges = {
  setup: 'select 1',
  byRow: true,
  columns: Object.entries(VALUES),
  // No table can have a column of the two that are left out.
  uncovered: `select distinct logical_type from duckdb_types() where logical_type not in ('NULL', 'TYPE')
    except select case when data_type like '%[]' then 'LIST' when data_type like '%]' then 'ARRAY' else split_part(data_type, '(', 1) end
    from duckdb_columns() where table_name = 'edges'`,
  shown(column, type) {
    const kind = { UNION: `union_tag(${column}) || `, VARIANT: `variant_typeof(${column}) || ` }[/^\w+/.exec(type)[0]];
    return `case when ${column} is not null then ${kind ?? ''}cast(${column} as varchar) end`;
  },
  types: (table) => `select data_type from duckdb_columns() where table_name = '${table}' order by column_index`,
  createdAs: (type) => type,
};
