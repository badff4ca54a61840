// Turns the chunks of `exportRows` into columns, in a lane. A rejected row is kept as CSV, which a person can edit.
import { DataError, Fields, valueReader } from '../../sdk/index.js';
import type { Column, Decoder, DecoderContext, FieldReading, RawRecord, TypeName } from '../../sdk/index.js';
import { asBuffer } from '../as-buffer.js';
import { cellReading } from '../formats/cell-reader.js';
import { csvDecoder } from '../formats/csv/decoder.js';
import type { Constants, ShapeDecoder } from '../formats/format.js';
import { locateColumns } from '../formats/table.js';
import { widthOf } from './export-rows.js';
import type { VectorLayout } from './export-rows.js';
import { rawType } from './raw-types.js';
import type { RawReader, RawType } from './raw-types.js';
import { findBlocks, isSet, LONGEST_INLINE, SLOT } from './vectors.js';
import type { Strip } from './vectors.js';

/** Version 1 is CSV. A rejected row's is as DuckDB writes it, with an empty field for NULL. */
export type ExportLayout =
  | VectorLayout
  | { readonly version: 1; readonly fields: readonly string[]; readonly nullText?: string };

const { BARE, QUOTED, NULL, NUMBER } = Fields;

/** What a column holds that was not fetched. No stage looks at it. The default is the text `0`. */
const FILLERS: Partial<Record<TypeName, string>> = {
  date: '1970-01-01',
  time: '00:00:00',
  datetime: '1970-01-01T00:00:00',
  timestamp: '1970-01-01T00:00:00Z',
};

