import { randomOf } from '../../support/random.js';

/** Stages in an order in which each follows those that it reads. */
function graphOf({ int, chance, pick, list }, unbounded) {
  const stages = list(1, 2, (index) => ({
    id: `source_${index}`,
    kind: 'rows',
    inputs: [],
    options: {
      salt: int(0, 9999),
      sizes: list(1, 3, () => (chance(0.1) ? 0 : int(1, 90))),
      chunk: pick([1, 4, 9, 30]),
      chunksToAPosition: pick([1, 1, 3, 1000]),
      concurrency: int(1, 3),
    },
  }));
  const outputs = () => stages.flatMap(({ id, kind }) => (kind === 'operator' ? [id, id, `${id}.side`] : [id]));
  const someInputs = () => [...new Set(list(1, chance(0.4) ? 3 : 1, () => pick(outputs())))];

  for (let count = int(1, 6); count > 0; count--) {
    const kind = unbounded ? 'operator' : pick(['operator', 'operator', 'operator', 'merging', 'folding']);
    stages.push({
      id: `${kind}_${stages.length}`,
      kind,
      inputs: someInputs(),
      broadcast: !unbounded && chance(0.25) ? pick(outputs()) : undefined,
      options: { salt: int(0, 9999), throws: chance(0.3), changesCount: pick(['drop', 'double']) },
    });
  }

  const sinks = list(1, 2, (index) => ({
    id: `sink_${index}`,
    kind: pick(['file', 'atomic', 'keyed']),
    inputs: index === 0 ? [] : someInputs(),
  }));
  const read = [...stages, ...sinks].flatMap(({ inputs, broadcast }) => [...inputs, broadcast]);
  sinks[0].inputs = stages.map(({ id }) => id).filter((id) => !read.includes(id));
  if (sinks[0].inputs.length === 0) sinks[0].inputs = someInputs();
  return [...stages, ...sinks];
}

/** Settings that must change no result. */
function tuningOf({ int, chance, pick }, stages) {
  const stageTuning = () => ({
    retry_class: chance(0.85) ? 'dedup' : 'none',
    fuse: chance(0.15) ? false : undefined,
    parallelism: chance(0.15) ? int(1, 2) : undefined,
    queue: chance(0.2) ? pick([{ max_batches: 1 }, { max_batches: 2 }, { max_bytes: '1KiB' }]) : undefined,
  });
  return {
    job: {
      parallelism: int(1, 3),
      batch_size: pick([3, 7, 20, 5000]),
      fuse: chance(0.7),
      checkpoint_interval: pick(['1ms', '1ms', '10ms', '30s']),
    },
    stages: Object.fromEntries(stages.map(({ id }) => [id, stageTuning()])),
  };
}

function crashOf({ int, chance, pick }) {
  if (chance(0.55)) return `${pick(['staged', 'checkpoint-synced', 'checkpoint-recorded'])}:${int(1, 6)}`;
  if (chance(0.3)) return `${pick(['progress-saved', 'sent'])}:${int(1, 3)}`;
  return pick(['started', 'drained', 'prepared', 'decided', 'sink-published', 'sink-recorded', 'published']);
}

const STREAM_STEPS = [
  'staged',
  'drained',
  'prepared',
  'decided',
  'sent',
  'sink-published',
  'sink-recorded',
  'published',
];

/** A graph, the calls of each stage that fail, and the settings and the kill of each submit. */
export function scheduleOf(seed, { unbounded = false } = {}) {
  const random = randomOf(seed);
  const stages = graphOf(random, unbounded);
  const faults = Object.fromEntries(
    stages
      .filter(() => random.chance(0.35))
      .map(({ id }) => [id, random.list(1, 2, () => random.int(1, random.pick([3, 10, 60])))]),
  );
  const crashes = random.list(0, 3, () => crashOf(random));
  const nextTuning = () => tuningOf(random, stages);
  if (!unbounded) return { stages, faults, crashes, nextTuning };
  // Before the rest of the input arrives, each submit is killed, stopped, or left to catch up.
  const shares = random.list(2, 4, () => random.int(1, 10) / 10).toSorted((a, b) => a - b);
  const submits = shares.map((share) => ({
    MODEL_SHARE: String(share),
    JDF_CRASH_AT: random.chance(0.6) ? `${random.pick(STREAM_STEPS)}:${random.int(1, 4)}` : undefined,
    MODEL_STOP_AT: random.chance(0.5) ? String(random.int(1, 5)) : undefined,
  }));
  return { stages, faults, submits, nextTuning };
}
