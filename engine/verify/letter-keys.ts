import { Invalid, Schema, recordReader } from '../../sdk/index.js';
import type { Column, Row } from '../../sdk/index.js';
import type { Letter } from '../dlq/letter.js';
import type { Plan, PlannedStage } from '../plan/plan.js';
import { stageContext } from '../plan/stage-context.js';
import { asLines } from './lines.js';

type KeyReader = (letter: Letter) => AsyncIterable<Buffer>;

/** Reads only the key of what a stage rejected, so that the fault elsewhere in the record doesn't matter. */
async function keyReader(
  plan: Plan,
  stage: PlannedStage,
  columns: readonly Column[],
  key: readonly string[],
): Promise<KeyReader | undefined> {
  const own = key.map((name) => (stage.kind === 'source' ? stage.output : stage.input)?.column(name));
  if (!own.every((column) => column !== undefined)) return undefined;
  const schema = new Schema(own, { onExtraColumns: 'ignore' });
  const written = columns.map((column) => schema.column(column.name) ?? column);
  const plain = stage.kind === 'source' ? schema : new Schema(own.map((column) => ({ ...column, from: undefined })));
  const readRecord = recordReader(plain, plan.job.settings.timezone, () => {});
  const decode =
    stage.kind === 'source'
      ? await stage.plugin.decoder?.({ ...stageContext(plan.job, plan.table, stage), schema })
      : undefined;

  return async function* ({ row, raw, layout }) {
    const rows: Row[] = [];
    if (typeof row === 'object' && row !== null) {
      const read = readRecord(row);
      if (!(read instanceof Invalid)) rows.push(read);
    } else if (raw !== undefined) {
      const output = { add: (read: Row) => void rows.push(read), reject() {}, extra() {} };
      try {
        await decode?.({ bytes: Buffer.from(raw), layout, line: 1 }, output);
      } catch {
        // The record lacks the key, and so explains no row of the target.
      }
    }
    yield* asLines([rows], written);
  };
}

/** A line for each letter whose key can be told: with these columns, and NULL in all but those of the key. */
export async function* letterKeys(
  letters: AsyncIterable<Letter>,
  plan: Plan,
  columns: readonly Column[],
  key: readonly string[],
): AsyncGenerator<Buffer> {
  const readers = new Map<string, KeyReader | undefined>();
  for await (const letter of letters) {
    if (!readers.has(letter.stage))
      readers.set(letter.stage, await keyReader(plan, plan.stages.get(letter.stage)!, columns, key));
    yield* readers.get(letter.stage)?.(letter) ?? [];
  }
}
