import { appendFileSync, existsSync, readFileSync, renameSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { defineAggregate, defineOperator, defineSink, defineSource, PassingError, Type } from 'jdf';
import { digest, fateOf, mix, sourceRow } from './rules.js';

const options = Type.Object({}, { additionalProperties: true });
const calls = new Map();
let chunks = 0;

/** Fails the calls that faults.json lists for the stage: each one once, in whichever thread or process gets there first. */
function mayFail({ root, stage }) {
  const key = `${root} ${stage}`;
  if (!calls.has(key)) calls.set(key, { count: 0, at: JSON.parse(readFileSync(join(root, 'faults.json')))[stage] });
  const { at = [] } = calls.get(key);
  const call = ++calls.get(key).count;
  if (!at.includes(call)) return;
  try {
    writeFileSync(join(root, `tripped-${stage}-${call}`), '', { flag: 'wx' });
  } catch {
    return;
  }
  throw new PassingError('a planned fault');
}

export const rows = defineSource({
  name: 'rows',
  options,
  plan: ({ options }) => ({ concurrency: options.concurrency }),
  schema: () => ({ columns: { id: 'int', k: 'string', v: 'int' } }),
  splits: ({ options }) => options.sizes.map((size, index) => ({ name: `split ${index}`, data: { size, index } })),
  async *read(context) {
    const { salt, chunk, chunksToAPosition } = context.options;
    const { size, index } = context.split.data;
    for (let at = context.position ?? 0, count = 1; at < size; count++) {
      // Gives checkpoints a chance to fall inside a split.
      await sleep(1);
      mayFail(context);
      const rows = Array.from({ length: Math.min(chunk, size - at) }, () => sourceRow(salt, index, at++));
      yield { rows, position: count % chunksToAPosition === 0 ? at : undefined };
    }
  },
});

/**
 * The same rows with no end. `MODEL_SHARE` of each split has arrived, and the job is told to stop at this process's
 * chunk number `MODEL_STOP_AT`.
 */
export const stream = defineSource({
  ...rows,
  name: 'stream',
  plan: () => ({ unbounded: true, incremental: { identity: 'stream' } }),
  async *read(context) {
    const { data } = context.split;
    const size = Math.ceil(data.size * Number(process.env.MODEL_SHARE));
    for await (const chunk of rows.read({ ...context, split: { data: { ...data, size } } })) {
      if (++chunks === Number(process.env.MODEL_STOP_AT)) process.kill(process.pid, 'SIGTERM');
      yield chunk;
    }
    for (;;) {
      yield { rows: [], position: size, caughtUp: true };
      await sleep(20, undefined, { signal: context.signal });
    }
  },
});

const saltOf = ({ options, broadcast }) => options.salt + digest(broadcast.table ?? []);

export const operator = defineOperator({
  options,
  sideOutputs: ['side'],
  setup: saltOf,
  process(batch, context) {
    const kept = [];
    for (const row of batch.rows) {
      const fate = fateOf(row.v, context.options);
      if (fate === 'reject') batch.reject(row, 'unlucky');
      else if (fate === 'side') batch.sideOutput('side', row, 'aside');
      else {
        row.v = mix(row.v, context.resources);
        if (fate === 'throw') throw new Error('thrown');
        if (fate !== 'drop') kept.push(row);
        if (fate === 'double') kept.push(row);
      }
    }
    mayFail(context);
    return batch.replace(kept);
  },
});

function afterAdding(row, context) {
  if (context.options.throws && row.v % 17 === 0) throw new Error('thrown');
  mayFail(context);
}

const aggregate = { options, keys: ['k'], setup: saltOf };

/** The sum of the values, and the last id. */
export const merging = defineAggregate({
  ...aggregate,
  create: () => ({ v: 0, id: 0, ordinal: '' }),
  add(sum, row, context) {
    sum.v += row.v;
    if (context.ordinal > sum.ordinal) Object.assign(sum, { id: row.id, ordinal: context.ordinal });
    afterAdding(row, context);
  },
  merge: (left, right) => ({ ...(left.ordinal > right.ordinal ? left : right), v: left.v + right.v }),
  finish: ({ id, v }, _key, context) => (mayFail(context), { id, v: mix(v, context.resources) }),
});

/** A digest that depends on the order of the rows, and their number. */
export const folding = defineAggregate({
  ...aggregate,
  create: () => [],
  add(rows, row, context) {
    rows.push(row);
    afterAdding(row, context);
  },
  finish: (rows, _key, context) => ({ id: rows.length, v: mix(digest(rows), context.resources) }),
});

const targetOf = ({ root, stage }) => join(root, `${stage}.out`);

/** Appends atomically, and knows a commit by its id. */
export const atomic = defineSink({
  name: 'atomic',
  prepare: (_commit, context) => mayFail(context),
  async publish(commit, context) {
    const file = targetOf(context);
    const target = existsSync(file) ? JSON.parse(readFileSync(file)) : { commits: [], rows: [] };
    if (target.commits.includes(commit.id)) return;
    for await (const batch of commit.batches()) target.rows.push(...batch);
    mayFail(context);
    writeFileSync(`${file}.new`, JSON.stringify({ ...target, commits: [...target.commits, commit.id] }));
    renameSync(`${file}.new`, file);
    mayFail(context);
  },
});

/** A far side that knows a row by its idempotency key, and refuses some. */
export const keyed = defineSink({
  name: 'keyed',
  plan: () => ({ inDoubt: 'resend' }),
  write(rows, context) {
    for (const [index, row] of rows.entries()) {
      if (row.v % 23 === 0) context.reject(index, 'refused');
      else appendFileSync(targetOf(context), `${JSON.stringify([context.idempotencyKey(index), row])}\n`);
    }
    mayFail(context);
  },
});
