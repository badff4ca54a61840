import { rmSync } from 'node:fs';
import { expect } from 'vitest';
import { query, stage, until } from '../support/in-process.js';
import { createProject } from '../support/project.js';

export const TOKEN = 'hook-s3cret-0123456789';

/** A job that appends one line, the values of `params`, to out/NAME.csv. It waits for as long as the file `hold` exists. */
export function recorder(name, trigger, params = ['RUN_DATE'], { holds = false } = {}) {
  const columns = Object.fromEntries(params.map((param) => [param, `cast(:${param} as string)`]));
  return {
    job: { name, trigger },
    params: Object.fromEntries(params.map((param) => [param, null])),
    stages: [
      stage.readFile('one.csv'),
      ...(holds ? [stage.custom('hold')] : []),
      stage.builtin('note', 'derive', [holds ? 'hold' : 'read'], { columns: { n: 'n', ...columns } }),
      stage.writeFile('note', '', { options: { path: `out/${name}.csv`, mode: 'append', allow_repeat: true } }),
    ],
  };
}

const HOLD = `import { defineOperator } from 'jdf';
import { existsSync, writeFileSync } from 'node:fs';
export const hold = defineOperator({
  async process(batch) {
    writeFileSync('holding', String(process.pid));
    while (existsSync('hold')) await new Promise((resolve) => setTimeout(resolve, 10));
    return batch;
  },
});`;

export function projectOf(jobs, { base = {}, files } = {}) {
  const project = createProject({ 'conf/base.yaml': base, 'one.csv': 'n\n1\n', 'operators.ts': HOLD, ...files });
  const put = (job) => project.write(`conf/jobs/${job.job.name}.yaml`, job);
  jobs.forEach(put);
  return {
    ...project,
    put,
    remove: (name) => rmSync(project.path(name)),
    state: (sql) => query(project.path('.jdf/state.db'), sql),
    /** The values that each run of a recorder had. */
    recorded: (name) =>
      project.exists(`out/${name}.csv`)
        ? project
            .read(`out/${name}.csv`)
            .trim()
            .split('\n')
            .slice(1)
            .map((line) => line.slice(2))
        : [],
  };
}

export async function serve(project, args = [], env = {}) {
  const server = project.start(['serve', '--port', '0', '--json', ...args], { env: { HOOK: TOKEN, ...env } });
  await until(() => server.output.stdout.includes('\n') || server.child.exitCode !== null);
  expect(server.child.exitCode, server.output.stderr).toBe(null);
  const { url } = JSON.parse(server.output.stdout);
  const overview = async () => (await fetch(`${url}/api/v1/triggers`)).json();
  const count = (text) => server.output.stderr.split(text).length - 1;
  return {
    ...server,
    url,
    overview,
    /** Waits until it has logged this that often. */
    says: (text, times = 1) => until(() => count(text) >= times),
    async hook(job, params, headers) {
      const response = await fetch(`${url}/hooks/${job}`, {
        method: 'POST',
        headers: { authorization: `Bearer ${TOKEN}`, ...headers },
        body: typeof params === 'object' ? JSON.stringify({ params }) : params,
      });
      return { code: response.status, location: response.headers.get('location'), ...(await response.json()) };
    },
    async stop(signal = 'SIGTERM') {
      server.child.kill(signal);
      return server.done;
    },
  };
}

export const WEBHOOK = { webhook: { token: '${env:HOOK}', accepts: ['RUN_DATE'] } };
export const DONE_FILES = { signal_file: 'in/${RUN_DATE:YYYYMMDD}.done', interval: '100ms' };
