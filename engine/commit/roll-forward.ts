import { rmSync } from 'node:fs';
import { Schema } from '../../sdk/index.js';
import type { Sink, Source } from '../../sdk/index.js';
import type { Job } from '../config/job.js';
import { commitError } from '../config/sensitive-values.js';
import { crashPoint } from '../dataflow/crash-point.js';
import type { RunState } from '../dataflow/run-state.js';
import type { Sessions } from '../dataflow/sessions.js';
import { blaming, toFault } from '../fault.js';
import type { BoundStage } from '../plan/bind-stages.js';
import { targetKey } from '../plan/plan.js';
import { removeSettled } from '../store/dead-letters/remove-letters.js';
import type { Decision, Publication, StageRecord } from '../store/records/decision.js';
import { lockName } from '../store/records/run-record.js';
import type { RunRecord } from '../store/records/run-record.js';
import type { Records, StateStore } from '../store/state-store.js';
import type { Connected, Decided } from './phases.js';
import { keepRecord } from './positions/target-records.js';
import { sendRows } from './send-rows.js';
import { StagedCommit } from './staged-commit.js';
import type { CommitSettings } from './staged-commit.js';

/** A commit that has been decided, and the means to carry it out. */
export interface DecidedCommit {
  readonly job: Job;
  readonly store: StateStore;
  readonly run: Pick<RunRecord, 'id' | 'epoch' | 'job' | 'table' | 'parent'>;
  readonly decision: Decision;
  readonly publication: Publication;
  readonly state: RunState;
  readonly sessions: Sessions;
  bind<P extends Source | Sink>(record: StageRecord, role: 'sources' | 'sinks'): Promise<BoundStage<P>>;
}

/** The commit of the decision's sink with this index. */
export function stagedCommit(
  { decision, publication, state }: Pick<DecidedCommit, 'decision' | 'publication' | 'state'>,
  index: number,
  more: Partial<Pick<CommitSettings, 'save' | 'record' | 'skipsChanges'>> = {},
): StagedCommit {
  const { schema, traits, entry, replaces } = decision.sinks[index]!;
  return new StagedCommit(state, {
    // Two sinks of one run may write to one database, which knows a commit by its id.
    id: `${decision.commitId}-${index}`,
    schema: new Schema(schema.columns, schema.traits),
    atomic: traits.delivery === 'atomic',
    publication: publication.sinks[index]!,
    replaces: entry?.replaces || replaces,
    isPassedOver: entry?.isPassedOver,
    async save() {},
    ...more,
  });
}

async function publishSink(decided: DecidedCommit, bound: BoundStage<Sink>, index: number): Promise<void> {
  const { sessions, store, run, job } = decided;
  const [record, publication] = [decided.decision.sinks[index]!, decided.publication.sinks[index]!];
  const session = await sessions.sink(bound, new Schema(record.schema.columns, record.schema.traits), record.target);
  const writer = await keepRecord(decided, bound, record, session);
  async function save({ runs }: Records = store): Promise<void> {
    await runs.update(run, { publication: decided.publication });
  }
  const open = (): StagedCommit =>
    stagedCommit(decided, index, {
      save: () => save().then(() => crashPoint('progress-saved')),
      record: writer.inTarget,
      skipsChanges: job.settings.rejects.skipsChanges,
    });

  const isFirstTry = !publication.started;
  publication.started = true;
  await save();
  if (bound.plugin.publish) {
    let tries = 0;
    await sessions.call(bound, async () => {
      const commit = open();
      tries++;
      try {
        await bound.plugin.publish!(commit, session);
      } catch (error) {
        // Only here is it certain that the target has nothing: an earlier try may have ended in doubt, and a
        // sink that has recorded progress may have failed just after its rows became visible.
        const isRefusal =
          record.traits.delivery === 'atomic' && toFault(error).kind !== 'passing' && !sessions.signal.aborted;
        if (isRefusal && isFirstTry && tries === 1 && publication.progress === undefined) publication.started = false;
        throw await commitError(error, commit, session);
      }
      commit.finish();
    });
  } else {
    const commit = open();
    await blaming(bound.id, () =>
      sendRows({ ...bound, traits: record.traits }, session, commit, (call) => sessions.call(bound, call)),
    );
    commit.finish();
  }
  crashPoint('sink-published');
  const inState = await writer.forState();
  await store.transaction(async (records) => {
    await save(records);
    if (inState) await records.targets.put(...inState);
  });
  crashPoint('sink-recorded');
}

