import { rmSync } from 'node:fs';
import { PassingError } from '../../sdk/index.js';
import { assertWatermarksUnmoved, prepareDecision } from '../commit/decide.js';
import { FaultError, toFault } from '../fault.js';
import { stagesOf } from '../plan/plan.js';
import type { DraftPlan, Plan } from '../plan/plan.js';
import { sinksBelow } from '../plan/sinks-below.js';
import { increase } from '../runtime/counts.js';
import type { Lock } from '../state/backend.js';
import { lockName, paramsText } from '../state/run-record.js';
import type { RunRecord, RunSummary } from '../state/run-record.js';
import { Attempt } from './attempt.js';
import { beginRun, changedInput, recallSources } from './begin.js';
import { recordFailure, recordSuccess, supersededLetters } from './conclude.js';
import { completePlan } from './connect.js';
import { finishDecided } from './finish-decided.js';
import type { Finished } from './finish-decided.js';
import { changeBetween, fingerprintOf } from './frozen.js';
import type { Frozen } from './frozen.js';
import { moveRows } from './move-rows.js';
import { decideAndPublish } from './publish.js';
import type { RunResult } from './run-result.js';
import { Run } from './run.js';
import type { Submission } from './run.js';

/** Takes one run through the commit protocol. */
export class Execution {
  readonly #submission: Submission;
  readonly #draft: DraftPlan;
  readonly run: Run;
  readonly #locks = new Map<string, Lock>();
  #plan: Plan | undefined;
  #rewindable = false;

