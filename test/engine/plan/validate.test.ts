import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { validateJob } from '../../../dist/index.js';
import { createJob, stage } from '../../support/in-process.js';
import { createProject, REPOSITORY } from '../../support/project.js';

const { builtin } = stage;
const filter = (id, inputs) => builtin(id, 'filter', inputs, { where: 'n > 0' });
const table = (from, options, more) => stage.sink('jdbc', from, { options: { table: 't', ...options }, ...more });

/** Each problem of a severity, as `message | hint`. */
async function problemsOf(stages, severity = 'error') {
  const project = createJob({ stages, base: { connections: { default: { connector: 'jdbc', url: 'sqlite:db' } } } });
  const { problems } = await validateJob(project.path('job.yaml'), { env: {} });
  expect(project.list(), 'validation is offline').toEqual(['conf/base.yaml', 'job.yaml']);
  return problems.filter((problem) => problem.severity === severity).map(({ message, hint }) => `${message} | ${hint}`);
}

const matching = (...patterns) => patterns.map((pattern) => expect.stringMatching(pattern));

test('order_daily without its stat_date line is refused offline, at primary_key, by validate and submit', async () => {
  const copied = ['conf/base.yaml', 'operators/clean.ts', 'schemas/order.json', 'conf/jobs/order_daily.yaml'];
  const project = createProject(Object.fromEntries(copied.map((name) => [name, readFileSync(join(REPOSITORY, name))])));
  const lines = project
    .read(copied[3])
    .split('\n')
    .filter((line) => !line.includes('stat_date:'));
  project.write(copied[3], lines.join('\n'));
  const at = lines.findIndex((line) => line.includes('primary_key'));

  for (const command of ['validate', 'submit']) {
    const { code, stderr } = await project.jdf([command, copied[3], '--param', 'RUN_DATE=2024-06-01']);
    expect(code).toBe(78);
    expect(stderr).toContain(
      `${copied[3]}:${at + 1}:30: primary key "stat_date" is not a column of stage "agg" (user_id, total_amount, order_count)\n`,
    );
    expect(stderr).toContain(lines[at].trim());
    expect(stderr).not.toMatch(/^\s+at /m);
  }
  expect(project.list()).toEqual(copied.toSorted());
});

describe('the graph', () => {
  test.for([
    [
      'a cycle, with its path',
      [filter('a', ['read', 'c']), filter('b', ['a']), filter('c', ['b']), stage.writeFile('c')],
      /cycle: a → b → c → a \|/,
    ],
    ['a stage that reads itself', [filter('a', ['read', 'a']), stage.writeFile('a')], /cycle: a → a \|/],
    [
      'a cycle through a broadcast',
      [{ ...filter('a', ['read']), broadcast: { x: 'b' } }, filter('b', ['a']), stage.writeFile('b')],
      /cycle: a → b → a \|/,
    ],
    ['a misspelt input, once', [stage.writeFile('raed')], /unknown input "raed" \| did you mean "read"/],
    ['an unread stage', [filter('a', ['read']), stage.writeFile('read')], /no stage reads "a"/],
    [
      'a sink as an input',
      [stage.writeFile('read'), stage.writeFile('write', 'b.csv', { id: 'again' })],
      /"write" is a sink/,
    ],
    ['an unknown side output', [filter('a', ['read']), stage.writeFile('a.rest')], /"a" has no side output "rest"/],
    [
      'an unread route',
      [builtin('a', 'route', ['read'], { routes: { big: 'n > 9' } }), stage.writeFile('a')],
      /no stage reads "a\.big"/,
    ],
    [
      'a union that disagrees',
      [
        builtin('a', 'derive', ['read'], { columns: { n: "'x'" } }),
        stage.writeFile('', 'out.csv', { inputs: ['read', 'a'] }),
      ],
      /column "n" is int in "read" and string in "a"/,
    ],
    [
      'two sinks that replace one file',
      [stage.writeFile('read'), stage.writeFile('read', './out.csv', { id: 'again' })],
      /"write" and "again" both write/,
    ],
    [
      'two replaced targets whose names differ only in case',
      [stage.writeFile('read'), stage.writeFile('read', 'OUT.csv', { id: 'again' })],
      /both write OUT.csv where names ignore case/,
    ],
    [
      'a column that was renamed two stages up',
      [
        builtin('a', 'select', ['read'], { rename: { n: 'm' } }),
        builtin('b', 'derive', ['a'], { columns: { o: 'm + 1' } }),
        filter('c', ['b']),
        stage.writeFile('c'),
      ],
      /"n" .*stage "b" \(m, o\)/,
    ],
    [
      "a type that a sink's contract doesn't take",
      [stage.writeFile('read', 'out.csv', { schema: { columns: { n: 'date' } } })],
      /"n" is declared as date, but stage "read" gives int/,
    ],
  ])('reports %s', async ([, stages, pattern]) => {
    expect(await problemsOf([stage.readFile(), ...stages])).toEqual(matching(pattern));
  });

  test('reports faults of every kind at once', async () => {
    const found = await problemsOf([
      stage.readFile('in.csv', { retri_class: 'safe' }),
      builtin('a', 'filter', ['read'], { where: 'm > 0' }),
      builtin('b', 'filtre', ['read'], {}),
      stage.writeFile('', 'out.csv', { inputs: ['a', 'nowhere'], options: { path: 'out.csv', mode: 'upsert' } }),
    ]);
    expect(found).toHaveLength(6);
    expect(found).toEqual(
      expect.arrayContaining(
        matching(/"retri_class".*"retry_class"/, /"m"/, /filtre.*filter/, /reads "b"/, /"nowhere"/, /upsert/),
      ),
    );
  });
});