/** Moves the positions and makes the run's dead letters pending, in one transaction. */
async function recordPublished(decided: DecidedCommit): Promise<void> {
  const { store, run, decision, publication, state } = decided;
  for (const index of decision.sinks.keys())
    for await (const rejects of stagedCommit(decided, index).refused()) await state.deadLetters.write(rejects);
  await state.deadLetters.sync();
  const deadLetters = state.deadLetters.lengths;
  const sets = deadLetters.map(({ stage, letters }) => ({ runId: run.id, stage, letters }));
  await store.files?.uploadLetters(run.job, sets);
  await store.transaction(async ({ runs, positions, letterSets }) => {
    await runs.update(run, { publication: { ...publication, deadLetters } });
    for (const { id, identity, conclusion, history } of decision.sources) {
      if (history || conclusion.watermark || conclusion.seen?.length || conclusion.forget?.length) {
        await positions.advance({ job: run.job, stage: id, table: run.table }, identity, conclusion, history);
      }
    }
    for (const set of sets) await letterSets.put(set);
    for (const settled of decision.settles) await letterSets.remove(settled);
  });
  publication.deadLetters = deadLetters;
}

/** Publishes each sink, moves the positions, and acknowledges. Every step can be repeated, by any process. */
export async function rollForward(
  { run: { job, store, failedTables }, sessions }: Connected,
  { stored, decision, publication, state }: Decided,
  bind: DecidedCommit['bind'],
): Promise<void> {
  const decided: DecidedCommit = { job, store, run: stored.record, decision, publication, state, sessions, bind };
  for (const [index, record] of decision.sinks.entries()) {
    const counts = state.ledger.of(record.id);
    const passOver = (): void => void Object.assign(counts, { filtered: counts.filtered + counts.rowsOut, rowsOut: 0 });
    if (record.entry?.isPassedOver) passOver();
    if (publication.sinks[index]!.done) continue;
    const start = performance.now();
    const bound = await decided.bind<Sink>(record, 'sinks');
    const { label, delivery } = record.traits;
    const publish = (): Promise<void> =>
      sessions.meter.step({ kind: 'publish', stage: record.id }, () => publishSink(decided, bound, index));
    try {
      if (delivery !== 'atomic' || label === undefined) await publish();
      else await store.withLock(lockName.target(targetKey(bound.stage, label)), sessions.signal, publish);
    } catch (error) {
      // The target is then behind the position, which has its table copied again.
      const mayLag = delivery === 'atomic' && !publication.isVoid && !sessions.signal.aborted;
      if (!mayLag || !failedTables?.take(toFault(error, record.id))) throw error;
      passOver();
    }
    counts.busyMs += performance.now() - start;
  }
  if (publication.deadLetters === undefined) await recordPublished(decided);
  crashPoint('published');
  await removeSettled(decided.store, job.project.home, decided.run, decision.settles);

  for (const record of decision.sources) {
    const { acknowledge } = record.conclusion;
    if (acknowledge === undefined) continue;
    const bound = await decided.bind<Source>(record, 'sources');
    await sessions.ask(bound, (session) => bound.plugin.acknowledge?.(acknowledge, session));
  }
  crashPoint('acknowledged');
  rmSync(state.folder, { recursive: true, force: true });
  await decided.store.files?.removeStaging(job.name, decided.run.id);
}
