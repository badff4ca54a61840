// Numbers and dates as people write them, respelled in the form that the contract's strict readers take.

/**
 * A file's decimal separator. `assumed` is the point, where nothing says so. `unknown` is for a file that may well use
 * the comma, so that `1.234` can't be read either.
 */
export type DecimalMark = '.' | ',' | 'assumed' | 'unknown';

/** Completes a sentence about the text. */
export interface Complaint {
  readonly complaint: string;
}

const grouped = (marks: string): string => `[1-9]\\d{0,2}([${marks}])(?:\\d{2}\\1)*\\d{3}(?:\\1\\d{3})*`;
const NOTATIONS = {
  '.': new RegExp(`^[+-]?(?:${grouped(",'’ ")}|\\d*)(?:\\.\\d*)?(?:e[+-]?\\d+)?$`, 'i'),
  ',': new RegExp(`^[+-]?(?:${grouped(".'’ ")}|\\d*)(?:,\\d*)?(?:e[+-]?\\d+)?$`, 'i'),
};

/** Plain digits and spaces, and the sign in front: `(12)`, `12-` and `−12` are all `-12`. */
function withPlainSign(text: string): string {
  // NFKC as a whole would also turn 10² into 102.
  const plain = text.replaceAll(/[\uff08-\uff19\u00a0\u2009\u202f]/g, (wide) => wide.normalize('NFKC'));
  return plain.replace(/^\u2212/, '-').replace(/^\((\d.*)\)$|^(\d.*)-$/, '-$1$2');
}

/** The decimal separator that a number can only be read with, if there is just one. */
export function markOf(text: string): '.' | ',' | undefined {
  if (/^\d*$/.test(text)) return undefined;
  if (/^-?\d+\.\d\d?$/.test(text)) return '.';
  const number = withPlainSign(text.trim());
  const [point, comma] = [NOTATIONS['.'].test(number), NOTATIONS[','].test(number)];
  return point === comma ? undefined : point ? '.' : ',';
}

/** Whether a number's one separator may stand before its thousands or before its fraction. */
export const isAmbiguous = (text: string): boolean =>
  /[.,]/.test(text) && Object.values(NOTATIONS).every((notation) => notation.test(withPlainSign(text.trim())));

export function respellNumber(text: string, mark: DecimalMark, whole: boolean): string | Complaint {
  const number = withPlainSign(text);
  if (!NOTATIONS['.'].test(number) && !NOTATIONS[','].test(number)) return text;
  let used = mark === '.' || mark === ',' ? mark : markOf(number);
  if (used === undefined && /[.,]/.test(number)) {
    if (mark === 'unknown' || (number.includes(',') && !whole)) {
      return { complaint: 'may have a thousands separator or a decimal one; set decimal_separator to "." or ","' };
    }
  }
  used ??= '.';
  if (!NOTATIONS[used].test(number) || (mark === 'assumed' && used === ',')) {
    const [usual, other] = mark === ',' ? ['comma', '.'] : ['point', ','];
    return {
      complaint: `is not a number with a decimal ${usual}; if the file uses "${other}", set decimal_separator: "${other}"`,
    };
  }
  return used === '.' ? number.replaceAll(/[,'’ ]/g, '') : number.replaceAll(/[.'’ ]/g, '').replace(',', '.');
}

const MONTHS = 'january february march april may june july august september october november december'.split(' ');

const TOKENS: Record<string, string> = {
  YYYY: '(?<year>\\d{4})',
  YY: '(?<year>\\d\\d)',
  MMMM: '(?<month>[a-z]{3,9})\\.?',
  MMM: '(?<month>[a-z]{3,9})\\.?',
  MM: '(?<month>\\d\\d?)',
  M: '(?<month>\\d\\d?)',
  DD: '(?<day>\\d\\d?)',
  D: '(?<day>\\d\\d?)',
  HH: '(?<hour>\\d\\d?)',
  H: '(?<hour>\\d\\d?)',
  mm: '(?<minute>\\d\\d)',
  ss: '(?<second>\\d\\d)',
};