test.for([
  ['*.csv', { path: './all.csv' }, 1],
  ['./data/**/*.csv', { path: 'data/out', max_file_size: '1MiB' }, 1],
  ['*.csv', { path: 'out/all.csv' }, 0],
  ['all.csv', { path: 'all.csv' }, 0],
])('a source of %s beside a sink %j has %i problems', async ([glob, options, count]) => {
  const found = await problemsOf([stage.readFile(glob), stage.writeFile('read', '', { options })]);
  expect(found).toEqual(matching(...Array(count).fill(/would take in what "write" writes/)));
});

describe('retry classes', () => {
  const as = (retryClass) => ({ retry_class: retryClass });
  const appendFile = (more) => stage.writeFile('read', '', { options: { path: 'out.csv', mode: 'append' }, ...more });

  test.for([
    ['safe for an append to a table', table('read', {}, as('safe')), /would double them \| use retry_class: dedup/],
    ['safe for an append to a file', appendFile(as('safe')), /would double them \| use retry_class: dedup/],
    ['dedup for the console', stage.sink('console', 'read', as('dedup')), /taken back \| use retry_class: none/],
  ])('refuses %s, and says what would do', async ([, sink, pattern]) => {
    expect(await problemsOf([stage.readFile(), sink])).toEqual(matching(pattern));
  });

  test('refuses safe for standard input', async () => {
    const source = stage.readFile('-', { options: { path: '-', format: 'csv' }, ...as('safe') });
    expect(await problemsOf([source, stage.writeFile('read')])).toEqual(matching(/can't be read twice/));
  });

  test('takes dedup for an append, and safe for an upsert or a replace', async () => {
    const sinks = [
      table('read', {}, { ...as('dedup'), id: 'a' }),
      table('read', { table: 'u', primary_key: ['n'] }, { ...as('safe'), id: 'b' }),
      stage.writeFile('read', 'out.csv', as('safe')),
    ];
    expect(await problemsOf([stage.readFile('in.csv', as('safe')), ...sinks])).toEqual([]);
  });
});

describe('an incremental source', () => {
  const source = stage.source('jdbc', {
    schema: { columns: { n: 'int' } },
    options: { table: 'numbers', incremental: { cursor: 'n' } },
  });
  const total = builtin('mid', 'group_agg', ['read'], { keys: ['n'], aggs: { rows: 'count(1)' } });
  const rows = filter('mid', ['read']);

  test.for([
    ['a replaced table', rows, table('mid', { mode: 'replace' })],
    ['a replaced file', rows, stage.writeFile('mid')],
    ['delete_insert', rows, table('mid', { mode: 'delete_insert', where: 'n > 0' })],
    ['an upserted aggregate', total, table('mid', { primary_key: ['n'] })],
    ['the history of an aggregate', total, table('mid', { mode: 'scd2', primary_key: ['n'] })],
  ])('is refused above %s, unless the sink says allow_partial', async ([, middle, sink]) => {
    expect(await problemsOf([source, middle, sink])).toEqual(
      matching(/"read" reads only new rows.*read the whole input/),
    );
    const allowing = { ...sink, options: { ...sink.options, allow_partial: true } };
    expect(await problemsOf([source, middle, allowing])).toEqual([]);
  });

  test.for([{}, { allow_partial: true }])('is always refused above delete detection: %j', async (more) => {
    const sink = table('mid', { primary_key: ['n'], detect_deletes: true, ...more });
    expect(await problemsOf([source, rows, sink])).toEqual(matching(/only new rows.*without detecting deletes/));
  });

  test('may upsert its rows, and append an aggregate', async () => {
    expect(await problemsOf([source, rows, table('mid', { primary_key: ['n'] })])).toEqual([]);
    expect(await problemsOf([source, total, table('mid', {})])).toEqual([]);
  });
});

test('validation says what it could not check offline', async () => {
  const stages = [stage.readFile('in.csv', { schema: undefined }), filter('a', ['read']), stage.writeFile('a')];
  expect(await problemsOf(stages)).toEqual([]);
  expect((await problemsOf(stages, 'unchecked')).join()).toMatch(/"read".*--connect/);
});
