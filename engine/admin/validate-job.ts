import { existsSync } from 'node:fs';
import { basename, extname, join } from 'node:path';
import { Diagnostics, problemsError } from '../config/diagnostics.js';
import type { Place, Problem } from '../config/diagnostics.js';
import { triggerOf } from '../config/job.js';
import type { Job } from '../config/job.js';
import { loadJob } from '../config/load-job.js';
import type { LoadOptions, LoadRequest } from '../config/load-job.js';
import type { YamlNode } from '../config/yaml-node.js';
import type { LogEntry } from '../dataflow/run-log.js';
import { toFault } from '../fault.js';
import { stagesOf } from '../plan/plan.js';
import type { DraftPlan } from '../plan/plan.js';
import { Planner } from '../plan/planner.js';
import type { Host } from '../plan/registry.js';
import { completePlan, invalidJob, listSplits, listTables } from '../run/connect.js';
import { probe } from '../run/isolated.js';
import type { RunKey } from '../store/records/run-record.js';
import type { StateHost } from '../store/state-store.js';

export interface ValidateOptions extends LoadOptions {
  /** Also check the job against its real sources and targets. Nothing is written. */
  readonly connect?: boolean;
  /** False leaves out the offline check against the tables of the catalog. */
  readonly catalog?: boolean;
}

/** `withoutSecrets` also gives sample values to the parameters that have none. */
type Examining = ValidateOptions & Pick<LoadRequest, 'withoutSecrets'>;

export interface Validation {
  readonly job: string;
  /** No problem is an error. */
  readonly valid: boolean;
  readonly problems: readonly Problem[];
}

/** A plan with the columns that the catalog knows, and by stage, when what it was checked against was collected. */
interface Survey {
  readonly plan: DraftPlan;
  readonly endpoints: ReadonlyMap<string, { readonly checkedAt?: string }>;
}

/** The checks of the parts that stand above the engine. */
export interface ValidationHost extends Host, StateHost {
  checkAgainstCatalog(planner: Planner, diagnostics: Diagnostics): Promise<Survey[] | undefined>;
  checkTriggers(
    job: Job,
    env: NodeJS.ProcessEnv | undefined,
    diagnostics: Diagnostics,
    withoutSecrets?: boolean,
  ): Promise<void>;
  /** Values that the job's triggers might give. */
  sampleParams(job: Job, env: NodeJS.ProcessEnv | undefined): Promise<Readonly<Record<string, string>>[]>;
}

/** The job as the catalog shows it, where there may be one that knows its connections. */
async function surveyOffline(
  host: ValidationHost,
  planner: Planner,
  diagnostics: Diagnostics,
): Promise<Survey[] | undefined> {
  const { stages, project } = planner.job;
  const hasState = project.stateUrl !== undefined || existsSync(join(project.home, 'state.db'));
  if (!hasState || !stages.some(({ connection }) => connection)) return undefined;
  return host.checkAgainstCatalog(planner, diagnostics);
}

function noteUnchecked({ plan, endpoints }: Survey, diagnostics: Diagnostics): void {
  for (const { id, kind, stage, output, connection } of plan.stages.values()) {
    const note = (message: string, hint = 'validate with --connect'): void =>
      diagnostics.report('unchecked', stage.place.at('id'), message, hint);
    const [checkedAt, name] = [endpoints.get(id)?.checkedAt, stage.connection?.name];
    if (kind === 'source' && output === undefined && !stage.broken) {
      const hint = 'give it a schema, or validate with --connect';
      note(`the columns of "${id}" aren't known offline, so nothing that uses them was checked`, hint);
    } else if (checkedAt !== undefined)
      note(`"${id}" fits the catalog of ${checkedAt}, and connection "${name}" may have changed since`);
    else if (connection !== undefined) note(`"${id}" was not checked against connection "${name}"`);
  }
}

type Examined = Validation & { plan: DraftPlan | undefined; planner: Planner | undefined };

const errorsOf = ({ problems }: Validation): number => problems.filter(({ severity }) => severity === 'error').length;

/** A `:name` in SQL needs no entry under `params`. */
const lackedBy = ({ missingParams, usedParams, params, place }: Job, { withoutSecrets }: Examining): string[] => [
  ...new Set([
    ...missingParams,
    ...(withoutSecrets
      ? [...usedParams].filter((name) => !Object.hasOwn(params, name) && !(place as YamlNode).get('params')?.get(name))
      : []),
  ]),
];

const SAMPLES = ['2024-06-01', '1', '2024-06-01T00:00:00Z'];

async function samplesFor(
  host: ValidationHost,
  job: Job,
  options: Examining,
): Promise<Readonly<Record<string, string>>[]> {
  if (triggerOf(job)) return host.sampleParams(job, options.env);
  const sampleOf = (name: string, other: string): string => (/date|day/i.test(name) ? SAMPLES[0]! : other);
  return options.withoutSecrets
    ? SAMPLES.map((other) => Object.fromEntries(lackedBy(job, options).map((name) => [name, sampleOf(name, other)])))
    : [];
}

