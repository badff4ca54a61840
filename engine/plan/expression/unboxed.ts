// Works out the commonest expressions a column at a time, as doubles, with no object for any value. A batch with anything
// that this can't do exactly goes to the generated code, which alone fails a row.
import { epochDay } from '../../../sdk/calendar.js';
import type { Column, Value } from '../../../sdk/column.js';
import { borrowDoubles, Cells, NULL, NUMBER, TEXT } from '../../../sdk/columns/cells.js';
import { numberForm } from '../../../sdk/columns/number-form.js';
import { Vector } from '../../../sdk/columns/vector.js';
import { Decimal, POWERS_OF_TEN } from '../../../sdk/decimal.js';
import type { HasColumns } from '../../../sdk/expression.js';
import type { SqlType, Term } from './term.js';

/** A number itself, a decimal's units, a date's days, or 1 for true. NULL is NaN. */
type Numbers = Float64Array;

export interface Unboxed {
  /** Of a decimal's units, and otherwise 0. */
  readonly scale: number;
  /** In memory that the caller may change. Undefined where some value has no exact form of this kind. */
  of(this: void, batch: HasColumns): Numbers | undefined;
}

const MAX_SAFE = Number.MAX_SAFE_INTEGER;
const LARGEST_SCALE = 15;

const numbersFor = ({ length }: HasColumns): Numbers => borrowDoubles(length);

/** The largest size of a value of the type that has an exact form. */
function limitOf({ type, precision = Infinity }: SqlType): number {
  if (type === 'double') return Number.MAX_VALUE;
  return type === 'decimal' && precision <= LARGEST_SCALE ? POWERS_OF_TEN[precision]! - 1 : MAX_SAFE;
}

function constant({ type: { type }, value }: Term): Unboxed | undefined {
  let [number, scale] = [NaN, 0];
  if (value instanceof Decimal) [number, scale] = [Number(value.units), value.scale];
  else if (['number', 'bigint', 'boolean'].includes(typeof value)) number = Number(value);
  else if (type === 'date' && typeof value === 'string')
    number = epochDay(...(value.split('-').map(Number) as [number, number, number]));
  if (!(Math.abs(number) <= limitOf({ type })) || scale > LARGEST_SCALE) return undefined;
  return { scale, of: (batch) => numbersFor(batch).fill(number) };
}

export function unboxedOf(term: Term): Unboxed | undefined {
  return term.failure ? undefined : term.constant ? constant(term) : term.unboxed;
}

export function unboxedColumn(column: Column): Unboxed | undefined {
  const { name, type, scale } = column;
  const hasForm =
    type === 'decimal' ? scale! <= LARGEST_SCALE : ['int', 'int64', 'double', 'boolean', 'date'].includes(type);
  const form = hasForm ? numberForm(column) : undefined;
  return form && { scale: scale ?? 0, of: (batch) => form.numbersOf(batch.column(name)) };
}

/** 1 where a term has a value, for any column. */
export function presenceOf(term: Term): Unboxed | undefined {
  if (term.column === undefined) return unboxedOf(term);
  function of(batch: HasColumns): Numbers {
    const [{ cells, indexes }, into] = [batch.column(term.column!).located(), numbersFor(batch)];
    for (let at = 0; at < into.length; at++) {
      const index = indexes === undefined ? at : indexes[at]!;
      into[at] = index < 0 || cells.states[index] === NULL ? NaN : 1;
    }
    return into;
  }
  return { scale: 0, of };
}

/** Whether a text column holds one of these texts. */
export function textAmong({ type, column }: Term, items: readonly Term[]): Unboxed | undefined {
  const texts = items.map(({ value }) => value as string);
  if (type.type !== 'string' || column === undefined || texts.length > 8) return undefined;
  if (!texts.every((text) => typeof text === 'string' && text.isWellFormed())) return undefined;
  const wanted = texts.map((text) => Buffer.from(text));
  function of(batch: HasColumns): Numbers {
    const [{ cells, indexes }, into] = [batch.column(column!).located(), numbersFor(batch).fill(0)];
    wanted.forEach((bytes, at) => markEqual(cells, indexes, texts[at]!, bytes, into));
    return into;
  }
  return { scale: 0, of };
}

