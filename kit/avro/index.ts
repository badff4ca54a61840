export { avroReader } from './codec.js';
export { AVRO_NAME, avroSchemaOf, columnTypeOf, fieldTypeOf, isDecimal, MOST_DIGITS, parseAvro } from './schema.js';
export type { AvroType } from './schema.js';
export { avroWriter, evolver } from './write.js';
