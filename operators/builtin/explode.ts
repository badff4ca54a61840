import { defineOperator, Invalid, Schema, Type, valueReader, uses } from '../../sdk/index.js';
import type { Column, Static, Value } from '../../sdk/index.js';
import { elementOf } from './nested-types.js';
import { declaredColumn, reasonOf, unchecked, UNREPORTED, withoutClashes } from './reshape.js';
import type { Reporter } from './reshape.js';

const Options = Type.Object({
  column: Type.String({ description: 'A json column of arrays, or a string column with `separator`.' }),
  separator: Type.Optional(Type.String({ minLength: 1, description: 'Where to split a string column.' })),
  name: Type.Optional(
    Type.String({
      minLength: 1,
      description: "The element's column, which takes the list's place. The default is its name.",
    }),
  ),
  type: Type.Optional(
    Type.String({
      description: "The elements' type, as in a contract. The default is that of the contract's `items`, else `json`.",
    }),
  ),
  position_column: Type.Optional(
    Type.String({ minLength: 1, description: "Adds this column, with the element's place in its list, from 1." }),
  ),
  keep_empty: Type.Boolean({
    default: false,
    description: 'Gives an empty or NULL list one row with a NULL element, where it would give none.',
  }),
});

function elementColumn(input: Schema, options: Static<typeof Options>, context: Reporter): Column {
  const { type, separator, name = options.column } = options;
  const list = input.column(options.column);
  if (!list || list.unchecked) return unchecked(name);
  const sensitive = list.sensitive && { sensitive: true };
  if (type !== undefined || separator !== undefined)
    return { ...declaredColumn(name, type ?? 'string', context, ['type']), ...sensitive };
  return { ...elementOf(list, input, name), ...sensitive };
}

/** The output's rows: the index of each one's input row, its element, and that element's position. */
interface Elements {
  readonly indexes: number[];
  readonly values: Value[];
  readonly positions: (number | null)[];
}

/** Gives the reason to reject the row, if there is one. Some of its elements may have been added by then. */
function addElements(
  value: Value,
  index: number,
  { separator, keep_empty }: Static<typeof Options>,
  read: ReturnType<typeof valueReader>,
  { indexes, values, positions }: Elements,
): string | undefined {
  const list =
    separator === undefined || typeof value !== 'string' ? (value ?? []) : value ? value.split(separator) : [];
  if (!Array.isArray(list)) return 'the value is not an array';
  for (let at = 0; at < (list.length || Number(keep_empty)); at++) {
    const element = list.length > 0 ? read(list[at]) : null;
    if (element instanceof Invalid) return `element ${at + 1}: ${element.reason}`;
    indexes.push(index);
    values.push(element);
    positions.push(list.length > 0 ? at + 1 : null);
  }
  return undefined;
}

export const explode = defineOperator({
  summary: 'Writes one row for each element of a list.',
  options: Options,
  schema(input, context) {
    const { options, problem } = context;
    const list = context.column(options.column, ['column']);
    if (list && !list.unchecked && list.type !== (options.separator === undefined ? 'json' : 'string'))
      problem(['column'], `"${list.name}" is ${list.type}`, 'explode takes a json column, or a string and a separator');
    const { key, changes, ...traits } = input.traits;
    if (changes) problem([], "a change stream can't be exploded", 'apply it to a table, and read that');

    const element = elementColumn(input, options, context);
    const { position_column: position, keep_empty } = options;
    const columns = input.columns.map((column) =>
      column === list ? { ...element, nullable: element.nullable || keep_empty } : column,
    );
    if (position !== undefined) columns.push({ name: position, type: 'int', nullable: keep_empty });
    const keyed = key && position !== undefined && !keep_empty && !key.includes(options.column);
    const output = withoutClashes(columns, context, [], 'choose another name or position_column');
    return new Schema(output, keyed ? { ...traits, key: [...key, position] } : traits);
  },
  lineage(_, { options: { column, name = column, position_column: position } }) {
    const made = position === undefined ? [name] : [name, position];
    return { columns: Object.fromEntries(made.map((each) => [each, uses('compute', [column])])) };
  },
  setup({ input, options, timezone }) {
    const element = elementColumn(input, options, UNREPORTED);
    return { name: element.name, read: valueReader(element, timezone) };
  },
  process(batch, { options, resources: { name, read } }) {
    const made: Elements = { indexes: [], values: [], positions: [] };
    const lists = batch.column(options.column).values();
    for (let index = 0; index < lists.length; index++) {
      const before = made.indexes.length;
      const problem = addElements(lists[index] as Value, index, options, read, made);
      if (problem === undefined) continue;
      made.indexes.length = made.values.length = made.positions.length = before;
      batch.reject(batch.row(index), reasonOf(new Invalid(problem, options.column)));
    }
    const { position_column: position } = options;
    return batch
      .take(made.indexes)
      .with({ [name]: made.values, ...(position !== undefined && { [position]: made.positions }) });
  },
});
