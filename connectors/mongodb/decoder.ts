// In a lane: BSON documents as rows, by way of JSON.
import { CHANGE_COLUMN, DataError, Invalid, NativeValue } from '../../sdk/index.js';
import type { Decoded, Decoder, DecoderContext, Row } from '../../sdk/index.js';
import { asBuffer, documentDecoder, lineReader } from '../../kit/index.js';
import { documentsIn, elementText, fieldsOf, jsonOf } from './bson.js';
import { idWriter } from './ids.js';

/** A rejected document is kept as JSON, with no `ids`; on its way to another MongoDB, as base64. */
export type BsonLayout = { readonly version: 1; readonly ids?: readonly number[]; readonly isBase64?: boolean };

export function bsonDecoder(context: DecoderContext<unknown>): Decoder {
  const { schema } = context;
  const decodeJson = documentDecoder(context);
  const copied = schema.columns.filter(({ verbatim }) => verbatim === 'all').map(({ name }) => name);
  const constants = schema.traits.changes ? { [CHANGE_COLUMN]: 'upsert' } : undefined;
  let current: Decoded;
  const readLine = lineReader({ sampled: !!schema.traits.inferred }, { ...context, options: {} }, (field) =>
    current.extra(field),
  );

  /** A column that only goes to another MongoDB keeps its own bytes, and an absent field stays absent. */
  function copyOf(document: Buffer, json: string): Row | Invalid {
    const row = readLine(json, constants as Record<string, string> | undefined);
    if (row instanceof Invalid) return row;
    const fields = new Map(Array.from(fieldsOf(document), (field) => [field.name, elementText(field)]));
    for (const name of copied) row[name] = new NativeValue(fields.get(name) ?? '', false) as never;
    return row;
  }

  return async (chunk, output) => {
    const layout = chunk.layout as BsonLayout;
    if (!layout.ids) return decodeJson(chunk, output);
    const bytes = layout.isBase64 ? Buffer.from(asBuffer(chunk.bytes).toString(), 'base64') : asBuffer(chunk.bytes);
    const [id, lines] = [idWriter(layout.ids), [] as string[]];
    const asJson = (raw: string | { text: string }): { text: string; layout: BsonLayout } => ({
      text: typeof raw === 'string' ? raw : raw.text,
      layout: { version: 1 },
    });
    const forJson: Decoded = {
      add: (row, line, raw) => output.add(row, line, raw && (() => asJson(raw()))),
      reject: (problem, line, raw) => output.reject(problem, line, asJson(raw)),
      addColumns:
        output.addColumns &&
        ((columns, problems, raw) => output.addColumns!(columns, problems, (at) => asJson(raw(at)))),
      extra: (field) => output.extra(field),
    };
    let { line } = chunk;
    async function flush(): Promise<void> {
      const first = line - lines.length;
      if (first < line)
        await decodeJson({ ...chunk, bytes: Buffer.from(`${lines.splice(0).join('\n')}\n`), line: first }, forJson);
    }
    current = output;
    for (const document of documentsIn(bytes)) {
      const raw = (): { text: string; layout: BsonLayout } => ({
        text: document.toString('base64'),
        layout: { ...layout, isBase64: true },
      });
      let row: Row | Invalid | undefined;
      try {
        const json = jsonOf(document, id);
        if (copied.length > 0) row = copyOf(document, json);
        else lines.push(json);
      } catch (error) {
        if (!(error instanceof DataError) || error.hint) throw error;
        row = new Invalid(error.message);
        await flush();
      }
      if (row instanceof Invalid) output.reject(row, line, raw());
      else if (row) output.add(row, line, raw);
      line++;
    }
    await flush();
  };
}
