import { isTimeZone, rowLiteral, Schema } from '../../sdk/index.js';
import type { Column, Invalid, JdfError, OptionPath, PlanContext, Row } from '../../sdk/index.js';

export type Reporter = Pick<PlanContext, 'problem'>;

/** For a lane, which works out again what validation has already passed. */
export const UNREPORTED: Reporter = { problem() {} };

/** Stands in for a column whose mistake has been reported. */
export const unchecked = (name: string): Column => ({ name, type: 'string', nullable: true, unchecked: true });

/**
 * The schema of rows that are made from the input's, one for one. `nameOf` gives the name under which an input column
 * goes on unchanged, if it does: the input's key stays a key only where all of its columns do.
 */
export function reshaped(
  input: Schema,
  columns: readonly Column[],
  nameOf: (name: string) => string | undefined,
  context: Reporter,
  at: OptionPath,
): Schema {
  const { key, ...traits } = input.traits;
  const lost = key?.find((name) => nameOf(name) === undefined);
  if (traits.changes && lost !== undefined)
    context.problem(at, `"${lost}" is the key of a change stream`, 'keep it as it is, so that deletes find their rows');
  return new Schema(columns, key && lost === undefined ? { ...traits, key: key.map((name) => nameOf(name)!) } : traits);
}

/** The columns without those whose name was already taken, each of which is reported. */
export function withoutClashes(columns: readonly Column[], context: Reporter, at: OptionPath, hint: string): Column[] {
  const taken = new Set<string>();
  return columns.filter(({ name }) => {
    if (!taken.has(name)) return taken.add(name);
    context.problem(at, `two columns would be named "${name}"`, hint);
    return false;
  });
}

/** The column that an option declares as a contract's `columns` would, such as `decimal(12,2)?`. */
export function declaredColumn(name: string, declaration: unknown, context: Reporter, at: OptionPath): Column {
  try {
    return Schema.from({ columns: { [name]: declaration } }).columns[0]!;
  } catch (error) {
    const { message, hint } = error as JdfError;
    context.problem(at, message.replace(`columns.${name}: `, ''), hint);
    return unchecked(name);
  }
}

/** The zone that an option names, or UTC once a wrong name is reported. */
export function checkedZone(zone: string | undefined, context: Reporter, at: OptionPath): string | undefined {
  if (zone === undefined || isTimeZone(zone)) return zone;
  context.problem(at, `unknown time zone "${zone}"`, 'use an IANA name such as Europe/Berlin or UTC');
  return 'UTC';
}

/** Where an output column's value comes from: an input column, or a function of the row and one more argument. */
export type ValueSource<Extra> = string | ((row: Row, extra: Extra) => unknown);

/** Compiles a function that builds each output row as one literal. */
export function rowMapper<Extra = void>(
  names: readonly string[],
  sources: readonly ValueSource<Extra>[],
): (row: Row, extra: Extra) => Row {
  const literal = rowLiteral(names, (index) =>
    typeof sources[index] === 'string' ? `row[${JSON.stringify(sources[index])}]` : `source${index}(row, extra)`,
  );
  const parameters = sources.map((_, index) => `source${index}`);
  return new Function(...parameters, `return (row, extra) => (${literal});`)(...sources);
}

export const reasonOf = ({ column, reason }: Invalid): string => (column ? `column "${column}": ${reason}` : reason);
