import type { JsonData } from './column.js';
import { Decimal, parseDecimal } from './decimal.js';
import { DataError } from './errors.js';
import { NativeValue } from './native-value.js';
import { quoteValue } from './quote-value.js';

/** Deeper data would overflow the stack of whatever walks it later. */
export const MAX_JSON_DEPTH = 500;

const JSON_NUMBER = /^-?(?:0|[1-9]\d*)(?:\.\d+)?(?:[eE][+-]?\d+)?$/;
/** A double holds any number of up to 15 digits with an exponent of up to two. This finds the rest, and look-alikes in strings. */
const LONG_NUMBER = /(?:^|[:,[])\s*(-?\d(?:[\d.]{15}|[\d.]{0,14}[eE][+-]?\d{3})[\d.eE+-]*)/g;
/** Far quicker to rule out than `LONG_NUMBER`: V8 skips ahead in a pattern that is spelt out, but not in `{16}`. */
const MANY_DIGITS = new RegExp('[\\d.]'.repeat(16));
const LONG_EXPONENT = /\d[eE][\d+-]\d\d/;
/** Every number that JavaScript would print otherwise (`1.10`, `1e3`, `0.0000001`), short of the long ones. */
const OTHER_SPELLING = /\.\d*0(?![\d"])|\d[eE][\d+-]|\.000000/;
const BARE_TOKEN = /[^\s,\]}]+/y;

/** A JSON number that a double can't hold, kept as it was written. */
export class ExactNumber {
  readonly text: string;

  constructor(text: string) {
    if (typeof text !== 'string' || !JSON_NUMBER.test(text))
      throw new DataError(`${quoteValue(text)} is not a JSON number`);
    this.text = text;
  }

  toString(): string {
    return this.text;
  }

  toJSON(): string {
    return this.text;
  }

  /** Without this, `a + 1` would join texts and `a * 1` would round. */
  [Symbol.toPrimitive](hint: string): string {
    if (hint === 'string') return this.text;
    throw new TypeError(
      'this JSON number has more digits than a double holds: use Decimal.from(value.text) or Number(value.text)',
    );
  }

  [Symbol.for('nodejs.util.inspect.custom')](): string {
    return `ExactNumber(${this.text})`;
  }
}

/** Whether the nearest double prints as the same value. Digits past 2^53 never count, so that an id has one form. */
function fitsDouble(text: string): boolean {
  const number = Number(text);
  if (!Number.isFinite(number) || (Math.abs(number) > Number.MAX_SAFE_INTEGER && !/e/i.test(text))) return false;
  return String(number) === text || parseDecimal(text)?.equals(number) === true;
}

function jsonNumber(text: string): number | ExactNumber {
  return fitsDouble(text) ? Number(text) : new ExactNumber(text);
}

function spelledNumber(text: string): number | ExactNumber {
  return doubleText(Number(text)) === text ? jsonNumber(text) : new ExactNumber(text);
}

function mayLoseDigits(text: string): boolean {
  if (!MANY_DIGITS.test(text) && !LONG_EXPONENT.test(text)) return false;
  LONG_NUMBER.lastIndex = 0;
  for (let match; (match = LONG_NUMBER.exec(text));) if (!fitsDouble(match[1]!)) return true;
  return false;
}

function tooDeep(): DataError {
  return new DataError(`the JSON is nested more than ${MAX_JSON_DEPTH} levels deep`);
}

function checkDepth(value: object, depth: number): void {
  if (depth > MAX_JSON_DEPTH) throw tooDeep();
  for (const child of Array.isArray(value) ? value : Object.values(value)) {
    if (typeof child === 'object' && child !== null) checkDepth(child, depth + 1);
  }
}

/** Sets an own property, even one named `__proto__`. */
export function setField<T>(object: Record<string, T>, key: string, value: T): void {
  if (key !== '__proto__') object[key] = value;
  else Object.defineProperty(object, key, { value, enumerable: true, writable: true, configurable: true });
}

/** Reads text that `JSON.parse` has already accepted, so separators need no checking. */
function parseValidJson(text: string, readNumber: typeof jsonNumber): JsonData {
  let at = 0;

  function peek(): string {
    while (text.charCodeAt(at) <= 32 || text[at] === ',' || text[at] === ':') at++;
    return text[at]!;
  }

  function readString(): string {
    const start = at;
    let escaped = false;
    for (at++; text[at] !== '"'; at++) {
      if (text[at] !== '\\') continue;
      escaped = true;
      at++;
    }
    at++;
    return escaped ? (JSON.parse(text.slice(start, at)) as string) : text.slice(start + 1, at - 1);
  }

  function read(depth: number): JsonData {
    const first = peek();
    if (first === '"') return readString();
    if (first !== '[' && first !== '{') {
      BARE_TOKEN.lastIndex = at;
      const token = BARE_TOKEN.exec(text)![0];
      at += token.length;
      return first === 't' ? true : first === 'f' ? false : first === 'n' ? null : readNumber(token);
    }
    if (depth > MAX_JSON_DEPTH) throw tooDeep();
    at++;
    const data: JsonData[] | Record<string, JsonData> = first === '[' ? [] : {};
    if (Array.isArray(data)) while (peek() !== ']') data.push(read(depth + 1));
    else while (peek() !== '}') setField(data, readString(), read(depth + 1));
    at++;
    return data;
  }

  return read(1);
}

/**
 * `JSON.parse`, except that a number that would lose digits becomes an `ExactNumber`. Throws a `DataError`.
 * With `keepSpelling`, which is slower, so does one that would print differently: `1.10` as a version or a code is not `1.1`.
 */
export function parseJson(text: string, options?: { readonly keepSpelling?: boolean }): JsonData {
  let data: JsonData;
  try {
    data = JSON.parse(text) as JsonData;
  } catch (error) {
    // V8 quotes the text around some faults, and that text may be sensitive.
    const cause = (error as Error).message.replace(/, (?:\.\.\.)?".*$/s, '').replace(/^".*$/s, 'Unexpected text');
    throw new DataError(`not valid JSON: ${cause.replace(' in JSON', '')}`);
  }
  if (options?.keepSpelling && (OTHER_SPELLING.test(text) || MANY_DIGITS.test(text)))
    return parseValidJson(text, spelledNumber);
  if (mayLoseDigits(text)) return parseValidJson(text, jsonNumber);
  if (text.length > 2 * MAX_JSON_DEPTH && typeof data === 'object' && data !== null) checkDepth(data, 1);
  return data;
}

/** The shortest text that reads back as the same double. */
export function doubleText(value: number): string {
  return Object.is(value, -0) ? '-0' : String(value);
}

export function base64Text(bytes: Uint8Array): string {
  return Buffer.from(bytes.buffer, bytes.byteOffset, bytes.byteLength).toString('base64');
}

export function isPlainObject(value: object): value is Record<string, unknown> {
  const prototype: unknown = Object.getPrototypeOf(value);
  return prototype === Object.prototype || prototype === null;
}

function write(value: unknown, depth: number): string {
  if (typeof value === 'string') return JSON.stringify(value);
  if (typeof value === 'number') return Number.isFinite(value) ? doubleText(value) : `"${value}"`;
  if (typeof value === 'boolean' || typeof value === 'bigint') return String(value);
  if (value === null || value === undefined) return 'null';
  if (typeof value === 'object') {
    if (value instanceof Decimal || value instanceof ExactNumber) return value.toString();
    if (value instanceof NativeValue && value.isJson) return value.toString();
    if (value instanceof Uint8Array) return `"${base64Text(value)}"`;
    if (depth > MAX_JSON_DEPTH + 10)
      throw new DataError('cannot write JSON that contains itself or is nested so deeply');
    let text = '';
    if (Array.isArray(value)) {
      for (const item of value) text += (text === '' ? '' : ',') + write(item, depth + 1);
      return `[${text}]`;
    }
    if ('toJSON' in value && typeof value.toJSON === 'function') return write(value.toJSON(), depth + 1);
    if (Object.prototype.toString.call(value) === '[object Object]') {
      for (const key of Object.keys(value)) {
        const item = (value as Record<string, unknown>)[key];
        if (item !== undefined) text += `${text === '' ? '' : ','}${JSON.stringify(key)}:${write(item, depth + 1)}`;
      }
      return `{${text}}`;
    }
  }
  throw new DataError(`cannot write a ${Object.prototype.toString.call(value).slice(8, -1)} as JSON`, {
    hint: 'Turn it into an array or a plain object first.',
  });
}

/**
 * `JSON.stringify` with bigint, `Decimal` and `ExactNumber` as numbers with every digit, bytes as base64, and NaN and the
 * infinities as strings. What would be dropped in silence (a Map, a Set, a function) throws a `DataError`.
 */
export function stringifyJson(value: unknown): string {
  return write(value, 1);
}
