// Rows are staged as tabbed text, which chDB turns into ORC.
import { createReadStream } from 'node:fs';
import { mkdtemp, rm } from 'node:fs/promises';
import { join } from 'node:path';
import { Invalid, textWriter } from '../../../sdk/index.js';
import type { Column, TypeName, Value } from '../../../sdk/index.js';
import { escapeCell, NULL_CELL } from '../../sql/tabbed.js';
import { lossCheck } from '../../duckdb/types.js';
import { writeScratch } from '../../write-scratch.js';
import type { FormatWriter } from '../format.js';
import { rowsEncoder } from '../write.js';
import { quoted, runChdb } from './chdb.js';

const TYPES: Partial<Record<TypeName, string>> = {
  boolean: 'Bool',
  int: 'Int64',
  int64: 'Int64',
  double: 'Float64',
  date: 'Date32',
  datetime: "DateTime64(9, 'UTC')",
  timestamp: "DateTime64(9, 'UTC')",
};

function chdbType({ type, precision = 38, places = 18, scale = places }: Column): string {
  return `Nullable(${type === 'decimal' ? `Decimal(${precision}, ${scale})` : (TYPES[type] ?? 'String')})`;
}

/** Why chDB or a reader would take this date or time for another. */
function timeProblem(type: TypeName, text: string): string | undefined {
  if (text < '1900' || text >= (type === 'date' ? '2300' : '2261'))
    return 'lies outside the years that can be written to ORC';
  return text < '1970' && text.includes('.')
    ? 'is before 1970 and has a fraction, which readers of ORC disagree on'
    : undefined;
}

function cellWriter(column: Column): (value: Value) => string | Invalid {
  const [write, lossOf] = [textWriter(column), column.type === 'decimal' ? lossCheck(column, 'ns') : undefined];
  if (!['date', 'datetime', 'timestamp'].includes(column.type))
    return (value) => lossOf?.(value) ?? escapeCell(write(value));
  return (value) => {
    const text = String(value);
    const problem = timeProblem(column.type, text);
    return problem ? new Invalid(`the value ${problem}`, column.name) : text.replace('T', ' ').replace('Z', '');
  };
}

export const orcWriter: FormatWriter = {
  plan({ columns }, context) {
    for (const { name } of columns.filter(({ type }) => type === 'bytes'))
      context.problem(
        ['path'],
        `column "${name}" holds bytes, which would be written to ORC as text`,
        'drop it, or write Parquet',
      );
  },

  encoder({ schema }) {
    const writers = schema.columns.map(cellWriter);
    return rowsEncoder(schema, (row) => {
      const cells = schema.names.map((name, at) => (row[name] === null ? NULL_CELL : writers[at]!(row[name]!)));
      return cells.find((cell) => cell instanceof Invalid) ?? Buffer.from(`${cells.join('\t')}\n`);
    });
  },

  async *assemble(pieces, context) {
    const folder = await mkdtemp(join(context.scratch, 'orc-'));
    const [input, output] = [join(folder, 'in'), join(folder, 'out')];
    async function* bytes(): AsyncGenerator<Uint8Array> {
      for await (const piece of pieces) yield piece.bytes;
    }
    try {
      await writeScratch(input, bytes(), context.signal);
      const structure = quoted(
        context.schema.columns.map((column) => `${quoted(column.name, '`')} ${chdbType(column)}`).join(', '),
      );
      const query = `insert into function file(${quoted(output)}, ORC) select * from file(${quoted(input)}, TSV, ${structure})
        settings input_format_tsv_detect_header = 0, precise_float_parsing = 1, max_threads = 1,
          output_format_orc_compression_method = 'zlib', output_format_orc_writer_time_zone_name = 'UTC'`;
      await runChdb(query, "the rows can't be written as ORC", context);
      yield* createReadStream(output, { highWaterMark: 256 * 1024 });
    } finally {
      await rm(folder, { recursive: true, force: true });
    }
  },
};
