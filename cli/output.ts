// How commands write: results to stdout, everything else to stderr.
import type { Problem } from '../engine/job/diagnostics.js';
import { printable } from './format.js';

/** The lines of progress that stand at the foot of the terminal. */
let passingLines = 0;

let hide = (text: string): string => text;

/** From here on, all that is written passes through `filter`. */
export function filterOutput(filter: typeof hide): void {
  hide = filter;
}

/** Shows lines on stderr, a terminal, until anything else is written. None may be wider than the terminal. */
export function showPassing(lines: readonly string[]): void {
  const erase = passingLines > 0 ? `\u001B[${passingLines}F\u001B[J` : '';
  passingLines = lines.length;
  if (erase || lines.length > 0) process.stderr.write(erase + lines.map((line) => `${line}\n`).join(''));
}

/** Text as it is, such as what a plugin printed. */
export function writeStderr(text: string): void {
  showPassing([]);
  process.stderr.write(text);
}

export function print(text: string, stream: NodeJS.WritableStream = process.stdout): void {
  showPassing([]);
  stream.write(`${printable(hide(text))}\n`);
}

export function say(text: string): void {
  print(text, process.stderr);
}

const JSON_STRING = /"[^"\\]*(?:\\.[^"\\]*)*"/g;

/** One line of JSON that is already text, as rows with exact numbers are. */
export function printJsonText(json: string, stream: NodeJS.WritableStream = process.stdout): void {
  showPassing([]);
  stream.write(`${json.replaceAll(JSON_STRING, (text) => JSON.stringify(hide(JSON.parse(text) as string)))}\n`);
}

/** One line of JSON. Its keys are snake_case. */
export function printJson(value: unknown, stream?: NodeJS.WritableStream): void {
  printJsonText(JSON.stringify(value), stream);
}

export function problemJson({ caret: _caret, ...problem }: Problem): object {
  return problem;
}
