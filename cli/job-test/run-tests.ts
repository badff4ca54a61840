import { readFileSync, statSync } from 'node:fs';
import { relative, resolve } from 'node:path';
import { globSync } from 'tinyglobby';
import {
  Diagnostics,
  EXIT_CODES,
  findRoot,
  formatProblem,
  isolated,
  runJob,
  withScratchHome,
  withStandIns,
} from '../../engine/index.js';
import type { DraftPlan, Job, Problem, RunResult, Stage } from '../../engine/index.js';
import { cellReader } from '../../kit/formats/cell-reader.js';
import type { CellOptions } from '../../kit/formats/cell-reader.js';
import { readOptions } from '../../kit/formats/options.js';
import { ConfigError, defineSink, defineSource, didYouMean, Invalid } from '../../sdk/index.js';
import type { Row, Schema, Sink, Source } from '../../sdk/index.js';
import { counted, formatFailure } from '../format.js';
import { host } from '../host.js';
import { Interrupt } from '../interrupt.js';
import type { ProjectOptions } from '../options.js';
import { print, printJson, printResult, problemJson } from '../output.js';
import { runChild } from '../run-child.js';
import { compareRejects, compareRows, lettersOf } from './compare.js';
import type { Written } from './compare.js';
import { readTestFile, recordOf } from './test-file.js';
import type { JobTest, TestInput } from './test-file.js';

export interface Outcome {
  /** Mistakes in the test or in its job. */
  readonly problems: readonly Problem[];
  /** What came out otherwise than expected, line by line. */
  readonly differences: readonly string[];
}

const NO_BUDGET = { warnRatio: 1, maxRatio: 1, maxRows: undefined };

function checkStageIds(test: JobTest, { stages }: Job, diagnostics: Diagnostics): void {
  const idsOf = (type?: Stage['type']): string[] =>
    stages.filter((stage) => (type ?? stage.type) === stage.type).map(({ id }) => id);
  const named = [
    ...[...test.inputs].map(([id, { place }]) => [id, place.key(), 'source'] as const),
    ...[...test.expect].map(([id, { place }]) => [id, place.key(), 'sink'] as const),
    ...test.rejects.map((reject) => [reject.at('stage').text!, reject.at('stage'), undefined] as const),
  ];
  for (const [id, place, type] of named.filter(([name, , kind]) => !idsOf(kind).includes(name))) {
    const hint = didYouMean(id, idsOf(type)) ?? `its ${type ?? 'stage'}s are ${idsOf(type).join(', ')}`;
    diagnostics.error(place, `the job has no ${type ?? 'stage'} "${id}"`, hint);
  }
  for (const id of idsOf('source').filter((source) => !test.inputs.has(source)))
    diagnostics.error(
      test.place.at('inputs').key(),
      `source "${id}" has no input`,
      `add "${id}:" with its rows, or with []`,
    );
}

const readsFiles = ({ options }: Source): boolean =>
  Object.hasOwn((options as { properties?: object } | undefined)?.properties ?? {}, 'decimal_separator');

/** A file is read by the file connector, with the format options of the source that it stands in for. */
function withInput(stage: Stage, input: TestInput | undefined): Stage {
  const contract = input?.schema ?? stage.contract;
  if (input?.file === undefined) return { ...stage, contract };
  const kept = Object.entries(stage.options).filter(([name]) => Object.hasOwn(readOptions.properties, name));
  const options = { ...Object.fromEntries(kept), path: input.file };
  return { ...stage, contract, options, plugin: 'file', connection: undefined, inputs: [] };
}

/** Text in a row that stands in for a file is read as a cell of that file is. */
function asCells(record: object, { columns }: Schema, options: CellOptions, timezone: string | undefined): object {
  const read = ([field, value]: [string, unknown]): [string, unknown] => {
    const column = columns.find(({ name, from = name }) => from === field);
    if (!column || column.type === 'json' || typeof value !== 'string' || value === '') return [field, value];
    const cell = cellReader(column, options, timezone)(value, false);
    return [field, cell instanceof Invalid ? value : cell];
  };
  return Object.fromEntries(Object.entries(record).map(read));
}

