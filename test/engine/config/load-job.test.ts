import { readFileSync } from 'node:fs';
import { availableParallelism } from 'node:os';
import { describe, expect, it } from 'vitest';
import { Diagnostics } from '../../../engine/config/diagnostics.js';
import { loadProject } from '../../../engine/config/load-project.js';
import { createProject } from '../../support/project.js';
import { load, sourceWith } from './load.js';

const ORDER_DAILY = {
  'conf/base.yaml': `connections:
  default:   { connector: jdbc, url: "sqlite:data/shop.db" }
  warehouse: { connector: jdbc, url: "\${env:WAREHOUSE_URL}" }
`,
  'conf/jobs/order_daily.yaml': readFileSync(new URL('order_daily.yaml', import.meta.url), 'utf8'),
  'schemas/order.json': '{"type":"object","properties":{"id":{"type":"integer"}},"required":["id"]}',
};

describe('a job file', () => {
  it('loads order_daily as written', async () => {
    const { job, project, lines, stage } = await load(ORDER_DAILY, {
      job: 'conf/jobs/order_daily.yaml',
      params: { RUN_DATE: '2024-06-01' },
    });
    expect(lines()).toEqual([]);
    expect(job).toMatchObject({
      name: 'order_daily_agg',
      version: '1.3',
      project: { root: project.root, home: project.path('.jdf'), retentionMs: 30 * 864e5 },
      params: { RUN_DATE: '2024-06-01', since: '2024-05-31', until: '2024-06-01' },
      settings: { parallelism: 8, batchSize: 5000, memory: 2 ** 30, checkpointIntervalMs: 30_000, fuse: true },
    });
    expect(stage('read_orders').contract.names).toEqual(['id']);
    expect(stage('write_result')).toMatchObject({
      connection: { name: 'default', options: { url: 'sqlite:data/shop.db' } },
      inputs: [{ stage: 'agg', output: undefined }],
      retryClass: 'dedup',
      retry: { maxAttempts: 3, backoffMs: [500, 2000, 8000] },
      broken: false,
    });
  });

  it('works alone, named after its file, with the defaults', async () => {
    const { job, project, lines, stage } = await load(sourceWith('{}'), { job: 'deep/订单.v2.yaml' });
    expect(lines()).toEqual([]);
    expect(job.name).toBe('订单.v2');
    expect(job.project.root).toBe(project.path('deep'));
    expect(job.settings).toEqual({
      parallelism: availableParallelism(),
      batchSize: 5000,
      timezone: undefined,
      memory: 2 ** 30,
      timeoutMs: undefined,
      checkpointIntervalMs: 30_000,
      rejects: { warnRatio: 0.01, maxRatio: 0.05, maxRows: undefined, windowMs: 600_000, skipsChanges: false },
      fuse: true,
    });
    expect(stage('read')).toMatchObject({ retryClass: 'none', onError: 'fail', connection: undefined, broken: false });
  });

  it('takes params and stages under job, and keeps a version as written', async () => {
    const { job, lines } = await load(`job:
  version: 1.10
  params: { code: 00742, big: 9007199254740993, rate: 0.50, day: 2024-06-01, flag: no }
  stages: [{ id: 2024, type: source, connector: file }]`);
    expect(lines()).toEqual([]);
    expect(job.version).toBe('1.10');
    expect(job.params).toEqual({ code: '00742', big: '9007199254740993', rate: '0.50', day: '2024-06-01', flag: 'no' });
    expect(job.stages[0].id).toBe('2024');
  });

  it('lays the stage over the job over base.yaml, key by key', async () => {
    const { job, lines, stage } = await load(
      {
        'conf/base.yaml':
          'job: { batch_size: 10, memory: 2GiB, retry: { max_attempts: 9, backoff_ms: [1] }, rejects: { max_rows: 7 } }',
        'job.yaml': `job: { batch_size: "\${N}", retry: { backoff_ms: [2] }, rejects: { max_ratio: 0.5 }, fuse: false }
stages:
  - { id: a, type: source, connector: x }
  - { id: b, type: transform, operator: y, inputs: [a.bad], broadcast: { r: a }, retry: { max_attempts: 1 },
      timeout: 2s, queue: { max_bytes: 1MiB }, tables: ["o*"], on_error: reject, fuse: true }`,
      },
      { params: { N: '20' } },
    );
    expect(lines()).toEqual([]);
    expect(job.settings).toMatchObject({
      batchSize: 20,
      memory: 2 ** 31,
      rejects: { maxRows: 7, maxRatio: 0.5, warnRatio: 0.01 },
    });
    expect(stage('a')).toMatchObject({ retry: { maxAttempts: 9, backoffMs: [2] }, fuse: false });
    expect(stage('b')).toMatchObject({
      retry: { maxAttempts: 1, backoffMs: [2] },
      timeoutMs: 2000,
      queue: { maxBytes: 2 ** 20 },
      tables: ['o*'],
      onError: 'reject',
      fuse: true,
      inputs: [{ stage: 'a', output: 'bad' }],
      broadcast: { r: { stage: 'a' } },
    });
  });

  it('reports every mistake at once, and still gives the stages', async () => {
    const { job, lines } = await load(`name: x
job:
  batch_sise: 5
  fuse: no
  timezone: Asia/Shangai
  schedule: { cron: "* * * * *" }
stages:
  - { id: a, type: sorce, conector: file }
  - { id: a, type: source, connector: file }
  - { id: b.c, type: transform, operator: x, inputs: a, connector: file }
  - { id: d, type: sink, connector: file, inputs: [a], retry_class: sfe, connection: nope }`);
    expect(lines()).toEqual([
      'job.yaml:1:1: "name" is not a top-level key | indent it under "job:"',
      'job.yaml:3:3: unknown key "batch_sise" | did you mean "batch_size"?',
      'job.yaml:4:9: "fuse" must be true or false, not "no" | write false',
      'job.yaml:5:13: unknown time zone "Asia/Shangai" | did you mean "Asia/Shanghai"?',
      expect.stringMatching(/^job.yaml:6:3: unknown key "schedule" \| the keys here are name, /),
      'job.yaml:8:20: "type" must be "source", "transform" or "sink", not "sorce" | did you mean "source"?',
      'job.yaml:8:27: unknown key "conector" | did you mean "connector"?',
      'job.yaml:9:11: duplicate stage id "a" | "a" is on line 8; give each stage its own id',
      expect.stringContaining('job.yaml:10:11: "id" must be a name of up to 64 letters'),
      'job.yaml:10:54: "inputs" must be a list, not "a" | write [a]',
      expect.stringContaining(
        'job.yaml:10:57: a transform stage has no "connector" | it belongs to a source or a sink',
      ),
      'job.yaml:11:69: "retry_class" must be "safe", "dedup" or "none", not "sfe" | did you mean "safe"?',
      expect.stringContaining('job.yaml:11:86: unknown connection "nope"'),
    ]);
    expect(job.stages.map(({ id, type, broken }) => [id, type, broken])).toEqual([
      ['a', 'source', true],
      ['b.c', 'transform', true],
      ['d', 'sink', true],
    ]);
  });

  it.each(['..', '../x', 'a/b', 'a\\b', '.hidden', 'a.', 'a b', 'x'.repeat(81)])(
    'refuses the name %s',
    async (name) => {
      const { lines } = await load(sourceWith('{}', `job: { name: '${name}' }`));
      expect(lines()).toEqual([expect.stringContaining('job.yaml:1:14: "name" must be a name of')]);
    },
  );

  it('asks for a name where the file has an unusable one', async () => {
    const { lines } = await load(sourceWith('{}'), { job: 'job (1).yaml' });
    expect(lines()).toEqual([expect.stringContaining(`the file's name "job (1)" can't be the name of a job`)]);
  });

  it('names a missing file and its neighbour', async () => {
    const { job, lines } = await load({ 'orders.yaml': '' }, { job: 'order.yaml' });
    expect(job).toBeUndefined();
    expect(lines()).toEqual(['order.yaml:1:1: job file order.yaml does not exist | did you mean "orders.yaml"?']);
  });
});

