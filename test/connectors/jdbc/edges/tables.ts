// Tables of edge values. Each row has one value, so that a rejected row hides no other.
import { expect } from 'vitest';
import { createProject } from '../../../support/project.ts';

export async function createTable(db, edges, name) {
  const columns = edges.columns.map(([type], index) => `c${index} ${type}${edges.noDefault ?? ''}`);
  await db.run(`create table ${name} (id integer primary key, ${columns.join(', ')})`);
}

/** Makes and fills the table `edges`, and gives the number of its rows. */
export async function fillEdges(db, edges) {
  await db.run(edges.setup);
  await createTable(db, edges, 'edges');
  const inserts = edges.columns
    .map(([, values], index) => {
      const rows = values.map((value, place) => `(${index * 100 + place}, ${value})`);
      return edges.byRow
        ? rows.map((row) => `insert into edges (id, c${index}) values ${row}`)
        : [`insert into edges (id, c${index}) values ${rows.join(', ')}`];
    })
    .flat();
  for (const text of edges.byStatement ? inserts : [inserts.join(';')]) await db.run((edges.before ?? '') + text);
  return edges.columns.flatMap(([, values]) => values).length;
}

/** The server's own form of each value, by its type and place. */
export async function valuesIn(db, edges, table) {
  const cells = edges.columns.map(([type], index) => edges.shown(`c${index}`, type));
  const rows = await db.run(`select id, ${cells.join(', ')} from ${table}`);
  return Object.fromEntries(
    rows.map(([id, ...values]) => {
      const [type, given] = edges.columns[Math.floor(id / 100)];
      return [
        `${id} ${type} ${String(given[id % 100]).slice(0, 40)}`,
        values.filter((value) => value !== null).join('|'),
      ];
    }),
  );
}

/** Runs these stages as a job, with a connection for each database, and gives its dead letters. */
export async function runJob(databases, stages, { job, project = createProject(), code = 0 } = {}) {
  const connections = Object.fromEntries(
    Object.entries(databases).map(([name, { url }]) => [name, { connector: 'jdbc', url }]),
  );
  project.write('conf/base.yaml', { connections });
  project.write('job.yaml', { job: { name: 'copy', ...job }, stages });
  const finished = await project.submit([], { here: true });
  expect(finished.code, finished.stderr).toBe(code);
  return project.deadLetters();
}

export const reading = (connection, options, id = 'read') => ({
  id,
  type: 'source',
  connector: 'jdbc',
  connection,
  options,
});

export const writing = (connection, options, input = 'read') => ({
  id: `${connection}_${options.table}`,
  type: 'sink',
  connector: 'jdbc',
  connection,
  inputs: [input],
  options,
});
