const LONG = `${'9'.repeat(300)}.${'1'.repeat(1200)}`;
const DAYS = ['infinity', '-infinity', '0001-01-01', '9999-12-31', '10000-01-01', '0044-03-15 BC', '4713-01-01 BC'];
const TEXTS = ['', ' a ', '\\N', '\\x00', 'a\tb\r\n\\', '订单😀', 'NULL', '\\T1'];
const FLOATS = ['NaN', 'Infinity', '-Infinity', '-0', '0.1'];
const DOCUMENTS = [
  'null',
  '"null"',
  '{"b": 1,  "a":\n[1.10, 1e2, null]}',
  '12345678901234567890.123456789012345678901',
  '1e400',
  '{"2": 0, "1": 0}',
  '"\\ud83d\\ude00\\\\"',
  `${'['.repeat(600)}${']'.repeat(600)}`,
];

/** Each type's values, as the server reads them. */
const VALUES = {
  boolean: ['t', 'f'],
  smallint: ['-32768', '32767'],
  integer: ['-2147483648', '2147483647'],
  bigint: ['-9223372036854775808', '9223372036854775807'],
  real: [...FLOATS, '1e-45', '3.4028235e38', '16777216'],
  'double precision': [...FLOATS, '5e-324', '1.7976931348623157e308', '9007199254740994', '1e23'],
  numeric: ['NaN', 'Infinity', '-Infinity', '1.10', '0.000', '1e60', '1e-60', LONG, `-${LONG}`],
  'numeric(5,2)': ['NaN', '-999.99', '0'],
  'numeric(60,20)': [`${'9'.repeat(40)}.${'9'.repeat(20)}`, '1'],
  'numeric(3,-2)': ['99900', '-100'],
  'numeric(2,5)': ['0.00099'],
  money: ['-92233720368547758.08', '92233720368547758.07', '0.01'],
  date: [...DAYS, '5874897-12-31'],
  timestamp: [...DAYS, '294276-12-31 23:59:59.999999', '2024-03-10 02:30:00.000001'],
  'timestamp(0)': ['infinity', '2024-06-01 10:00:00'],
  timestamptz: [...DAYS, '294276-12-31 23:59:59.999999Z', '1800-01-01 00:00:00.5+05:45', '0001-01-01 00:00:00+14'],
  time: ['00:00:00', '24:00:00', '23:59:59.999999'],
  timetz: ['24:00:00-15:59', '00:00:00.000001+05:53:28'],
  interval: ['178000000 years', '-1 mon +2 days -00:00:00.000001', '36 hours', '0'],
  'interval year to month': ['1 year 2 mons'],
  'interval day to second(2)': ['-3 days 00:00:01.25'],
  text: TEXTS,
  'varchar(9)': TEXTS,
  'char(9)': TEXTS,
  bpchar: ['a  '],
  '"char"': ['', 'a', '\\377', '\\'],
  name: ['', 'n'.repeat(63)],
  bytea: ['', '\\x00ff5c0a', '\\x5c4e'],
  json: [...DOCUMENTS, '{"a": 1, "a": 2}', ' null ', '"\\u0000"', '-0'],
  jsonb: DOCUMENTS,
  jsonpath: ['strict $.a[*] ? (@ > 1.50)'],
  xml: ['', '<a b="1">\t&amp;\\</a>text'],
  uuid: ['00000000-0000-0000-0000-000000000000', 'FFFFFFFF-ffff-ffff-ffff-ffffffffffff'],
  'bit(3)': ['001'],
  varbit: ['', '0', '0'.repeat(99)],
  inet: ['10.0.0.1/8', '::ffff:1.2.3.4'],
  cidr: ['0.0.0.0/0', '2001:db8::/32'],
  macaddr: ['ff:ff:ff:ff:ff:ff'],
  macaddr8: ['00:00:00:ff:fe:00:00:01'],
  point: ['(NaN,-0)', '(0.1,1e308)'],
  line: ['{1,-1,0.1}'],
  lseg: ['[(0,0),(0.1,Infinity)]'],
  box: ['(1,1),(0,0.1)'],
  path: ['[(0,0),(1,1)]', '((0,0),(1,1))'],
  polygon: ['((0,0),(1,1),(0.1,2))'],
  circle: ['<(0,0),0.1>'],
  tsvector: ['', "'a b':1A 'it''s' 'x\\\\y'"],
  tsquery: ["'a':*B & !( 'b' <2> 'c' )"],
  int4range: ['empty', '(,)', '[1,5]'],
  int8range: ['[-9223372036854775808,)'],
  numrange: ['(1.10,Infinity]'],
  daterange: ['[-infinity,infinity]'],
  tsrange: ['["0044-03-15 10:00:00.000001 BC",)'],
  tstzrange: ['[2024-06-01 10:00+05:45,infinity)'],
  int4multirange: ['{}', '{[1,2),[5,)}'],
  int8multirange: ['{(,)}'],
  nummultirange: ['{[1.10,2.200]}'],
  datemultirange: ['{[2024-01-01,infinity]}'],
  tsmultirange: ['{[2024-01-01,2024-01-02)}'],
  tstzmultirange: ['{[2024-01-01 00:00Z,)}'],
  oid: ['0', '4294967295'],
  tid: ['(4294967295,65535)'],
  xid: ['4294967295'],
  xid8: ['18446744073709551615'],
  cid: ['4294967295'],
  int2vector: ['1 -2'],
  oidvector: ['1 4294967295'],
  pg_lsn: ['FFFFFFFF/FFFFFFFF'],
  pg_snapshot: ['10:20:10,14'],
  txid_snapshot: ['10:20:'],
  refcursor: ['a b'],
  aclitem: ['jdf=r*w/jdf'],
  regclass: ['pg_class'],
  regcollation: ['"C"'],
  regconfig: ['english'],
  regdictionary: ['simple'],
  regnamespace: ['public'],
  regoper: ['||/'],
  regoperator: ['+(integer,integer)'],
  regproc: ['now'],
  regprocedure: ['sum(integer)'],
  regrole: ['jdf'],
  regtype: ['integer[]'],
  'information_schema.cardinal_number': ['0'],
  'information_schema.character_data': ['a'],
  'information_schema.sql_identifier': ['a'],
  'information_schema.time_stamp': ['infinity'],
  'information_schema.yes_or_no': ['NO'],
  mood: ['', 'it\'s, "ok"', 'NULL'],
  price: ['NaN', '1.5'],
  document: ['null'],
  pair: ['(,)', '("",infinity)', '("a,""b"")",2024-06-01)'],
  span: ['[-0,NaN]'],
  span_multirange: ['{[0.1,0.2)}'],
  '"Other Schema".level': ['low'],
};

