// The checks of unbounded jobs and of change streams.
import { referencesOf } from './graph.js';
import { stagesOf, targetKey } from './plan.js';
import type { DraftPlan, DraftStage } from './plan.js';
import type { Rule } from './rules.js';

export const belowSources = (plan: DraftPlan, trait: 'unbounded' | 'changes' | 'manyTables'): Set<string> =>
  plan.graph.below(...stagesOf(plan, 'source').flatMap(({ id, traits }) => (traits[trait] ? [id] : [])));

const hasCompanions = (stage: DraftStage): boolean => stage.kind === 'operator' && Boolean(stage.companions?.size);

function waitsForTheEnd(planned: DraftStage): boolean {
  if (planned.kind === 'aggregate') return !(planned.plugin.eventTime && planned.plugin.merge);
  return planned.kind === 'relation' || planned.kind === 'source' || hasCompanions(planned);
}

const streamsReachNoStageThatWaits: Rule = (plan, diagnostics) => {
  const below = belowSources(plan, 'unbounded');
  for (const planned of plan.stages.values()) {
    const { stage } = planned;
    const whole = waitsForTheEnd(planned) ? referencesOf(stage) : Object.values(stage.broadcast);
    const endless = whole.find((from) => below.has(from.stage));
    if (endless) {
      diagnostics.error(
        endless.place,
        `stage "${planned.id}" needs all of "${endless.text}", which never ends`,
        'use row operators and builtin.window_agg below an unbounded source',
      );
    } else if (planned.kind === 'sink' && planned.traits.replaces && below.has(planned.id)) {
      diagnostics.error(
        stage.place.at('options', 'mode'),
        `"${planned.id}" would be replaced at every checkpoint`,
        'append or upsert',
      );
    }
  }
};

/** Such rows would be read and published again at every start. */
const boundedStagesOnlyFeedBroadcasts: Rule = (plan, diagnostics) => {
  const below = belowSources(plan, 'unbounded');
  for (const { id, kind, stage } of below.size > 0 ? plan.stages.values() : []) {
    const bounded = stage.inputs.find((from) => plan.stages.has(from.stage) && !below.has(from.stage));
    if (bounded === undefined || (kind !== 'sink' && !below.has(id))) continue;
    diagnostics.error(
      bounded.place,
      `"${bounded.text}" comes to an end, and in an unbounded job such rows can only feed a broadcast`,
      'load them in a job of their own',
    );
  }
};

const changeStreamsReachOnlyStagesThatTakeThem: Rule = (plan, diagnostics) => {
  const below = belowSources(plan, 'changes');
  const isChanging = (id: string): boolean => {
    const { output, stage } = plan.stages.get(id) ?? {};
    return output ? output.traits.changes === true : below.has(id) && stage !== undefined;
  };
  for (const planned of plan.stages.values()) {
    const changes = planned.stage.inputs.find((from) => isChanging(from.stage));
    const takes =
      (planned.kind === 'operator' && !hasCompanions(planned)) ||
      (planned.kind === 'sink' && planned.traits.takesChanges);
    if (changes && !takes) {
      diagnostics.error(
        changes.place,
        `stage "${planned.id}" can't take the change stream "${changes.text}"`,
        'apply it to a table with an upsert, or have the source give its changes as plain rows',
      );
    }
  }
};

/** The deletes of one stream or branch would remove the other's rows, and the order of a key's changes would be lost. */
const changeStreamsNeverMeet: Rule = (plan, diagnostics) => {
  const below = belowSources(plan, 'changes');
  const hint = 'give each its own target, or write the branches as one, with builtin.filter and case in builtin.derive';
  const writers = new Map<string, string>();
  for (const planned of plan.stages.values()) {
    const [first, second] = planned.stage.inputs.filter((from) => below.has(from.stage));
    if (second)
      diagnostics.error(
        second.place,
        `the change streams "${first!.text}" and "${second.text}" can't be read as one`,
        hint,
      );
    if (!first || planned.kind !== 'sink' || planned.traits.label === undefined) continue;
    const { id, stage, traits } = planned;
    const target = targetKey(stage, traits.label!);
    if (writers.has(target)) {
      const message = `both "${writers.get(target)}" and "${id}" would apply changes to ${traits.label}`;
      diagnostics.error(stage.place.at('options'), message, hint);
    }
    writers.set(target, id);
  }
};

export const STREAM_RULES = [
  streamsReachNoStageThatWaits,
  boundedStagesOnlyFeedBroadcasts,
  changeStreamsReachOnlyStagesThatTakeThem,
  changeStreamsNeverMeet,
];
