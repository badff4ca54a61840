// A contract declares no key, so a source that has one is asked for it where a sink would otherwise append.
import { Schema, matchFields } from '../../sdk/index.js';
import { stagesOf } from './plan.js';
import type { DraftPlan, PlannedSource } from './plan.js';

/** Whether the plan needs what the source's `discover` finds. */
export function needsDiscovery(plan: DraftPlan, source: PlannedSource<Schema | undefined>): boolean {
  const { id, output, traits, isDiscovered } = source;
  if (output === undefined) return true;
  if (!traits.discoversKey || isDiscovered) return false;
  const below = plan.graph.below(id);
  return stagesOf(plan, 'sink').some((sink) => below.has(sink.id) && sink.traits.takesChanges && !sink.traits.upserts);
}

/** The contract with the key that was discovered, if it has all of its columns. */
export function withKeyOf(discovered: Schema | undefined, contract: Schema): Schema {
  if (!discovered?.traits.key) return contract;
  const { indexes } = matchFields(contract, discovered.names);
  const key = discovered.traits.key.flatMap((field) => {
    const index = discovered.names.indexOf(field);
    // A run records the contract itself, whose columns have their own names.
    const isOwn = discovered.columns[index]!.from !== undefined;
    return (isOwn ? contract.column(field)?.name : contract.names[indexes.indexOf(index)]) ?? [];
  });
  return key.length < discovered.traits.key.length
    ? contract
    : new Schema(contract.columns, { ...contract.traits, key });
}
