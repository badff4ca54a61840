// Pending dead letters as people may see them: without credentials, or the values of sensitive columns.
import { resolve } from 'node:path';
import { Diagnostics } from '../../config/diagnostics.js';
import type { Job, Project } from '../../config/job.js';
import { loadJob } from '../../config/load-job.js';
import type { StateStore } from '../state-store.js';
import { sensitiveKeys, withoutCredentials, withoutSensitive } from './hiding.js';
import { WHOLE_RUN } from './letter.js';
import type { Letter } from './letter.js';
import { countLetters, isChosen, lettersOf, pendingSets } from './pending.js';
import type { LetterFilter, PendingSet } from './pending.js';
import { CommonReason, kindOfReason } from './read-letters.js';

/** The dead letters of one stage whose reasons differ only in the values that they quote. */
export interface LetterGroup {
  readonly job: string;
  readonly stage: string;
  /** With `…` where they differ. It can be given as a filter's `reason`. */
  readonly reason: string;
  readonly letters: number;
  readonly runs: readonly string[];
  readonly failedRun: boolean;
}

/**
 * A column is sensitive if it was in the run, or is in today's job. `onMissing` hears of each set whose file is gone.
 * With `onBroken`, a line that can't be read ends only its own file.
 */
export async function* shownLetters(
  store: StateStore,
  { root, home }: Project,
  filter: LetterFilter,
  onMissing?: (set: PendingSet) => void,
  onBroken?: (error: unknown) => void,
): AsyncGenerator<[Letter, PendingSet]> {
  const today = new Map<string, Job | undefined>();
  for (const set of await pendingSets(store, home, filter)) {
    const { file, params, frozen } = set.run;
    if (set.version === undefined) onMissing?.(set);
    if (!today.has(file)) today.set(file, await loadJob(resolve(root, file), { params }, new Diagnostics()));
    const job = today.get(file);
    const keys = new Set([...(frozen?.sensitive ?? []), ...(job ? sensitiveKeys(job) : [])]);
    try {
      for await (const { text: _text, ...letter } of lettersOf(set))
        if (isChosen(filter, letter)) yield [withoutSensitive(withoutCredentials(letter, job?.secrets), keys), set];
    } catch (error) {
      if (!onBroken) throw error;
      onBroken(error);
    }
  }
}

/** By job, and the largest group first. */
export async function groupLetters(...view: Parameters<typeof shownLetters>): Promise<LetterGroup[]> {
  type Tally = Pick<LetterGroup, 'job' | 'stage' | 'failedRun'> & {
    reason: CommonReason;
    runs: Set<string>;
    letters: number;
  };
  const byKind = new Map<string, Tally>();
  for await (const [letter, { run, stage }] of shownLetters(...view)) {
    const key = JSON.stringify([run.job, stage, letter.stage, letter.column, kindOfReason(letter.reason)]);
    const about = { job: run.job, stage: letter.stage, failedRun: stage === WHOLE_RUN };
    if (!byKind.has(key)) byKind.set(key, { ...about, reason: new CommonReason(), runs: new Set(), letters: 0 });
    const tally = byKind.get(key)!;
    tally.reason.add(letter);
    tally.runs.add(run.id);
    tally.letters++;
  }
  return [...byKind.values()]
    .map((tally) => ({ ...tally, reason: String(tally.reason), runs: [...tally.runs] }))
    .toSorted((a, b) => (a.job === b.job ? b.letters - a.letters : a.job < b.job ? -1 : 1));
}

/** Counts the files as they are now. One that is missing or broken counts as it was written. */
export async function countPending(store: StateStore, home: string, job: string): Promise<number> {
  let pending = 0;
  for (const set of await pendingSets(store, home, { job }))
    pending += set.version === undefined ? set.letters : await countLetters(set).catch(() => set.letters);
  return pending;
}
