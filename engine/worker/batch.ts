import { borrowBytes, borrowInts, indexesFrom } from '../../sdk/columns/cells.js';
import { indexesWhere, joinRows, ROW_INDEX } from '../../sdk/columns/columns.js';
import { pick } from '../../sdk/columns/vector.js';
import { Columns, didYouMean, JdfError } from '../../sdk/index.js';
import type { Batch, Row, Vector } from '../../sdk/index.js';
import { cloneValue } from '../plan/pack/values.js';
import { ownValues } from './fit.js';
import type { OutputFit } from './fit.js';

/** Rows that left by a side output, or were rejected where `output` is undefined. */
export type Diverted = { readonly output: string | undefined; readonly reason: string | undefined } & (
  | { readonly row: object; readonly index: number }
  | { readonly columns: Columns }
);

/** What the batches of one call to an operator share. An index is a row's place in `input`, or -1 where that is unknown. */
export interface OperatorCall {
  readonly pluginName: string;
  readonly input: Columns;
  /** The input's columns that the operator doesn't get. */
  readonly following: ReadonlySet<string>;
  readonly sides: readonly string[];
  readonly main: OutputFit;
  readonly origin: ReturnType<Batch['origin']>;
  readonly diverted: Diverted[];
  /** The rows that `row` has made. */
  readonly singles: Map<unknown, number>;
}

type Indexed = { readonly [ROW_INDEX]?: number } | null | undefined;

function firstStray(given: ArrayLike<number>, places: Int32Array, length: number): number {
  for (let at = 0; at < places.length; at++) if (places[at] !== given[at] || places[at]! >>> 0 >= length) return at;
  return -1;
}

/** The indexes that `isGone` doesn't mark. It stands alone, so that V8 optimises only this loop. */
function without(indexes: Int32Array, isGone: Uint8Array): Int32Array {
  const left = borrowInts(indexes.length);
  let count = 0;
  for (let at = 0; at < indexes.length; at++) if (isGone[indexes[at]!] === 0) left[count++] = indexes[at]!;
  return left.subarray(0, count);
}

/** An operator's view of some columns, or of the rows that it has put in their place. */
export class LaneBatch implements Batch {
  readonly #call: OperatorCall;
  readonly #columns: Columns;
  readonly #indexes: Int32Array;
  /** The batch whose rows these replace. */
  readonly #replaced: LaneBatch | undefined;
  #rows: Row[] | undefined;
  /** The rows as they were built, in an array that the operator can't reach. */
  #built: readonly Row[] = [];
  #places: Map<unknown, number> | undefined;
  #cursor = 0;

  constructor(
    call: OperatorCall,
    columns = call.input,
    indexes = indexesFrom(0, columns.length),
    replaced?: LaneBatch,
  ) {
    this.#call = call;
    this.#columns = columns;
    this.#indexes = indexes;
    this.#replaced = replaced;
  }

  get #names(): string[] {
    return [...this.#columns.vectors.keys()].filter((name) => !this.#call.following.has(name));
  }

