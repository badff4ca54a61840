import { appendFileSync, mkdirSync } from 'node:fs';
import { DatabaseSync } from '@photostructure/sqlite';
import { createProject } from '../../support/project.js';

/** An unbounded source that follows the JSONL files of `topic/`, and a sink that applies changes to a JSON file. */
const PLUGIN = `
import { existsSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { defineSink, defineSource, PassingError, Schema, Type } from 'jdf';

const json = (file, fallback) => (existsSync(file) ? JSON.parse(readFileSync(file, 'utf8')) : fallback);

export const topic = defineSource({
  name: 'topic',
  options: Type.Object({
    folder: Type.String({ default: 'topic' }),
    key: Type.Optional(Type.Array(Type.String())),
    tables: Type.Optional(Type.Boolean()),
  }),
  plan: ({ options }) => ({
    unbounded: true,
    manyTables: options.tables,
    incremental: { identity: options.folder },
    changes: options.key && { key: options.key },
  }),
  setup: () => ({ failed: new Set() }),
  tables: ({ root }) => Object.keys(json(root + '/tables.json')),
  discover: ({ root, table }) => Schema.from({ columns: json(root + '/tables.json')[table] }),
  splits: ({ root, options }) => readdirSync(root + '/' + options.folder).sort().map((name) => ({ name })),
  async *read({ root, options, split, position = 0, signal, resources, schemaOf, replan }) {
    for (;;) {
      const lines = readFileSync(root + '/' + options.folder + '/' + split.name, 'utf8').split('\\n').slice(position, -1);
      for (const { $table, $open, $fail, ...row } of lines.map((line) => JSON.parse(line))) {
        if ($fail && !existsSync(root + '/failed-' + position)) {
          writeFileSync(root + '/failed-' + position, '');
          throw new PassingError('the broker went away');
        }
        const added = $table && Object.keys(row).find((name) => !schemaOf($table).column(name));
        if (added) replan('column ' + added + ' was added');
        position++;
        yield { rows: [row], table: $table, position: $open ? undefined : position };
      }
      yield { rows: [], caughtUp: true };
      await sleep(20, undefined, { signal });
    }
  },
  conclude: (read) => ({ acknowledge: Object.fromEntries(read.map(({ split, position }) => [split.name, position ?? 0])) }),
  acknowledge: (offsets, { root }) => writeFileSync(root + '/acknowledged.json', JSON.stringify(offsets)),
});

export const mirror = defineSink({
  name: 'mirror',
  plan: () => ({ takesChanges: true, idempotent: true }),
  async publish(commit, { root, stage, schema }) {
    const file = root + '/' + stage + '.json';
    let table = json(file, {});
    let index = -1;
    for await (const rows of commit.batches()) {
      for (const { $change, ...row } of rows) {
        const key = schema.traits.key.map((name) => row[name]).join();
        index++;
        if (row.name === 'refused') commit.reject(index, 'no room');
        else if ($change === 'truncate') table = {};
        else if ($change === 'delete') delete table[key];
        else table[key] = row;
      }
    }
    writeFileSync(file, JSON.stringify(table));
  },
});
`;

export const source = (columns, more = {}) => ({
  id: 'read',
  type: 'source',
  connector: 'topic',
  ...(columns && { schema: { columns } }),
  ...more,
});

export const table = (id, input, options = {}) => ({
  id,
  type: 'sink',
  connector: 'jdbc',
  inputs: [input],
  options: { table: id, ...options },
});

export const transform = (id, operator, input, options = {}, more = {}) => ({
  id,
  type: 'transform',
  operator,
  inputs: [input],
  options,
  ...more,
});

export function streamProject(stages, { job = {}, files = {} } = {}) {
  const project = createProject({
    'conf/base.yaml': {
      plugins: ['./topic.mjs'],
      connections: { default: { connector: 'jdbc', url: 'sqlite:out.db' } },
    },
    'topic.mjs': PLUGIN,
    ...files,
  });
  mkdirSync(project.path('topic'));
  const edit = (edited) =>
    project.write('job.yaml', { job: { name: 'follow', checkpoint_interval: '100ms', ...job }, stages: edited });
  edit(stages);
  return {
    ...project,
    edit,
    produce: (partition, rows) =>
      appendFileSync(project.path(`topic/${partition}`), rows.map((row) => `${JSON.stringify(row)}\n`).join('')),
    catchUp: (options) => project.submit(['--until-idle'], { here: !options?.env?.JDF_CRASH_AT, ...options }),
    query(sql) {
      const database = new DatabaseSync(project.path('out.db'), { timeout: 10_000 });
      try {
        return database
          .prepare(sql)
          .all()
          .map((row) => Object.values(row));
      } finally {
        database.close();
      }
    },
  };
}

export const numbered = (from, to) => Array.from({ length: to - from + 1 }, (_, index) => ({ n: from + index }));
