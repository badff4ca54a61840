// Text for a type that jdf doesn't parse goes to the server as it is. This finds the text that the server would round,
// cut or reinterpret without an error, in the parts of arrays, ranges and rows too.
import { Decimal, parseJson, stringifyJson } from '../../sdk/index.js';
import type { JsonData } from '../../sdk/index.js';
import { fitsSingle, repeatsKey, sizesOf } from '../../kit/index.js';
import type { Inner, Typed } from '../../kit/index.js';

type Test = (text: string) => boolean;

const QUOTED = String.raw`"(?:[^"\\]|\\[^]|"")*"`;
const ELEMENT = new RegExp(String.raw`${QUOTED}|(?:[^{},"\\\s]|\\[^])(?:[^{},"\\]|\\[^])*`, 'g');
const FIELD = new RegExp(String.raw`[[(,]((?:${QUOTED}|\\[^]|[^,"\\)\]])*)`, 'g');
const RANGE = new RegExp(String.raw`[[(](?:${QUOTED}|\\[^]|[^"\\)\]])*[)\]]`, 'g');

const unquoted = (part: string): string =>
  part.replaceAll(new RegExp(`${QUOTED}|\\\\[^]`, 'g'), (found) =>
    (found.startsWith('"') ? found.slice(1, -1) : found).replaceAll(/\\([^])|"(")/g, '$1$2'),
  );

const fieldsOf = (text: string): string[] => [...text.matchAll(FIELD)].map(([, field]) => unquoted(field!));

/** The texts of a literal's parts, in order. A NULL field is empty, and a NULL element is left out. */
function partsOf(shape: Inner['shape'], text: string): string[] {
  if (shape === 'fields') return fieldsOf(text);
  if (shape === 'ranges') return (text.match(RANGE) ?? []).flatMap(fieldsOf);
  const elements = text.slice(text.indexOf('{')).match(ELEMENT) ?? [];
  return elements.filter((element) => !/^null\s*$/i.test(element)).map((element) => unquoted(element.trimEnd()));
}

/** Whether `numeric(digits, scale)` holds the number as it is. The scale may be negative, or more than the digits. */
function fitsNumeric(number: Decimal, digits: number, scale: number): boolean {
  const scaled = BigInt(number.abs().units) * 10n ** BigInt(Math.max(scale, 0));
  const unit = 10n ** BigInt(number.scale + Math.max(-scale, 0));
  return scaled % unit === 0n && scaled / unit < 10n ** BigInt(digits);
}

/** Text that can't be read is left for the server to refuse. */
const ifReadable =
  (test: Test): Test =>
  (text) => {
    try {
      return test(text);
    } catch {
      return false;
    }
  };

const INTERVAL_FIELDS = ['year', 'month', 'day', 'hour', 'minute', 'second'];

/** An interval that ends at a field drops the smaller ones, and any interval rounds a fraction of a year or a month. */
function intervalTest(native: string): Test {
  const last = INTERVAL_FIELDS.findLastIndex((field) => native.includes(field));
  return (text) => {
    if (/\.\d*[1-9]\d*\s*(?:y|mon|dec|c|mil(?!li))/i.test(text)) return true;
    if (last < 0 || last === INTERVAL_FIELDS.length - 1) return false;
    const amounts = [0, 0, 0, 0, 0, 0];
    const rest = text
      .replace(/(\d+):(\d+)(?::([\d.]+))?/, (_, ...clock: string[]) => {
        for (const part of [0, 1, 2]) amounts[3 + part] = Number(clock[part] ?? 0);
        return '';
      })
      .replaceAll(/(\d+)\s*(year|mon|day|hour|min|sec)[a-z]*/gi, (_, amount: string, unit: string) => {
        amounts[INTERVAL_FIELDS.findIndex((field) => field.startsWith(unit.toLowerCase()))]! += Number(amount);
        return '';
      });
    return /[^\s+-]/.test(rest) || amounts.slice(last + 1).some((amount) => amount !== 0);
  };
}

const ZONE = /:\d\d(?:\.\d*)?\s*(?:[+-]\d|(?![ap]m\b|bc\b|ad\b)[a-z])/i;
/** These mean something else on each day, or in each date style. */
const RELATIVE = /\b(?:now|today|tomorrow|yesterday)\b|^\s*\d\d?[./-]\d\d?[./-]\d/i;

function testsOf({ type, native, length, single, precision, scale }: Typed): (Test | false)[] {
  const name = native.replace(/\(.*\)/, '');
  const [size, places = 0] = sizesOf(native);
  const isTime = /^(?:date$|time|interval)/.test(name);
  const finer = new RegExp(`\\.\\d{${size ?? 6}}\\d*[1-9]\\d*(?!\\d|\\s*(?:d(?:ays?)?\\b|h|m|w|y))`, 'i');
  const [digits, kept] = name === 'money' ? [precision, scale!] : [size, places];
  return [
    type === 'decimal' &&
      digits !== undefined &&
      ifReadable((text) => !fitsNumeric(Decimal.from(text.replaceAll(/[$,]/g, '')), digits, kept)),
    single === true && ((text) => Number.isFinite(Number(text)) && !fitsSingle(Number(text))),
    length !== undefined && ((text) => text.length > length && Array.from(text).length > length),
    name === 'name' && ((text) => Buffer.byteLength(text) > 63),
    name === '"char"' && ((text) => Buffer.byteLength(text) > 1 && !/^\\[0-3][0-7]{2}$/.test(text)),
    name === 'oid' && ((text) => text.includes('-')),
    name === 'jsonb' && ifReadable((text) => repeatsKey(text, parseJson(text))),
    isTime && name !== 'date' && ((text) => finer.test(text)),
    isTime && !name.startsWith('interval') && ((text) => RELATIVE.test(text)),
    name.startsWith('interval') && intervalTest(name),
    name === 'date' && ((text) => /[1-9]/.test(/\d+:[\d:.]+/.exec(text)?.[0] ?? '')),
    (type === 'time' || type === 'datetime') && ((text) => ZONE.test(text)),
    (type === 'time' || name === 'time with time zone') && ((text) => /^\s*\d+-\d+-\d+/.test(text)),
  ];
}

/** Finds the text that this type would store as another value. Undefined where there is none. */
export function changedBy(typed: Typed): Test | undefined {
  if (!typed.inner) {
    const tests = testsOf(typed).filter((test) => test !== false);
    return tests.length === 0 ? undefined : (text) => tests.some((test) => test(text));
  }
  const { shape, types } = typed.inner;
  const tests = types.map(changedBy);
  if (!tests.some(Boolean)) return undefined;
  return (text) => partsOf(shape, text).some((part, index) => tests[index % tests.length]?.(part));
}

/** A JSON list as the literal of an array, whose elements may be documents. Any other text stays as it is. */
export function arrayLiteral(text: string, ofDocuments: boolean): string {
  function element(value: JsonData): string {
    if (value === null) return 'NULL';
    if (Array.isArray(value) && !ofDocuments) return `{${value.map(element).join()}}`;
    return `"${(typeof value === 'string' && !ofDocuments ? value : stringifyJson(value)).replaceAll(/["\\]/g, '\\$&')}"`;
  }
  try {
    return text.startsWith('[') ? `{${(parseJson(text) as JsonData[]).map(element).join()}}` : text;
  } catch {
    // An array's own text may begin with its bounds.
    return text;
  }
}
