// Values as text for a terminal.
import { displayWidth } from '../engine/index.js';

/** Row data and file names may hold control characters, which a terminal would act on. */
export function printable(text: string): string {
  return text.replaceAll(/[^\P{Cc}\n]/gu, (character) => `\\x${character.charCodeAt(0).toString(16).padStart(2, '0')}`);
}

export function formatFailure({ stage, message, hint }: { stage?: string; message: string; hint?: string }): string {
  return `error: ${stage === undefined ? '' : `stage "${stage}": `}${message}${hint === undefined ? '' : `\n  hint: ${hint}`}`;
}

export const formatCount = (count: number): string => String(count).replaceAll(/\B(?=(?:\d{3})+$)/g, ',');

export const counted = (count: number, noun: string): string =>
  `${formatCount(count)} ${noun}${count === 1 ? '' : 's'}`;

export const formatParams = (params: Readonly<Record<string, string>>): string =>
  Object.entries(params)
    .map(([name, value]) => `${name}=${value}`)
    .join(' ');

export function formatDuration(milliseconds: number): string {
  if (milliseconds < 1000) return `${Math.round(milliseconds)} ms`;
  const seconds = Math.round(milliseconds / 1000);
  return seconds < 120 ? `${(milliseconds / 1000).toFixed(1)} s` : `${Math.floor(seconds / 60)} min ${seconds % 60} s`;
}

export const formatShare = (share: number): string => `${Math.round(share * 100)}%`;

export const formatSize = (bytes: number): string =>
  `${Number((bytes / 2 ** 20).toPrecision(bytes < 2 ** 27 ? 3 : 6))}MiB`;

/** Aligned columns. `right` lists those that hold numbers. */
export function formatTable(rows: readonly (readonly string[])[], right: readonly number[] = []): string {
  const cells = rows.map((row) => row.map((cell) => printable(cell).replaceAll('\n', '\\n')));
  const widths = (cells[0] ?? []).map((_, column) =>
    cells.reduce((most, row) => Math.max(most, displayWidth(row[column] ?? '')), 0),
  );
  const pad = (cell: string, column: number): string => {
    const gap = ' '.repeat(widths[column]! - displayWidth(cell));
    return right.includes(column) ? gap + cell : cell + gap;
  };
  return cells.map((row) => row.map(pad).join('  ').trimEnd()).join('\n');
}

export const shellWord = (text: string): string =>
  /^[\w./=:@+-]+$/.test(text) ? text : `'${text.replaceAll("'", `'\\''`)}'`;
