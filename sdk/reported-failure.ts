import { ExactNumber, stringifyJson } from './exact-json.js';
import type { JsonData } from './column.js';

type Members = { readonly [key: string]: JsonData };

const textOf = (value: JsonData | undefined): string =>
  typeof value === 'string' || typeof value === 'number' || value instanceof ExactNumber ? String(value) : '';

function isFilled(value: JsonData): boolean {
  if (Array.isArray(value)) return value.length > 0;
  if (typeof value === 'object' && !(value instanceof ExactNumber)) return Object.values(value ?? {}).some(isFilled);
  return value === true || !/^(?:0*|200|false|none|null|ok|success|no.?errors?)$/i.test(textOf(value));
}

const isFalse = (value: JsonData): boolean => value === false || value === 'false';
const isBadStatus = (value: JsonData): boolean => /^(?:[45]\d\d|error|fail(?:ed|ure)?)$/i.test(textOf(value));
/** APIs disagree on which code means success, so an unusual one counts only where its message agrees. */
const isBadCode = (value: JsonData, { msg, message }: Members): boolean =>
  isBadStatus(value) ||
  (/^-?(?!2\d\d$)[1-9]\d*$/.test(textOf(value)) &&
    /invalid|error|fail|denied|expired|unauthori|not found|失败|错误|无效/i.test(textOf(msg ?? message)));

/** By key, in lower case and without `_`. */
const SIGNS = new Map<string, (value: JsonData, answer: Members) => boolean>([
  ['errors', isFilled],
  ['error', isFilled],
  ['ok', isFalse],
  ['success', isFalse],
  ['status', isBadStatus],
  ['statuscode', isBadStatus],
  ['code', isBadCode],
  ['errcode', isFilled],
  ['errorcode', isFilled],
  ['errno', isFilled],
]);

/**
 * The keys by which a JSON answer says that its request failed, whatever its HTTP status. What it only repeats of
 * `sent` is the request's own data.
 */
export function signsOfFailure(answer: JsonData | undefined, sent: object = {}): string[] {
  if (typeof answer !== 'object' || answer === null || Array.isArray(answer)) return [];
  const members = answer as Members;
  const isEcho = (key: string): boolean =>
    Object.hasOwn(sent, key) && stringifyJson((sent as Members)[key]) === stringifyJson(members[key]);
  return Object.keys(members).filter(
    (key) => SIGNS.get(key.toLowerCase().replace('_', ''))?.(members[key]!, members) && !isEcho(key),
  );
}

/** The same for the text of an answer, which need not be JSON. */
export function reportsFailure(text: string, sent?: object): boolean {
  try {
    return signsOfFailure(JSON.parse(text) as JsonData, sent).length > 0;
  } catch {
    // Microsoft's webhooks answer 200 with such a sentence.
    return /^Webhook message delivery failed/i.test(text);
  }
}
