// A file that can't be read is moved aside before the run reads any, so that none of its rows is loaded.
import { Readable } from 'node:stream';
import { DataError, matchFields } from '../../../sdk/index.js';
import { readFile, surveyFile } from '../../formats/read.js';
import { stampOf } from '../archive.js';
import { inFolder, splitGlob } from '../paths.js';
import { writeAtomically } from '../transport.js';
import { openFile } from './context.js';
import type { Candidate, FilesContext } from './context.js';
import { idOf } from './marks.js';

/** Reads the file to its end, with no look at its values. */
async function faultOf(file: Candidate, context: FilesContext): Promise<DataError | undefined> {
  const [input, quiet] = [openFile(file, context), { ...context, log: undefined }];
  try {
    const { fields } = await surveyFile(input, quiet);
    const [problem] =
      fields && context.contract ? matchFields(context.contract, fields, { nested: true }).problems : [];
    if (problem) return new DataError(`${file.path}: ${problem.message}`, { hint: problem.hint });
    for await (const _ of readFile(input, quiet, undefined)) context.signal.throwIfAborted();
    return undefined;
  } catch (error) {
    if (error instanceof DataError) return error;
    throw error;
  }
}

/** Gives the files that can be read. Where none of several can, the job is more likely wrong than they are. */
export async function withoutUnreadable(files: readonly Candidate[], context: FilesContext): Promise<Candidate[]> {
  const { options, resources, purpose } = context;
  const faults = new Map<Candidate, DataError>();
  for (const file of files.filter((each) => each.size > 0 && !each.copy && !resources.readable.has(idOf(each)))) {
    const fault = await faultOf(file, context);
    if (fault) faults.set(file, fault);
    else resources.readable.add(idOf(file));
  }
  if (faults.size > 1 && faults.size === files.length) throw [...faults.values()][0]!;
  const [folder, stamp] = [splitGlob(options.path).folder, stampOf(Date.now())];
  for (const [{ path }, fault] of faults) {
    const kept = inFolder(options.quarantine!, `${stamp}/${path.slice(folder.length).replace(/^\//, '')}`);
    const moves = purpose === 'run' ? `; it is moved to ${kept}, and loaded once it is fixed and put back` : '';
    context.leaveOut(context.sinks.needWholeInput ? fault : new DataError(fault.message + moves, { hint: fault.hint }));
    if (purpose !== 'run') continue;
    const reason = Buffer.from(`${fault.message}\n${fault.hint ?? ''}\n`);
    await writeAtomically(resources.transport, `${kept}.reason`, Readable.from([reason]));
    await resources.transport.move(path, kept);
    context.count('quarantined_files');
  }
  return files.filter((file) => !faults.has(file));
}
