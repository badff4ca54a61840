import { didYouMean } from '../../sdk/index.js';
import type { OptionPath } from '../../sdk/index.js';
import type { Diagnostics, Place } from './diagnostics.js';
import {
  brokenRelations,
  brokenRule,
  choicesOf,
  convertScalar,
  describeSpec,
  hasType,
  isRecord,
  listOf,
  spliceWarnings,
  typeHint,
  typesOf,
} from './option-rules.js';
import type { Spec } from './option-rules.js';
import type { Secrets } from './secrets.js';
import type { Loading } from './source-file.js';
import { YamlNode } from './yaml-node.js';

export interface Finding {
  /** `unknown` marks a value whose mistake was reported when its reference failed. */
  readonly kind: 'error' | 'warning' | 'unknown';
  readonly path: OptionPath;
  readonly atKey?: boolean;
  readonly message: string;
  readonly hint?: string | undefined;
}

/** A value on its way through a spec. */
interface Subject {
  readonly value: unknown;
  readonly node: YamlNode | undefined;
  readonly path: OptionPath;
  readonly secret: boolean;
  readonly sql: boolean;
  /** From `x-typed`, on free data whose reader tells a number from its text: how to write a number there. */
  readonly typed?: string;
}

function nameOf(path: OptionPath): string {
  return path.map((step, index) => (typeof step === 'number' ? `[${step}]` : index ? `.${step}` : step)).join('');
}

function childOf(parent: Subject, step: string | number, value: unknown): Subject {
  return { ...parent, value, node: parent.node?.get(step), path: [...parent.path, step] };
}

/** One walk over a value and its spec: fills defaults, converts scalars, and notes each mistake once. */
class OptionFitter {
  readonly findings: Finding[] = [];
  readonly secrets: string[] = [];
  readonly #root: Spec;
  readonly #noun: 'option' | 'key';
  readonly #known: Secrets;

  constructor(root: Spec, noun: 'option' | 'key', known: Secrets) {
    this.#root = root;
    this.#noun = noun;
    this.#known = known;
  }

  /** A key whose value has a mistake takes its default, or is left out. */
  fitRoot(value: unknown, node: YamlNode | undefined): unknown {
    return this.#fit(this.#root, { value, node, path: [], secret: false, sql: false });
  }

