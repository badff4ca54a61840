import { parse } from 'csv-parse/sync';
import { expect } from 'vitest';
import { stringifyJson } from '../../sdk/index.js';
import { createProject } from './project.js';

const asCell = (text, { quoting }) => (text === '' && !quoting ? null : text);

/**
 * A project whose job reads each of `inputs` (`{ columns or schema, rows }`) from a JSON Lines file, and runs `stages`:
 * `{ id: [operator, options, more stage keys] }`, reading the first input unless they say otherwise.
 * Every stage that no other reads is written to a CSV file, and so is each output in `also`.
 */
export function operatorProject(inputs, stages, { job = {}, params, also = [] } = {}) {
  const sources = Object.entries(inputs).map(([id, { columns, rows, schema = { columns }, path = `${id}.jsonl` }]) => {
    return { id, type: 'source', connector: 'file', schema, options: { path, allow_empty: rows?.length === 0 } };
  });
  const transforms = Object.entries(stages).map(([id, [operator, options, more]]) => {
    return { id, type: 'transform', operator: `builtin.${operator}`, inputs: [sources[0].id], options, ...more };
  });
  const read = transforms.flatMap((stage) => [...stage.inputs, ...Object.values(stage.broadcast ?? {})]);
  const outputs = [...Object.keys(stages).filter((id) => !read.includes(id)), ...also];
  const sinks = outputs.map((from, index) => {
    return {
      id: `write_${index}`,
      type: 'sink',
      connector: 'file',
      inputs: [from],
      allow_sensitive: true,
      options: { path: `out/${from}.csv` },
    };
  });
  const files = Object.entries(inputs).flatMap(([id, { rows }]) =>
    rows ? [[`${id}.jsonl`, rows.map((row) => `${stringifyJson(row)}\n`).join('')]] : [],
  );
  return createProject({
    ...Object.fromEntries(files),
    'job.yaml': {
      job: { name: 'operators', rejects: { max_ratio: 1 }, ...job },
      params,
      stages: [...sources, ...transforms, ...sinks],
    },
  });
}

/** Runs that job. `header(id)` and `rows(id)` give a stage's output as text, with null for NULL. */
export async function runOperators(inputs, stages, settings = {}) {
  const project = operatorProject(inputs, stages, settings);
  const { code, stderr, result } = await project.submit([], { env: settings.env });
  expect(code, stderr).toBe(0);
  const table = (id) => parse(project.read(`out/${id}.csv`), { cast: asCell });
  return { project, result, stderr, header: (id) => table(id)[0], rows: (id) => table(id).slice(1) };
}

/** Expects validation to refuse the job with exactly one problem for each of `messages`. */
export async function expectProblems(inputs, stages, messages, settings = {}) {
  const { code, stdout, stderr } = await operatorProject(inputs, stages, settings).jdf(['validate', 'job.yaml']);
  const problems = (stdout + stderr).split('\n').filter((line) => /^job\.yaml:\d+:\d+: (?!warning)/.test(line));
  expect(problems).toEqual(messages.map((message) => expect.stringContaining(message)));
  expect(code).toBe(78);
}

/** DuckDB's rows, from a session in UTC, with times written as jdf writes them. */
export const withIsoTimes = (rows) =>
  rows.map((row) =>
    row.map(
      (cell) =>
        cell?.replace(
          /^(\d{4}-\d\d-\d\d) ([\d:.]+)(\+00)?$/,
          (_, date, time, utc) => `${date}T${time}${utc ? 'Z' : ''}`,
        ) ?? null,
    ),
  );

/** Settings under which results must be the same. */
export const TUNINGS = [
  { parallelism: 1, batch_size: 5000 },
  { parallelism: 2, batch_size: 7, fuse: false },
];