const ARRAYS = {
  'integer[]': ['{}', '{NULL}', '[-2:-1][5:6]={{1,2},{NULL,4}}', '{{{{{{1}}}}}}'],
  'text[]': ['{"NULL",NULL,"","a\\\\\\"b"," {,} "}'],
  'int2vector[]': ['{"1 2"}'],
  'oidvector[]': ['{"1 2"}'],
  'numeric(5,2)[]': ['{NaN,1.50}'],
};

const literal = (text) => `'${text.replaceAll("'", "''")}'`;

export const postgresEdges = {
  setup: `create type mood as enum ('', 'it''s, "ok"', 'NULL'); create domain price as numeric(5,2);
    create domain document as jsonb; create type pair as (a text, b date); create type span as range (subtype = float8);
    create schema "Other Schema"; create type "Other Schema".level as enum ('low')`,
  noDefault: ' default null',
  columns: [
    ...Object.entries({ ...VALUES, ...ARRAYS }).map(([type, values]) => [type, values.map(literal)]),
    ...Object.entries(VALUES)
      .filter(([type]) => !(`${type}[]` in ARRAYS))
      .map(([type, values]) => [
        `${type}[]`,
        [`array[${[...values.map(literal), 'null'].map((value) => `${value}::${type}`).join(', ')}]`],
      ]),
  ],
  /** The types with no column in the table, but for the rows of tables, and the types that take no input. */
  uncovered: `select format_type(t.oid, null) from pg_type t
    join pg_type e on e.oid = case when t.typinput = 'array_in'::regproc then t.typelem else t.oid end
    left join pg_class c on c.oid = e.typrelid
    where e.typtype <> 'p' and coalesce(c.relkind, 'c') = 'c'
      and e.typname !~ '^(gtsvector|pg_(node_tree|ndistinct|dependencies|mcv_list|brin_.*_summary))$'
      and t.oid not in (select atttypid from pg_attribute where attrelid = 'edges'::regclass)`,
  shown: (column) => `case when num_nonnulls(${column}) = 1 then format('%s', ${column}) end`,
  types: (table) =>
    `select format_type(atttypid, atttypmod) from pg_attribute where attrelid = '${table}'::regclass and attnum > 0 order by attnum`,
  /** These name things in their own database. */
  createdAs: (type) => (/^(?:reg|aclitem)/.test(type) ? 'text' : type),
};
