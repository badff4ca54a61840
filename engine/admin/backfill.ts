import { ConfigError } from '../../sdk/index.js';
import { applyArithmetic, checkDate } from '../config/param-dates.js';
import type { RunHost, RunRequest } from '../run/run-request.js';
import { hooksNote, paramsText } from '../store/records/run-record.js';
import type { RunResult } from '../store/records/run-record.js';
import type { StateStore } from '../store/state-store.js';
import { openJob } from './validate-job.js';

const MOST_STEPS = 100_000;

/** The dates from `from` to `to`, both included. `step` is a count of `d`, `w` or `mo`. */
export function datesOf(from: string, to: string, step = '1d'): string[] {
  for (const date of [from, to]) {
    if (!/^\d{4}-\d\d-\d\d$/.test(date))
      throw new ConfigError(`"${date}" is not a date`, { hint: 'write it as 2024-06-01' });
    checkDate(date);
  }
  if (to < from) throw new ConfigError(`the range ends on ${to}, before it starts`, { hint: `write ${to}..${from}` });
  const [, count, unit] = /^([1-9]\d{0,3})(d|w|mo)$/.exec(step) ?? [];
  if (count === undefined) throw new ConfigError(`"${step}" is not a step`, { hint: 'write 1d, 2w or 1mo' });
  const dates: string[] = [];
  // Each from the start, so that the 31st comes back after a shorter month.
  for (
    let date = from;
    date <= to;
    date = applyArithmetic(`${from}+${dates.length * Number(count)}${unit}`, 'UTC', true)
  ) {
    if (dates.push(date) > MOST_STEPS)
      throw new ConfigError(`the range has more than ${MOST_STEPS} steps`, { hint: 'check its years' });
    if (date === to) break;
  }
  return dates;
}

export interface BackfillStep {
  readonly file: string;
  /** The parameter that the dates are for. */
  readonly name: string;
  readonly params: Readonly<Record<string, string>>;
  /** Repeat it, even where an earlier backfill has done it. */
  readonly fresh?: boolean;
  readonly signal?: AbortSignal;
  /** Without it, nothing is run or changed. */
  run?(request: RunRequest): Promise<RunResult>;
}

/** Runs one date, unless the run `doneBy` has done it. No position is read or moved. */
export async function backfill(
  host: RunHost,
  store: StateStore,
  step: BackfillStep,
): Promise<{ doneBy?: string; result?: RunResult }> {
  const { file, name, params, fresh, signal, run } = step;
  const { job } = (await openJob(host, file, { params, table: undefined })).plan;
  if (job.unusedParams.has(name))
    throw new ConfigError(`${job.name} doesn't use the parameter ${name}, so every run would do the same`, {
      hint: `use \${${name}} or :${name} in the job, or check the name`,
    });
  const doneSince = fresh ? undefined : await store.runs.backfillRestartedAt(job.name, paramsText(params));
  const key = { job: job.name, table: undefined, params, purpose: 'backfill' } as const;
  const done = doneSince === undefined ? undefined : await store.runs.succeededSince(key, doneSince);
  if (done && !(await store.notes.get(job.name, hooksNote(params)))) return { doneBy: done.id };
  return { result: await run?.({ params, purpose: 'backfill', fresh, doneSince, signal }) };
}
