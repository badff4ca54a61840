import { rmSync } from 'node:fs';
import { expect, test } from 'vitest';
import { until } from '../../services/server.js';
import { numbered, source, streamProject, table } from '../stream/topics.js';

const numbers = (project, name = 'numbers') => project.query(`select n from ${name} order by n`).flat();

async function caughtUp(stages = [source({ n: 'int' }), table('numbers', 'read')]) {
  const project = streamProject(stages);
  project.produce('a', numbered(1, 2));
  expect((await project.catchUp()).code).toBe(0);
  project.produce('a', numbered(3, 3));
  return project;
}

test('a stream whose state is lost goes on from the position in its target', async () => {
  const project = await caughtUp();
  rmSync(project.path('.jdf'), { recursive: true });
  expect((await project.catchUp()).result.stages.read.rows_in).toBe(1);
  expect(numbers(project)).toEqual([1, 2, 3]);
});

test('a sink that got no rows in the last commits is not taken to be behind', async () => {
  const odd = {
    id: 'first',
    type: 'transform',
    operator: 'builtin.filter',
    inputs: ['read'],
    options: { where: 'n = 1' },
  };
  const project = await caughtUp([source({ n: 'int' }), table('numbers', 'read'), odd, table('ones', 'first')]);
  await project.catchUp();
  rmSync(project.path('.jdf'), { recursive: true });
  project.produce('a', numbered(4, 4));
  expect((await project.catchUp()).code).toBe(0);
  expect([numbers(project), numbers(project, 'ones')]).toEqual([[1, 2, 3, 4], [1]]);
});

test('a target that is dropped while the stream runs is loaded again', async () => {
  const project = await caughtUp();
  const { child, done } = project.start(['submit', 'job.yaml']);
  await until(() => numbers(project).length === 3);
  project.query('drop table numbers');
  project.produce('a', numbered(4, 4));
  await until(() => numbers(project).length >= 4);
  child.kill('SIGTERM');
  expect((await done).code).toBe(0);
  expect(numbers(project)).toEqual([1, 2, 3, 4]);
});

test('--reload reads a stream from its start, and doubles nothing', async () => {
  const project = await caughtUp();
  const { code, result } = await project.submit(['--until-idle', '--reload'], { here: true });
  expect([code, result.stages.read.rows_in, numbers(project)]).toEqual([0, 3, [1, 2, 3]]);
});
