// A sort or a join needs DuckDB only for the order of its rows. Their text is then copied from the files that it read.
import { closeSync, openSync, readSync } from 'node:fs';
import { copyWords, disposable, dispose } from '../../sdk/index.js';
import { chunkSizeAfter } from '../formats/cut-text.js';
import type { DuckDb } from './database.js';
import type { ExportLayout } from './export-decoder.js';
import { NULL_TEXT, rowEnds } from './import-rows.js';
import type { ImportFile } from './import-rows.js';
import { doublesOf } from './vectors.js';

/** A row this long is worth a read of its own. */
const LONG_ROW_BYTES = 2048;
/** `copyWords` passes the end of a row by up to this. */
const SLACK = 8;
const PLACES_IN_A_STEP = 1024;
const [LF, COMMA] = [0x0a, 0x2c];

const viewOf = ({ buffer, byteOffset, length }: Buffer): DataView => new DataView(buffer, byteOffset, length);

/** The rows of saved files, by their places. */
export class SavedRows {
  /** The most that it holds beside one file. */
  readonly memory: number;
  /** Where the row that was last found lies, without its line end. */
  view: DataView = viewOf(Buffer.alloc(SLACK));
  start = 0;
  end = 0;
  readonly #files: readonly ImportFile[];
  readonly #keeps: 'all' | 'last' | 'none';
  /** By file: the place of its last row; where its rows end; its bytes. */
  readonly #lasts: Float64Array;
  readonly #ends: (Uint32Array | undefined)[];
  readonly #views: (DataView | undefined)[];
  /** The file of every `PLACES_IN_A_STEP`th place. */
  readonly #firstFiles: Uint32Array;
  #loaded: { readonly file: number; readonly bytes: Buffer } | undefined;

