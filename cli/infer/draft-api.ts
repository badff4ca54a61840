// Drafts a contract from the records that a source gives: an API's, or those of any source stage of a job.
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { stringify } from 'yaml';
import { FaultError, openJob, previewJob, problemsError, stagesOf, withScratchHome } from '../../engine/index.js';
import type { PreviewRequest } from '../../engine/index.js';
import { ConfigError, DataError, stringifyJson } from '../../sdk/index.js';
import type { Row } from '../../sdk/index.js';
import { host } from '../host.js';
import type { Params } from '../options.js';
import { draftFile } from './draft-file.js';
import type { Draft } from './draft.js';

export interface ApiFlags {
  readonly rows: number;
  readonly records?: string;
  readonly connection?: string;
  readonly stage?: string;
  readonly project?: string;
  readonly param?: Params;
}

async function sampleOf(file: string, request: Omit<PreviewRequest, 'sample'>): Promise<readonly Row[]> {
  const { result, outputs } = await previewJob(host, file, { ...request, sample: request.rows });
  if (result.problems.some(({ severity }) => severity === 'error')) throw problemsError(result);
  if (result.error) throw new FaultError({ ...result.error, stage: undefined });
  if (outputs[0]?.rows.length) return outputs[0].rows;
  throw new DataError('the source gave no record', { hint: 'ask for some that exist' });
}

function draftRows(
  rows: readonly Row[],
  limit: number,
  options: Draft['options'],
  more: readonly string[],
): Promise<Draft> {
  return withScratchHome(async (folder) => {
    const path = join(folder, 'sample.jsonl');
    writeFileSync(path, rows.map((row) => `${stringifyJson(row)}\n`).join(''));
    const { columns, notes } = await draftFile(path, {}, limit);
    return { options, columns, notes: [...notes, ...more] };
  });
}

export async function draftStage(file: string, { stage, rows, param: params = {} }: ApiFlags): Promise<Draft> {
  const sources = stagesOf((await openJob(host, file, { params, table: undefined })).plan, 'source');
  const source = sources.find(({ id }) => (stage === undefined ? sources.length === 1 : id === stage));
  if (!source) throw new ConfigError(`name a source with --stage: ${sources.map(({ id }) => id).join(', ')}`);
  return draftRows(await sampleOf(file, { stage: source.id, rows, params }), rows, undefined, []);
}

/** `address` is a URL, or a path of the `connection`. Only the first page is read, since the paginator is not known. */
export async function draftApi(address: string, flags: ApiFlags): Promise<Draft> {
  const { connection, records, rows, project = '.', param: params } = flags;
  const url = connection === undefined ? new URL(address) : undefined;
  const options = { path: url ? url.pathname + url.search : address, ...(records !== undefined && { records }) };
  function sample(more: object): Promise<readonly Row[]> {
    const source = { id: 'api', type: 'source', connector: 'rest', connection: connection ?? 'api' };
    const text = stringify({
      connections: url && { api: { connector: 'rest', base_url: url.origin } },
      stages: [
        { ...source, options: { ...options, ...more } },
        { id: 'show', type: 'sink', connector: 'console', inputs: ['api'] },
      ],
    });
    return sampleOf(join(project, 'infer.yaml'), { text, stage: 'api', rows, params });
  }
  try {
    return await draftRows(await sample({}), rows, options, []);
  } catch (error) {
    if (!(error instanceof FaultError && error.fault.hint?.includes('paginator'))) throw error;
    const note = `Only the first page was read: ${error.message}; ${error.fault.hint}. Then \`jdf infer JOB\` reads more.`;
    return draftRows(await sample({ paginator: { type: 'none' } }), rows, options, [note]);
  }
}
