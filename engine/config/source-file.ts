import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { basename, dirname, isAbsolute, join, relative, sep } from 'node:path';
import { didYouMean } from '../../sdk/index.js';
import type { Diagnostics, Place, Position } from './diagnostics.js';
import type { Secrets } from './secrets.js';

/** Relative to the working directory where it lies below it. */
export function displayPath(file: string): string {
  const path = relative(process.cwd(), file);
  return path === '' || path.split(sep)[0] === '..' || isAbsolute(path) ? file : path;
}

/** Throws what `describeReadError` explains. */
export function readText(file: string): string {
  return new TextDecoder('utf-8', { fatal: true }).decode(readFileSync(file));
}

/** Completes "the file …". */
export function describeReadError(error: unknown): string {
  const { code, message } = error as NodeJS.ErrnoException;
  if (code === 'ENOENT' || code === 'ENOTDIR') return 'does not exist';
  if (code === 'EISDIR') return 'is a folder';
  if (code === 'EACCES') return 'may not be read by this user';
  return code === 'ERR_ENCODING_INVALID_ENCODED_DATA' ? 'is not UTF-8 text' : `cannot be read: ${message}`;
}

export class SourceFile {
  readonly path: string;
  readonly text: string;
  readonly #usedBy: string | undefined;

  constructor(path: string, text: string, usedBy?: string) {
    this.path = path;
    this.text = text.replaceAll(/\r\n?/g, '\n');
    this.#usedBy = usedBy;
  }

  position(offset: number): Position {
    const above = this.text.slice(0, offset).split('\n');
    const start = offset - above.at(-1)!.length;
    const end = this.text.indexOf('\n', start);
    return {
      file: displayPath(this.path),
      line: above.length,
      column: offset - start + 1,
      source: this.text.slice(start, end < 0 ? undefined : end),
      ...(this.#usedBy === undefined ? {} : { via: this.#usedBy }),
    };
  }

  place(offset: number): Place {
    const place: Place = { at: () => place, key: () => place, position: () => this.position(offset) };
    return place;
  }
}

export interface FileRequest {
  /** Absolute. */
  readonly path: string;
  /** What to call it in a message: `job file`, `contract`. */
  readonly role: string;
  /** Where another file names it. */
  readonly namedAt?: Place;
  /** For a pipeline: the stage that uses it, which each of its problems then names. */
  readonly usedBy?: string;
  /** In place of the file's. */
  readonly text?: string;
}

export function openSourceFile(request: FileRequest, diagnostics: Diagnostics): SourceFile | undefined {
  const { path, role, namedAt, usedBy } = request;
  try {
    return new SourceFile(path, request.text ?? readText(path), usedBy);
  } catch (error) {
    diagnostics.error(
      namedAt ?? new SourceFile(path, '').place(0),
      `${role} ${displayPath(path)} ${describeReadError(error)}`,
      hintFor(request, (error as NodeJS.ErrnoException).code),
    );
    return undefined;
  }
}

function hintFor({ path, namedAt }: FileRequest, code: string | undefined): string {
  if (code === 'ERR_ENCODING_INVALID_ENCODED_DATA') return 'save it as UTF-8';
  if (code === 'EISDIR') return 'name a file in it';
  if (code === 'EACCES') return 'check its permissions';
  const neighbours = existsSync(dirname(path)) && code === 'ENOENT' ? readdirSync(dirname(path)) : [];
  const nearby = didYouMean(basename(path), neighbours);
  if (namedAt) return nearby ?? 'paths are relative to the project root';
  // Other commands take a job's name, so people try one here too.
  const inJobs = ['', '.yaml', '.yml']
    .map((ending) => join('conf/jobs', basename(path) + ending))
    .find((file) => existsSync(file));
  return inJobs ? `did you mean "${inJobs}"?` : (nearby ?? 'give the path of the file, from the working directory');
}

/** What every step of reading a project's files needs. */
export interface Loading {
  readonly root: string;
  /** As `Project.code`. */
  readonly code: string;
  /** The files that have been read, other than secrets. */
  readonly files: Set<string>;
  readonly env: NodeJS.ProcessEnv;
  readonly diagnostics: Diagnostics;
  readonly secrets: Secrets;
  /** A value that refers to a secret is left unknown. */
  readonly withoutSecrets?: boolean;
}
