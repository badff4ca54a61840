import { existsSync } from 'node:fs';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { buffer } from 'node:stream/consumers';
import { fileURLToPath } from 'node:url';
import { expect, onTestFinished } from 'vitest';
import { ZipFile } from 'yazl';
import { fileDecoder, filesSchema, readFile, surveyFile } from '../../../kit/formats/read.js';
import { assembleFile, fileEncoder } from '../../../kit/formats/write.js';
import { Columns, Schema, textWriter } from '../../../sdk/index.js';
import { lacks, SERVERS_FOLDER } from '../../services/server.ts';

export const PUBLIC_DATA = fileURLToPath(new URL('../../../../shared/data', import.meta.url));

export function scratchFolder() {
  const folder = mkdtempSync(join(tmpdir(), 'jdf-test-'));
  onTestFinished(() => rmSync(folder, { recursive: true, force: true }));
  return folder;
}

/** A file in memory that arrives `step` bytes at a time. */
export function memoryFile(name, content, step = 65_536) {
  const bytes = Buffer.from(content);
  return {
    name,
    async *read(offset) {
      for (let at = offset; at < bytes.length; at += step) yield bytes.subarray(at, at + step);
    },
  };
}

export const fileFields = async (file, context) => (await surveyFile(file, context)).fields;

/** Collects what a decoder gives. */
export function collector() {
  const result = { rows: [], lines: [], raws: [], rejects: [], extra: new Set() };
  const output = {
    add(row, line, raw) {
      result.rows.push(row);
      result.lines.push(line);
      result.raws.push(raw?.());
    },
    reject: ({ reason, column }, line, raw) => result.rejects.push({ reason, column, line, raw }),
    extra: (field) => result.extra.add(field),
  };
  return { result, output };
}

/** Reads a file as a source does. `text` has each row's values in their text form. */
export async function read(name, content, { columns, timezone, constants, position, step, ...options } = {}) {
  const file = { ...memoryFile(name, content, step), constants };
  const contract = columns && Schema.from({ columns });
  const context = { options, contract, scratch: scratchFolder() };
  const schema = contract ?? (await filesSchema([file], context));
  const fields = await fileFields(file, context);
  const decode = fileDecoder({ options, schema, timezone });
  const { result, output } = collector();
  const chunks = [];
  for await (const chunk of readFile(file, context, position)) {
    const before = result.rows.length + result.rejects.length;
    await decode({ ...chunk, layout: JSON.parse(JSON.stringify(chunk.layout)) }, output);
    const decoded = result.rows.length + result.rejects.length - before;
    if (chunk.records !== undefined) expect(decoded).toBe(chunk.records);
    chunks.push(chunk);
  }
  const writers = schema.columns.map(textWriter);
  const text = result.rows.map((row) =>
    schema.names.map((key, at) => (row[key] === null ? null : writers[at](row[key]))),
  );
  return { ...result, text, schema, fields, chunks, decode };
}

/** Writes batches of rows as a sink does. */
export async function write(name, columns, batches, { existing, ...options } = {}) {
  const schema = columns instanceof Schema ? columns : Schema.from({ columns });
  const context = { options, schema, scratch: scratchFolder(), signal: new AbortController().signal };
  const encode = await fileEncoder(name, context);
  const rejects = [];
  async function* pieces() {
    for (const rows of batches)
      yield encode.encodeColumns(Columns.of(schema, rows), (index, { reason, column }) =>
        rejects.push({ index, reason, column }),
      );
  }
  const parts = [];
  const old = existing === undefined ? undefined : memoryFile(name, existing);
  for await (const part of assembleFile(name, pieces(), context, old)) parts.push(Buffer.from(part));
  const bytes = Buffer.concat(parts);
  return { bytes, text: bytes.toString(), rejects };
}

/** A zip of `{ name: content }`. */
export async function zipOf(entries, options = {}) {
  const zip = new ZipFile();
  for (const [name, content] of Object.entries(entries)) zip.addBuffer(Buffer.from(content), name, options);
  zip.end();
  return buffer(zip.outputStream);
}

export const CHDB_MODULES = join(SERVERS_FOLDER, 'chdb/node_modules');

export const lacksChdb = () => lacks(existsSync(CHDB_MODULES), 'chdb', 'npm install --prefix DIR chdb');
