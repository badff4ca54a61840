import { stagesOf } from './plan.js';
import type { Rule } from './rules.js';

/** The target holds the only copy of what earlier runs consumed, so no default may replace it. */
export const consumedInputIsNotReplaced: Rule = (plan, diagnostics) => {
  // An incremental source above such a sink is refused whatever the mode.
  for (const source of stagesOf(plan, 'source').filter(({ traits }) => traits.consumes && !traits.incremental)) {
    const below = plan.graph.below(source.id);
    for (const { id, traits, stage } of stagesOf(plan, 'sink')) {
      if (!below.has(id) || !traits.replaces || traits.allowsPartial || stage.options['mode'] !== undefined) continue;
      diagnostics.error(
        stage.place.at('options').key(),
        `"${source.id}" reads each input only once, and with no mode "${id}" would replace what earlier runs loaded`,
        'set mode: append to keep those rows, or mode: replace if each run reads a whole snapshot',
      );
    }
  }
};
