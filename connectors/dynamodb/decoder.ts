// Items on their way to a lane, and there as rows. A column that only goes to another DynamoDB keeps its own attributes.
import { NativeValue } from '../../sdk/index.js';
import type { ByteChunk, Decoded, Decoder, DecoderContext, Schema } from '../../sdk/index.js';
import { asBuffer, documentDecoder, documentsChunk } from '../../kit/index.js';
import type { Item } from './client.js';
import { itemJson, parseWire, wireText } from './items.js';

const WIRE = { version: 1, isWire: true } as const;

export const copiedColumns = ({ columns }: Schema): string[] =>
  columns.flatMap(({ name, verbatim }) => (verbatim === 'all' ? name : []));

export const itemsChunk = (items: readonly Item[], schema: Schema): ByteChunk<never> =>
  copiedColumns(schema).length > 0
    ? { ...documentsChunk(items.map(wireText)), layout: WIRE }
    : documentsChunk(items.map(itemJson));

export function itemDecoder(context: DecoderContext<unknown>): Decoder {
  const { schema } = context;
  const [decodeJson, copied] = [documentDecoder(context), copiedColumns(schema)];
  return async (chunk, output: Decoded) => {
    if (!(chunk.layout as Partial<typeof WIRE>).isWire) return decodeJson(chunk, output);
    const texts = asBuffer(chunk.bytes).toString().split('\n').filter(Boolean);
    const items = texts.map((text) => parseWire<Item>(text));
    const raw = (line: number): { text: string; layout: typeof WIRE } => ({
      text: texts[line - chunk.line]!,
      layout: WIRE,
    });
    // As JSON first, which finds the attributes that the sample lacked.
    const withOwn: Decoded = {
      add(row, line) {
        const item = items[line - chunk.line]!;
        for (const name of copied) row[name] = new NativeValue(item[name] ? wireText(item[name]) : '', false) as never;
        output.add(row, line, () => raw(line));
      },
      reject: (problem, line) => output.reject(problem, line, raw(line)),
      extra: (field) => output.extra(field),
    };
    await decodeJson({ ...chunk, bytes: documentsChunk(items.map(itemJson)).bytes }, withOwn);
  };
}