describe('connections', () => {
  const base = (names) => ({
    connections: Object.fromEntries(names.map((name) => [name, { connector: 'file', url: name }])),
  });

  it.each([
    [['only'], 'only'],
    [['a', 'default'], 'default'],
  ])('of %j a stage gets %s', async (names, expected) => {
    const { stage } = await load({ 'conf/base.yaml': base(names), 'job.yaml': sourceWith('{}') });
    expect(stage('read').connection).toMatchObject({ name: expected, options: { url: expected } });
  });

  it('asks which of several is meant', async () => {
    const { lines, stage } = await load({ 'conf/base.yaml': base(['a', 'b']), 'job.yaml': sourceWith('{}') });
    expect(lines()).toEqual([
      'job.yaml:3:42: there are 2 file connections, and none is named "default" | add "connection:" with a or b',
    ]);
    expect(stage('read').broken).toBe(true);
  });

  it("lets the job's replace the project's", async () => {
    const job = sourceWith('{}', 'connections: { a: { connector: file, host: mine } }');
    const { stage } = await load({ 'conf/base.yaml': base(['a']), 'job.yaml': job });
    expect(stage('read').connection.options).toEqual({ host: 'mine' });
  });

  it('does not call them unknown when base.yaml is unreadable', async () => {
    const job = 'stages: [{ id: a, type: source, connector: jdbc, connection: db }]';
    const { lines } = await load({ 'conf/base.yaml': 'connections:\n\tdb: {}', 'job.yaml': job });
    expect(lines()).toEqual([expect.stringContaining('conf/base.yaml:2:1: this line is indented with a tab')]);
  });
});

