import { createReadStream } from 'node:fs';
import { mkdtemp, rm } from 'node:fs/promises';
import { join } from 'node:path';
import { DataError } from '../../../sdk/index.js';
import type { Piece } from '../../../sdk/index.js';
import { quoteText, withDuckDb } from '../../duckdb/database.js';
import { importEncoder, importPieces } from '../../duckdb/import-rows.js';
import type { FormatWriter } from '../format.js';
import { memoryLimit } from '../options.js';
import { explainMemory } from './memory.js';

const USUAL_GROUP_ROWS = 122_880;
/** A row group is held in memory whole, several times over, so wide rows get shorter groups. */
const GROUP_TEXT_SIZE = 16 * 2 ** 20;
const WIDE = 500;

export const parquetWriter: FormatWriter = {
  plan({ names }, context) {
    const folded = names.map((name) => name.toLowerCase());
    const twin = names.find((_, index) => folded.indexOf(folded[index]!) !== index);
    if (twin === undefined) return;
    context.problem(
      ['path'],
      `column "${twin}" differs from another only in case, which Parquet readers ignore`,
      'rename it with builtin.select',
    );
  },

  encoder: ({ schema, options }) =>
    importEncoder(schema, { unit: options.time_unit, remedy: 'set time_unit: ns on the sink' }),

  async *assemble(pieces, { schema, options, scratch: parent, signal }) {
    if (schema.columns.length === 0) {
      throw new DataError('a Parquet file needs columns, and the input has none', { hint: 'give the source a schema' });
    }
    const total = { rows: 0, size: 0 };
    async function* counted(): AsyncGenerator<Piece> {
      for await (const piece of pieces) {
        total.rows += piece.rows;
        total.size += piece.bytes.length;
        yield piece;
      }
    }
    const scratch = await mkdtemp(join(parent, 'parquet-'));
    const path = join(scratch, 'out.parquet');
    try {
      const query = await importPieces(counted(), schema, { scratch, unit: options.time_unit, signal });
      const rowSize = total.size / (total.rows || 1) + 4 * schema.columns.length;
      const groupRows = Math.min(USUAL_GROUP_ROWS, Math.ceil(GROUP_TEXT_SIZE / rowSize));
      // Each thread holds its own vectors and row group.
      const threads = schema.columns.length > WIDE ? 1 : undefined;
      const [[written] = []] = await withDuckDb(
        { scratch, signal, memory: memoryLimit(options, schema.columns.length), threads },
        (database) =>
          database.run(`copy (${query}) to ${quoteText(path)} (format parquet, row_group_size ${groupRows})`),
      );
      if (Number(written) !== total.rows) throw new Error(`DuckDB wrote ${written} of ${total.rows} rows to Parquet`);
      yield* createReadStream(path, { highWaterMark: 256 * 1024 });
    } catch (error) {
      throw explainMemory(error, 'writing Parquet') ?? error;
    } finally {
      await rm(scratch, { recursive: true, force: true });
    }
  },
};