function rowSource(input: TestInput, cells: CellOptions | undefined): Source {
  return defineSource({
    name: 'test',
    discover() {
      throw new ConfigError("its columns aren't known offline", {
        hint: 'give the stage a schema, or write its input as { schema: …, rows: … }',
      });
    },
    *read({ schema, timezone }) {
      const records = input.rows.map((row) => recordOf(row, schema));
      yield { rows: cells ? records.map((record) => asCells(record, schema, cells, timezone)) : records };
    },
  });
}

function collector(written: Map<string, Written>): Sink {
  return defineSink({
    name: 'test',
    async publish(commit, { stage, schema, timezone }) {
      const rows: Row[][] = [];
      for await (const batch of commit.batches()) rows.push(batch);
      written.set(stage, { schema, rows: rows.flat(), timezone });
    },
  });
}

function differencesOf(
  test: JobTest,
  result: RunResult,
  written: Map<string, Written>,
  diagnostics: Diagnostics,
): string[] {
  const failure = result.error ? formatFailure(result.error).split('\n') : ['it succeeded'];
  if (test.error !== undefined)
    return result.error?.message.includes(test.error) ? [] : [`the job was to fail with "${test.error}"`, ...failure];
  const hasFailedRule = Object.values(result.stages).some(({ checks }) =>
    checks?.some(({ status }) => status === 'failed'),
  );
  if (hasFailedRule) return [...failure, 'if a few rows cannot meet the rule, give the test data_set_rules: false'];
  if (result.error) return failure;
  const titled = (title: string, [first, ...rest]: string[]): string[] =>
    first === undefined ? [] : [`${title}: ${first}`, ...rest.map((line) => `  ${line}`)];
  return [
    ...[...test.expect].flatMap(([id, expected]) => titled(id, compareRows(expected, written.get(id)!, diagnostics))),
    ...titled('dead letters', compareRejects(test.rejects, lettersOf(result))),
  ];
}

/** Runs the job on the test's inputs, in a state folder that is thrown away. No connection is read or opened. */
function runJobTest(test: JobTest, signal: AbortSignal, onValid: () => void): Promise<Outcome> {
  const diagnostics = new Diagnostics();
  const written = new Map<string, Written>();

  function adaptJob(job: Job, home: string): Job {
    checkStageIds(test, job, diagnostics);
    // A few rows, most of them bad on purpose, would break any budget.
    const settings =
      test.error === undefined ? { ...job.settings, rejects: { ...job.settings.rejects, ...NO_BUDGET } } : job.settings;
    const stages = job.stages.map((stage) =>
      stage.type === 'source' ? withInput(stage, test.inputs.get(stage.id)) : stage,
    );
    return isolated({ ...job, settings, stages }, home);
  }

  function check(plan: DraftPlan): void {
    const many = [...plan.stages.values()].find((planned) => planned.kind === 'source' && planned.traits.manyTables);
    if (many && test.table === undefined)
      diagnostics.error(test.place.at('name'), `"${many.id}" reads many tables`, 'name the one to test with "table:"');
    if (diagnostics.errorCount > 0) throw new ConfigError('the test has a mistake');
    onValid();
  }

  return withScratchHome(async (home) => {
    const result = await runJob(host, test.job, {
      params: test.params,
      table: test.table,
      env: { ...process.env, ...test.env },
      withoutConnections: true,
      stamp: { startedAt: test.now },
      skipsDataSetRules: test.skipsDataSetRules,
      signal,
      adaptJob: (job) => adaptJob(job, home),
      onValid: check,
      adaptPlan: (plan) =>
        withStandIns(plan, {
          source: ({ id, output, plugin, options }) =>
            test.inputs.get(id)!.file === undefined
              ? { plugin: rowSource(test.inputs.get(id)!, readsFiles(plugin) ? options : undefined), schema: output }
              : undefined,
          sink: () => collector(written),
        }),
    });
    const found = differencesOf(test, result, written, diagnostics);
    // A misspelt column in an input shows only as a warning.
    const differences = found.length === 0 ? [] : [...found, ...result.warnings.map((text) => `warning: ${text}`)];
    const problems = [...result.problems.filter(({ severity }) => severity === 'error'), ...diagnostics.problems];
    return { problems, differences: problems.length > 0 ? [] : differences };
  });
}

interface TestFlags extends ProjectOptions {
  readonly name?: string;
}

interface TestResult extends Outcome {
  readonly file: string;
  /** Null for a whole file. */
  readonly name: string | null;
}

const isYaml = (file: string): boolean => /\.ya?ml$/.test(file);

