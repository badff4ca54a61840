import { pipeline } from 'node:stream';
import { createGzip } from 'node:zlib';
import { Invalid } from '../../sdk/index.js';
import type { Piece, Row, Schema } from '../../sdk/index.js';
import type { AssembleContext, FileEncoder, FileWriteContext, InputFile } from './format.js';
import type { WriteOptions } from './options.js';
import { compressionOf, findFormat, loadWriter } from './registry.js';
import { gunzipped } from './unpack.js';

/** The file is the job's own output, so its size is not limited. */
const contentOf = (file: InputFile, options: WriteOptions): InputFile =>
  compressionOf(file.name, options) === 'gzip' ? gunzipped(file, { max_unpacked_size: `${2 ** 53}B` }) : file;

/** In a worker: encodes rows for the file at `path`. The pieces may be shared out among any number of files. */
export async function fileEncoder(path: string, context: FileWriteContext): Promise<FileEncoder> {
  return (await loadWriter(path, context.options)).encoder(context);
}

/** Throws where rows of this schema can't be appended to the file. */
export async function checkAppend(existing: InputFile, context: FileWriteContext): Promise<void> {
  const writer = await loadWriter(existing.name, context.options);
  await writer.checkAppend?.(contentOf(existing, context.options), context);
}

/** The bytes of one whole file: the content of `existing`, when appending, and then the pieces. */
export async function* assembleFile(
  path: string,
  pieces: AsyncIterable<Piece>,
  context: AssembleContext,
  existing?: InputFile,
): AsyncGenerator<Uint8Array> {
  const { options } = context;
  const writer = await loadWriter(path, options);
  const content = writer.assemble(pieces, context, existing && contentOf(existing, options));
  if (compressionOf(path, options) !== 'gzip') return yield* content;
  // An error in the content destroys the stream, and so reaches the reader.
  yield* pipeline(content, createGzip({ chunkSize: 256 * 1024 }), () => {});
}

/** Whether the format is a run of lines, so that files assembled without a header can follow one another. */
export const writesLines = (path: string, options: WriteOptions): boolean =>
  ['csv', 'tsv', 'jsonl'].some((format) => format === findFormat(path, options)) &&
  compressionOf(path, options) === 'none' &&
  !options.bom;

/** For a format that is written row by row. */
export function rowsEncoder({ names }: Schema, write: (row: Row) => Uint8Array | Invalid): FileEncoder {
  return {
    encodeColumns(columns, reject) {
      const [parts, ends]: [Uint8Array[], number[]] = [[], []];
      columns.rows(names).forEach((row, index) => {
        const bytes = write(row);
        if (bytes instanceof Invalid) return reject(index, bytes);
        ends.push((ends.at(-1) ?? 0) + bytes.length);
        parts.push(bytes);
      });
      return { bytes: new Uint8Array(Buffer.concat(parts)), rows: parts.length, ends: Int32Array.from(ends) };
    },
  };
}
