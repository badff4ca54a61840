// The source, the targets and the project of one schedule, and a model of the rows that a target should hold.
import { cpSync, existsSync, rmSync, utimesSync } from 'node:fs';
import { onTestFinished } from 'vitest';
import { runJob } from '../../../dist/index.js';
import { createProject } from '../../support/project.js';

const COLUMNS = 'id int primary key, rev bigint not null, note varchar(20), amount decimal(10,2) not null';
const FILE_SCHEMA = { columns: { id: 'int', rev: 'int64', note: 'string?', amount: 'decimal(10,2)' } };

/** What each kind of job reads and writes, and which writes at its source it can follow. */
export const KINDS = {
  replace: { read: { table: 'items' }, write: { mode: 'replace' }, writes: ['insert', 'update', 'delete'] },
  snapshot: { read: { table: 'items' }, write: { detect_deletes: true }, writes: ['insert', 'update', 'delete'] },
  upsert: { read: { table: 'items', incremental: { cursor: 'rev' } }, write: {}, writes: ['insert', 'update'] },
  append: { read: { table: 'items', incremental: { cursor: 'id' } }, write: { mode: 'append' }, writes: ['insert'] },
  capture: { read: { tables: ['items'] }, write: {}, writes: ['insert', 'update', 'delete'] },
  files: { file: { path: 'in/*.csv', incremental: true }, write: { mode: 'append' }, writes: ['insert'] },
  inbox: { file: { path: 'in/*.csv', after: 'archive' }, write: { mode: 'append' }, writes: ['insert'] },
  export: { file: { path: 'in/all.csv' }, write: { mode: 'replace' }, writes: ['insert', 'update', 'delete'] },
};

const EVOLVE = { table: '{table}', mode: 'mirror', on_schema_change: 'evolve' };
const WRITES = ['insert', 'update', 'delete'];

/** These also meet changes of their columns. */
export const MIRRORS = {
  mirror: { read: { tables: ['items'], incremental: { cursor: 'rev' } }, write: EVOLVE, writes: WRITES },
  capture: { read: { tables: ['items'] }, write: EVOLVE, writes: WRITES },
};

const literal = (value) => (value === null ? 'null' : `'${value}'`);
const lineOf = (row) => Object.values(row).join(',');

export class World {
  /** By id. Values are text, or null. */
  rows = new Map();
  columns = ['id', 'rev', 'note', 'amount'];
  counters = { id: 0, rev: 0, file: 0 };
  /** What has happened, for the message of a failure. */
  story = [];
  target = 0;
  #targets = [];

  constructor(server, kind, seed, kinds) {
    Object.assign(this, { server, kind, seed, ...kinds[kind] });
    this.project = createProject();
  }

  async open() {
    const { server, kind, project } = this;
    const slot = kind === 'capture' && server.connector === 'postgres_cdc' ? `days_${this.seed}` : undefined;
    if (this.read) {
      this.source = await this.#database();
      await this.source.run(`create table items (${COLUMNS})`);
    }
    if (slot) onTestFinished(() => this.command(['state', 'release', 'job.yaml']));
    const source = this.file
      ? { connector: 'file', schema: FILE_SCHEMA, options: this.file }
      : {
          connector: kind === 'capture' ? server.connector : 'jdbc',
          connection: 'source',
          options: { ...this.read, slot },
        };
    const options = { table: 'items', on_schema_change: 'add_columns', ...this.write };
    project.write('job.yaml', {
      job: { name: 'days', parallelism: 1 },
      connections: {
        ...(this.read && { source: { connector: 'jdbc', url: this.source.url } }),
        target: { connector: 'jdbc', url: '${env:TARGET_URL}' },
      },
      stages: [
        { id: 'read', type: 'source', ...source },
        { id: 'write', type: 'sink', connector: 'jdbc', connection: 'target', inputs: ['read'], options },
      ],
    });
    await this.useTarget(0);
    return this;
  }

