import { expect } from 'vitest';
import { createProject } from '../../support/project.ts';

/** A project whose job runs these stages, each reading the one before it unless it has `inputs`. */
export function verifiable(stages, { files = {}, connections = {}, job = {} } = {}) {
  const chained = (list) =>
    list.map((stage, index) => (stage.type === 'source' ? stage : { inputs: [list[index - 1].id], ...stage }));
  const project = createProject({ 'conf/base.yaml': { connections }, ...files });
  const define = (list, name = 'job') =>
    project.write(`${name}.yaml`, { job: { name, ...job }, stages: chained(list) });
  define(stages);

  async function verify(...args) {
    const { code, stdout, stderr } = await project.jdfHere(['verify', 'job.yaml', '--json', ...args]);
    expect(stdout, stderr).toMatch(/^\{/);
    const { targets, errors } = JSON.parse(stdout);
    const [target] = targets;
    const keys = (kind) => target?.listed[kind].map(({ key }) => key.id);
    const found = { missing: keys('missing'), extra: keys('extra'), different: keys('different') };
    return { code, stdout, errors, targets, ...target, found, says: target?.notes.join('\n') };
  }
  return {
    ...project,
    define,
    verify,
    async load(args = [], name = 'job') {
      const { code, stderr } = await project.submit(args, { here: true, job: `${name}.yaml` });
      expect(code, stderr).toBe(0);
    },
    /** Expects exactly these keys, and exit 0 only where there is none. */
    async expectFound({ missing = [], extra = [], different = [] } = {}, ...args) {
      const result = await verify(...args);
      const code = missing.length + extra.length + different.length > 0 ? 65 : 0;
      expect([result.code, result.found], result.stdout).toEqual([code, { missing, extra, different }]);
      return result;
    },
    async expectRepaired(...args) {
      const { code, status, stdout } = await verify('--repair', ...args);
      expect([code, status], stdout).toEqual([0, 'repaired']);
    },
  };
}

export const stage = (id, type, plugin, options, more) => ({
  id,
  type,
  [type === 'transform' ? 'operator' : 'connector']: plugin,
  options,
  ...more,
});