describe('base.yaml', () => {
  it('is found from below, and reads secrets of a connection only when it is asked for', async () => {
    const project = createProject({
      'conf/base.yaml': `connections:
  db: { connector: jdbc, url: "\${env:DB}" }
plugins: [./a.ts]
notify:
  - { url: "\${env:HOOK}", format: slack, on: [failure, dlq_backlog], backlog: 5 }
  - { url: "\${env:ABSENT}" }
state: { url: "\${env:STATE}", retention: 7d }
job:`,
      'a/b/c': '',
    });
    const diagnostics = new Diagnostics();
    const env = { HOOK: 'https://hooks.example/T1', STATE: 'postgres://s/state', JDF_HOME: project.path('home') };
    const loaded = await loadProject(project.path('a/b'), { env }, diagnostics);
    expect(loaded.project).toMatchObject({
      root: project.root,
      home: project.path('home'),
      plugins: [{ specifier: './a.ts' }],
      stateUrl: env.STATE,
      retentionMs: 7 * 864e5,
      notify: [{ url: env.HOOK, format: 'slack', on: ['failure', 'dlq_backlog'], backlog: 5 }],
    });
    expect(diagnostics.problems).toMatchObject([
      { severity: 'warning', line: 6, message: 'environment variable ABSENT is not set' },
    ]);
    expect(loaded.connectionNames).toEqual(['db']);
    expect(loaded.connection('db').options).toBeUndefined();
    expect(diagnostics.errorCount).toBe(1);
  });

  it('has its mistakes reported in its own file', async () => {
    const { lines } = await load({
      'conf/base.yaml':
        'job: { name: x, batch_size: 0 }\nconections: {}\nnotify: [{ url: "https://a.example/x", on: [failed] }]',
      'job.yaml': sourceWith('{}'),
    });
    expect(lines().map((line) => line.split(' | ')[0])).toEqual([
      'conf/base.yaml:1:8: unknown key "name"',
      'conf/base.yaml:1:29: "batch_size" must be at least 1, not 0',
      'conf/base.yaml:2:1: unknown key "conections"',
      'conf/base.yaml:3:45: "on[0]" must be "failure", "success", "rejects", "schema_change", "dlq_backlog", "broken_job" or "collection_failure", not "failed"',
    ]);
  });
});

describe('contracts', () => {
  const withSchema = (schema, more = '') =>
    `stages:\n  - id: a\n    type: source\n    connector: file\n    schema: ${schema}\n    ${more}`;

  it('keeps the order of columns, text as written, and every digit', async () => {
    const { lines, stage } = await load({
      'job.yaml': withSchema('c.yaml', 'on_extra_columns: fail'),
      'c.yaml': `columns:
  b: { type: string, default: 1.10, enum: [1.10, 007, true], from: 2024 }
  2: { type: int64, default: 9007199254740993 }
  __proto__: { type: json, properties: { b: { type: string }, 1: { type: string } } }
  1: int`,
    });
    expect(lines()).toEqual([]);
    const { columns, traits } = structuredClone(stage('a').contract.toJSON());
    expect(columns.map(({ name }) => name)).toEqual(['b', '2', '__proto__', '1']);
    expect(columns[0]).toMatchObject({ default: '1.10', from: '2024', constraints: { enum: ['1.10', '007', 'true'] } });
    expect(String(columns[1].default)).toBe('9007199254740993');
    expect(traits.onExtraColumns).toBe('fail');
  });

  it("points into the contract's own file, which may be JSON indented with tabs", async () => {
    const { lines } = await load({
      'job.yaml': withSchema('c.json'),
      'c.json': '{\n\t"columns": {\n\t\t"id": "integr"\n\t}\n}',
    });
    expect(lines()).toEqual([expect.stringMatching(/^c.json:3:9: .*integr/)]);
  });

  it('reports a missing file at the key that names it', async () => {
    const { lines, stage } = await load(withSchema('c.json'));
    expect(lines()).toEqual(['job.yaml:5:13: contract c.json does not exist | paths are relative to the project root']);
    expect(stage('a').broken).toBe(true);
  });

  it('says to quote decimal(12,2) in braces, and nothing else', async () => {
    const { lines, stage } = await load(withSchema('{ columns: { n: decimal(12,2), m: int } }'));
    expect(lines()).toEqual([
      'job.yaml:5:29: inside { } or [ ], YAML splits decimal(12,2) at the comma | quote it: "decimal(12,2)"',
    ]);
    expect(stage('a').contract.columns).toMatchObject([{ precision: 12, scale: 2 }, { name: 'm' }]);
  });
});
