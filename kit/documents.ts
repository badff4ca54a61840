// For a source of documents: it yields them as lines of JSON, and with no contract gets the union of their fields.
import { CHANGE_COLUMN, ConfigError, Schema } from '../sdk/index.js';
import type { ByteChunk, Decoder, DecoderContext } from '../sdk/index.js';
import { asBuffer } from './as-buffer.js';
import { withLineEnd } from './formats/cut-text.js';
import { jsonDecoder } from './formats/json/decoder.js';
import { schemaOfLines } from './formats/json/sample-schema.js';

export type DocumentLayout = { readonly version: 1 };

/** In a change stream each line is an upsert. Give a delete or a truncate as a chunk of `rows`. */
export function documentsChunk(lines: readonly string[]): ByteChunk<never> {
  const bytes = new TextEncoder().encode(lines.map((line) => `${line}\n`).join(''));
  return { bytes, layout: { version: 1 } satisfies DocumentLayout, records: lines.length };
}

/** For `discover`. `keys` stand in where the sample lacks them, and `label` names the input. */
export function documentSchema(sample: readonly string[], label: string, keys?: Schema): Schema {
  const found = schemaOfLines(sample, label);
  if (!found && !keys)
    throw new ConfigError(`${label} has no record to take the columns from`, { hint: 'give the stage a schema' });
  const own = keys?.columns.map((key) => ({ ...(found?.column(key.name) ?? key), nullable: false })) ?? [];
  const others = found?.columns.filter(({ name }) => !keys?.column(name)) ?? [];
  return new Schema([...own, ...others], { inferred: true, onExtraColumns: 'fail', ...(keys && { key: keys.names }) });
}

export function documentDecoder(context: DecoderContext<unknown>): Decoder {
  const { inferred = false, changes } = context.schema.traits;
  const constants = changes ? { [CHANGE_COLUMN]: 'upsert' } : {};
  const decode = jsonDecoder({ sampled: inferred }, Object.keys(constants), { ...context, options: {} });
  return ({ bytes, line }, output) =>
    decode(withLineEnd(asBuffer(bytes)), line, constants as Record<string, string>, output);
}
