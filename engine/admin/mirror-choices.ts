// How a mirror keeps each of its tables equal, which only the source's keys and columns tell.
import { Diagnostics, problemsError } from '../config/diagnostics.js';
import { toFault } from '../fault.js';
import { sourcesAbove, stagesOf } from '../plan/plan.js';
import type { DraftPlan, Plan, PlannedSink } from '../plan/plan.js';
import type { Planner } from '../plan/planner.js';
import { describeSinks } from '../plan/upstream.js';
import { completePlan, listTables } from '../run/connect.js';
import { probe } from '../run/isolated.js';

export interface MirrorChoice {
  readonly stage: string;
  readonly table: string | undefined;
  /** `changes`, `cursor`, `upsert` or `replace` for a mirror; `other` where the table has a mode of its own. */
  readonly method: 'changes' | 'cursor' | 'upsert' | 'replace' | 'other' | 'unknown';
  readonly text: string;
}

function choiceOf(plan: Plan, { id, traits }: PlannedSink): Pick<MirrorChoice, 'method' | 'text'> {
  const [source] = sourcesAbove(plan, id);
  const key = traits.key?.join(', ');
  if (!traits.mirrors) return { method: 'other', text: `its own mode: ${source?.traits.sinkMode}` };
  if (source?.traits.changes) return { method: 'changes', text: `apply its changes by ${key}` };
  if (!key) return { method: 'replace', text: 'replace its rows, since it has no key' };
  const cursor = source?.traits.incremental?.cursor?.toLowerCase();
  const column = source?.output?.names.find((name) => name.toLowerCase() === cursor);
  return column && describeSinks(plan, source!.id).mirror !== 'transformed'
    ? { method: 'cursor', text: `upsert by ${key} what is new by ${column}, and read it whole after a delete` }
    : { method: 'upsert', text: `read it whole, upsert by ${key}, and delete what is missing` };
}

/** Connects to the sources of a job that has a mirror, and changes nothing. What can't be found out is said as the choice. */
export async function mirrorChoices(planner: Planner, draft: DraftPlan): Promise<MirrorChoice[]> {
  const mirrors = stagesOf(draft, 'sink').flatMap(({ id, traits }) => (traits.mirrors ? id : []));
  if (mirrors.length === 0) return [];
  const unknown = (table: string | undefined, error: unknown): MirrorChoice[] => {
    const text = `not known: ${draft.job.secrets.redact(toFault(error).message)}`;
    return mirrors.map((stage) => ({ stage, table, method: 'unknown', text }));
  };
  async function choicesFor(table: string | undefined): Promise<MirrorChoice[]> {
    const diagnostics = new Diagnostics();
    const own = await planner.plan(diagnostics, { table });
    if (diagnostics.errorCount > 0) throw problemsError(diagnostics);
    const plan = await probe({ job: draft.job, table, purpose: 'validate' }, (sessions) =>
      completePlan(planner, own, sessions, diagnostics),
    );
    const sinks = stagesOf(plan, 'sink').filter(({ id }) => mirrors.includes(id));
    return sinks.map((sink) => ({ stage: sink.id, table, ...choiceOf(plan, sink) }));
  }
  try {
    const tables = await listTables(draft, { purpose: 'validate' });
    if (tables) await planner.setTables(tables);
    const choices: MirrorChoice[] = [];
    for (const table of tables ?? [undefined])
      choices.push(...(await choicesFor(table).catch((error: unknown) => unknown(table, error))));
    return choices;
  } catch (error) {
    return unknown(undefined, error);
  }
}