  async #database() {
    const { url } = await this.server.fixture.open();
    return { url, run: await this.server.connect(url) };
  }

  async useTarget(index) {
    this.target = index;
    this.into = this.#targets[index] ??= await this.#database();
    this.env = { TARGET_URL: this.into.url };
  }

  newRow(random) {
    const row = { id: ++this.counters.id, rev: 0, note: null, amount: 0 };
    return this.changed(row, random);
  }

  changed(row, { int, chance }) {
    const fresh = { rev: ++this.counters.rev, note: chance(0.2) ? null : `n${int(0, 999)}`, amount: int(1, 9999) / 4 };
    const extras = this.columns.slice(4).map((name) => [name, int(0, 9)]);
    return { ...row, ...fresh, ...Object.fromEntries(extras) };
  }

  insertSql = (row) => `insert into items (${Object.keys(row)}) values (${Object.values(row).map(literal)})`;

  /** Changes the source and the model alike. */
  async apply(what, random) {
    const old = this.rows.size > 1 && what !== 'insert' ? random.pick([...this.rows.values()]) : undefined;
    if (old && what === 'delete') {
      this.rows.delete(old.id);
      return this.source?.run(`delete from items where id = ${old.id}`);
    }
    const row = old ? this.changed(old, random) : this.newRow(random);
    this.rows.set(row.id, row);
    (this.undelivered ??= []).push(row);
    const set = Object.entries(row).map(([name, value]) => `${name} = ${literal(value)}`);
    return this.source?.run(old ? `update items set ${set} where id = ${row.id}` : this.insertSql(row));
  }

  /** Writes the day's file, or with `damage` a bad one in its place, which `redeliver` corrects. */
  deliver(damage) {
    const name = this.kind === 'export' ? 'in/all.csv' : `in/${String(++this.counters.file).padStart(3, '0')}.csv`;
    const rows = this.kind === 'export' ? [...this.rows.values()] : this.undelivered.splice(0);
    const put = (text) => {
      this.project.write(name, text);
      // Dated back, so that a consuming source needn't wait for it to settle.
      const time = Date.now() / 1000 - 60;
      utimesSync(this.project.path(name), time, time);
    };
    const good = `${[this.columns, ...rows.map(lineOf)].join('\n')}\n`;
    const bad = { empty: '', garbled: `${this.columns}\n${'x,y,z,w\n'.repeat(40)}` }[damage];
    put(bad ?? good);
    if (bad !== undefined) this.redeliver = () => ((this.redeliver = undefined), put(good));
  }

  /** The model, as `held` gives a table. */
  get expected() {
    return [...this.rows.values()]
      .map((row) => this.columns.map((name) => String(row[name] ?? null)).join())
      .toSorted();
  }

  /** The target's rows, by the server's own driver. A missing table has none. */
  async held(columns = this.columns) {
    const where = `table_name = 'items' and table_schema = ${this.server.schema}`;
    const present = (await this.into.run(`select column_name from information_schema.columns where ${where}`)).flat();
    if (present.length === 0) return [];
    const rows = await this.into.run(
      `select ${columns.map((name) => (present.includes(name) ? name : 'null'))} from items`,
    );
    return rows
      .map((row) => row.map((value, at) => (columns[at] === 'amount' ? Number(value) : String(value))).join())
      .toSorted();
  }

  submit(options = {}) {
    return runJob(this.project.path('job.yaml'), { env: this.env, untilIdle: true, ...options });
  }

  async submitAndKill(step) {
    const env = { ...this.env, JDF_CRASH_AT: step };
    const { result, signal } = await this.project.submit(['--until-idle'], { env });
    return signal ? { exitCode: signal } : { exitCode: result.exit_code, error: result.error };
  }

  command(args) {
    return this.project.jdfHere(args, { env: this.env });
  }

  /** Replaces one folder of the project with a copy of another, or with nothing. */
  copyFolder(from, to) {
    rmSync(this.project.path(to), { recursive: true, force: true });
    if (from && existsSync(this.project.path(from)))
      cpSync(this.project.path(from), this.project.path(to), { recursive: true });
  }
}
