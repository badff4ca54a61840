// A project's variables and profiles.
import { describe, expect, test } from 'vitest';
import { copying } from '../support/copying.ts';
import { createProject } from '../support/project.ts';

describe('environments', () => {
  test('the real environment wins over --env-file, and that over .env', async () => {
    const project = createProject({
      'in.csv': 'a\n1\n',
      '.env': '\uFEFFA=dot\r\nB=dot\r\nexport C="dot" # why\r\n',
      'ci.env': 'A=file\nB=file\n',
      'job.yaml': copying('in.csv', '${env:A}-${env:B}-${env:C}.csv'),
    });
    expect((await project.submit(['--env-file', 'ci.env'], { env: { A: 'real' } })).code).toBe(0);
    expect(project.read('real-file-dot.csv')).toBe('a\n1\n');
    expect((await project.submit(['--env-file', 'absent.env'], { here: true })).code).toBe(78);
  });

  test('an operator sees the variables of .env, although a lane boots before that is read', async () => {
    const {
      stages: [read, write],
    } = copying('in.csv', 'out.csv');
    const own = { id: 'own', type: 'transform', operator: 'operators.own.fill', inputs: ['read'] };
    const project = createProject({
      'in.csv': 'a\n1\n',
      '.env': 'FILLING=dot\n',
      'operators/own.ts': `import { defineOperator } from 'jdf';
        export const fill = defineOperator({ process: (batch) => batch.replace([{ a: String(process.env.FILLING) }]) });`,
      'job.yaml': { stages: [read, own, { ...write, inputs: ['own'] }] },
    });
    expect((await project.submit()).code).toBe(0);
    expect(project.read('out.csv')).toBe('a\ndot\n');
  });

  test('a profile lies over base.yaml and has its own state, and a job has only the defaults that it uses', async () => {
    const project = createProject({
      'in.csv': 'a\n1\n',
      'conf/base.yaml': { params: { FOLDER: 'dev', NAME: 'x', UNUSED: '${MISSING}' } },
      'conf/prod.yaml': { params: { FOLDER: 'prod' } },
      'job.yaml': copying('in.csv', '${FOLDER}/${NAME}.csv', {}, { params: { NAME: 'own' } }),
    });
    const { result } = await project.submit();
    expect(project.read('dev/own.csv')).toBe('a\n1\n');
    expect((await project.submit(['--profile', 'prod'])).code).toBe(0);
    expect(project.read('prod/own.csv')).toBe('a\n1\n');
    for (const env of [{}, { JDF_PROFILE: 'prod' }]) {
      const { stdout } = await project.jdf(['runs', 'list', '--json'], { env });
      expect([stdout.match(/"run_id"/g).length, stdout.includes(result.run_id)]).toEqual([1, !env.JDF_PROFILE]);
    }
    expect(await project.submit(['--profile', 'prdo'])).toMatchObject({
      code: 78,
      stderr: expect.stringContaining('"prod"'),
    });
    project.write('conf/base.yaml', { params: { NAME: 'x' }, state: { url: 'postgres://localhost:1/state' } });
    expect((await project.submit(['--profile', 'prod'])).stderr).toContain('would share its state');
    project.write('conf/prod.yaml', { params: { FOLDER: 'other' }, state: { url: null } });
    expect((await project.submit(['--profile', 'prod'])).code).toBe(0);
  });
});
