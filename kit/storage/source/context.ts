import { matchFields } from '../../../sdk/index.js';
import type { Schema, SourceContext } from '../../../sdk/index.js';
import type { Constants, InputFile } from '../../formats/format.js';
import type { Archive } from '../archive.js';
import { partitionValues } from '../partitions.js';
import { inputFile } from '../transport.js';
import type { FileEntry, Transport } from '../transport.js';
import { idOf } from './marks.js';
import type { Digests } from './marks.js';
import type { SourceOptions } from './options.js';

export interface FilesResources {
  readonly transport: Transport;
  readonly archive?: Archive;
  readonly landing?: Archive;
  readonly digests: Digests;
  /** When each version of a file was first listed, by `idOf`. */
  readonly firstListed: Map<string, number>;
  /** With `quarantine`: the files that were found readable, by `idOf`. */
  readonly readable: Set<string>;
  /** What the files were read as, where the stage has no contract. */
  schema?: Schema;
}

type Places = Pick<FilesResources, 'transport' | 'archive' | 'landing'>;

export type FilesContext = SourceContext<SourceOptions, unknown, FilesResources>;

/** Where a file that has left its place was found. Checkpoints store it under these keys. */
export type Copy = { readonly shelf: 'archive' | 'landing'; readonly path: string };

export interface Candidate extends FileEntry {
  readonly copy?: Copy;
  /** A later delivery has the same path. */
  readonly isOlder?: boolean;
}

export const holderOf = (resources: Places, copy: Copy | undefined): Transport =>
  copy ? resources[copy.shelf]!.transport : resources.transport;

/** A copy has the name and the partition values of its original. */
export function openFile(
  { path, version, copy }: Pick<Candidate, 'path' | 'version' | 'copy'>,
  { options, contract, resources }: Pick<FilesContext, 'options' | 'contract'> & { readonly resources: Places },
): InputFile {
  const values = options.partition_columns === false ? {} : partitionValues(path);
  return {
    ...inputFile(holderOf(resources, copy), copy?.path ?? path),
    name: path,
    id: idOf({ path: copy?.path ?? path, version }),
    constants: declaredConstants(values, contract),
  };
}

/** Those of a file's constants that the contract asks for: the rest are no extra columns to warn of. */
export function declaredConstants(constants: Constants, contract: Schema | undefined): Constants {
  if (!contract) return constants;
  const { extra } = matchFields(contract, Object.keys(constants));
  return Object.fromEntries(Object.entries(constants).filter(([name]) => !extra.includes(name)));
}
