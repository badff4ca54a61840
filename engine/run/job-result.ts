// The results that no single run gives.
import type { Diagnostics } from '../config/diagnostics.js';
import type { Job } from '../config/job.js';
import type { Fault } from '../fault.js';
import { splitCopyId } from '../plan/plan.js';
import type { RunResult, StageResult } from '../store/records/run-record.js';
import { endingOf, sumStageResults } from '../telemetry/results.js';
import type { RunRequest } from './run-request.js';

export function notStarted(
  name: string,
  request: RunRequest,
  diagnostics: Diagnostics,
  fault: Fault | undefined,
  job?: Job,
): RunResult {
  const result = {
    runId: null,
    job: name,
    ...endingOf(fault),
    resumed: false,
    params: request.params ?? {},
    durationMs: 0,
    stages: {},
    warnings: [],
    problems: diagnostics.problems,
  };
  return job?.secrets.redactMessages(result) ?? result;
}

function sumStages(lines: readonly (readonly [string, StageResult])[]): RunResult['stages'] {
  const copies = new Map<string, StageResult[]>();
  for (const [id, line] of lines) (copies.get(id) ?? copies.set(id, []).get(id)!).push(line);
  return Object.fromEntries([...copies].map(([id, each]) => [id, sumStageResults(each)]));
}

/** Gives the result of an unbounded job of many tables the shape of a bounded one's. */
export function byTable(result: RunResult): RunResult {
  const lines = Object.entries(result.stages).map(([id, line]) => ({ ...splitCopyId(id), line }));
  const tables = [...new Set(lines.flatMap(({ table }) => table ?? []))];
  if (tables.length === 0) return result;
  const alone = {
    ...result,
    warnings: [],
    problems: [],
    error: undefined,
    deadLetters: undefined,
    bottleneck: undefined,
  };
  const own = (table: string): RunResult['stages'] =>
    Object.fromEntries(lines.flatMap(({ stage, line, table: name }) => (name === table ? [[stage, line]] : [])));
  return {
    ...result,
    stages: sumStages(lines.map(({ stage, line }) => [stage, line])),
    tables: Object.fromEntries(tables.map((table) => [table, { ...alone, stages: own(table) }])),
  };
}

/** The result of a job of many tables. `results` may lack the tables that were never begun. */
export function sumTables(
  about: Pick<RunResult, 'job' | 'params' | 'problems'> & { readonly tables: number },
  results: ReadonlyMap<string, RunResult>,
  wasStopped: boolean,
): RunResult {
  const all = [...results.values()];
  const failed = [...results].filter(([, { exitCode }]) => exitCode !== 0);
  const [table, worst] =
    (wasStopped ? failed.at(-1) : (failed.find(([, { error }]) => error?.kind !== 'passing') ?? failed[0])) ?? [];
  return {
    runId: all.find(({ runId }) => runId !== null)?.runId ?? null,
    job: about.job,
    status: worst?.status ?? 'succeeded',
    exitCode: worst?.exitCode ?? 0,
    resumed: all.some(({ resumed }) => resumed),
    params: about.params,
    durationMs: all.reduce((sum, { durationMs }) => sum + durationMs, 0),
    stages: sumStages(all.flatMap(({ stages }) => Object.entries(stages))),
    warnings: [...results].flatMap(([name, { warnings }]) => warnings.map((warning) => `${name}: ${warning}`)),
    problems: about.problems,
    error: worst && {
      ...worst.error!,
      message: `${failed.length} of ${about.tables} tables failed; ${table}: ${worst.error!.message}`,
    },
    tables: Object.fromEntries(results),
  };
}

/** Adds the tables that an unbounded job went on without. */
export function withFailedTables(result: RunResult, faults: ReadonlyMap<string, Fault>): RunResult {
  if (faults.size === 0) return result;
  const failed = [...faults].map(([table, fault]): [string, RunResult] => [
    table,
    { ...result, ...endingOf(fault), stages: {}, warnings: [], problems: [], tables: undefined },
  ]);
  const tables = { ...result.tables, ...Object.fromEntries(failed) };
  if (result.error) return { ...result, tables };
  const { status, exitCode, error } = sumTables(
    { ...result, tables: Object.keys(tables).length },
    new Map(failed),
    false,
  );
  return { ...result, status, exitCode, error, tables };
}