function markEqual(cells: Cells, indexes: Int32Array | undefined, text: string, wanted: Buffer, into: Numbers): void {
  const { states, starts, ends, held } = cells;
  const { bytes } = cells.text;
  for (let at = 0; at < into.length; at++) {
    const index = indexes === undefined ? at : indexes[at]!;
    const state = index < 0 ? NULL : states[index];
    if (state === NULL) into[at] = NaN;
    else if (state !== TEXT) into[at]! |= Number(held[index] === text);
    else if (ends[index]! - starts[index]! === wanted.length) {
      let same = 0;
      for (const start = starts[index]!; same < wanted.length && bytes[start + same] === wanted[same];) same++;
      if (same === wanted.length) into[at] = 1;
    }
  }
}

/** Puts the result in `left`. False where one is larger than `limit`. */
type Kernel = (left: Numbers, right: Numbers, limit: number) => boolean;

const kernels = new Map<string, Kernel>();

/** `code` is jdf's own, and gives one result from `a` and `b`. */
function kernelOf(code: string): Kernel {
  const body = `for (let at = 0; at < left.length; at++) {
    const a = left[at], b = right[at];
    if (Math.abs(left[at] = ${code}) > limit) return false;
  }
  return true;`;
  return kernels.get(code) ?? kernels.set(code, new Function('left', 'right', 'limit', body) as Kernel).get(code)!;
}

/** With one operand, `b` is `a`. */
function combined(code: string, [left, right]: readonly (Unboxed | undefined)[], scale = 0, limit = 1): Unboxed {
  const kernel = kernelOf(code);
  function of(batch: HasColumns): Numbers | undefined {
    const a = left!.of(batch);
    const b = a && right ? right.of(batch) : a;
    return a && b && kernel(a, b, limit) ? a : undefined;
  }
  return { scale, of };
}

/** A condition, as code over the operands `a` and `b`. */
export function unboxedLogic(code: string, operands: readonly (Unboxed | undefined)[]): Unboxed | undefined {
  return operands.includes(undefined) ? undefined : combined(code, operands);
}

/** The operands at one scale. */
function aligned(operands: readonly Unboxed[]): Unboxed[] {
  const scale = Math.max(...operands.map((operand) => operand.scale));
  return operands.map((operand) =>
    operand.scale === scale ? operand : combined(`a * 1e${scale - operand.scale}`, [operand], scale, MAX_SAFE),
  );
}

/** `operator` is JavaScript's. */
export function unboxedComparison(operator: string, terms: readonly Term[]): Unboxed | undefined {
  const operands = terms.map(unboxedOf);
  if (operands.includes(undefined)) return undefined;
  return combined(`a !== a || b !== b ? NaN : +(a ${operator} b)`, aligned(operands as Unboxed[]));
}

export function unboxedArithmetic(operator: string, terms: readonly Term[], type: SqlType): Unboxed | undefined {
  const given = terms.map(unboxedOf) as Unboxed[];
  if (!['+', '-', '*'].includes(operator) || !given.every(Boolean)) return undefined;
  const operands = operator === '*' ? given : aligned(given);
  const scale = operands[0]!.scale + (operator === '*' ? operands[1]!.scale : 0);
  if (scale > LARGEST_SCALE || scale !== (type.scale ?? scale)) return undefined;
  // Adding zero turns -0 into 0.
  return combined(`a ${operator} b${type.type === 'double' ? '' : ' + 0'}`, operands, scale, limitOf(type));
}

/** A whole number keeps its form in a wider type. */
export function unboxedCast(term: Term, to: SqlType): Unboxed | undefined {
  const isWider = to.type === 'int64' || to.type === 'double' || (to.type === 'decimal' && to.scale === undefined);
  return isWider && (term.type.type === 'int' || term.type.type === 'int64') ? term.unboxed : undefined;
}

/** Undefined unless every one has this form. */
export function allOf(terms: readonly (Unboxed | undefined)[], batch: HasColumns): Numbers[] | undefined {
  const numbers = terms.includes(undefined) ? [undefined] : terms.map((term) => term!.of(batch));
  return numbers.includes(undefined) ? undefined : (numbers as Numbers[]);
}

/** `values` has a NULL for each. */
export function boxTruths(truths: Numbers, values: Value[]): Value[] {
  for (let at = 0; at < truths.length; at++) if (!Number.isNaN(truths[at])) values[at] = truths[at] === 1;
  return values;
}

export function vectorOf(column: Column, source: Numbers, scale: number): Vector {
  const cells = new Cells(source.length, true);
  cells.numbers.set(source);
  cells.parts.fill(scale);
  for (let at = 0; at < source.length; at++) cells.states[at] = Number.isNaN(source[at]) ? NULL : NUMBER;
  return Vector.ofCells(column, cells);
}