/** Undefined unless the format names the year, the month and the day once each. */
export function compileDateFormat(format: string): RegExp | undefined {
  const tokens = format.replaceAll(/[yd]/g, (letter) => letter.toUpperCase()).match(/([A-Za-z])\1*|./gsu) ?? [];
  if (tokens.some((token) => /^[A-Za-z]/.test(token) && token !== 'T' && !Object.hasOwn(TOKENS, token)))
    return undefined;
  const isField = (index: number): boolean => Object.hasOwn(TOKENS, tokens[index] ?? '');
  const source = tokens
    .map((token, index) => {
      if (!isField(index)) return `\\u{${token.codePointAt(0)!.toString(16)}}`;
      // With no separator beside it, a field's width is all that tells where it ends.
      return isField(index - 1) || isField(index + 1) ? TOKENS[token]!.replace('\\d\\d?', '\\d\\d') : TOKENS[token]!;
    })
    .join('');
  const count = (part: string): number => source.split(`<${part}>`).length - 1;
  if (['year', 'month', 'day'].some((part) => count(part) !== 1)) return undefined;
  if (count('hour') > 1 || count('minute') !== count('hour') || count('second') > count('hour')) return undefined;
  return new RegExp(`^${source}${count('hour') > 0 ? '(?<rest>.*)' : TIME_AFTER_DATE}$`, 'iu');
}

const TIME_AFTER_DATE = '(?:(?:T|,? +)(?<rest>\\d.*))?';
const WEEKDAY = '(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?';
const DAY = `${TOKENS['DD']}(?:st|nd|rd|th)?`;

/** Spellings in which day and month can't be mistaken for each other. */
const SELF_EVIDENT = [
  `${WEEKDAY}${DAY}[ ./-]*${TOKENS['MMM']}[ ,/-]*${TOKENS['YYYY']}`,
  `${WEEKDAY}${TOKENS['MMM']}[ /-]${DAY}[ ,/-]+${TOKENS['YYYY']}`,
  `${TOKENS['YYYY']}[ /-]${TOKENS['MMM']}[ /-]${TOKENS['DD']}`,
  `${TOKENS['YYYY']}[年년] ?${TOKENS['MM']}[月월] ?${TOKENS['DD']}[日일]`,
].map((source) => new RegExp(`^${source}${TIME_AFTER_DATE}$`, 'iu'));

function isoText({
  year = '',
  month = '',
  day,
  hour,
  minute,
  second,
  rest,
}: Record<string, string | undefined>): string | undefined {
  const number = /^\d/.test(month)
    ? Number(month)
    : MONTHS.findIndex((name) => name.startsWith(month.toLowerCase())) + 1;
  if (number === 0) return undefined;
  const century = year.length === 4 ? '' : Number(year) < 69 ? '20' : '19';
  const time =
    (hour === undefined ? '' : `${hour}:${minute}${second === undefined ? '' : `:${second}`}`) + (rest ?? '');
  return `${century}${year}-${number}-${day}${time && ` ${time}`}`;
}

export function respellDate(text: string, format: RegExp | undefined): string | Complaint {
  const spaced = text.replaceAll(/[\u00a0\u202f]/g, ' ');
  for (const pattern of format ? [format, ...SELF_EVIDENT] : SELF_EVIDENT) {
    const parts = pattern.exec(spaced)?.groups;
    if (parts) return isoText(parts) ?? text;
  }
  if (/^\d{5}(?:[.,]\d+)?$/.test(text)) {
    return { complaint: "looks like a spreadsheet's day number; format the cells as dates and save the file again" };
  }
  const [, afterFirst, middle, afterSecond, year] =
    /^\d\d?([ ./-]+)(\d\d?|[a-z]{3,9})([ ./-]+)(\d{2,4})\b/i.exec(text) ?? [];
  if (year === undefined) return text;
  if (format) return { complaint: 'does not match date_format' };
  const [month, years] = [/\d/.test(middle!) ? 'MM' : 'MMM', year.length === 2 ? 'YY' : 'YYYY'];
  const formats = [
    ['DD', month, years],
    ...(month === 'MM' ? [[month, 'DD', years]] : []),
    ...(years === 'YY' ? [[years, month, 'DD']] : []),
  ]
    .map(([first, second, third]) => `${first}${afterFirst}${second}${afterSecond}${third}`)
    .join(' or ');
  return { complaint: `needs date_format, such as ${formats}: day and month are never guessed` };
}

const words = (text: string, value: string): [string, string][] => text.split(' ').map((word) => [word, value]);

/** What spreadsheets in other languages write, beside the English that the contract takes anyway. */
export const BOOLEAN_WORDS: ReadonlyMap<string, string> = new Map([
  ...words('on wahr ja vrai oui verdadero sí vero verdadeiro sim waar истина 是', 'true'),
  ...words('off falsch nein faux non falso não onwaar nee ложь 否', 'false'),
]);
