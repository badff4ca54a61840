import { JdfError, PassingError } from '../../sdk/index.js';
import type { JobInfo } from './bulk-jobs.js';
import { readResult } from './csv.js';
import type { Org } from './org.js';
import { identityOf } from './parts.js';
import type { Upload } from './parts.js';
import type { Target } from './target.js';

export type Fate = { readonly kind: 'successful' | 'failed' | 'unprocessed'; readonly error?: string };

const SUCCESSFUL: Fate = { kind: 'successful' };
const RESULTS = {
  successful: 'successfulResults',
  failed: 'failedResults',
  unprocessed: 'unprocessedrecords',
} as const;

/** What became of each record of a job that has ended. Results come in no order, so they are matched by what they echo. */
export async function fatesOf(
  org: Org,
  path: string,
  info: JobInfo,
  target: Target,
  sent: readonly Upload[],
): Promise<Map<Upload, Fate>> {
  // A list for each record would take more room than the records, so those of one identity are chained.
  const [waiting, twins] = [new Map<string, Upload | undefined>(), new Map<Upload, Upload>()];
  for (const record of sent) {
    const identity = identityOf(target, record.cells);
    if (waiting.has(identity)) twins.set(record, waiting.get(identity)!);
    waiting.set(identity, record);
  }
  const fates = new Map<Upload, Fate>();
  const strays: Fate[] = [];
  const counts = { successful: 0, failed: 0, unprocessed: 0 };
  const columns = ['sf__Id', 'sf__Error', ...target.fields.map((field) => field.path)];
  for (const kind of ['failed', 'unprocessed', 'successful'] as const) {
    const { body } = await org.send(`${path}/${RESULTS[kind]}`, { headers: { accept: 'text/csv' } });
    for (const [id, error, ...cells] of readResult(body, columns, `${RESULTS[kind]} of bulk job ${info.id}`, {
      optional: true,
    })) {
      if (target.key?.match === 'id') cells[target.key.index] ||= id!;
      const identity = identityOf(target, cells);
      const record = waiting.get(identity);
      if (record) waiting.set(identity, twins.get(record));
      counts[kind]++;
      if (record) fates.set(record, kind === 'successful' ? SUCCESSFUL : { kind, error });
      else strays.push({ kind, error });
    }
  }
  const { successful, failed, unprocessed } = counts;
  // A job that ended before it read its upload may list no record at all.
  if (info.state !== 'JobComplete' && !info.numberRecordsProcessed && successful + failed === 0)
    return new Map(sent.map((record) => [record, { kind: 'unprocessed' }]));
  const hint = `see the job under Bulk Data Load Jobs in Setup; "jdf runs abandon" gives up the rest of the run`;
  if (successful + failed + unprocessed !== sent.length) {
    const told = `${successful} successful, ${failed} failed and ${unprocessed} unprocessed`;
    throw new PassingError(`bulk job ${info.id} was sent ${sent.length} records, and lists ${told}`, { hint });
  }
  // Where the echo differs from what was sent, the records that are left over still tell, if all had the same fate.
  if (new Set(strays.map(({ kind }) => kind)).size > 1)
    throw new JdfError(`${strays.length} results of bulk job ${info.id} match no record that was sent`, { hint });
  const errors = [...new Set(strays.map(({ error }) => error))];
  const error = errors.length > 1 ? `one of: ${errors.slice(0, 5).join('; ')}` : errors[0];
  for (const record of sent) if (!fates.has(record)) fates.set(record, { kind: strays[0]!.kind, error });
  return fates;
}
