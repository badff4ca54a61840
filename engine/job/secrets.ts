import { unescape } from 'node:querystring';
import { reworded } from '../fault.js';
import type { Worded } from '../fault.js';

export const HIDDEN = '***';

const CREDENTIAL_WORD = 'password|passwd|passphrase|pwd|secret|token|(?:api|access|private|secret)[-_]?key';

/** A key whose value is a credential, going by its name. */
export const CREDENTIAL_KEY = new RegExp(`(?:${CREDENTIAL_WORD}|authorization)$`, 'i');

// Each has two groups: what leads up to the credential, and the credential.
const URL_PASSWORD =
  /(:\/\/(?:\$\{[^}]*\}|[^\s:/"'[{]){0,200}:)(?!\d{1,5}[/?;])([^\s"@]{1,2000}(?:@[^\s"/?@]*)*)(?=@)/g;
/** What is left of a password that holds an unescaped `@` and then a `/` or `?`. A web address may have `@` in its path. */
const PASSWORD_REST = /((?:sql|postgres|mariadb|sqlserver):\/\/[^\s:/"]{0,200}:\*\*\*)@[^\s"=,]{0,2000}(?=@)/g;
const URL_PARAMETER = new RegExp(
  `([?&;][\\w.-]{0,40}?(?:${CREDENTIAL_WORD}|signature|sig)=)(\\{(?:[^}]|\\}\\})*\\}|[^\\s&;"']+)`,
  'gi',
);
const YAML_PAIR = new RegExp(
  `((?:${CREDENTIAL_WORD}|authorization)["']?[:=]\\s*)("(?:[^"\\\\]|\\\\.)*"|'[^']*'|\\$\\{[^}]*\\}|[^\\s{[].*?(?=, |\\s\\}|\\}?$))`,
  'gi',
);

export const isReference = (text: string): boolean =>
  /^["']?(?:\w+ )?\$\{(?:env:\w+|file:[^}]*|\w+)\}["']?$/.test(text);

function hideMatches(text: string, pattern: RegExp): string {
  return text.replaceAll(pattern, (whole, lead: string, value: string) => (isReference(value) ? whole : lead + HIDDEN));
}

function hideUrlCredentials(text: string): string {
  return hideMatches(hideMatches(text, URL_PASSWORD).replaceAll(PASSWORD_REST, '$1'), URL_PARAMETER);
}

const percentEncoded = (text: string): string => encodeURIComponent(Buffer.from(text).toString());

const isPlainWord = (value: string): boolean => value.length < 8 || /^[a-z]{1,12}$/.test(value);

/** A short value or a plain word is replaced only where it stands alone, so that `prod` leaves `product` intact. */
function patternOf(value: string): string {
  const literal = value.replaceAll(/[\\^$.*+?()[\]{}|]/g, '\\$&');
  if (!isPlainWord(value)) return literal;
  return (/^\w/.test(value) ? '(?<!\\w)' : '') + literal + (/\w$/.test(value) ? '(?!\\w)' : '');
}

/** Stands in the state store for a value that a reference gave: `⟦${env:NAME}⟧`, or `⟦%${env:NAME}⟧` percent-encoded. */
const STAND_IN = /⟦%?\$\{[^}]*\}⟧/g;

/** The values that must appear in no output, and what to show in their place. */
export class Secrets {
  readonly #shownAs = new Map<string, string>();
  readonly #standsFor = new Map<string, string>();
  readonly #credentials = new Set<string>();
  #pattern: RegExp | undefined;

  /**
   * `shownAs` is the reference that the value came from. A value too plain to be told from ordinary output is left
   * alone: up to three characters, or, from a reference, a boolean or a number as short as a port.
   */
  add(value: string, shownAs: string = HIDDEN): void {
    this.addUrlCredentials(value, shownAs);
    const isCredential = shownAs === HIDDEN || CREDENTIAL_KEY.test(shownAs.slice(0, -1)) || value.includes('://');
    if (isCredential && !isPlainWord(value)) this.#credentials.add(value).add(percentEncoded(value));
    if (shownAs !== HIDDEN && !this.#standsFor.has(`⟦${shownAs}⟧`))
      this.#standsFor.set(`⟦${shownAs}⟧`, value).set(`⟦%${shownAs}⟧`, percentEncoded(value));
    if (shownAs === HIDDEN || !/^(?:true|false|null|[\d.]{1,5})$/i.test(value)) this.#hide(value, shownAs);
  }

  /** Adds the passwords inside a URL, which a driver may quote apart from it. */
  addUrlCredentials(text: string, shownAs: string = HIDDEN): void {
    for (const [, , credential] of [...text.matchAll(URL_PASSWORD), ...text.matchAll(URL_PARAMETER)]) {
      const bare = credential!.replace(/^\{(.*)\}$/, '$1');
      if (!isReference(bare)) for (const form of [bare, unescape(bare)]) this.#hide(form, shownAs);
    }
  }

  #hide(value: string, shownAs: string): void {
    if (value.trim().length < 4) return;
    const encoded = percentEncoded(value);
    const longLines = value.includes('\n') ? value.split(/\r?\n/).filter((line) => line.length >= 16) : [];
    for (const form of [value, value.trim(), encoded, JSON.stringify(value).slice(1, -1), ...longLines]) {
      if ((this.#shownAs.get(form) ?? HIDDEN) === HIDDEN) this.#shownAs.set(form, shownAs);
    }
    this.#pattern = undefined;
  }

  redact(text: string): string {
    return this.redactName(text);
  }

  /** A fault, a check or the like, with its texts redacted. */
  redactMessage<T extends Worded>(worded: T): T {
    return reworded(worded, (text) => this.redact(text));
  }

  /** For a name or an option, which is compared or becomes data: only a secret that is there in full is replaced. */
  redactName(text: string): string {
    return hideUrlCredentials(this.#replace(text, (shownAs) => shownAs));
  }

  /** For what is stored and needed again, such as a path or a next page's URL. `reveal` gives it back with today's values. */
  conceal(text: string): string {
    return this.#replace(text, (shownAs, value) => this.#standIn(shownAs, value));
  }

  /**
   * For what outlasts a run, such as a watermark. Any other value may be there by chance, as a date or a topic's name
   * is, and must not change when its reference does.
   */
  concealCredentials(text: string): string {
    return this.#replace(text, (shownAs, value) =>
      this.#credentials.has(value) ? this.#standIn(shownAs, value) : value,
    );
  }

  #standIn(shownAs: string, value: string): string {
    return [`⟦${shownAs}⟧`, `⟦%${shownAs}⟧`].find((each) => this.#standsFor.get(each) === value) ?? value;
  }

  reveal(text: string): string {
    return text.replaceAll(STAND_IN, (standIn) => this.#standsFor.get(standIn) ?? standIn);
  }

  /** For the text of a job's own files, where only a credential that was typed in can be. */
  redactWritten(text: string): string {
    const hidden = this.#replace(text, (shownAs, value) => (shownAs === HIDDEN ? HIDDEN : value));
    return hideUrlCredentials(hidden);
  }

  /** For a line of YAML, which may be shown before anything is known about its values. */
  redactSource(line: string): string {
    return hideMatches(this.redactWritten(line), YAML_PAIR);
  }

  #replace(text: string, replacement: (shownAs: string, value: string) => string): string {
    if (this.#shownAs.size === 0) return text;
    // References match first and stay, so that redacting twice changes nothing more.
    const values = [...new Set([...this.#shownAs.values(), ...this.#shownAs.keys()])];
    this.#pattern ??= new RegExp(
      values
        .toSorted((a, b) => b.length - a.length)
        .map(patternOf)
        .join('|'),
      'g',
    );
    return text.replaceAll(this.#pattern, (value) => {
      const shownAs = this.#shownAs.get(value);
      return shownAs === undefined ? value : replacement(shownAs, value);
    });
  }
}
