import type { SinksBelow } from '../../sdk/index.js';
import { stagesOf } from './plan.js';
import type { DraftPlan } from './plan.js';

export function sinksBelow(plan: DraftPlan, source: string): SinksBelow {
  const below = plan.graph.below(source);
  const sinks = stagesOf(plan, 'sink').flatMap(({ id, traits }) => (below.has(id) ? [traits] : []));
  return {
    append: sinks.some(({ idempotent, delivery }) => !idempotent && delivery !== 'immediate'),
    upsert: sinks.some(({ upserts }) => upserts),
    replace: sinks.some(({ replaces }) => replaces),
  };
}
