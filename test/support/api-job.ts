import { rmSync } from 'node:fs';
import { runJob, validateJob } from '../../dist/index.js';
import { createProject } from './project.ts';

export const toFile = (input, more = {}) => ({
  id: `${input}_file`,
  type: 'sink',
  connector: 'file',
  inputs: [input],
  options: { path: `out/${input}.jsonl`, ...more },
});

export const fromFile = (columns, id = 'rows') => ({
  id,
  type: 'source',
  connector: 'file',
  schema: { columns },
  options: { path: `${id}.jsonl` },
});

export const jsonLines = (rows) => rows.map((row) => `${JSON.stringify(row)}\n`).join('');

/** A project whose `job.yaml` has these connections and stages, and the means to run it in this process. */
export function apiJob(connections, stages, { job = {}, files = {} } = {}) {
  const settings = { name: 'api', retry: { backoff_ms: [1] }, rejects: { max_ratio: 1 }, ...job };
  const project = createProject(files);
  const save = () => project.write('job.yaml', { job: settings, connections, stages });
  const linesIn = (path) => project.read(path).split('\n').filter(Boolean);
  const earlier = new Map();
  /** What the last run wrote. */
  const lines = (id) => linesIn(`out/${id}.jsonl`).slice(earlier.get(`out/${id}.jsonl`));
  const logs = [];
  save();
  return {
    ...project,
    logs,
    lines,
    rows: (id) => lines(id).map((line) => JSON.parse(line)),
    /** Writes the job again, after a test has changed its stages. */
    save,
    /** `onLog` also hears what goes to `logs`. */
    run({ onLog, ...options } = {}) {
      // An appended file stays, since a job loads a missing target from the start.
      for (const {
        options: { path, mode },
      } of stages.filter(({ type, connector }) => type === 'sink' && connector === 'file')) {
        if (mode === 'append') earlier.set(path, project.exists(path) ? linesIn(path).length : 0);
        else rmSync(project.path(path), { force: true });
      }
      return runJob(project.path('job.yaml'), {
        env: {},
        ...options,
        onLog: ({ text }) => logs.push(text) && onLog?.(text),
      });
    },
    problems: async () =>
      (await validateJob(project.path('job.yaml'), { env: {} })).problems.map(({ message }) => message),
    /** Everything that jdf has stored, to search for secrets. */
    stored: () => project.list('.jdf/**').map(project.read).join('\n'),
  };
}
