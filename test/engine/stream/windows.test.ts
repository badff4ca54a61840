import { describe, expect, it } from 'vitest';
import { source, streamProject, table, transform } from './topics.js';

const COLUMNS = { at: 'timestamp?', user: 'string' };
const at = (seconds, user = 'u') => ({ at: new Date(Date.UTC(2024, 0, 1, 0, 0, seconds)).toISOString(), user });
const windows = (options) =>
  transform('windows', 'builtin.window_agg', 'read', {
    time: 'at',
    keys: ['user'],
    aggs: { n: 'count(1)' },
    ...options,
  });
const counted = (project, name = 'counts') =>
  project
    .query(`select user, window_start, n from ${name} order by 2, 1`)
    .map(([user, start, n]) => `${user} ${(Date.parse(start) - Date.UTC(2024, 0, 1)) / 1000} ${n}`);

describe('window_agg in an unbounded job', () => {
  it('closes a window when the slowest partition has passed it, and sends later rows to the side', async () => {
    const options = { size: '1m', allowed_lateness: '10s', idle_timeout: '1h' };
    const stages = [source(COLUMNS), windows(options), table('counts', 'windows'), table('late', 'windows.late')];
    const project = streamProject(stages);
    project.produce('a', [at(1), at(200)]);
    project.produce('b', [at(2), at(69)]);
    await project.catchUp();
    expect(counted(project)).toEqual([]);

    project.produce('b', [at(59), at(70)]);
    expect((await project.catchUp({ env: { JDF_CRASH_AT: 'prepared' } })).signal).toBe('SIGKILL');
    expect((await project.catchUp({ env: { JDF_CRASH_AT: 'decided' } })).signal).toBe('SIGKILL');
    project.produce('b', [at(58, 'slow'), { at: null, user: 'timeless' }, at(60), at(500)]);
    const { code, stderr } = await project.catchUp();
    expect(code, stderr).toBe(0);
    expect(counted(project)).toEqual(['u 0 3', 'u 60 3']);
    expect(project.query('select user from late').flat()).toEqual(['slow', 'timeless']);
    expect(project.list('.jdf/windows/**')).toHaveLength(1);

    project.edit([stages[0], windows({ ...options, size: '2m' }), ...stages.slice(2)]);
    expect(await project.catchUp()).toMatchObject({ code: 78, stderr: expect.stringContaining('its open windows') });
  });

  it('lets an idle partition go, and rejects a late row that nobody reads', async () => {
    const project = streamProject([
      source(COLUMNS),
      windows({ size: '1m', idle_timeout: '1ms' }),
      table('counts', 'windows'),
    ]);
    project.produce('a', [at(1), at(61)]);
    project.produce('quiet', []);
    await project.catchUp();
    await project.catchUp();
    expect(counted(project)).toEqual(['u 0 1']);
    project.produce('quiet', [at(5)]);
    await project.catchUp();
    expect(project.deadLetters()).toMatchObject([{ stage: 'windows', reason: 'it came after its window had closed' }]);

    await project.jdfHere(['state', 'reset', 'job.yaml', '--stage', 'read']);
    expect(await project.catchUp()).toMatchObject({ code: 78, stderr: expect.stringContaining('--reload') });
    expect((await project.submit(['--until-idle', '--reload'], { here: true })).code).toBe(0);
    await project.catchUp();
    expect(counted(project)).toEqual(['u 0 2']);
  });

  it('rejects only a row from the future, and lets no clock that runs ahead close a window early', async () => {
    const options = { size: '1m', allowed_lateness: '5m' };
    const project = streamProject([source(COLUMNS), windows(options), table('counts', 'windows')]);
    const inMinutes = (minutes) => ({ at: new Date(Date.now() + minutes * 60_000).toISOString(), user: 'now' });
    for (const rows of [[at(1), { at: '2099-01-01T00:00:00Z', user: 'u' }], [at(2), inMinutes(50)], [inMinutes(-1)]]) {
      project.produce('a', rows);
      expect((await project.catchUp()).code).toBe(0);
    }
    expect(counted(project)).toEqual(['u 0 2']);
    expect(project.deadLetters()).toMatchObject([{ reason: 'its event time is in the future' }]);
  });

  it.each([
    ['Asia/Shanghai', '9999-12-30T12:00:00Z', '9999-12-29T16:00:00Z,9999-12-30T16:00:00Z'],
    ['Asia/Shanghai', '9999-12-31T23:59:59Z', '9999-12-31T16:00:00Z,9999-12-31T23:59:59.999999Z'],
    ['Etc/GMT+5', '0001-01-01T00:00:00Z', '0001-01-01T00:00:00Z,0001-01-01T05:00:00Z'],
  ])('places a day in %s at the ends of the calendar: %s', async (timezone, time, bounds) => {
    const read = { ...source(COLUMNS), connector: 'file', options: { path: 'in.csv' } };
    const write = { ...table('write', 'windows'), connector: 'file', options: { path: 'out.csv' } };
    const project = streamProject([read, windows({ size: '1d', timezone }), write], {
      files: { 'in.csv': `at,user\n${time},u\n` },
    });
    const { code, stderr } = await project.submit([], { here: true });
    expect(code, stderr).toBe(0);
    expect(project.read('out.csv')).toContain(`u,${bounds},1`);
  });

  it.each([
    { window: 'sliding', size: '1m', slide: '20s' },
    { window: 'session', gap: '9s' },
  ])('gives the $window windows of a bounded job, however the rows are cut into commits', async (options) => {
    const project = streamProject([
      source(COLUMNS),
      windows({ ...options, allowed_lateness: '15s' }),
      table('counts', 'windows'),
    ]);
    const rows = Array.from({ length: 120 }, (_, index) =>
      at(index * 3 + ((index * 7) % 13), `u${(index * index) % 7}`),
    );
    for (const part of [rows.slice(0, 31), rows.slice(31, 77), [...rows.slice(77), at(9000, 'last')]]) {
      project.produce('a', part);
      expect((await project.catchUp()).result.stages.windows.rejected).toBe(0);
    }
    project.write('all.jsonl', rows.map((row) => JSON.stringify(row)).join('\n'));
    const whole = { ...source(COLUMNS), connector: 'file', options: { path: 'all.jsonl' } };
    project.write('whole.yaml', { stages: [whole, windows(options), table('whole', 'windows')] });
    await project.submit([], { job: 'whole.yaml', here: true });
    expect(counted(project, 'whole').length).toBeGreaterThan(20);
    expect(counted(project)).toEqual(counted(project, 'whole'));
  });
});