  constructor(submission: Submission, draft: DraftPlan) {
    const { params = {}, purpose = 'run' } = submission.request;
    this.#submission = submission;
    this.#draft = draft;
    this.run = new Run(submission, { job: draft.job.name, table: draft.table, params, purpose });
    for (const { id, traits } of stagesOf(draft, 'sink'))
      if (traits.replaces && !traits.allowsPartial)
        for (const above of draft.graph.above(id)) this.run.wholeSources.add(above);
    this.run.sinksBelow = (source) => sinksBelow(this.#plan ?? draft, source);
  }

  async lock(): Promise<void> {
    const { key, store } = this.run;
    const ownsWatermark =
      key.purpose === 'run' && stagesOf(this.#draft, 'source').some(({ traits }) => traits.incremental);
    const needed = [
      [lockName.run(key), 'with these parameters'],
      ...(ownsWatermark ? [[lockName.job(key), 'and holds its watermark']] : []),
    ];
    for (const [name, how] of needed as [string, string][]) {
      const lock = await store.takeLock(name);
      if (!lock)
        throw new PassingError(`another process is running ${key.job} ${how}`, { hint: 'try again once it has ended' });
      this.#locks.set(name, lock);
    }
    rmSync(this.run.sessionSettings().scratch, { recursive: true, force: true });
  }

  async unlock(): Promise<void> {
    for (const lock of this.#locks.values()) await lock.release();
  }

  /** Takes the job-wide lock, and finishes whatever an earlier process decided. `keep` holds the lock to the run's end. */
  async takeTurn({ keep }: { keep: boolean }): Promise<Finished[]> {
    const { store, key, signal } = this.run;
    const name = lockName.job(key);
    const lock = this.#locks.has(name) ? undefined : await store.waitForLock(name, signal);
    if (lock && keep) this.#locks.set(name, lock);
    try {
      return await finishDecided(this.#submission, key.table);
    } finally {
      if (!keep) await lock?.release();
    }
  }

  #isAskedFor({ purpose, params, frozen, firing }: RunRecord): boolean {
    const { key, request } = this.run;
    return (
      !request.fresh &&
      (request.firing === undefined || request.firing === firing) &&
      frozen!.resumable &&
      purpose !== 'replay' &&
      purpose === key.purpose &&
      paramsText(params) === paramsText(key.params)
    );
  }

  async #doneAlready(): Promise<RunSummary | undefined> {
    const { store, key, request } = this.run;
    if (request.doneSince !== undefined) return store.runs.succeededSince(key, request.doneSince);
    if (request.firing === undefined) return undefined;
    return (await store.runs.find({ ...key, firing: request.firing, statuses: ['succeeded'] }))[0];
  }

  /** Whether the job and its input are still those of a commit that was just finished. Running again would only repeat it. */
  async #isUnchanged(attempt: Attempt, plan: Plan, frozen: Frozen): Promise<boolean> {
    const change = changeBetween(frozen.fingerprint, await fingerprintOf(plan, this.run.planner.registry));
    return (change ?? (await changedInput(attempt, plan, frozen))) === undefined;
  }

  async commit(attempt: Attempt, plan: Plan): Promise<void> {
    const { run, sessions } = attempt;
    const [frozen, state] = [run.record!.frozen!, run.state!];
    await decideAndPublish(run, {
      plan,
      sessions,
      prepare: async () => {
        const blocked = (await this.takeTurn({ keep: true })).find(({ done }) => !done);
        if (blocked) throw new FaultError({ ...blocked.result.error!, kind: 'passing' });
        const about = { commitId: run.id, keepExisting: run.keepExisting, settles: await supersededLetters(run, plan) };
        return prepareDecision({ plan, frozen, state, sessions }, about);
      },
      alongside: (records) => assertWatermarksUnmoved(records, plan, frozen),
      stage: (id) => plan.stages.get(id),
    });
  }

  /** The result of an earlier run, where that is all there was to do. A run on the cluster is left to its tasks. */
  async perform(): Promise<RunResult | undefined> {
    const { run } = this;
    const { store, key, request, planner, diagnostics } = run;
    const waiting = await store.runs.find({ job: key.job, table: key.table, statuses: ['publishing'] });
    const finished = waiting.length > 0 ? await this.takeTurn({ keep: false }) : [];
    if (finished.at(-1)?.done === false) return finished.at(-1)!.result;
    const asked = finished.find(({ record }) => this.#isAskedFor(record));
    // A source that has concluded has used its input up: that may be gone, and what is new can wait for the next run.
    if (asked && asked.record.decision!.sources.length > 0) return asked.result;
    const done = await this.#doneAlready();
    if (done) return asked?.result ?? { ...run.result([], undefined), runId: done.id, skipped: true };
    const revisions = await recallSources(run, this.#draft);

    for (;;) {
      try {
        return await Attempt.make(run, async (attempt) => {
          if (this.#plan === undefined) {
            this.#plan = await completePlan(planner, this.#draft, attempt.sessions, diagnostics, request.adaptPlan);
            run.monitor.replan(this.#plan);
            request.onPlan?.(this.#plan);
            if (asked && (await this.#isUnchanged(attempt, this.#plan, asked.record.frozen!))) return asked.result;
            await beginRun(attempt, this.#plan, revisions);
          }
          const frozen = run.record!.frozen!;
          if (frozen.tasks) return undefined;
          const state = await run.restoreState();
          this.#rewindable = frozen.resumable;
          await moveRows(attempt, this.#plan, frozen, state);
          this.#rewindable = false;
          await this.commit(attempt, this.#plan);
          return undefined;
        });
      } catch (error) {
        if (!this.#rewindable) throw error;
        const fault = toFault(error);
        const stage = fault.stage ?? '';
        increase(run.rewinds, stage, 1);
        await run.retries.pause(this.#plan!.stages.get(stage)?.stage, fault, run.rewinds.get(stage)!, run.signal);
        run.log.info('going back to the last checkpoint');
      }
    }
  }
}

/** Runs a job, or one table of it, to its end. Never throws: a failure is a result. */
export async function executeRun(submission: Submission, draft: DraftPlan): Promise<RunResult> {
  const execution = new Execution(submission, draft);
  const { run } = execution;
  const stages = [...draft.stages.keys()];
  const { monitor } = run;
  await monitor.open(draft);
  try {
    await execution.lock();
  } catch (error) {
    await execution.unlock();
    return monitor.end({ ...run.result(stages, toFault(error)), runId: null });
  }
  try {
    return await monitor.end((await execution.perform()) ?? (await recordSuccess(run, stages)));
  } catch (error) {
    await run.state?.close();
    return await monitor.end(await recordFailure(run, stages, toFault(error)));
  } finally {
    await run.state?.close();
    await execution.unlock();
  }
}