/** Reports every problem of a job at once. The plan is for the commands that show it. */
export async function examineJob(host: ValidationHost, file: string, options: Examining = {}): Promise<Examined> {
  const loaded = new Diagnostics();
  const job = await loadJob(file, options, loaded);
  const trigger = triggerOf(job);
  // A sample value would name files and tables that aren't there.
  const samples =
    job && lackedBy(job, options).length > 0 && !options.connect ? await samplesFor(host, job, options) : [];
  let best: Examined | undefined;
  for (const sample of samples) {
    const diagnostics = new Diagnostics();
    const values = Object.entries(sample).map(([name, value]) => `${name}=${value}`);
    const note = `checked with ${values.join(', ')}, in place of what ${trigger ? 'a trigger' : '--param'} will give`;
    diagnostics.report('unchecked', (trigger ?? job!.place).key(), note, 'pass --param to check another value');
    const sampled = { ...options, params: { ...options.params, ...sample } };
    const result = await examine(host, file, await loadJob(file, sampled, diagnostics), sampled, diagnostics);
    if (result.valid) return result;
    if (!best || errorsOf(result) < errorsOf(best)) best = result;
  }
  return best ?? examine(host, file, job, options, loaded);
}

async function examine(
  host: ValidationHost,
  file: string,
  job: Job | undefined,
  options: Examining,
  diagnostics: Diagnostics,
): Promise<Examined> {
  if (triggerOf(job)) await host.checkTriggers(job!, options.env, diagnostics, options.withoutSecrets);
  const planner = job && (await Planner.create(job, host, diagnostics));
  const plan = await planner?.plan(diagnostics);
  if (plan && diagnostics.errorCount === 0) {
    if (options.connect) await checkConnected(planner!, plan, diagnostics);
    else {
      const surveys = options.catalog === false ? undefined : await surveyOffline(host, planner!, diagnostics);
      if (diagnostics.errorCount === 0)
        for (const survey of surveys ?? [{ plan, endpoints: new Map() }]) noteUnchecked(survey, diagnostics);
    }
  }
  return {
    job: job?.name ?? basename(file, extname(file)),
    valid: diagnostics.errorCount === 0,
    problems: diagnostics.problems,
    plan,
    planner,
  };
}

async function checkConnected(planner: Planner, draft: DraftPlan, diagnostics: Diagnostics): Promise<void> {
  const { job, table } = draft;
  const placeOf = (id: string | undefined): Place =>
    job.stages.find((stage) => stage.id === id)?.place.at('id') ?? job.place;
  const about = (text: string): string => (table === undefined ? text : `${table}: ${text}`);
  const onLog = ({ level, stage, text }: LogEntry): void => {
    if (level === 'warn') diagnostics.report('warning', placeOf(stage), about(text));
  };
  async function reporting<T>(check: () => Promise<T>): Promise<T | undefined> {
    try {
      return await check();
    } catch (error) {
      const { stage, message, hint } = toFault(error);
      // That one only counts the problems that were reported, also those of other tables.
      if (message !== invalidJob(diagnostics).message) diagnostics.error(placeOf(stage), about(message), hint);
      return undefined;
    }
  }

  if (table === undefined && stagesOf(draft, 'source').some(({ traits }) => traits.manyTables)) {
    const tables = (await reporting(() => listTables(draft, { purpose: 'validate', onLog }))) ?? [];
    await planner.setTables(tables);
    for (const name of tables)
      await checkConnected(planner, await planner.plan(diagnostics, { table: name }), diagnostics);
    return;
  }
  await probe({ job, table, purpose: 'validate', onLog }, async (sessions) => {
    const plan = await reporting(() => completePlan(planner, draft, sessions, diagnostics));
    if (plan === undefined) return;
    for (const source of stagesOf(plan, 'source')) await reporting(() => listSplits(source, sessions));
    for (const sink of stagesOf(plan, 'sink')) await reporting(() => sessions.inspect(sink));
  });
}

export interface OpenJob {
  readonly planner: Planner;
  readonly diagnostics: Diagnostics;
  readonly plan: DraftPlan;
}

/** Today's job as a run with these parameters and this table would see it. Throws where it is invalid. */
export async function openJob(
  host: Host,
  file: string,
  { params, table }: Pick<RunKey, 'params' | 'table'>,
): Promise<OpenJob> {
  const diagnostics = new Diagnostics();
  const job = await loadJob(file, { params }, diagnostics);
  const planner = job && (await Planner.create(job, host, diagnostics));
  const plan = await planner?.plan(diagnostics, { table });
  if (planner === undefined || plan === undefined || diagnostics.errorCount > 0) throw problemsError(diagnostics);
  return { planner, diagnostics, plan };
}
