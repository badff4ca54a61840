import { describe, expect, test } from 'vitest';
import { Decimal, typeLabel } from '../../../sdk/index.ts';
import { lacksMariaDb, lacksMysql } from '../../services/mysql.ts';
import { lacksPostgres } from '../../services/postgres.ts';
import { createProject } from '../../support/project.ts';
import { read } from './drive.ts';
import { duckdb } from './duckdb-database.ts';
import { mysqlCopies, postgresCopies } from './edges/copies.ts';
import { duckdbEdges } from './edges/duckdb.ts';
import { mysqlEdges } from './edges/mysql.ts';
import { postgresEdges } from './edges/postgres.ts';
import { sqliteEdges } from './edges/sqlite.ts';
import { createTable, fillEdges, reading, runJob, valuesIn, writing } from './edges/tables.ts';
import { useMariaDb, useMysql } from './mysql-database.ts';
import { usePostgres } from './postgres-database.ts';
import { sqlite } from './sqlite-database.ts';

const MINUTES = 180_000;

function sameKind(fixture, edges) {
  test(
    'every value of every type is copied, into a new table and into an existing one',
    async () => {
      const [from, to] = [await fixture.open(), await fixture.open()];
      const rows = await fillEdges(from, edges);
      const uncovered =
        typeof edges.uncovered === 'string' ? await from.run(edges.uncovered) : await edges.uncovered(from);
      expect(uncovered, 'types with no edge values').toEqual([]);
      await to.run(edges.setup);
      for (const table of ['old_replace', 'old_upsert']) await createTable(to, edges, table);
      const present = edges.columns.flatMap(([, values], index) => values.map((_, place) => index * 100 + place));
      await to.run(`insert into old_upsert (id) values (${present.filter((id) => id % 3 > 0).join('), (')})`);
      const tables = ['new_replace', 'new_upsert', 'old_replace', 'old_upsert'];
      const sinks = tables.map((table) => writing('to', { table, mode: table.slice(4) }));
      const project = createProject();
      const letters = await runJob({ from, to }, [reading('from', { table: 'edges' }), ...sinks], {
        project,
        job: { timezone: 'Asia/Kathmandu', rejects: { max_ratio: 1 } },
      });
      expect(letters.map(({ column, reason }) => `${edges.columns[column.slice(1)][0]}: ${reason}`)).toEqual([]);
      const expected = await valuesIn(from, edges, 'edges');
      expect(Object.keys(expected)).toHaveLength(rows);
      for (const table of tables) expect(await valuesIn(to, edges, table), table).toEqual(expected);
      const types = (await from.run(edges.types('edges'))).flat();
      expect((await to.run(edges.types('new_upsert'))).flat()).toEqual(types.map(edges.createdAs));
      const verified = await project.jdfHere(['verify', 'job.yaml']);
      expect(verified.code, verified.stdout + verified.stderr).toBe(0);
    },
    MINUTES,
  );
}

/** A number's scale, the sign of a zero, and the spelling of JSON belong to the column that holds them. */
function meaningOf(name, shown, edges) {
  const type = name.split(' ')[1];
  if (/^(?:real|double|float|numeric)$/i.test(type))
    return shown
      .replace(/(?<=\.\d*?)0+$/, '')
      .replace(/\.$/, '')
      .replace(/^-0$/, '0');
  if (type.startsWith('MAP')) return shown.slice(1, -1).split(', ').toSorted().join();
  if (!/^jsonb?$/i.test(type)) return shown;
  const text = edges.inHex ? Buffer.from(shown, 'hex').toString() : shown;
  const tokens = text.match(/"(?:[^"\\]|\\.)*"|[\w.+-]+|\S/g) ?? [];
  const valueOf = (token) =>
    /^-?\d/.test(token) ? Decimal.from(token).round(400) : token[0] === '"' ? JSON.parse(token) : token;
  return tokens
    .map((token) => String(valueOf(token)))
    .toSorted()
    .join();
}

/** The value is rejected on the way to the other database or back, or it returns as it left. */
function acrossKinds(fixture, edges, others) {
  test(
    'in a database of another kind or a CSV file, each value is exact or rejected',
    async () => {
      const home = await fixture.open();
      const rows = await fillEdges(home, edges);
      const expected = await valuesIn(home, edges, 'edges');
      const databases = { home };
      for (const [name, other] of Object.entries(others)) databases[name] = await other.open();
      const job = { rejects: { max_ratio: 1 } };
      const project = createProject();
      const names = Object.keys(others);
      const file = { connector: 'file', options: { path: 'edges.csv' } };
      await runJob(
        databases,
        [
          reading('home', { table: 'edges' }),
          ...names.map((name) => writing(name, { table: 'edges' })),
          { ...file, id: 'csv_edges', type: 'sink', inputs: ['read'] },
        ],
        { job, project },
      );
      const columns = Object.fromEntries(
        (await read(home, { table: 'edges' })).schema.columns.map((column) => [
          column.name,
          `${column.type === 'json' ? 'string' : typeLabel(column)}?`,
        ]),
      );
      const stages = [
        ...names.map((name) => reading(name, { table: 'edges' }, name)),
        { ...file, id: 'csv', type: 'source', schema: { columns } },
      ];
      for (const { id } of stages) await createTable(home, edges, `from_${id}`);
      const sinks = stages.map(({ id }) => writing('home', { table: `from_${id}`, mode: 'replace' }, id));
      const letters = await runJob(databases, [...stages, ...sinks], { job: { ...job, name: 'back' }, project });
      for (const { id } of stages) {
        const back = await valuesIn(home, edges, `from_${id}`);
        const same = (values) => Object.keys(back).map((name) => `${name}: ${meaningOf(name, values[name], edges)}`);
        expect.soft(same(back), id).toEqual(same(expected));
        const rejected = letters.filter(({ stage }) => ['read', `${id}_edges`, id, `home_from_${id}`].includes(stage));
        expect(Object.keys(back).length + rejected.length, id).toBe(rows);
        expect(Object.keys(back).length, id).toBeGreaterThan(rows / 2);
      }
    },
    MINUTES,
  );
}

describe('SQLite', () => {
  sameKind(sqlite, sqliteEdges);
});
describe('DuckDB', () => {
  sameKind(duckdb, duckdbEdges);
});
describe.skipIf(lacksMysql())('MySQL', () => {
  const mysql = useMysql();
  sameKind(mysql, mysqlEdges('MySQL'));
  mysqlCopies(mysql);
});

describe.skipIf(lacksPostgres() || lacksMariaDb())('with servers', () => {
  const [postgres, mariadb] = [usePostgres(), useMariaDb()];
  describe('PostgreSQL', () => {
    sameKind(postgres, postgresEdges);
    postgresCopies(postgres);
    acrossKinds(postgres, postgresEdges, { mariadb, sqlite, duckdb });
  });
  describe('MariaDB', () => {
    sameKind(mariadb, mysqlEdges('MariaDB'));
    mysqlCopies(mariadb);
    acrossKinds(mariadb, mysqlEdges('MariaDB'), { postgres, sqlite, duckdb });
  });
  describe('DuckDB', () => {
    acrossKinds(duckdb, duckdbEdges, { postgres, mariadb });
  });
});
