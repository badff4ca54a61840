import { describe, expect, test } from 'vitest';
import { source, table, withEvents } from './events.js';

describe('an unfinished run', () => {
  const WHOLE = [source({ table: 'events' }), table({ mode: 'replace' })];

  test('starts again on another database', async () => {
    const job = withEvents(WHOLE);
    await job.killAt('drained');
    job.sql('create table events (id integer primary key)', 'other.db');
    job.sql('insert into events values (7)', 'other.db');
    expect((await job.go(0, { env: { SOURCE: 'other.db' } })).resumed).toBe(false);
    expect(job.ids()).toEqual([7]);
  });

  test('that has decided is finished only where it was meant to be', async () => {
    const job = withEvents(WHOLE);
    await job.killAt('decided');
    const { error } = await job.go(78, { env: { TARGET: 'prod.db' } });
    expect(error.message).toMatch(/dev\.db.*prod\.db|another place/);
    expect(job.exists('prod.db')).toBe(false);
    await job.go();
    expect(job.ids()).toEqual([1, 2, 3]);
  });

  test.for([
    ['a whole read', 'decided', WHOLE],
    ['a whole read', 'drained', WHOLE],
    ['an incremental read', 'decided', [source(), table()]],
    ['an incremental read', 'published', [source(), table()]],
  ])('of %s, killed once %s, is followed by the rows that came since', async ([, step, stages]) => {
    const job = withEvents(stages);
    await job.killAt(step);
    job.add(4);
    await job.go();
    expect(job.ids()).toEqual([1, 2, 3, 4]);
  });

  test('that stamps its rows is not appended again by the retry that finishes it', async () => {
    const stamp = { id: 'stamp', type: 'transform', operator: 'builtin.derive', inputs: ['read'] };
    const stages = [source({ table: 'events' }), { ...stamp, options: { columns: { at: 'now()' } } }];
    const job = withEvents([...stages, { ...table(), inputs: ['stamp'] }]);
    await job.killAt('decided');
    await job.go();
    expect(job.ids()).toEqual([1, 2, 3]);
  });

  test('whose target was dropped after the decision gives way to a load from the start', async () => {
    const job = withEvents([source(), table()]);
    await job.go();
    job.add(4);
    await job.killAt('decided');
    job.sql('drop table orders', 'dev.db');
    await job.go();
    expect(job.ids()).toEqual([1, 2, 3, 4]);
  });
});