  get rows(): Row[] {
    if (this.#rows || this.#replaced) return this.#rows!;
    const [names, columns] = [this.#names, this.#columns];
    const arrays = names.map((name) => ownValues(columns.column(name)));
    this.#built = joinRows(names, arrays, columns.length, this.#call.following.size > 0 ? this.#indexes : undefined);
    return (this.#rows = this.#built.slice());
  }

  get length(): number {
    return (this.#rows ?? this.#columns).length;
  }

  // These are own properties, so that an operator may take them out of the batch.
  readonly origin = (): OperatorCall['origin'] => this.#call.origin;

  readonly replace = <Out>(rows: Out[]): Batch<Out> => {
    const batch = new LaneBatch(this.#call, this.#columns, this.#indexes, this.#replaced ?? this);
    batch.#rows = rows as Row[];
    return batch as unknown as Batch<Out>;
  };

  // V8 inlines no bound function, so these rare calls don't have the operator's loop compiled again and again.
  readonly reject = this.#divertRow.bind(this, undefined) as Batch['reject'];
  readonly sideOutput = this.#toSide.bind(this);

  #toSide(name: string, row: object, reason?: string): void {
    this.#divertRow(this.#side(name), row, reason);
  }

  #side(name: string): string {
    const { sides, pluginName } = this.#call;
    if (sides.includes(name)) return name;
    const hint = didYouMean(String(name), sides) ?? 'list it in sideOutputs';
    throw new JdfError(`operator ${pluginName} has no side output "${name}"`, { hint });
  }

  /** The copy is taken now, because the operator may go on to change the row. */
  #divertRow(output: string | undefined, row: object, reason: string | undefined): void {
    const index = (this.#replaced ?? this).#indexOf(row);
    this.#call.diverted.push({ output, reason, index, row: cloneValue({ ...row }) });
  }

  #mistake(what: string, hint: string): JdfError {
    return new JdfError(`operator ${this.#call.pluginName} ${what}`, { hint });
  }

  /** Changes to the rows would be lost in what is made from the columns. */
  #unchanged(member: string, mayHaveRows = false): Columns {
    if (this.#replaced === undefined && (mayHaveRows || this.#rows === undefined)) return this.#columns;
    throw this.#mistake(`called ${member} on a batch of rows`, 'work either on rows, with replace, or on columns');
  }

  column<Name extends string>(name: Name): Vector<Row[Name]> {
    if (this.#call.following.has(name)) throw this.#mistake(`read the column "${name}"`, 'list it in columns');
    return this.#unchanged('column', true).column(name);
  }

  row(place: number): Row {
    const row = cloneValue(this.#unchanged('row', true).row(place, this.#names));
    this.#call.singles.set(row, this.#indexes[place]!);
    return row;
  }

  #take(places: Int32Array): LaneBatch {
    return new LaneBatch(this.#call, this.#columns.take(places), pick(this.#indexes, places));
  }

  keep(test: (index: number) => unknown): Batch {
    const places = indexesWhere(this.#unchanged('keep').length, test);
    return places.length === this.#columns.length ? this : this.#take(places);
  }

  take(indexes: ArrayLike<number>): Batch {
    const [{ length }, places] = [this.#unchanged('take'), borrowInts(indexes.length)];
    places.set(indexes);
    const stray = firstStray(indexes, places, length);
    if (stray < 0) return this.#take(places);
    throw this.#mistake(
      `took row ${indexes[stray]} of a batch of ${length}`,
      'give whole numbers from 0 to length - 1',
    );
  }

  divert(name: string, test: (index: number) => unknown, reason?: string): Batch {
    const [output, columns] = [this.#side(name), this.#unchanged('divert')];
    const places = indexesWhere(columns.length, test);
    if (places.length === 0) return this;
    this.#call.diverted.push({ output, reason, columns: columns.take(places) });
    const isGone = borrowBytes(columns.length).fill(0);
    for (const place of places) isGone[place] = 1;
    return this.#take(without(indexesFrom(0, columns.length), isGone));
  }

  with<Out = Row>(given: Parameters<Batch['with']>[0]): Batch<Out> {
    const { vectors, lines, length } = this.#unchanged('with');
    const changed = new Map(vectors);
    for (const [name, values] of Object.entries(given)) changed.set(name, this.#call.main.column(name, values, length));
    return new LaneBatch(this.#call, new Columns(changed, lines), this.#indexes) as unknown as Batch<Out>;
  }

  /** Operators nearly always go through rows in order, so the search goes on from the last find. */
  #indexOf(row: unknown): number {
    const { input, singles } = this.#call;
    const known =
      input.length === 1 ? 0 : ((row as Indexed)?.[ROW_INDEX] ?? (singles.size > 0 ? singles.get(row) : undefined));
    if (known !== undefined) return known;
    const ahead = this.#places ? -1 : this.#built.indexOf(row as Row, this.#cursor);
    if (ahead >= 0) return this.#indexes[(this.#cursor = ahead)]!;
    return (this.#places ??= new Map(this.#built.map((each, place) => [each, this.#indexes[place]!]))).get(row) ?? -1;
  }

  /** The index of each of these rows. New objects are paired with this batch's in order, if their number agrees. */
  #trace(rows: readonly unknown[]): Int32Array {
    const { input, diverted, singles, following } = this.#call;
    const isGone = borrowBytes(input.length).fill(0);
    for (const each of diverted) if ('index' in each && each.index >= 0) isGone[each.index] = 1;
    const left = diverted.length === 0 ? this.#indexes : without(this.#indexes, isGone);
    const isNew = (row: unknown): boolean => (row as Indexed)?.[ROW_INDEX] === undefined && !singles.has(row);
    const areNew = following.size > 0 ? rows.every(isNew) : isNew(rows[0]) && !this.#built.includes(rows[0] as Row);
    if (areNew && rows.length === left.length) return left;
    const indexes = borrowInts(rows.length);
    this.#cursor = 0;
    for (let at = 0; at < rows.length; at++) indexes[at] = this.#indexOf(rows[at]);
    return indexes;
  }

  /** What an operator returned, as columns, or as rows with their indexes. */
  static resultOf(returned: unknown, given: LaneBatch): Columns | { rows: readonly unknown[]; indexes: Int32Array } {
    const batch = returned instanceof LaneBatch ? returned : undefined;
    if (batch && !batch.#rows && !batch.#replaced) return batch.#columns;
    const rows = (returned as Partial<Batch> | undefined)?.rows;
    if (!Array.isArray(rows)) throw given.#mistake('returned no batch', 'end process with: return batch.replace(rows)');
    return { rows, indexes: ((batch && batch.#replaced) ?? batch ?? given).#trace(rows) };
  }
}