  get #mistakes(): number {
    return this.findings.filter(({ kind }) => kind !== 'warning').length;
  }

  #fit(declared: Spec, given: Subject): unknown {
    const spec = this.#flatten(declared);
    const subject = {
      ...given,
      secret: given.secret || spec.secret === true,
      sql: given.sql || spec['x-sql'] === true,
      typed: given.typed ?? (spec['x-typed'] as string | undefined),
    };
    const { node, path } = subject;
    if (node?.parts.unknown) return void this.findings.push({ kind: 'unknown', path, message: '' });
    const branches = spec.anyOf ?? spec.oneOf;
    if (branches && !spec.properties && !choicesOf(spec)) return this.#union(spec, branches, subject);

    const value = convertScalar(spec, subject.value, node, typeof path.at(-1) === 'number');
    if (subject.secret && typeof value === 'string') this.secrets.push(value);
    const choices = choicesOf(spec);
    const isChoice = choices?.some((choice) => JSON.stringify(choice) === JSON.stringify(value)) ?? true;
    if (!hasType(spec, value) || !isChoice) return this.#mismatch(spec, subject);

    const before = this.#mistakes;
    let fitted = value;
    if (Array.isArray(value)) fitted = value.map((item, index) => this.#item(spec, childOf(subject, index, item)));
    else if (isRecord(value)) fitted = this.#record(spec, value, subject);
    else if (node) {
      if (
        subject.typed &&
        node.parts.origin &&
        /^-?\d[\d.]*$/.test(node.text!) &&
        !/^\$(?:number|oid)/.test(String(path.at(-1)))
      ) {
        const message = `${this.#label(path)} would be taken as text, not as a number`;
        this.findings.push({
          kind: node.parts.origin === 'number' ? 'error' : 'warning',
          path,
          message,
          hint: subject.typed,
        });
      }
      for (const warning of spliceWarnings(node, subject.sql))
        this.findings.push({ kind: 'warning', path, ...warning });
    }
    const broken = !choices && this.#mistakes === before && brokenRule(spec, fitted, this.#root);
    if (!broken) return fitted;
    if (spec['x-expected']) return this.#mismatch(spec, subject);
    const shown = typeof value === 'object' || value === '' ? '' : `, not ${this.#show(subject)}`;
    return this.#error(path, `${this.#label(path)} must ${broken}${shown}`, spec.description);
  }

  /** Follows a local `$ref`, and joins the members of an intersection of objects. */
  #flatten(spec: Spec): Spec {
    if (!isRecord(spec)) return {};
    const { $ref, ...rest } = spec;
    if (typeof $ref === 'string') {
      const steps = $ref.startsWith('#') ? $ref.split('/').slice(1) : ['$defs', $ref];
      const target = steps.reduce<unknown>((parent, step) => (parent as Spec | undefined)?.[step], this.#root);
      return this.#flatten({ ...(target as Spec), ...rest });
    }
    const members = spec.allOf?.map((member) => this.#flatten(member));
    if (!members?.every((member) => member.properties)) return spec;
    const { allOf: _joined, ...own } = spec;
    return members.reduce(
      (joined, member) => ({
        ...member,
        ...joined,
        properties: { ...joined.properties, ...member.properties },
        required: [...(joined.required ?? []), ...(member.required ?? [])],
      }),
      own,
    );
  }

  #item({ items }: Spec, subject: Subject): unknown {
    return this.#fit((Array.isArray(items) ? items[Number(subject.path.at(-1))] : items) ?? {}, subject);
  }

  #record(spec: Spec, value: Record<string, unknown>, subject: Subject): Record<string, unknown> {
    const { properties = {}, patternProperties = {}, additionalProperties, required = [] } = spec;
    const open = additionalProperties ?? !(spec.properties ?? spec.patternProperties);
    const absent = Object.keys(properties).filter((key) => !Object.hasOwn(value, key) || value[key] === undefined);
    const fitted = new Map<string, unknown>();
    const accountedFor = new Set<string>();
    for (const [key, given] of Object.entries(value)) {
      if (given === undefined) continue;
      const child = childOf(subject, key, given);
      const keySpec = Object.hasOwn(properties, key)
        ? properties[key]
        : (Object.entries(patternProperties).find(([pattern]) => new RegExp(pattern, 'u').test(key))?.[1] ?? open);
      if (keySpec) {
        const result = this.#fit(keySpec as Spec, child);
        if (result !== undefined) fitted.set(key, result);
        accountedFor.add(key);
      } else {
        const meant = this.#unknownKey(spec, child.path, absent);
        if (properties[meant]?.secret && child.node?.text) this.secrets.push(child.node.text);
        accountedFor.add(meant);
      }
    }
    for (const [key, keySpec] of Object.entries(properties)) {
      const fallback = this.#flatten(keySpec).default;
      if (fitted.has(key) || fallback === undefined) continue;
      const filled = new OptionFitter(this.#root, this.#noun, this.#known).#fit(keySpec, {
        ...childOf(subject, key, structuredClone(fallback)),
        node: undefined,
      });
      fitted.set(key, filled ?? fallback);
    }
    for (const key of required.filter((name) => !fitted.has(name) && !accountedFor.has(name))) {
      this.#missing(subject.path, key, properties[key] ?? {});
    }
    for (const { key, message, hint } of brokenRelations(spec, accountedFor, fitted))
      this.findings.push({ kind: 'error', path: [...subject.path, key], atKey: true, message, hint });
    if (spec['x-ordered'] && subject.node) this.#checkOrder(Object.keys(value), subject.node, subject.path);
    return Object.fromEntries(fitted);
  }

  /** An object lists names like `2024` first, in rising order, whatever the file says. */
  #checkOrder(names: readonly string[], node: YamlNode, path: OptionPath): void {
    const written = [...node.entries.keys()];
    const moved = names.find((name, index) => name !== written[index]);
    if (moved === undefined) return;
    const message = `the order of ${this.#label(path)} matters, and names that are whole numbers always come first, rising`;
    this.findings.push({
      kind: 'warning',
      path: [...path, moved],
      atKey: true,
      message,
      hint: `move "${moved}" up, or rename it`,
    });
  }

  /** Returns the key that was probably meant, so that it isn't reported as missing too. */
  #unknownKey({ properties, patternProperties }: Spec, path: OptionPath, absent: readonly string[]): string {
    const noun = this.#noun;
    const key = String(path.at(-1));
    const known = Object.keys(properties ?? {});
    const near = didYouMean(key, absent) ?? didYouMean(key, known);
    const patterns = Object.keys(patternProperties ?? {});
    let hint = known.length > 0 ? `the ${noun}s here are ${listOf(known, 'and')}` : `there are no ${noun}s here`;
    if (patterns.length > 0) hint = `a name here must match ${listOf(patterns)}`;
    if (/^\w+:\S/.test(key)) hint = 'put a space after the colon';
    this.findings.push({
      kind: 'error',
      path,
      atKey: true,
      message: `unknown ${noun} "${nameOf(path)}"`,
      hint: near ?? hint,
    });
    return near?.split('"')[1] ?? key;
  }

  #missing(path: OptionPath, key: string, spec: Spec): undefined {
    const hint = spec.description && !choicesOf(spec) ? `${key}: ${spec.description}` : `it is ${describeSpec(spec)}`;
    const message = `missing ${this.#noun} "${nameOf([...path, key])}"`;
    return void this.findings.push({ kind: 'error', path, atKey: true, message, hint });
  }

  #union(spec: Spec, declared: readonly Spec[], subject: Subject): unknown {
    const { value, node } = subject;
    const branches = this.#branchesOf(declared);
    const sameType = branches.filter((branch) => hasType(branch, value));
    const tag = isRecord(value) && sameType.length > 1 ? tagOf(sameType) : undefined;
    if (tag !== undefined) return this.#tagged(sameType, tag, subject);

    // `1.10` is 1.1 only where it can't be text.
    const rewritten = typeof value === 'number' && node?.text !== undefined && node.text !== String(value);
    const preferred = rewritten ? branches.filter((branch) => typesOf(branch)?.includes('string')) : [];
    const candidates =
      typeof value === 'object' && value !== null ? sameType : [...preferred, ...sameType, ...branches];
    const trials = [...new Set(candidates)].map((branch) => {
      const trial = new OptionFitter(this.#root, this.#noun, this.#known);
      return { branch, trial, fitted: trial.#fit(branch, subject) };
    });
    const nearest = trials.filter(({ branch }) => sameType.includes(branch) && !choicesOf(branch));
    const chosen =
      trials.find(({ trial }) => trial.#mistakes === 0) ??
      (spec['x-expected'] && typeof value !== 'object' ? [] : nearest).toSorted(
        (a, b) => a.trial.#mistakes - b.trial.#mistakes,
      )[0];
    if (!chosen) return this.#mismatch({ ...spec, anyOf: branches }, subject);
    this.findings.push(...chosen.trial.findings);
    this.secrets.push(...chosen.trial.secrets);
    return chosen.fitted;
  }

  #branchesOf(declared: readonly Spec[]): Spec[] {
    return declared
      .map((branch) => this.#flatten(branch))
      .flatMap((branch): Spec[] =>
        branch.anyOf && !branch.properties && !branch.secret ? this.#branchesOf(branch.anyOf) : [branch],
      );
  }

  #tagged(branches: readonly Spec[], tag: string, subject: Subject): unknown {
    const given = (subject.value as Record<string, unknown>)[tag];
    const tagSpec = (branch: Spec): Spec => branch.properties![tag]!;
    const chosen = branches.find((branch) =>
      given === undefined
        ? tagSpec(branch).default !== undefined || !branch.required?.includes(tag)
        : choicesOf(tagSpec(branch))!.includes(given),
    );
    if (chosen) return this.#fit(chosen, subject);
    const tags: Spec = { enum: branches.flatMap((branch) => choicesOf(tagSpec(branch))) };
    if (given === undefined) return this.#missing(subject.path, tag, tags);
    return void this.#fit(tags, childOf(subject, tag, given));
  }

  #mismatch(spec: Spec, subject: Subject): undefined {
    const { value, node, path } = subject;
    if (subject.secret && node?.text) this.secrets.push(node.text);
    const choices = (spec.anyOf ?? [spec]).flatMap((branch) => choicesOf(branch) ?? []).map(String);
    const near = typeof value === 'string' ? didYouMean(value, choices) : undefined;
    const hint = near ?? (subject.secret ? undefined : typeHint(spec, value, node)) ?? spec.description;
    const found = value === null ? 'but has no value' : `not ${this.#show(subject)}`;
    return this.#error(path, `${this.#label(path)} must be ${describeSpec(spec)}, ${found}`, hint);
  }

  #label(path: OptionPath): string {
    return path.length === 0 ? 'this' : `"${nameOf(path)}"`;
  }

  #show({ value, node, secret }: Subject): string {
    if (typeof value === 'object') return Array.isArray(value) ? 'a list' : 'a mapping';
    if (secret) return 'this value';
    if (typeof value !== 'string' || node?.parts.origin === 'number') return node?.text ?? String(value);
    const text = this.#known.redact(value);
    return JSON.stringify(text.length > 60 ? `${text.slice(0, 60)}…` : text);
  }

  #error(path: OptionPath, message: string, hint: string | undefined): undefined {
    return void this.findings.push({ kind: 'error', path, message, hint });
  }
}

