import { describe, expect, it } from 'vitest';
import { source, streamProject, table, transform } from './topics.js';

const CHANGES = source({ id: 'int', name: { type: 'string', minLength: 1 } }, { options: { key: ['id'] } });
const mirror = (id, input, more = {}) => ({ id, type: 'sink', connector: 'mirror', inputs: [input], ...more });
const upsert = (id, name) => ({ id, name, $change: 'upsert' });
const remove = (id) => ({ id, $change: 'delete' });

const OPERATORS = `
import { defineOperator } from 'jdf';
export const shout = defineOperator({
  process: (batch) => batch.replace(batch.rows.map((row) => ({ ...row, name: row.name.toUpperCase() + Object.keys(row).length }))),
});
export const picky = defineOperator({
  process(batch) {
    for (const row of batch.rows) if (row.name === 'bad') batch.reject(row, 'it is bad');
    return batch.replace(batch.rows.filter((row) => row.name !== 'bad').reverse());
  },
});
export const renumber = defineOperator({ process: (batch) => batch.replace(batch.rows.map((row) => ({ ...row, id: row.id + 10 }))) });
`;
const files = { 'operators/own.mjs': OPERATORS };

describe('a change stream', () => {
  it.each([true, false])('passes deletes by the operators, in order, to every output (fuse: %s)', async (fuse) => {
    const project = streamProject(
      [
        CHANGES,
        transform('shout', 'operators.own.shout', 'read'),
        transform('rename', 'builtin.select', 'shout', { rename: { id: 'key' } }),
        transform('route', 'builtin.route', 'rename', { routes: { high: 'key > 2' } }),
        mirror('low', 'route', { schema: { columns: { name: 'string', key: 'int' } } }),
        mirror('high', 'route.high'),
      ],
      { files, job: { fuse } },
    );
    project.produce('a', [upsert(9, 'gone'), { $change: 'truncate' }, upsert(1, 'a'), upsert(2, 'b'), upsert(3, 'c')]);
    project.produce('a', [remove(1), remove(2), upsert(2, 'back'), upsert(4, 'd'), remove(3)]);
    const { code, stderr, result } = await project.catchUp();
    expect(code, stderr).toBe(0);
    expect(JSON.parse(project.read('low.json'))).toEqual({ 2: { key: 2, name: 'BACK2' } });
    expect(JSON.parse(project.read('high.json'))).toEqual({ 4: { key: 4, name: 'D2' } });
    expect(result.stages.read).toMatchObject({ rows_in: 10, rejected: 0 });
    expect(result.stages.route).toMatchObject({ rows_in: 10, rows_out: 20, added: 10 });
  });

  it('deletes a row from each output that no longer gets it, however often its key changes', async () => {
    const project = streamProject(
      [
        CHANGES,
        transform('turn', 'operators.own.picky', 'read'),
        transform('live', 'builtin.filter', 'turn', { where: "name <> 'x'" }),
        transform('route', 'builtin.route', 'live', { routes: { a: "name = 'a'", b: "name = 'b'" } }),
        mirror('kept', 'live'),
        mirror('as', 'route.a'),
        mirror('bs', 'route.b'),
      ],
      { files },
    );
    const truth = new Map();
    let seed = 7;
    const draw = (count) => (seed = (seed * 48_271) % 2_147_483_647) % count;
    for (let round = 0; round < 2; round++) {
      const changes = Array.from({ length: 300 }, () =>
        draw(9) ? upsert(draw(40), 'abcx'[draw(4)]) : remove(draw(40)),
      );
      for (const { id, name } of changes) truth.set(id, name);
      project.produce('a', changes);
      const { code, stderr } = await project.catchUp();
      expect(code, stderr).toBe(0);
      for (const [file, names] of Object.entries({ kept: 'abc', as: 'a', bs: 'b' })) {
        const rows = [...truth].filter(([, name]) => names.includes(name)).map(([id, name]) => [id, { id, name }]);
        expect(JSON.parse(project.read(`${file}.json`))).toEqual(Object.fromEntries(rows));
      }
    }
  });

  it.each([
    ['the contract', '', 'column "name"'],
    ['an operator', 'bad', 'it is bad'],
    ['the target', 'refused', 'no room'],
  ])('stops at a change that %s rejects, and keeps its position', async (_, name, cause) => {
    const stages = [CHANGES, transform('picky', 'operators.own.picky', 'read'), mirror('out', 'picky')];
    const project = streamProject(stages, { files });
    const names = () => Object.values<{ name: string }>(JSON.parse(project.read('out.json'))).map((row) => row.name);
    project.produce('a', [upsert(1, 'a')]);
    await project.catchUp();
    project.produce('a', [{ ...upsert(2, 'b'), $open: true }, upsert(1, name)]);
    for (let attempt = 0; attempt < 2; attempt++) {
      const { code, stderr } = await project.catchUp();
      expect([code, names()], stderr).toEqual([65, ['a']]);
      expect(stderr).toContain('with id = 1');
      expect(stderr).toContain(cause);
    }
    project.write('job.yaml', { job: { name: 'follow', rejects: { changes: 'skip' } }, stages });
    expect([(await project.catchUp()).code, names()]).toEqual([0, ['a', 'b']]);
  });

  it('refuses branches that meet again, in a stage or in a target', async () => {
    const route = transform('route', 'builtin.route', 'read', { routes: { high: 'id > 2' } });
    const project = streamProject([CHANGES, route, mirror('out', 'route', { inputs: ['route', 'route.high'] })]);
    expect(await project.catchUp()).toMatchObject({ code: 78, stderr: expect.stringContaining('as one') });
    project.edit([CHANGES, route, table('out', 'route'), table('again', 'route.high', { table: 'out' })]);
    expect(await project.catchUp()).toMatchObject({
      code: 78,
      stderr: expect.stringContaining('both "out" and "again"'),
    });
  });

  it('fails an operator that changes a key', async () => {
    const project = streamProject(
      [CHANGES, transform('renumber', 'operators.own.renumber', 'read'), mirror('out', 'renumber')],
      { files },
    );
    project.produce('a', [upsert(1, 'a')]);
    const { code, stderr } = await project.catchUp();
    expect([code, stderr]).toEqual([1, expect.stringContaining('changed the key of a change stream (id)')]);
  });

  it('is refused by a stage that drops its key, and by a sink that only appends', async () => {
    const project = streamProject(
      [
        CHANGES,
        transform('narrow', 'operators.own.shout', 'read', {}, { schema: { columns: { name: 'string' } } }),
        mirror('out', 'narrow'),
        table('log', 'read', { mode: 'append' }),
      ],
      { files },
    );
    const { stdout, stderr } = await project.jdf(['validate', 'job.yaml']);
    expect(stdout + stderr).toContain('"id" is the key of a change stream');
    expect(stdout + stderr).toContain(`stage "log" can't take the change stream "read"`);
  });
});
