import { randomBytes } from 'node:crypto';
import { promisify } from 'node:util';
import { deflateRaw } from 'node:zlib';
import { Invalid } from '../../../sdk/index.js';
import type { Schema } from '../../../sdk/index.js';
import { AVRO_NAME, avroSchemaOf, parseAvro } from '../../avro/schema.js';
import { avroWriter } from '../../avro/write.js';
import type { FormatWriter } from '../format.js';
import { rowsEncoder } from '../write.js';
import { MAGIC, SYNC_SIZE } from './reader.js';

const schemaText = ({ columns }: Schema): string => avroSchemaOf('row', columns);

function long(value: number): Buffer {
  const bytes: number[] = [];
  for (let rest = 2 * value; bytes.length === 0 || rest > 0; rest = Math.floor(rest / 128))
    bytes.push((rest % 128) + (rest >= 128 ? 128 : 0));
  return Buffer.from(bytes);
}

const sized = (bytes: Uint8Array): Uint8Array[] => [long(bytes.length), bytes];

export const avroFileWriter: FormatWriter = {
  plan({ names }, context) {
    for (const name of names.filter((each) => !AVRO_NAME.test(each))) {
      const hint = 'rename it with builtin.select, to letters, digits and "_"';
      context.problem(['path'], `"${name}" can't be the name of an Avro field`, hint);
    }
  },

  encoder({ schema }) {
    const write = avroWriter(parseAvro({ text: schemaText(schema) }));
    return rowsEncoder(schema, (row) => {
      const bytes = write(row);
      const [, column, reason] = (bytes instanceof Invalid && /^field "(\w+)": (.*)/s.exec(bytes.reason)) || [];
      return reason === undefined ? bytes : new Invalid(reason, column);
    });
  },

  async *assemble(pieces, { schema }) {
    const sync = randomBytes(SYNC_SIZE);
    const entries = ['avro.schema', schemaText(schema), 'avro.codec', 'deflate'];
    yield Buffer.concat([MAGIC, long(2), ...entries.flatMap((text) => sized(Buffer.from(text))), long(0), sync]);
    for await (const { bytes, rows } of pieces)
      if (rows > 0) yield Buffer.concat([long(rows), ...sized(await promisify(deflateRaw)(bytes, { level: 1 })), sync]);
  },
};
