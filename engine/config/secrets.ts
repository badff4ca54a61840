import { hash } from 'node:crypto';
import {
  base64Cores,
  CREDENTIAL_NAME,
  credentialsInOptions,
  credentialsInUrl,
  HIDDEN,
  hideInYaml,
  hideUrlCredentials,
  jsonEscaped,
  looksRandom,
  percentEncoded,
  spellingsOf,
} from './credentials.js';
import { TokenCipher } from './token-cipher.js';
import { replaceFound, ValueFinder } from './value-finder.js';

const SHORTEST = 4;
const isPlain = (value: string): boolean => value.length < 8 || /^[a-z]{1,12}$/.test(value);
const isWordOrNumber = (value: string): boolean => isPlain(value) && /^(?:[a-z_-]+|[\d.]+)$/i.test(value);

/** A variable whose number tunes something. */
const SETTING = /port|size|limit|count|rows|max|min|timeout|year|days|seconds|_ms\b/i;
const NO_COUNT = '(?! (?:rows?|records?|letters?|bytes|ms|of)\\b)';
/** A number that is no port, line, count, or part of a longer figure. */
const LONE_NUMBER = new RegExp(`(?<!\\w|\\d[.,-]|[\\w\\]]:|port |line )\\d{4,5}(?!\\w|[.,:-]\\d)${NO_COUNT}`, 'g');

/** A short value or a plain word is replaced only where it stands alone, so that `prod` leaves `product` intact. */
function patternOf(value: string): string {
  const literal = value.replaceAll(/[\\^$.*+?()[\]{}|]/g, '\\$&');
  if (!isPlain(value)) return literal;
  const alone = (/^\w/.test(value) ? '(?<!\\w)' : '') + literal + (/\w$/.test(value) ? '(?!\\w)' : '');
  return /^\d+$/.test(value) ? `(?<!port )${alone}${NO_COUNT}` : alone;
}

/** A reference, or what stands for one. It is never searched, so that hiding twice changes nothing more. */
const REFERENCE = /(⟦[^⟧]*⟧|\$\{(?:env|file|secret):[^}]*\})/;
/**
 * Stands for a value in what is stored. `⟦${env:NAME}⟧`, or `⟦%${env:NAME}⟧` percent-encoded, is whatever the reference
 * gives today. A seal, `⟦${env:NAME}#3fa9c1⟧` or `⟦***#3fa9c1⟧`, is only ever the very value that it was made of.
 */
const STAND_IN = /⟦%?(?:\$\{[^}]*\}|\*\*\*)(?:#[\da-f]{6})?⟧/g;
const SEAL = /⟦(\$\{[^}]*\}|\*\*\*)#([\da-f]{6})⟧/g;
const digestOf = (value: string): string => hash('sha256', value).slice(0, 6);

const outsideReferences = (text: string, change: (part: string) => string): string =>
  text
    .split(REFERENCE)
    .map((part, index) => (index % 2 === 0 ? change(part) : part))
    .join('');

/** Values to replace where a text has them exactly, the longest first, each with what is known of it. */
class ExactValues<T> {
  readonly known = new Map<string, T>();
  #pattern: RegExp | undefined;

  set(value: string, about: T): void {
    if (!this.known.has(value)) this.#pattern = undefined;
    this.known.set(value, about);
  }

  /** `before` is the text up to the value. */
  replace(text: string, replacement: (value: string, about: T, before: string) => string): string {
    if (this.known.size === 0) return text;
    this.#pattern ??= new RegExp(
      [...[...this.known.keys()].toSorted((a, b) => b.length - a.length).map(patternOf), REFERENCE.source].join('|'),
      'g',
    );
    return text.replaceAll(this.#pattern, (value: string, reference: string | undefined, at: number) =>
      reference === undefined ? replacement(value, this.known.get(value)!, text.slice(0, at)) : value,
    );
  }
}

/** The values that must appear in no output, and what to show in their place. */
export class Secrets {
  readonly #shownAs = new ExactValues<string>();
  readonly #standsFor = new Map<string, string>();
  readonly #credentials = new Set<string>();
  /** The credentials that the job's files give, which every process of the job knows. */
  readonly #configured = new Set<string>();
  /** Each spelling of a credential, with the credential. */
  readonly #spellings = new ExactValues<string>();
  readonly #byDigest = new Map<string, string>();
  readonly #finder = new ValueFinder();
  readonly #numbers = new Map<string, string>();
  /** Each spelling of a credential that only this process knows. */
  readonly #learned = new ExactValues<undefined>();
  readonly #cipher = new TokenCipher();

  /** Names the state folder, which holds a key to the learned credentials that are stored. */
  keepKeyIn(home: string): void {
    this.#cipher.home = home;
  }

