import { ConfigError, DataError, JdfError, matchFields, Schema } from '../../sdk/index.js';
import type { Column, Decoder, DecoderContext } from '../../sdk/index.js';
import { asBuffer } from '../as-buffer.js';
import { firstBytes } from './byte-queue.js';
import { afterLineEnd } from './csv/syntax.js';
import type { Constants, FileChunk, FilePosition, FileReadContext, InputFile, Layout, ShapeDecoder } from './format.js';
import type { ReadOptions } from './options.js';
import { compressionOf, findFormat, formatOf, holdsLines, isBuiltin, loadReader } from './registry.js';
import { openText } from './text-input.js';
import { gunzipped } from './unpack.js';

/** What a format reads: a plain file, the content of a gzip file, or one entry of a zip. */
export interface Member extends InputFile {
  readonly format: string;
  readonly constants: Constants;
}

/** What archivers add by themselves. */
const CLUTTER = /(?:^|\/)(?:__MACOSX\/|\.[^./]|~\$|Thumbs\.db$|desktop\.ini$)/;

function memberOf(input: InputFile, gzip: boolean, { options }: FileReadContext): Member {
  const column = options.file_name_column;
  const file = gzip ? gunzipped(input, options) : input;
  return {
    name: file.name,
    id: file.id,
    localPath: file.localPath,
    read: (offset) => file.read(offset),
    format: formatOf(file.name, options),
    constants: { ...file.constants, ...(column === undefined ? {} : { [column]: file.name }) },
  };
}

/** With `sheet: "*"`, each sheet of a workbook is read as a file of its own. */
async function* sheetsOf(member: Member, context: FileReadContext): AsyncGenerator<Member> {
  const { sheet: wanted, file_name_column: column } = context.options;
  if (member.format !== 'xlsx' || wanted !== '*') return yield member;
  const sheets = await (await import('./xlsx/reader.js')).filledSheets(member, context);
  // An empty workbook is still one empty file.
  if (sheets.length === 0) yield { ...member, sheet: 0 };
  for (const [sheet, title] of sheets) {
    const name = `${member.name}/${title}`;
    yield {
      ...member,
      name,
      sheet,
      constants: { ...member.constants, ...(column === undefined ? {} : { [column]: name }) },
    };
  }
}

/** Each member can be read until the next is asked for. A zip's come sorted by name. */
export async function* membersOf(file: InputFile, context: FileReadContext, lastUse = false): AsyncGenerator<Member> {
  const { options } = context;
  const compression = compressionOf(file.name, options);
  if (compression !== 'zip') return yield* sheetsOf(memberOf(file, compression === 'gzip', context), context);

  const [{ openZip }, { default: picomatch }] = await Promise.all([import('./zip.js'), import('picomatch')]);
  const zip = await openZip(file, context, 'zip', lastUse);
  try {
    const all = zip.entries.filter(({ name }) => !CLUTTER.test(name)).toSorted((a, b) => (a.name < b.name ? -1 : 1));
    const matches =
      options.entries === undefined
        ? (name: string) => findFormat(name, options) !== undefined
        : picomatch(options.entries, { basename: !options.entries.includes('/'), nocase: true });
    const wanted = all.filter(({ name }) => matches(name));
    const others = all
      .filter(({ name }) => !matches(name))
      .slice(0, 20)
      .map(({ name }) => name)
      .join(', ');
    if (wanted.length === 0) {
      throw new DataError(`${file.name} holds no file to read${others && `, only ${others}`}`, {
        hint: 'name the files with entries, and their format with format',
      });
    }
    if (others && options.entries === undefined)
      context.log?.warn(`${file.name}: not read, for want of a known extension: ${others}`);
    for (const { name, read } of wanted) {
      const entry = { name: `${file.name}/${name}`, read, constants: file.constants };
      yield* sheetsOf(memberOf(entry, compressionOf(name, {}) === 'gzip', context), context);
    }
  } finally {
    await zip.close();
  }
}

export interface Survey {
  /** For `Split.fields`: the file's own columns and its constants, where its format states them. */
  readonly fields: string[] | undefined;
  /** The file, or those in a zip, that hold neither a header nor a record. */
  readonly empty: string[];
  readonly hasContent: boolean;
}

const fold = (name: string): string => name.trim().toLowerCase();

/** All that any of a zip's files has, but for the contract's columns that one of them lacks. */
function sharedFields(lists: readonly string[][], contract: Schema | undefined): string[] | undefined {
  if (lists.length <= 1) return lists[0];
  const all = [...new Map(lists.flat().map((name) => [fold(name), name])).values()];
  if (!contract) return all;
  const found = lists.map((fields) => matchFields(contract, fields).indexes);
  const lacking = matchFields(contract, all).indexes.filter((_, column) => found.some((each) => each[column] === -1));
  return all.filter((_, index) => !lacking.includes(index));
}

/** Looks at the top of a file, or of each file in a zip. */
export async function surveyFile(file: InputFile, context: FileReadContext): Promise<Survey> {
  const column = context.options.file_name_column;
  const [lists, empty]: [string[][], string[]] = [[], []];
  let [members, isStated] = [0, true];
  for await (const member of membersOf(file, context)) {
    members++;
    const reader = await loadReader(member.format, context.options);
    const own = await reader.fields(member, context);
    isStated &&= isBuiltin(member.format);
    if (!own && ((await reader.isEmpty?.(member, context)) ?? true)) empty.push(member.name);
    if (!own) continue;
    if (column !== undefined && own.includes(column)) {
      throw new ConfigError(`${member.name} already has a column "${column}"`, {
        hint: 'choose another file_name_column',
      });
    }
    lists.push([...own, ...Object.keys(member.constants).filter((name) => !own.includes(name))]);
  }
  return {
    fields: isStated ? sharedFields(lists, context.contract) : undefined,
    empty,
    hasContent: members > empty.length,
  };
}