  private constructor(files: readonly ImportFile[], keeps: 'all' | 'last' | 'none', memory = 0) {
    let place = 0;
    this.memory = memory;
    this.#files = files;
    this.#keeps = keeps;
    this.#lasts = Float64Array.from(files, ({ rows }) => (place += rows));
    let file = 0;
    this.#firstFiles = Uint32Array.from({ length: place / PLACES_IN_A_STEP + 1 }, (_, step) => {
      while (this.#lasts[file]! < step * PLACES_IN_A_STEP) file++;
      return file;
    });
    this.#ends = files.map(() => undefined);
    this.#views = files.map(() => undefined);
  }

  /** For places that never go down. */
  static inOrder(files: readonly ImportFile[]): SavedRows {
    return new SavedRows(files, 'last');
  }

  /** Undefined where the rows neither fit in `memory` nor are long. */
  static inAnyOrder(files: readonly ImportFile[], memory: number): SavedRows | undefined {
    const [rows, size] = (['rows', 'size'] as const).map((key) => files.reduce((sum, file) => sum + file[key], 0));
    if (size! >= rows! * LONG_ROW_BYTES)
      return 4 * rows! <= memory ? new SavedRows(files, 'none', 4 * rows!) : undefined;
    return size! + 4 * rows! <= memory ? new SavedRows(files, 'all', size! + 4 * rows!) : undefined;
  }

  #fileOf(place: number): number {
    let file = this.#firstFiles[Math.floor(place / PLACES_IN_A_STEP)]!;
    while (this.#lasts[file]! < place) file++;
    return file;
  }

  /**
   * Reads a byte of each row that is about to be found, in loops short enough for the processor to wait for many at once.
   * The result only keeps the reads from being optimised away.
   */
  prefetch(places: Float64Array): number {
    if (this.#keeps !== 'all') return 0;
    const [lasts, allEnds, views] = [this.#lasts, this.#ends, this.#views];
    const [files, offsets] = [new Int32Array(places.length), new Uint32Array(places.length)];
    for (let at = 0; at < places.length; at++) files[at] = this.#fileOf(places[at]!);
    for (let at = 0; at < places.length; at++) {
      const ends = allEnds[files[at]!];
      if (ends !== undefined && places[at] !== 0)
        offsets[at] = ends[places[at]! - 1 - (lasts[files[at]!]! - ends.length)]!;
    }
    let sum = 0;
    for (let at = 0; at < places.length; at++) {
      const view = views[files[at]!];
      if (view !== undefined) sum |= view.getUint8(offsets[at]!) | view.getUint8(Math.max(0, offsets[at]! - 64));
    }
    return sum;
  }

  /** `place` counts from 1. */
  find(place: number): void {
    const lasts = this.#lasts;
    const file = this.#fileOf(place);
    const ends = this.#ends[file] ?? this.#load(file);
    const row = place - 1 - (lasts[file]! - ends.length);
    this.start = row === 0 ? 0 : ends[row - 1]!;
    this.end = ends[row]! - 1;
    if (this.#keeps === 'none') this.#readRow(file);
    else this.view = this.#views[file]!;
  }

  #load(file: number): Uint32Array {
    if (this.#loaded && this.#keeps === 'last') {
      this.#ends[this.#loaded.file] = this.#views[this.#loaded.file] = undefined;
      dispose(disposable(this.#loaded.bytes));
    }
    const { path, rows, size } = this.#files[file]!;
    const bytes = Buffer.allocUnsafeSlow(size + SLACK);
    read(path, viewOf(bytes), 0, size);
    const ends = rowEnds(bytes.subarray(0, size), rows);
    if (ends.length !== rows) throw new Error(`${path} holds ${ends.length} of ${rows} rows`);
    if (this.#keeps === 'none') dispose(disposable(bytes));
    else [this.#views[file], this.#loaded] = [viewOf(bytes), { file, bytes }];
    return (this.#ends[file] = ends);
  }

  #readRow(file: number): void {
    const size = this.end - this.start;
    if (size + SLACK > this.view.byteLength) this.view = viewOf(Buffer.allocUnsafeSlow(size + SLACK));
    read(this.#files[file]!.path, this.view, this.start, size);
    [this.start, this.end] = [0, size];
  }
}

function read(path: string, into: DataView, position: number, size: number): void {
  const descriptor = openSync(path, 'r');
  try {
    if (readSync(descriptor, into, 0, size, position) < size) throw new Error(`${path} is cut short`);
  } finally {
    closeSync(descriptor);
  }
}

export interface Side {
  readonly rows: SavedRows;
  /** The name of each of its columns in the result, where it is there. */
  readonly fields: readonly (string | undefined)[];
}

/** Builds lines that each have a row of every side. */
class Lines {
  size = 0;
  /** The size of a full chunk. */
  limit = chunkSizeAfter(0);
  #taken = 0;
  #bytes = Buffer.allocUnsafeSlow(2 * this.limit);
  #view = viewOf(this.#bytes);
  readonly #sides: readonly SavedRows[];
  readonly #nulls: readonly DataView[];

  constructor(sides: readonly Side[]) {
    this.#sides = sides.map(({ rows }) => rows);
    this.#nulls = sides.map(({ fields }) =>
      viewOf(Buffer.from(fields.map(() => NULL_TEXT).join() + ' '.repeat(SLACK))),
    );
  }

  /** Adds lines from the index `row` on until a chunk is full, and gives the next index. */
  add(places: readonly Float64Array[], row: number): number {
    const sides = this.#sides;
    for (; row < places[0]!.length && this.size < this.limit; row++) {
      for (let side = 0; side < sides.length; side++) {
        const rows = sides[side]!;
        const place = places[side]![row]!;
        if (place === 0) this.#copy(this.#nulls[side]!, 0, this.#nulls[side]!.byteLength - SLACK);
        else {
          rows.find(place);
          this.#copy(rows.view, rows.start, rows.end);
        }
        this.#bytes[this.size++] = side === sides.length - 1 ? LF : COMMA;
      }
    }
    return row;
  }

  #copy(from: DataView, start: number, end: number): void {
    if (this.size + end - start + SLACK >= this.#bytes.length) {
      this.#bytes = Buffer.concat([this.#bytes.subarray(0, this.size)], this.limit + this.size + end - start);
      this.#view = viewOf(this.#bytes);
    }
    this.size = copyWords(from, start, end, this.#view, this.size);
  }

  take(): Uint8Array {
    const bytes = new Uint8Array(this.#bytes.subarray(0, this.size));
    this.limit = chunkSizeAfter((this.#taken += this.size));
    this.size = 0;
    return bytes;
  }
}

/** Chunks for `exportDecoder`. Each row of the query has the place of a row of each side, or NULL for a row of NULLs. */
export async function* gatherRows(
  database: DuckDb,
  query: string,
  sides: readonly Side[],
): AsyncGenerator<{ bytes: Uint8Array; layout: ExportLayout; line: number; records: number }> {
  const { default: bindings } = await import('@duckdb/node-bindings');
  const named = sides.flatMap(({ fields }) => fields);
  const unlike = '#'.repeat(named.reduce((most, name = '') => Math.max(most, name.length), 0));
  const layout = { version: 1, fields: named.map((name, at) => name ?? unlike + at), nullText: NULL_TEXT } as const;
  const sql = `select ${sides.map((_, side) => `coalesce(#${side + 1}, 0)::double`)} from (${query})`;
  const lines = new Lines(sides);
  let [line, records] = [1, 0];
  for await (const [{ chunk }] of database.stream(sql)) {
    const places = doublesOf(bindings, chunk);
    sides.forEach(({ rows }, side) => rows.prefetch(places[side]!));
    for (let row = 0; row < places[0]!.length;) {
      const next = lines.add(places, row);
      [records, row] = [records + next - row, next];
      if (lines.size < lines.limit) continue;
      yield { bytes: lines.take(), layout, line, records };
      [line, records] = [line + records, 0];
    }
  }
  if (records > 0) yield { bytes: lines.take(), layout, line, records };
}
