// With no contract, the columns are those of all documents that a run reads. A sample usually finds them. Where it has
// not, the run has read on to its end to find the rest, and is made again.
import { isDeepStrictEqual } from 'node:util';
import { JdfError, schemaOfShape, ShapeUnion } from '../../../sdk/index.js';
import type { Shape } from '../../../sdk/index.js';
import { stagesOf } from '../../plan/plan.js';
import type { DraftPlan, Plan } from '../../plan/plan.js';
import { invalidJob } from '../connect.js';
import type { Observed } from '../run-request.js';
import type { Submission } from '../run.js';

export interface Misfit {
  readonly plan: Plan;
  readonly observed: Observed;
}

/** Throws where that adds nothing, since another reading would end alike. */
export function addObserved(all: Map<string, Shape>, observed: Observed): void {
  const before = new Map(all);
  for (const [stage, shape] of observed) all.set(stage, ShapeUnion.of(all.get(stage), shape).toShape());
  if (isDeepStrictEqual(all, before))
    throw new JdfError(`stage "${[...observed.keys()][0]}" has documents that fit none of the columns made for them`);
}

export async function widened(submission: Submission, { plan, observed }: Misfit): Promise<[Submission, DraftPlan]> {
  const { planner, request, diagnostics } = submission;
  const all = new Map(request.observed);
  addObserved(all, observed);
  const discovered = new Map(request.discovered);
  for (const { id, output, stage } of stagesOf(plan, 'source'))
    if (!stage.contract) discovered.set(id, all.has(id) ? schemaOfShape(all.get(id)!, output) : output);
  const draft = await planner.plan(diagnostics, { table: plan.table, discovered });
  if (diagnostics.errorCount > 0) throw invalidJob(diagnostics);
  request.onLog?.({
    level: 'info',
    text: 'later records have other fields or types than the first, so the input is read again',
  });
  return [{ ...submission, request: { ...request, observed: all, discovered } }, request.adaptPlan?.(draft) ?? draft];
}
