import type { Split, StagedInput } from '../../sdk/index.js';
import { blaming } from '../fault.js';
import { outputOf, sinksBelow } from '../plan/plan.js';
import type { PlannedRelation, PlannedSource } from '../plan/plan.js';
import { spoolName } from '../plan/topology.js';
import { unusedColumns } from '../plan/unused-columns.js';
import type { Dataflow } from './dataflow.js';
import { readChunks, splitOpener } from './read-chunks.js';
import type { SplitReading } from './read-chunks.js';
import { SplitFeed } from './split-feed.js';

type Reader = PlannedSource | PlannedRelation;

/** A split of this size will keep every lane busy, so they may as well boot before its first chunk is read. */
const BYTES_FOR_ALL_LANES = 2 ** 24;

// Counts rise when a chunk is settled, and a checkpoint waits for all that are under way. A project's own operator may
// take minutes for one whole chunk, so above one the input starts with small chunks, and few of them at a time.
const SLOW_START_ROWS = 20_000;
const chunkRows = (before: number): number => (before < SLOW_START_ROWS ? Math.max(500, before / 4) : Infinity);

function startsSlowly({ plan }: Dataflow, { id, kind }: Reader, splitIndex: number): boolean {
  const isOwnTransform = (below: string): boolean =>
    plan.stages.get(below)?.stage.type === 'transform' && 'module' in plan.stages.get(below)!.reference;
  return kind === 'source' && splitIndex === 0 && [...plan.graph.below(id)].some(isOwnTransform);
}

async function readSplit(
  flow: Dataflow,
  reader: Reader,
  chain: number,
  split: Split,
  index: number,
  open: SplitReading['open'],
): Promise<void> {
  flow.signal.throwIfAborted();
  const { id, stage } = reader;
  const progress = flow.state.progress(`read:${id}`, index);
  if (progress.done) return;
  const unit = (reader.kind === 'source' && reader.traits.unit) || 'row';
  const name = flow.plan.job.secrets.redactName(split.name);
  const feed = new SplitFeed(flow, { stage: id, chain, split: { index, name, unit }, progress });
  async function pull<T>(next: () => Promise<T>): Promise<T> {
    const start = performance.now();
    const pulled = await flow.sessions.meter.working(id, next);
    flow.state.ledger.of(id).busyMs += performance.now() - start;
    return pulled;
  }
  const chunks = readChunks(
    { stage, retries: flow.retries, signal: flow.signal, open, around: { pull } },
    progress.position,
  );
  const readAll = (): Promise<void> =>
    blaming(id, async () => {
      const isPaced = startsSlowly(flow, reader, index);
      for await (const chunk of chunks) {
        await feed.add(chunk);
        if (isPaced && 'bytes' in chunk && progress.rows < SLOW_START_ROWS) await flow.untilLanesKeepUp();
      }
      await feed.finish();
    });
  await flow.sessions.meter.step({ kind: 'split', stage: id, detail: name }, readAll).finally(() => feed.abandon());
}

export async function readSource(flow: Dataflow, source: PlannedSource, chain: number): Promise<void> {
  const { id, plugin, traits, output: schema } = source;
  const session = await flow.sessions.source(source);
  const input = (): ReturnType<StagedInput['batches']> => flow.completeSpool(spoolName.rows(id)).batches(source.input!);
  let found: Promise<string[]> | undefined;
  const unused = (): Promise<string[]> => (found ??= unusedColumns(flow.plan, id));
  // A sink that writes at once can't put interleaved splits back in order.
  const inOrder = sinksBelow(flow.plan, id).some((sink) => sink.traits.delivery === 'immediate');
  const concurrency = inOrder ? 1 : Math.max(1, Math.min(traits.concurrency ?? 1, session.parallelism));
  const splits = flow.splits.get(id)!;
  const [first, end] = flow.share?.splits ?? [0, splits.length];
  if (splits.slice(first, end).some(({ bytes = 0 }) => bytes > BYTES_FOR_ALL_LANES))
    flow.lanes.expect(flow.resources.chains[chain]!.lanes);
  let next = first;
  async function readInTurn(): Promise<void> {
    while (next < Math.min(end, splits.length)) {
      const split = splits[next]!;
      const start = startsSlowly(flow, source, next) && { chunkRows };
      await readSplit(
        flow,
        source,
        chain,
        split,
        next++,
        splitOpener(plugin, session, { schema, split, input, unused, ...start }),
      );
    }
  }
  await Promise.all(Array.from({ length: concurrency }, readInTurn));
}

export function readRelation(flow: Dataflow, relation: PlannedRelation, chain: number): Promise<void> {
  const { id, plugin, stage, output } = relation;
  const inputs = stage.inputs.map((from, index): StagedInput => {
    const schema = outputOf(flow.plan.stages.get(from.stage)!, from.output)!;
    const [pieces, rows] = [
      flow.completeSpool(spoolName.pieces(id, index)),
      flow.completeSpool(spoolName.rows(id, index)),
    ];
    return {
      name: from.written,
      schema,
      rows: pieces.rows + rows.rows,
      unread: relation.unread?.[index] ?? [],
      pieces: () => pieces.pieces(),
      batches: () => rows.batches(schema),
    };
  });
  const context = {
    ...flow.sessions.context(relation),
    connection: undefined,
    inputs,
    schema: output,
    memory: flow.resources.stateBytes,
  };
  return readSplit(flow, relation, chain, { name: id }, 0, () => plugin.read(context));
}