/** The formats whose files state their own columns and types. */
const TYPED = ['parquet', 'orc', 'avro'];

/** By name. A column that one of them lacks is NULL there. */
function unionOf(one: readonly Column[], other: readonly Column[]): Column[] {
  const [left, right] = [one, other].map((columns) => new Set(columns.map(({ name }) => fold(name))));
  return [...one, ...other.filter(({ name }) => !left!.has(fold(name)))].map((column) =>
    left!.has(fold(column.name)) && right!.has(fold(column.name))
      ? column
      : { ...column, nullable: true, required: false },
  );
}

/**
 * The schema of a stage with no contract: that of the first file with anything in it, or the union of all typed files. A
 * file with another column fails the run, since nobody has said that it may be dropped.
 */
export async function filesSchema(files: Iterable<InputFile>, context: FileReadContext): Promise<Schema> {
  let union: Column[] | undefined;
  for (const file of files) {
    for await (const member of membersOf(file, context)) {
      if (union && !TYPED.includes(member.format)) continue;
      const own = await (await loadReader(member.format, context.options)).schema(member, context);
      if (!own) continue;
      const added = Object.keys(member.constants).filter((name) => !own.column(name));
      const columns = [...own.columns, ...added.map((name) => ({ name, type: 'string', nullable: true }) as const)];
      if (TYPED.includes(member.format)) union = unionOf(union ?? columns, columns);
      else return new Schema(columns, { onExtraColumns: 'fail', ...(own.traits.inferred && { inferred: true }) });
    }
  }
  return new Schema(union ?? [], { onExtraColumns: 'fail' });
}

/** A file's chunks, from a position that an earlier call yielded. */
export async function* readFile(
  file: InputFile,
  context: FileReadContext,
  from: FilePosition | undefined,
): AsyncGenerator<FileChunk> {
  const start = from?.entry ?? 0;
  let entry = -1;
  for await (const member of membersOf(file, context, true)) {
    if (++entry < start) continue;
    const { format, name, constants } = member;
    const cuts = (await loadReader(format, context.options)).cut(member, context, entry === start ? from : undefined);
    for await (const { shape, position, ...chunk } of cuts) {
      const layout: Layout = { version: 1, format, file: name, shape, constants };
      yield { ...chunk, layout, position: entry > 0 ? { ...position, entry } : position };
    }
  }
}

const MOST_COMPILED_SHAPES = 32;

/** Decodes the chunks of `readFile`, of any format. */
export function fileDecoder(context: DecoderContext<ReadOptions>): Decoder {
  const compiled = new Map<string, ShapeDecoder>();
  return async ({ bytes, layout, line }, output) => {
    const { version, format, file, shape, constants } = layout as Layout;
    if (version !== 1) throw new JdfError(`these records were saved by a newer jdf`, { hint: 'upgrade jdf' });
    const names = Object.keys(constants);
    const key = JSON.stringify([format, shape, names]);
    let decode = compiled.get(key);
    if (!decode) {
      const reader = await loadReader(format, context.options);
      try {
        decode = reader.decoder(shape, names, context);
      } catch (error) {
        throw error instanceof DataError ? new DataError(`${file}: ${error.message}`, { hint: error.hint }) : error;
      }
      if (compiled.size >= MOST_COMPILED_SHAPES) compiled.clear();
      compiled.set(key, decode);
    }
    await decode(asBuffer(bytes), line, constants, output, layout as Layout);
  };
}

async function textAt(file: InputFile, offset: number, { options }: FileReadContext): Promise<string> {
  const isPacked = compressionOf(file.name, options) === 'gzip';
  const text = await openText(isPacked ? gunzipped(file, options) : file, options, offset);
  return (await text.peek(3).finally(() => text.close())).bytes.toString('latin1');
}

/**
 * Where `readFile` goes on in a file that has grown from `size` bytes. Undefined unless those held whole records, which
 * the new bytes leave as they were.
 */
export async function positionAfter(
  file: InputFile,
  size: number,
  context: FileReadContext,
): Promise<{ readonly position: FilePosition | undefined } | undefined> {
  if (!holdsLines(file.name.replace(/\.gz$/i, ''), { ...context.options, compression: 'none' })) return undefined;
  const old: InputFile = {
    ...file,
    localPath: undefined,
    read: (offset) => firstBytes(file.read(offset), size - offset),
  };
  let position: FilePosition | undefined;
  try {
    for await (const chunk of readFile(old, { ...context, log: undefined }, undefined)) position = chunk.position;
  } catch (error) {
    if (error instanceof DataError) return undefined;
    throw error;
  }
  if (!position) return { position };
  // In a JSON document, a position counts records.
  if ((await textAt(old, position.offset, context)) !== '') return undefined;
  const start = position.offset - 1;
  const joint = await textAt(file, start, context);
  const lineEnd = joint.slice(0, 2).search(/[\r\n]/);
  return lineEnd === -1 ? undefined : { position: { ...position, offset: start + afterLineEnd(joint, lineEnd) } };
}
