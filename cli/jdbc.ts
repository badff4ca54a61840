import type { SqlConnector } from '../kit/sql/dialects.js';
import type { Collector, Sink, Source } from '../sdk/index.js';

type Load = SqlConnector['dialects'][string];

const postgres: Load = async () => (await import('../connectors/postgres/dialect.js')).postgres;
const mysql: Load = async () => (await import('../connectors/mysql/dialect.js')).mysql;
const sqlserver: Load = async () => (await import('../connectors/sqlserver/dialect.js')).sqlserver;
const sqlite: Load = async () => (await import('../connectors/sqlite/dialect.js')).sqlite;
const duckdb: Load = async () => (await import('../connectors/duckdb/dialect.js')).duckdb;
const trino: Load = async () => (await import('../connectors/trino/dialect.js')).trino;
const athena: Load = async () => (await import('../connectors/trino/athena.js')).athena;
const redshift: Load = async () => (await import('../connectors/postgres/redshift/dialect.js')).redshift;
const oracle: Load = async () => (await import('../connectors/oracle/dialect.js')).oracle;

/** The kit's SQL connector over the built-in dialects. A job loads only the one that its URL names. */
export const jdbc: SqlConnector = {
  name: 'jdbc',
  title: 'PostgreSQL, MySQL, SQL Server, Oracle, Redshift, Trino, Athena, SQLite or DuckDB',
  urls: 'postgres://, mysql://, oracle://, redshift:// or sqlserver://USER:PASSWORD@HOST:PORT/DATABASE, trino://USER@HOST:PORT/CATALOG/SCHEMA, athena://REGION/DATABASE, sqlite:PATH or duckdb:PATH',
  dialects: {
    postgres,
    postgresql: postgres,
    mysql,
    mariadb: mysql,
    sqlserver,
    mssql: sqlserver,
    sqlite,
    duckdb,
    trino,
    athena,
    redshift,
    oracle,
  },
};

// Each is made once, like any other plugin, so that its option schemas are compiled once.
const made: { source?: Source; sink?: Sink; collector?: Collector } = {};

export const jdbcSource = async (): Promise<Source> =>
  (made.source ??= (await import('../kit/sql/source.js')).sqlSource(jdbc));
export const jdbcSink = async (): Promise<Sink> => (made.sink ??= (await import('../kit/sql/sink.js')).sqlSink(jdbc));
export const jdbcCollector = async (): Promise<Collector> =>
  (made.collector ??= (await import('../kit/sql/collector.js')).sqlCollector(jdbc));