const csvField = (text: string): string => (/^$|[",\r\n#]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text);

/** Fills `Fields` from one chunk's strips. */
class StripReader {
  readonly fields: Fields;
  readonly #bytes: Buffer;
  readonly #view: DataView;
  /** For each block, where its next long string is in the fields' text. */
  readonly #heaps: number[];

  constructor(fields: Fields, bytes: Buffer, heaps: readonly Uint8Array[]) {
    this.fields = fields;
    this.#bytes = bytes;
    this.#view = new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
    this.#heaps = heaps.map((heap) => {
      const start = fields.used;
      fields.room(heap.length).set(heap, start);
      fields.use(start + heap.length);
      return start;
    });
  }

  strings(field: number, { first, rows, bit, values }: Strip, block: number): void {
    const { fields } = this;
    const { starts, ends, marks } = fields;
    fields.room(rows * LONGEST_INLINE);
    const [bytes, view, text] = [this.#bytes, this.#view, fields.view];
    let used = fields.used;
    let heap = this.#heaps[block]!;
    for (let row = 0, cell = field * fields.capacity + first, slot = values; row < rows; row++, cell++, slot += SLOT) {
      const length = view.getInt32(slot, true);
      marks[cell] = length > 0 ? BARE : isSet(bytes, bit + row) ? QUOTED : NULL;
      if (length > LONGEST_INLINE) {
        starts[cell] = heap;
        ends[cell] = heap += length;
        continue;
      }
      text.setInt32(used, view.getInt32(slot + 4, true), true);
      text.setInt32(used + 4, view.getInt32(slot + 8, true), true);
      text.setInt32(used + 8, view.getInt32(slot + 12, true), true);
      starts[cell] = used;
      ends[cell] = used += length;
    }
    this.#heaps[block] = heap;
    fields.use(used);
  }

  /** A value that `read` doesn't take becomes its text. */
  numbers(field: number, { first, rows, bit, values }: Strip, type: RawType, read: RawReader | undefined): void {
    const { fields } = this;
    const { starts, ends, marks } = fields;
    const [{ numbers, parts }, bytes, view, { width }] = [fields.numbered(), this.#bytes, this.#view, type];
    for (let row = 0, cell = field * fields.capacity + first, at = values; row < rows; row++, cell++, at += width) {
      let used = 0;
      if (!isSet(bytes, bit + row)) marks[cell] = NULL;
      else if (read !== undefined && read(view, at, numbers, parts, cell)) marks[cell] = NUMBER;
      else {
        const text = type.text(view, at);
        const room = fields.room(text.length);
        starts[cell] = used = fields.used;
        for (let index = 0; index < text.length; index++) room[used++] = text.charCodeAt(index);
        fields.use((ends[cell] = used));
        marks[cell] = BARE;
      }
      if (used === 0) starts[cell] = ends[cell] = 0;
    }
  }

  text(field: number, strips: readonly Strip[], type: RawType | undefined, index: number): string | undefined {
    const { marks, starts, ends, capacity } = this.fields;
    const cell = field * capacity + index;
    if (marks[cell] === NULL) return undefined;
    if (!type) return this.fields.room(0).toString('utf8', starts[cell], ends[cell]);
    const { first, values } = strips.findLast((strip) => strip.first <= index)!;
    return type.text(this.#view, values + (index - first) * type.width);
  }
}

function vectorDecoder(
  { fields: names, types }: VectorLayout,
  constantNames: readonly string[],
  { schema, timezone }: DecoderContext<unknown>,
): ShapeDecoder {
  const { indexes, all } = locateColumns(schema, names, constantNames);
  const fetched = types.flatMap((type, index) => (type === null ? [] : [{ index, raw: rawType(type) }]));
  const widths = fetched.map(({ index }) => widthOf(types[index]!));
  const places = new Map(fetched.map(({ index }, place) => [index, place]));
  const readers = new Map<number, RawReader | undefined>();
  const unfetched = schema.names.filter((_, at) => types[indexes[at]!] === null);
  const fields = new Fields(fetched.length);
  let constants: Constants = {};

  const readings = schema.columns.map((column: Column, at): FieldReading => {
    const [index, field] = [indexes[at]!, places.get(indexes[at]!)];
    if (field !== undefined) {
      // Two columns that read one field may have different types.
      readers.set(field, readers.has(field) ? undefined : fetched[field]!.raw?.reader(column));
      return cellReading(column, field, {}, timezone);
    }
    const read = valueReader(column, timezone);
    const given = (): unknown => (index >= names.length ? constants[all[index]!] : (FILLERS[column.type] ?? '0'));
    return { column, field: -1, read: () => read(index < 0 ? undefined : given()) };
  });

  return (bytes, line, given, output, layout) => {
    const { rows, strips, heaps } = findBlocks(bytes, widths);
    constants = given;
    fields.begin(Buffer.alloc(0));
    fields.room(bytes.length);
    for (let row = 0; row < rows; row++) fields.addRecord(line + row, 0, 0);
    const reader = new StripReader(fields, bytes, heaps);
    fetched.forEach(({ raw }, field) =>
      strips[field]!.forEach((strip, block) =>
        raw ? reader.numbers(field, strip, raw, readers.get(field)) : reader.strings(field, strip, block),
      ),
    );
    fields.deliver(readings, output, (_, row): RawRecord => {
      if (unfetched.length > 0) {
        throw new DataError(
          `${layout?.file}: row ${line + row} has a value that the file's types or statistics rule out`,
          {
            hint: 'have the file written again',
          },
        );
      }
      const cells = names.map((_name, index) => {
        const field = places.get(index);
        const text = field === undefined ? undefined : reader.text(field, strips[field]!, fetched[field]!.raw, row);
        return text === undefined ? '' : csvField(text);
      });
      const shape = { version: 1, fields: names };
      // A row of one NULL has no text of its own, and replaying no text would give no row.
      return { text: cells.join() || '\n', layout: layout ? { ...layout, shape } : shape };
    });
  };
}

/** Decodes the chunks of one export, or rows that were rejected from it. `line` counts rows. */
export function exportShapeDecoder(
  layout: ExportLayout,
  constants: readonly string[],
  context: DecoderContext<unknown>,
): ShapeDecoder {
  if (layout.version === 2) return vectorDecoder(layout, constants, context);
  const shape = { delimiter: ',', quote: '"', fields: layout.fields, keepsBlank: true };
  const options = layout.nullText === undefined ? {} : { null_values: [layout.nullText] };
  return csvDecoder(shape, constants, { ...context, options }, true);
}

/** The `decoder` of a source or relation that yields the chunks of `exportRows`. */
export function exportDecoder(context: DecoderContext<unknown>): Decoder {
  let last: { readonly key: string; readonly decode: ShapeDecoder } | undefined;
  return ({ bytes, layout, line }, output) => {
    const key = JSON.stringify(layout);
    if (last?.key !== key) last = { key, decode: exportShapeDecoder(layout as ExportLayout, [], context) };
    last.decode(asBuffer(bytes), line, {}, output);
  };
}
