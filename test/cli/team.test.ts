// A project of many jobs: their order, their hooks and its notifications.
import { createHmac } from 'node:crypto';
import { existsSync, rmSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import { copying } from '../support/copying.ts';
import { expectCrashesToChangeNothing } from '../support/crash-matrix.ts';
import { startHttp } from '../support/http-server.ts';
import { query } from '../support/in-process.ts';
import { createProject } from '../support/project.ts';

const DB = { 'conf/base.yaml': { connections: { db: { connector: 'jdbc', url: 'sqlite:a.db' } } } };
const node = (code, ...args) => ({ run: [process.execPath, '-e', code, ...args] });
const logging = (...words) => node('fs.appendFileSync("log", process.argv.slice(1).join("|") + "\\n")', ...words);
const statuses = ({ stdout }) =>
  Object.fromEntries(
    stdout
      .trim()
      .split('\n')
      .map((line) => JSON.parse(line))
      .map(({ job, status }) => [job, status]),
  );

describe('needs', () => {
  const chain = (day = '') =>
    createProject({
      'conf/base.yaml': {},
      [`in${day}.csv`]: 'a\n1\n',
      'conf/jobs/a_report.yaml': copying(`raw${day && '${DAY}'}.csv`, 'report.csv', { needs: ['raw', 'users'] }),
      'conf/jobs/raw.yaml': copying(`in${day && '${DAY}'}.csv`, `raw${day && '${DAY}'}.csv`),
      'conf/jobs/users.yaml': copying(`users${day && '${DAY}'}.csv`, 'all-users.csv'),
      'conf/jobs/raw.test.yaml': { tests: [] },
      'conf/jobs/tidy.yaml': {
        stages: [{ id: 'keep', type: 'transform', operator: 'builtin.select', inputs: ['input'] }],
      },
    });

  test.each(['', '2024-06-01'])(
    'a failure skips what needs it, and the next submit does only what is left (%s)',
    async (day) => {
      const project = chain(day);
      const submit = () =>
        project.jdfHere(['submit', 'conf/jobs', '--json', ...(day ? ['--param', `DAY=${day}`] : [])]);
      const first = await submit();
      expect([first.code > 0, statuses(first)]).toEqual([
        true,
        { raw: 'succeeded', users: 'failed', a_report: 'skipped' },
      ]);
      project.write(`users${day}.csv`, 'a\n2\n');
      const second = await submit();
      expect([second.code, statuses(second)]).toEqual([
        0,
        { raw: 'skipped', users: 'succeeded', a_report: 'succeeded' },
      ]);
      expect(project.read('report.csv')).toBe('a\n1\n');
      expect(Object.values(statuses(await submit()))).toContain('failed');
    },
  );

  test('the next submit loads a job again whose input has changed, however soon it comes', async () => {
    const project = chain();
    await project.jdfHere(['submit', 'conf/jobs']);
    for (const file of ['in.csv', 'users.csv']) project.write(file, 'a\n2\n');
    expect((await project.jdfHere(['submit', 'conf/jobs'])).code).toBe(0);
    expect(project.read('report.csv')).toBe('a\n1\n2\n');
  });

  test('a pipeline in conf/jobs is no job for the catalog either', async () => {
    const { stdout } = await chain().jdfHere(['catalog', 'lineage', '--json']);
    expect(JSON.parse(stdout).jobs.map(({ name }) => name)).toEqual(['a_report', 'raw', 'users']);
  });

  test('a job that is submitted alone is refused where its need has failed', async () => {
    const project = chain();
    project.write('users.csv', 'a\n1,2\n');
    await project.jdfHere(['submit', 'conf/jobs']);
    expect(await project.jdfHere(['submit', 'conf/jobs/a_report.yaml'])).toMatchObject({
      code: 75,
      stderr: expect.stringContaining('needs users'),
    });
    expect(existsSync(project.path('report.csv'))).toBe(false);
  });

  test('trigger.after orders one submit too, and independent jobs run side by side', async () => {
    const waiting = (own, other) => ({
      hooks: {
        before: [
          node(`fs.writeFileSync("${own}", ""); setInterval(() => fs.existsSync("${other}") && process.exit(), 10)`),
        ],
      },
      timeout: '20s',
    });
    const project = createProject({
      'in.csv': 'a\n1\n',
      'conf/base.yaml': {},
      'jobs/a.yaml': copying('in.csv', 'a.csv', waiting('a', 'b')),
      'jobs/b.yaml': copying('in.csv', 'b.csv', waiting('b', 'a')),
      'late.yaml': copying('in.csv', 'late.csv', { trigger: { after: 'early' } }),
      'early.yaml': copying('absent.csv', 'early.csv'),
    });
    expect((await project.jdf(['submit', 'jobs'])).code).toBe(0);
    expect(statuses(await project.jdfHere(['submit', 'late.yaml', 'early.yaml', '--json']))).toEqual({
      early: 'failed',
      late: 'skipped',
    });
  });

  test('a backfill follows the graph for each date, and goes on where it failed', async () => {
    const project = chain('2024-06-01');
    project.write('in2024-06-02.csv', 'a\n2\n');
    project.write('users2024-06-01.csv', 'a\n3\n');
    const backfill = () => project.jdfHere(['backfill', 'conf/jobs', '--param-range', 'DAY=2024-06-01..2024-06-02']);
    expect([(await backfill()).code > 0, project.read('report.csv')]).toEqual([true, 'a\n1\n']);
    project.write('users2024-06-02.csv', 'a\n4\n');
    expect([(await backfill()).code, project.read('report.csv')]).toEqual([0, 'a\n1\n2\n']);
  });

  test('plan draws the graph, and validate needs no secret and no parameter', async () => {
    const project = chain('2024-06-01');
    expect((await project.jdfHere(['plan', 'conf/jobs'])).stdout).toMatch(/2 +a_report +raw, users/);
    expect((await project.jdfHere(['plan', 'conf/jobs', '--mermaid'])).stdout).toContain('j0 --> j2');
    project.write('conf/base.yaml', {
      connections: { db: { connector: 'jdbc', url: '${secret:db}' } },
      state: { url: '${env:STATE}' },
      notify: [{ url: '${env:HOOK}' }],
    });
    project.write(
      'conf/jobs/load.yaml',
      copying('in.csv', { table: 't' }, { trigger: { webhook: { token: '${env:TOKEN}' } } }),
    );
    project.write(
      'conf/jobs/users.yaml',
      copying('in.csv', { table: 'u', post_sql: 'insert into loads values (:DAY)' }),
    );
    expect(await project.jdfHere(['validate'])).toEqual({ code: 0, stdout: '4 of 4 jobs valid\n', stderr: '' });
    project.write('conf/jobs/load.yaml', copying('in.csv', { table: 't', mod: 'x' }, { needs: ['user'] }));
    const { code, stderr, stdout } = await project.jdfHere(['validate']);
    expect([code, stdout]).toEqual([78, 'conf/jobs/load.yaml has 2 problems\n3 of 4 jobs valid\n']);
    expect(stderr).toMatch(/unknown option "mod".*named "user"/s);
    project.write('conf/jobs/raw.yaml', copying('in.csv', 'raw.csv', { needs: ['a_report'] }));
    expect((await project.jdfHere(['submit', 'conf/jobs'])).stderr).toContain('a_report needs raw needs a_report');
  });
});

describe('hooks', () => {
  const TEXT = "a b; $(touch x) '";

  test('after a failed hook, the next submit runs only the hooks that are left', async () => {
    const hooks = {
      before: [{ sql: 'create table if not exists audit (note text)' }, logging('before', '${NOTE}')],
      after: [
        { sql: 'insert into audit values (:NOTE)', connection: 'db' },
        node('fs.readFileSync("ready")'),
        logging('after'),
      ],
      on_failure: [logging('failure')],
    };
    const project = createProject({
      ...DB,
      'in.csv': 'a\n1\n',
      'job.yaml': copying('in.csv', { table: 't' }, { hooks }),
    });
    const submit = () => project.submit(['--param', `NOTE=${TEXT}`], { here: true });
    expect(await submit()).toMatchObject({
      code: 1,
      result: { status: 'failed', error: { message: expect.stringContaining('after hook 2') } },
    });
    project.write('ready', '');
    expect((await submit()).code).toBe(0);
    expect(project.read('log')).toBe(`before|${TEXT}\nfailure\nafter\n`);
    expect(query(project.path('a.db'), 'select note, (select count(*) from t) as n from audit')).toEqual([
      { note: TEXT, n: 1 },
    ]);
  });

  describe('the submit after a failed hook leaves the target right', () => {
    const after = [logging('first'), node('fs.readFileSync("ready")')];
    const fromTable = { connector: 'jdbc', options: { query: 'select a from s' } };
    const change = (project) => project.write('in.csv', 'a\nnew\n');
    const sql = (text) => (project) => query(project.path('a.db'), text);
    const CASES = {
      'an unchanged file is not read': { runs: 1, rows: ['old'] },
      'a changed file is loaded': { between: change, rows: ['new'] },
      'a new file is loaded': {
        source: { options: { path: 'in*.csv' } },
        between: (project) => project.write('in2.csv', 'a\nnew\n'),
        rows: ['old', 'new'],
      },
      'a dropped target is loaded': { between: sql('drop table t'), rows: ['old'] },
      'a query is read again': { source: fromTable, between: sql("update s set a = 'new'"), rows: ['new'] },
      'a query is read once for its parameters': {
        args: ['--param', 'DAY=x'],
        source: fromTable,
        runs: 1,
        rows: ['old'],
      },
      'a changed file is loaded for the same parameters': {
        args: ['--param', 'DAY=x'],
        between: change,
        rows: ['new'],
      },
      'the same rows are not appended twice': { source: fromTable, mode: 'append', rows: ['old'] },
      'a before hook may fetch the input': {
        before: [node('fs.existsSync("ready") && fs.writeFileSync("in.csv", "a\\nnew\\n")')],
        rows: ['new'],
      },
      'rows that a before hook has removed are missed': {
        before: [{ sql: 'create table if not exists t (a text)' }, { sql: "delete from t where a = 'old'" }],
        between: sql("insert into t values ('other')"),
        mode: 'append',
        code: 78,
        rows: ['other'],
      },
      'a changed file for appended parameters is refused': {
        args: ['--param', 'DAY=x'],
        mode: 'append',
        between: change,
        code: 78,
        rows: ['old'],
      },
      'an emptied inbox is no failure': {
        source: { options: { path: 'in*.csv', after: 'delete', min_age: '0s' } },
        mode: 'append',
        runs: 1,
        rows: ['old'],
      },
    };

    test.each(Object.keys(CASES))('%s', async (name) => {
      const { source, mode = 'replace', before, between, args = [], code = 0, runs = 2, rows } = CASES[name];
      const job = copying('in.csv', { table: 't', mode }, { hooks: { before, after } });
      Object.assign(job.stages[0], source);
      const project = createProject({ ...DB, 'in.csv': 'a\nold\n', 'job.yaml': job });
      sql("create table s as select 'old' as a")(project);
      const first = await project.submit(args, { here: true });
      expect(first.result.error.message, first.stderr).toContain('after hook 2');
      between?.(project);
      project.write('ready', '');
      const second = await project.submit(args, { here: true });
      expect([second.code, sql('select a from t')(project).map(({ a }) => a)], second.stderr).toEqual([code, rows]);
      // Every hook follows a new load, and only those that are left follow none.
      if (code === 0) expect(project.read('log')).toBe('first\n'.repeat(runs));
    });
  });

  test("a failed hook's last words are in the error, without any credential of the environment", async () => {
    const words =
      'console.error("no login", process.env.OTHER_TOKEN, process.env.OTHER_URL.split(/[:@]/)[2]); process.exit(3)';
    const project = createProject({
      '.env': 'OTHER_TOKEN=tok_Zx81kQ99pLmA7731\nOTHER_URL=postgres://app:pw-Hq72xLm@db/shop\n',
      'in.csv': 'a\n1\n',
      'job.yaml': copying('in.csv', 'out.csv', { hooks: { after: [node(words)] } }),
    });
    const { result, stdout, stderr } = await project.submit();
    expect(result.error.message).toMatch(/code 3: no login \$\{env:OTHER_TOKEN\} \*\*\*$/);
    expect(stdout + stderr).not.toMatch(/Zx81kQ|Hq72xLm/);
  });

  test('a failed before hook loads nothing, and a preview or a drill runs no hook', async () => {
    const hooks = { before: [logging('before'), { run: ['no such program'] }] };
    const project = createProject({ 'in.csv': 'a\n1\n', 'job.yaml': copying('in.csv', 'out.csv', { hooks }) });
    expect([(await project.submit([], { here: true })).code, existsSync(project.path('out.csv'))]).toEqual([78, false]);
    rmSync(project.path('log'));
    for (const command of ['preview', 'drill', 'validate'])
      expect((await project.jdf([command, 'job.yaml'])).code).toBe(0);
    expect(existsSync(project.path('log'))).toBe(false);
  });

  test('pre_sql and post_sql take effect once, whenever the job is killed, and never without the rows', async () => {
    const pre_sql = ['create table if not exists audit (n)', 'insert into audit select count(*) from t'];
    const loading = (post_sql) =>
      createProject({ ...DB, 'in.csv': 'a\n1\n2\n', 'job.yaml': copying('in.csv', { table: 't', pre_sql, post_sql }) });
    function setUp() {
      const project = loading('insert into audit select count(*) from t;');
      return { project, readTarget: () => query(project.path('a.db'), 'select n from audit') };
    }
    expect((await expectCrashesToChangeNothing(setUp, ['decided', 'sink-published'])).target).toEqual([
      { n: 0 },
      { n: 2 },
    ]);
    const failing = loading('select nope');
    expect((await failing.submit([], { here: true })).code).not.toBe(0);
    expect(query(failing.path('a.db'), "select name from sqlite_master where name in ('t', 'audit')")).toEqual([]);
    for (const text of ['/* done */ COMMIT', 'select 1; select 2', 'select :NOPE'])
      expect((await loading(text).jdfHere(['validate', 'job.yaml'])).code, text).toBe(78);
  });
});

describe('the robots of chat services', () => {
  const SECRET = 'SEC-robot-s3cret';
  const hmac = (key, text) => createHmac('sha256', key).update(text).digest('base64');
  const isFresh = (milliseconds) => Math.abs(Date.now() - milliseconds) < 3_600_000;
  const ROBOTS = {
    dingtalk({ msgtype, text }, given) {
      const isSigned =
        given.get('sign') === hmac(SECRET, `${given.get('timestamp')}\n${SECRET}`) && isFresh(given.get('timestamp'));
      return [
        { errcode: isSigned && msgtype === 'text' && given.get('token') === 'k' ? 0 : 310_000, errmsg: 'ok' },
        text.content,
      ];
    },
    feishu({ timestamp, sign, msg_type, content }) {
      const isSigned = sign === hmac(`${timestamp}\n${SECRET}`, '') && isFresh(1000 * timestamp);
      return [{ code: isSigned && msg_type === 'text' ? 0 : 19_021, data: {}, msg: 'success' }, content.text];
    },
    wecom: ({ text }, given) => [
      { errcode: given.get('token') === 'k' && Buffer.byteLength(text.content) <= 2048 ? 0 : 93_000, errmsg: 'ok' },
      text.content,
    ],
  };

  test.each(Object.keys(ROBOTS))('%s takes a success, and its refusal inside a 200 is a warning', async (format) => {
    const taken = [];
    const robot = await startHttp(({ text, url }) => {
      const [reply, content] = ROBOTS[format](JSON.parse(text), new URL(url, 'http://robot').searchParams);
      if (!reply.errcode && !reply.code) taken.push(content);
      return reply;
    });
    const entry = (token, secret) => ({
      url: `${robot.url}/send?token=${token}`,
      format,
      on: ['success'],
      ...(format !== 'wecom' && { secret }),
    });
    const project = createProject({
      'conf/base.yaml': { notify: [entry('k', SECRET), entry('wrong', 'SEC-another-one')] },
      'in.csv': 'a\n1\n',
      'job.yaml': copying('in.csv', 'out.csv', {}, { params: { NOTE: null } }),
    });
    const { code, stderr } = await project.submit(['--param', `NOTE=<at user_id="all">${'汉'.repeat(900)}`], {
      here: true,
    });
    expect([code, taken.length]).toEqual([0, 1]);
    expect(taken[0]).toMatch(/^job succeeded\n.*write: 1 row\n.*NOTE=<\u200Bat/s);
    expect(stderr).toMatch(/webhook 2 .* the error \d+/);
    expect(stderr).not.toContain('SEC-');
  });
});
