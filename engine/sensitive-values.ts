// Operators and far sides word their own messages, so the values of sensitive columns are taken out afterwards.
import { ExactNumber, textWriter } from '../sdk/index.js';
import type { Column, JsonData, Row, Schema, Value } from '../sdk/index.js';
import { reworded } from './fault.js';
import type { Fault } from './fault.js';
import { HIDDEN } from './job/secrets.js';

const PREFIX = 2;
/** A shorter value would blot out counts and small words. Two characters outside ASCII may well be a name. */
const isTelling = (text: string): boolean => text.length > PREFIX || (text.length === PREFIX && /[^ -~]/.test(text));
const isInsideWord = (text: string, at: number): boolean => at > 0 && /^[a-z\d]{2}$/i.test(text.slice(at - 1, at + 1));

function leavesOf(value: JsonData): string[] {
  if (value === null || typeof value === 'boolean') return [];
  return typeof value === 'object' && !(value instanceof ExactNumber)
    ? Object.values(value).flatMap(leavesOf)
    : [String(value)];
}

/** The ways in which a message may spell a value. */
function spellingsOf(column: Column, value: Value | undefined): string[] {
  if (value === null || value === undefined || typeof value === 'boolean') return [];
  const texts =
    column.type === 'json'
      ? leavesOf(value as JsonData)
      : [value instanceof Uint8Array ? textWriter(column)(value) : String(value)];
  return texts.flatMap((text) => [text.trim(), JSON.stringify(text.trim()).slice(1, -1)]).filter(isTelling);
}

export const hasSensitive = ({ columns }: Schema): boolean => columns.some(({ sensitive }) => sensitive);

/** The sensitive values of some rows, as they were when this was made. Nothing is indexed until a message asks. */
export class SensitiveValues {
  readonly #columns: readonly (readonly [Column, readonly (Value | undefined)[]])[];
  #byPrefix: Map<string, Set<string>> | undefined;

  constructor(schema: Schema, rows: readonly Row[]) {
    this.#columns = schema.columns
      .filter(({ sensitive }) => sensitive)
      .map((column) => [column, rows.map((row) => row[column.name])]);
  }

  #index(): Map<string, Set<string>> {
    const index = new Map<string, Set<string>>();
    for (const [column, values] of this.#columns) {
      for (const text of values.flatMap((value) => spellingsOf(column, value))) {
        const prefix = text.slice(0, PREFIX);
        index.set(prefix, (index.get(prefix) ?? new Set<string>()).add(text));
      }
    }
    return index;
  }

  /** Those that `text` holds, other than as a part of a longer word or number. */
  foundIn(text: string): string[] {
    const index = (this.#byPrefix ??= this.#index());
    const found: string[] = [];
    for (let at = 0; at < text.length && index.size > 0; at++) {
      const candidates = index.get(text.slice(at, at + PREFIX));
      if (!candidates || isInsideWord(text, at)) continue;
      for (const value of candidates)
        if (text.startsWith(value, at) && !isInsideWord(text, at + value.length)) found.push(value);
    }
    return found;
  }

  hide(text: string): string {
    return without(text, this.foundIn(text));
  }
}

function without(text: string, values: readonly string[]): string {
  return values.toSorted((a, b) => b.length - a.length).reduce((rest, value) => rest.replaceAll(value, HIDDEN), text);
}

/** The fault without any sensitive value of these rows. */
export async function faultWithout(
  fault: Fault,
  schema: Schema,
  batches: AsyncIterable<Row[]> | Iterable<Row[]>,
): Promise<Fault> {
  const found = new Set<string>();
  const text = `${fault.message}\n${fault.hint ?? ''}`;
  for await (const rows of batches)
    for (const value of new SensitiveValues(schema, rows).foundIn(text)) found.add(value);
  return reworded(fault, (each) => without(each, [...found]));
}