/** A module that doesn't import both is some other runner's, or tests something else. */
const isOurs = (file: string): boolean =>
  isYaml(file) || [/['"]node:test['"]/, /['"]jdf\/testing['"]/].every((name) => name.test(readFileSync(file, 'utf8')));

function testFilesAt(path: string): string[] {
  const found = statSync(path, { throwIfNoEntry: false });
  if (!found)
    throw new ConfigError(`there is no file or folder ${path}`, { hint: 'name a test file, a job file or a folder' });
  if (found.isDirectory()) {
    const options = { cwd: path, absolute: true, ignore: ['**/node_modules/**'] };
    return globSync('**/*.test.{yaml,yml,ts,js,mjs}', options).filter(isOurs).toSorted();
  }
  const candidates = /\.test\.\w+$/.test(path)
    ? [path]
    : ['yaml', 'yml', 'ts', 'js', 'mjs'].map((ending) => path.replace(/(?:\.\w+)?$/, `.test.${ending}`));
  const files = candidates.filter((file) => statSync(file, { throwIfNoEntry: false }) && isOurs(file));
  if (files.length > 0) return files.map((file) => resolve(file));
  throw new ConfigError(`${path} is not a test, and has none beside it`, {
    hint: 'a test is NAME.test.yaml, or a NAME.test.ts that imports node:test and jdf/testing',
  });
}

async function* resultsOf(path: string, flags: TestFlags, interrupt: Interrupt): AsyncGenerator<TestResult> {
  const [file, { signal }] = [relative('.', path), interrupt];
  if (!isYaml(path)) {
    if (flags.name !== undefined) return;
    interrupt.listen();
    // Under `node --test` the variable would make the child report in a binary form.
    const env = { ...process.env, NODE_TEST_CONTEXT: undefined };
    const { code, output } = await runChild('module-test', [path], {
      signal,
      env,
      execArgv: ['--test-reporter=spec', '--test-force-exit'],
    });
    yield { file, name: null, problems: [], differences: code === 0 ? [] : output.trimEnd().split('\n') };
    return;
  }
  const diagnostics = new Diagnostics();
  const tests = readTestFile(path, diagnostics);
  if (diagnostics.errorCount > 0) yield { file, name: null, problems: diagnostics.problems, differences: [] };
  for (const test of tests.filter(({ name }) => name.includes(flags.name ?? '')))
    yield { file, name: test.name, ...(await runJobTest(test, signal, () => interrupt.listen())) };
}

const statusOf = ({ problems, differences }: Outcome): 'passed' | 'failed' | 'invalid' =>
  problems.length > 0 ? 'invalid' : differences.length > 0 ? 'failed' : 'passed';

function formatResult(result: TestResult): string {
  const { file, name, problems, differences } = result;
  const details = [...problems.flatMap((problem) => formatProblem(problem).split('\n')), ...differences];
  const heading = `${statusOf(result).padEnd(7)} ${file}${name === null ? '' : `: ${name}`}`;
  return [heading, ...details.map((line) => `  ${line}`)].join('\n');
}

export async function runTests(paths: readonly string[], flags: TestFlags): Promise<void> {
  const interrupt = new Interrupt();
  const results: TestResult[] = [];
  for (const path of new Set((paths.length > 0 ? paths : [findRoot(flags.project ?? '.')]).flatMap(testFilesAt))) {
    for await (const result of resultsOf(path, flags, interrupt)) {
      if (interrupt.signal.aborted) return void (process.exitCode = interrupt.exitCode);
      results.push(result);
      if (!flags.json) printResult(result, formatResult);
    }
  }
  if (results.length === 0) {
    throw new ConfigError(flags.name === undefined ? 'there are no tests' : `no test's name holds "${flags.name}"`, {
      hint: 'the tests of NAME.yaml are in NAME.test.yaml beside it',
    });
  }
  const statuses = results.map(statusOf);
  const passed = statuses.filter((status) => status === 'passed').length;
  if (passed < results.length)
    process.exitCode = statuses.includes('invalid') ? EXIT_CODES.config : EXIT_CODES.permanent;
  if (!flags.json) return print(`\n${passed} of ${counted(results.length, 'test')} passed`);
  const tests = results.map((result) => ({
    ...result,
    status: statusOf(result),
    problems: result.problems.map(problemJson),
  }));
  printJson({ passed, failed: results.length - passed, tests });
}