  /**
   * `shownAs` is the reference that the value came from. A value too plain to be told from ordinary output is left
   * alone: up to three characters, or, from a reference, a boolean or a number that tunes something.
   */
  add(value: string, shownAs: string = HIDDEN): void {
    const isNamed = shownAs === HIDDEN || CREDENTIAL_NAME.test(shownAs.slice(0, -1));
    this.addUrlCredentials(value, { shownAs, key: shownAs.slice(0, -1) });
    if (shownAs !== HIDDEN) {
      this.#configured.add(value);
      if (!this.#standsFor.has(`⟦${shownAs}⟧`))
        this.#standsFor.set(`⟦${shownAs}⟧`, value).set(`⟦%${shownAs}⟧`, percentEncoded(value));
    }
    if (value.includes('://')) {
      this.#credentials.add(value).add(percentEncoded(value));
      this.#hide(value, shownAs);
      // A webhook's token is a part of its path.
      for (const part of value
        .split(/[/?&=#]/)
        .slice(3)
        .filter(looksRandom))
        this.#finder.add(part, { anywhere: true });
    } else if (shownAs === HIDDEN || !/^(?:true|false|null)$/i.test(value)) {
      if (isNamed) this.#addCredential(value, shownAs);
      else if (!/^[\d.]{1,5}$/.test(value)) this.#hide(value, shownAs);
      else if (!SETTING.test(shownAs)) this.#numbers.set(value, shownAs);
      if (looksRandom(value)) this.#search(value);
    }
  }

  /** Adds a credential that a connector got as it ran, such as the token of a login. */
  learn(value: string): void {
    if (this.#learned.known.has(value)) return;
    this.add(value);
    if (this.#configured.has(value) || isWordOrNumber(value) || value.trim().length < SHORTEST) return;
    for (const spelling of spellingsOf(value)) this.#learned.set(spelling, undefined);
  }

  /** The credentials that every process of the job knows, the longest first. */
  readonly #passwords = (): string[] =>
    [...this.#configured]
      .filter((value) => this.#credentials.has(value) && !value.includes('://'))
      .toSorted((a, b) => b.length - a.length);

  /** `reveal` gives the text back exactly. */
  encryptLearned(text: string): string {
    return this.#learned.replace(text, (token) => this.#cipher.encrypt(token, this.#passwords()[0]));
  }

  /** Adds the passwords inside a URL. Where `key` names an address, the text needn't be well formed. */
  addUrlCredentials(text: string, { shownAs = HIDDEN, key = 'url' } = {}): void {
    for (const credential of credentialsInUrl(text, key)) {
      this.#configured.add(credential);
      this.#addCredential(credential, shownAs);
    }
  }

  /** Adds the credentials of a stage's options or a connection. `marked` are those that its plugin calls secret. */
  addOptions(options: unknown, marked: readonly string[]): void {
    for (const value of [...marked, ...credentialsInOptions(options)]) {
      this.#configured.add(value);
      this.add(value);
    }
  }

  #addCredential(value: string, shownAs: string): void {
    if (value.trim().length < SHORTEST) return;
    this.#credentials.add(value).add(percentEncoded(value));
    this.#hide(value, shownAs === HIDDEN ? (this.#numbers.get(value) ?? HIDDEN) : shownAs);
    this.#search(value);
  }

  /** From now on the value is found in any spelling, and in pieces. */
  #search(value: string): void {
    const encodings = base64Cores(value).filter(({ length }) => length >= 8 || !isWordOrNumber(value));
    if (!/^[\d.]+$/.test(value) || !isPlain(value)) this.#finder.add(value.trim(), { anywhere: !isPlain(value) });
    for (const core of encodings) this.#finder.add(core, { anywhere: true });
    for (const spelling of isWordOrNumber(value) ? [value] : spellingsOf(value)) {
      this.#spellings.set(spelling, value);
      this.#byDigest.set(digestOf(spelling), spelling);
    }
  }

  #hide(value: string, shownAs: string): void {
    if (value.trim().length < SHORTEST) return;
    const longLines = value.includes('\n') ? value.split(/\r?\n/).filter((line) => line.length >= 16) : [];
    for (const form of [value, value.trim(), percentEncoded(value), jsonEscaped(value), ...longLines])
      if (this.#labelOf(form) === HIDDEN) this.#shownAs.set(form, shownAs);
  }

  get hasCredentials(): boolean {
    return this.#byDigest.size > 0;
  }

  readonly #labelOf = (value: string): string => this.#shownAs.known.get(value) ?? HIDDEN;

  /** For a message. A credential is hidden even where it was escaped, encoded, put in another case or cut short. */
  redact(text: string): string {
    return outsideReferences(this.redactName(text), (part) => {
      const hidden = replaceFound(part, this.#finder.find(part), this.#labelOf);
      return this.#numbers.size === 0 ? hidden : hidden.replaceAll(LONE_NUMBER, (n) => this.#numbers.get(n) ?? n);
    });
  }

  /** For a fault or a result that a program will read: its messages are redacted, and its names stay. */
  redactMessages<T>(value: T): T {
    return mapMessages(value, (text) => this.redact(text));
  }

  /** For all that is sent elsewhere: its messages are redacted, and no other text in it holds a credential. */
  redactOutput<T>(value: T): T {
    return mapMessages(
      value,
      (text) => this.redact(text),
      (text) => this.redactData(text),
    );
  }

  /** For a name or an option, which is compared or becomes data: only a secret that is there in full is replaced. */
  redactName(text: string): string {
    return hideUrlCredentials(this.#shownAs.replace(text, (_, shownAs) => shownAs));
  }

  /** For any output, rows and names included: only what can be nothing but a credential is hidden. */
  redactData(text: string): string {
    return outsideReferences(text, (part) => {
      const found = this.#finder.find(part, { isData: true }).filter(({ value }) => !isWordOrNumber(value));
      return replaceFound(part, found, this.#labelOf);
    });
  }

  /** For the text of a job's own files, where only a credential that was typed in can be. */
  redactWritten(text: string): string {
    return hideUrlCredentials(this.#shownAs.replace(text, (value, shownAs) => (shownAs === HIDDEN ? HIDDEN : value)));
  }

  /** For a line of YAML, which may be shown before anything is known about its values. */
  redactSource(line: string): string {
    return this.redactWritten(hideInYaml(line));
  }

  /** For what is stored and needed again, such as a path or a next page's URL. `reveal` gives it back with today's values. */
  conceal(text: string): string {
    return this.encryptLearned(
      this.#shownAs.replace(text, (value, shownAs, before) =>
        this.#standIn(shownAs, value, isGivenAsCredential(before)),
      ),
    );
  }

  /** For a position, which outlasts a run. */
  concealPosition(text: string, key = ''): string {
    return this.encryptLearned(this.concealCredentials(text, key));
  }

  /**
   * For what outlasts a run, and is the same in every process. Any other value may be there by chance, as a date or a
   * topic's name is, and must not change when its reference does. So may a credential that is a plain word or a short
   * number, unless it stands where a URL has one, or under a `key` that names one.
   */
  concealCredentials(text: string, key = ''): string {
    return this.#shownAs.replace(text, (value, shownAs, before) => {
      const isMeant = isGivenAsCredential(before) || CREDENTIAL_NAME.test(key);
      const isCredential = this.#credentials.has(value) && (isMeant || !isWordOrNumber(value));
      return isCredential ? this.#standIn(shownAs, value, isMeant) : value;
    });
  }

  /** Unless the value `isMeant` as a credential, a short number may be a count, and words may be a name. */
  #standIn(shownAs: string, value: string, isMeant: boolean): string {
    if (!isMeant && /^[\d.]{1,5}$/.test(value)) return value;
    const standIn = [`⟦${shownAs}⟧`, `⟦%${shownAs}⟧`].find((each) => this.#standsFor.get(each) === value);
    const isKnownLater = this.#configured.has(this.#spellings.known.get(value) ?? '');
    const isDistinctive = isMeant || !/^(?:[a-z_.-]+|[\d.]+)$/i.test(value);
    return standIn ?? (isKnownLater && isDistinctive ? `⟦${shownAs}#${digestOf(value)}⟧` : value);
  }

  /**
   * For a rejected record, which must come back exactly: `reveal` opens a seal only with the value that it was made of.
   * A token from a login is known to no later process, and is simply hidden.
   */
  seal(text: string): string {
    return this.#spellings.replace(text, (spelling, value) =>
      this.#configured.has(value) || !looksRandom(value) ? `⟦${this.#labelOf(value)}#${digestOf(spelling)}⟧` : HIDDEN,
    );
  }

  /** A stand-in that can't be resolved stays. */
  reveal(text: string): string {
    return this.#cipher
      .decryptIn(text, this.#passwords, (token) => this.learn(token))
      .replaceAll(SEAL, (seal, _, digest: string) => this.#byDigest.get(digest) ?? seal)
      .replaceAll(STAND_IN, (standIn) => this.#standsFor.get(standIn) ?? standIn);
  }
}

/** Whether what follows is a URL's password or the value of one of its parameters, or an `Authorization` header's. */
function isGivenAsCredential(before: string): boolean {
  return /(?:[?&;][\w.-]+=|:\/\/[^/:]*:|Bearer )$/.test(before.slice(-200));
}

/** The first seal in a text, if it has any. */
export const sealIn = (text: string): string | undefined => text.match(SEAL)?.[0];

/** The text with each seal as people see it, which is without its digest. */
export const withoutSeals = (text: string): string => text.replaceAll(SEAL, '$1');

// Tells the messages in a result from its names and data, so that an exit can hide secrets in whatever passes it.

type Change = (text: string) => string;

/** A text under one of these keys, or in a list under one, is for people. Nothing compares it or reads it back. */
const MESSAGE_KEY = /^(?:message|msg|hint|stack|warnings|notes|differences|problem|address|target)$/;

/** A copy of plain data with each message changed, and each other text changed by `other`. */
export function mapMessages<T>(value: T, message: Change, other: Change = (text) => text): T {
  function map(member: unknown, key: string): unknown {
    if (typeof member === 'string') return MESSAGE_KEY.test(key) ? message(member) : other(member);
    if (Array.isArray(member)) return member.map((item) => map(item, key));
    if (member === null || typeof member !== 'object' || Object.getPrototypeOf(member) !== Object.prototype)
      return member;
    return Object.fromEntries(Object.entries(member).map(([name, inner]) => [name, map(inner, name)]));
  }
  return map(value, '') as T;
}
