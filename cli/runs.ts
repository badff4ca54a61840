// `jdf runs list` and `jdf runs show`.
import { describeRun, listRuns, outstandingRuns, rowsWritten } from '../engine/index.js';
import type { RunDetail, RunProfile, ShownRun, ShownStatus } from '../engine/index.js';
import { JdfError } from '../sdk/index.js';
import { formatCount, formatDuration, formatFailure, formatParams, formatTable, shellWord } from './format.js';
import { RUN_ID, withState } from './open-state.js';
import type { ProjectOptions } from './options.js';
import { print, printJson, snakeCased } from './output.js';
import {
  formatFindings,
  formatLedger,
  formatProgress,
  formatRetries,
  formatTimes,
  profileJson,
  rejectedIn,
  resultJson,
} from './report/run-report.js';

interface ListOptions extends ProjectOptions {
  readonly status?: ShownStatus;
  readonly limit: number;
}

function runJson(run: ShownRun): object {
  const { id, job, status, purpose, table, params, file, jobVersion, startedAt, finishedAt = null, result } = run;
  return {
    ...(result && resultJson(result)),
    ...snakeCased({ runId: id, job, status, purpose, table, params, file, jobVersion, startedAt, finishedAt }),
    ...(finishedAt === null && { exit_code: null, duration_ms: null }),
  };
}

const aboutOf = ({ purpose, table, params }: ShownRun): string =>
  [purpose === 'run' ? '' : purpose, table, formatParams(params)].filter(Boolean).join(' ');

export function list(given: string | undefined, options: ListOptions): Promise<void> {
  return withState(given, options, async ({ store, job }) => {
    const runs = await listRuns(store, { job: job?.name, status: options.status, limit: options.limit });
    if (options.json) return printJson({ runs: runs.map(runJson) });
    if (runs.length === 0) return print('no runs');
    const written: number[] = [];
    for (const { id } of runs)
      written.push(rowsWritten(await store.runs.require(id), (await store.runs.profile(id))?.unbounded ?? false));
    const rows = runs.map(({ result, ...run }, index) => [
      run.id,
      run.job,
      run.status,
      result ? formatDuration(result.durationMs) : '',
      result ? formatCount(written[index]!) : '',
      result ? formatCount(rejectedIn(result)) : '',
      aboutOf({ ...run, result }),
    ]);
    print(formatTable([['run', 'job', 'status', 'took', 'written', 'rejected', ''], ...rows], [3, 4, 5]));
  });
}

const SPLITS_SHOWN = 3;
const PUBLISHED = { yes: 'published', no: 'not published', unknown: 'being published' };

const commandOf = (args: readonly string[]): string => ['jdf', ...args].map(shellWord).join(' ');

function formatRun(run: RunDetail, profile: RunProfile | undefined): string {
  const { id, job, jobVersion, file, status, startedAt, finishedAt, result, sources, sinks, next } = run;
  const fields = [
    ['job', `${job}${jobVersion === undefined ? '' : ` ${jobVersion}`} (${file})`],
    ['with', aboutOf(run)],
    ['status', `${status}${result.resumed ? ', resumed' : ''}`],
    ['started', startedAt],
    ['ended', finishedAt ?? ''],
    ...sources.map(({ stage, splits }) => {
      const more = splits.length > SPLITS_SHOWN ? ` and ${formatCount(splits.length - SPLITS_SHOWN)} more` : '';
      return ['input', `${stage}: ${splits.slice(0, SPLITS_SHOWN).join('; ') || 'nothing new'}${more}`];
    }),
    ...sinks.map(({ stage, published }) => ['sink', `${stage}: ${PUBLISHED[published]}`]),
    ...Object.entries(result.stages).map(([stage, { confirmed }]) => [
      'sink',
      confirmed === undefined ? '' : `${stage}: the target confirmed ${formatCount(confirmed)}`,
    ]),
  ];
  return [
    `run ${id}\n${formatTable(fields.filter(([, text]) => text).map((field) => ['', ...field]))}`,
    `${finishedAt === undefined ? 'at its last checkpoint:\n' : ''}${formatLedger(result.stages)}`,
    profile && (status === 'running' ? `now: ${formatProgress(profile).join('\n')}` : formatTimes(profile)),
    profile && formatRetries(profile),
    formatFindings({ bottleneck: profile?.bottleneck, ...result }),
    result.warnings.map((warning) => `warning: ${warning}`).join('\n'),
    result.error && formatFailure(result.error),
    next &&
      `to go on with it, ${next.resume ? `in the project's folder: ${commandOf(next.resume)}` : 'repeat the command that started it'}\nto give it up: ${commandOf(next.abandon)}`,
  ]
    .filter(Boolean)
    .join('\n\n');
}

export function show(given: string | undefined, options: ProjectOptions): Promise<void> {
  const named = RUN_ID.test(given ?? '') ? given : undefined;
  return withState(named ? undefined : given, options, async ({ store, project, job }) => {
    const [latest] = named ? [] : await store.runs.find({ job: job?.name, limit: 1 });
    // One table's success says nothing of another's failure.
    const [failedTable] = latest?.table === undefined ? [] : await outstandingRuns(store, latest.job);
    const id = named ?? (failedTable ?? latest)?.id;
    if (id === undefined) throw new JdfError(`no run${job ? ` of ${job.name}` : ''} is on record`);
    const run = await describeRun(store, project, id);
    const profile = await store.runs.profile(id);
    if (options.json)
      printJson({
        ...runJson(run),
        sources: run.sources,
        sinks: run.sinks,
        next: run.next,
        profile: profile && profileJson(profile),
      });
    else print(formatRun(run, profile));
  });
}
