import { defineOperator, ExactNumber, Invalid, recordReader, Schema, Type, uses } from '../../sdk/index.js';
import type { Column, Row, Static } from '../../sdk/index.js';
import { leavesOf } from './nested-types.js';
import { declaredColumn, reasonOf, reshaped, unchecked, UNREPORTED, withoutClashes } from './reshape.js';
import type { Reporter } from './reshape.js';

const Options = Type.Object({
  column: Type.String({ description: 'A json column of objects.' }),
  fields: Type.Optional(
    Type.Record(Type.String(), Type.Unknown(), {
      minProperties: 1,
      description:
        "The new columns, as a contract's `columns`. The default is the `properties` in the column's contract, " +
        'at any depth, named as in `address_geo_lat`.',
    }),
  ),
  prefix: Type.Optional(
    Type.String({
      description: "Goes before each new name. The default is none with `fields`, else the column's and `_`.",
    }),
  ),
  keep: Type.Boolean({ default: false, description: 'Keeps the json column too.' }),
});

function fieldColumns(input: Schema, object: Column, options: Static<typeof Options>, context: Reporter): Column[] {
  const { fields, prefix = fields ? '' : `${object.name}_` } = options;
  const declared = Object.entries(fields ?? {}).map(([name, type]) => {
    const field = declaredColumn(name, type, context, ['fields', name]);
    if (field.constraints) context.problem(['fields', name], "a field's rules are not checked", 'use builtin.quality');
    return field;
  });
  return (fields ? declared : leavesOf(object, input)).map((field) => ({
    ...field,
    name: prefix + field.name,
    from: field.from ?? field.name,
    ...(object.sensitive && field.sensitive !== false && { sensitive: true }),
  }));
}

export const flatten = defineOperator({
  summary: 'Turns the fields of a JSON object into typed columns.',
  options: Options,
  schema(input, context) {
    const { options, problem } = context;
    const object = context.column(options.column, ['column']) ?? unchecked(options.column);
    const fields = fieldColumns(input, object, options, context);
    if (!object.unchecked && object.type !== 'json')
      problem(['column'], `"${object.name}" is ${object.type}, not json`, 'derive it first, with cast(x as json)');
    else if (!object.unchecked && fields.length === 0)
      problem(['column'], `the fields of "${object.name}" are not known`, 'list them, as in fields: {city: string?}');

    const added = fields.map((field) => ({ ...field, from: undefined, nullable: field.nullable || object.nullable }));
    const columns = input.column(object.name)
      ? input.columns.flatMap((column) => (column !== object ? [column] : options.keep ? [column, ...added] : added))
      : [...input.columns, ...added];
    const output = withoutClashes(columns, context, [], 'set a prefix, or rename the field with from');
    return reshaped(input, output, (name) => (name !== object.name || options.keep ? name : undefined), context, []);
  },
  lineage(input, { options }) {
    const fields = fieldColumns(input, input.column(options.column)!, options, UNREPORTED);
    return { columns: Object.fromEntries(fields.map(({ name }) => [name, uses('compute', [options.column])])) };
  },
  setup({ input, options, timezone }) {
    const fields = new Schema(fieldColumns(input, input.column(options.column)!, options, UNREPORTED));
    return { names: fields.names, read: recordReader(fields, timezone, () => {}) };
  },
  process(batch, { options: { column }, resources: { names, read } }) {
    const records = batch.column(column).map((object) => {
      if (object === null) return null;
      const isObject = typeof object === 'object' && !Array.isArray(object) && !(object instanceof ExactNumber);
      return isObject ? read(object) : new Invalid('the value is not an object', column);
    });
    const rows = records.filter((record, index): record is Row | null => {
      if (record instanceof Invalid) batch.reject(batch.row(index), reasonOf(record));
      return !(record instanceof Invalid);
    });
    return batch
      .keep((index) => !(records[index] instanceof Invalid))
      .with(Object.fromEntries(names.map((name) => [name, rows.map((row) => row && row[name])])));
  },
});