/** The key, such as `type`, whose value tells the branches apart. */
function tagOf(branches: readonly Spec[]): string | undefined {
  return Object.keys(branches[0]!.properties ?? {}).find((key) => {
    const choices = branches.map(({ properties }) => properties?.[key] && choicesOf(properties[key]));
    return choices.every(Boolean) && new Set(choices.flat()).size === choices.flat().length;
  });
}

/** `failed` has the top-level keys with a mistake. An empty key means the mapping itself. */
function check(
  fitter: OptionFitter,
  value: unknown,
  place: Place,
  { diagnostics, secrets }: Pick<Loading, 'diagnostics' | 'secrets'>,
): { value: Record<string, unknown>; failed: ReadonlySet<string> } {
  const fitted = fitter.fitRoot(value, place instanceof YamlNode ? place : undefined);
  secrets.addOptions(fitted, fitter.secrets);
  const failed = new Set<string>();
  for (const { kind, path, atKey, message, hint } of fitter.findings) {
    if (kind !== 'unknown')
      diagnostics.report(kind, atKey ? place.at(...path).key() : place.at(...path), message, hint);
    if (kind !== 'warning') failed.add(String(path[0] ?? ''));
  }
  return { value: isRecord(fitted) ? fitted : {}, failed };
}

/**
 * Checks a plugin's options, or a connection's keys, against its JSON Schema; with no schema, anything goes. Refuses
 * unknown keys, fills defaults, gives scalars the type that the schema wants, and adds `secret: true` values to
 * `secrets`. Undefined after a mistake.
 */
export function checkOptions(
  spec: unknown,
  value: unknown,
  place: Place,
  diagnostics: Diagnostics,
  secrets: Secrets,
): Record<string, unknown> | undefined {
  try {
    const fitter = new OptionFitter((spec ?? { type: 'object' }) as Spec, 'option', secrets);
    const checked = check(fitter, value ?? {}, place, { diagnostics, secrets });
    return checked.failed.size === 0 ? checked.value : undefined;
  } catch (error) {
    // A bad pattern or reference in a third party's schema.
    const message = `the plugin's schema is not valid: ${(error as Error).message}`;
    return void diagnostics.error(place.key(), message, 'fix the "options" or "connection" of its definition');
  }
}

/** Checks a mapping of jdf's own, and keeps what is right in it. */
export function checkKeys<Keys>(
  spec: Spec,
  node: YamlNode,
  loading: Loading,
): { readonly keys: Partial<Keys>; readonly failed: ReadonlySet<string> } {
  const { value, failed } = check(new OptionFitter(spec, 'key', loading.secrets), node.toData(), node, loading);
  return { keys: value as Partial<Keys>, failed };
}
