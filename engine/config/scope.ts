import { ConfigError, didYouMean } from '../../sdk/index.js';
import { applyArithmetic, checkDate, formatDate } from './param-dates.js';
import { SECRET_READERS } from './read-secret.js';
import type { Loading } from './source-file.js';
import type { Splice, YamlNode } from './yaml-node.js';

const PARAM_NAME = /^[A-Za-z_]\w*$/;
const REFERENCE = /\$\$\{|\$\{([^}]*)(\}?)/g;
const WHOLE_REFERENCE = /^\$\{([A-Za-z_]\w*)\}$/;
const ESCAPE_HINT = 'for the text itself, write $${';

/** What a reference to a secret may do in a value. A missing `optional` one is only a warning. */
export type SecretUse = 'refused' | 'required' | 'optional';

export interface ScopeSource {
  /** The file's own `params`. One with no value is required. */
  readonly declared?: YamlNode | undefined;
  /** The project's `params`. One becomes a parameter only once something asks for it. */
  readonly defaults?: YamlNode | undefined;
  /** From the command line, or from the stage that uses a pipeline. Final: never expanded again. */
  readonly given?: ReadonlyMap<string, YamlNode>;
  /** For a pipeline: the job's scope. */
  readonly job?: Scope;
}

/** The parameters that one file can see, and the substitution of `${…}` in its values. */
export class Scope {
  /** The job's zone, once it is known. */
  timezone: string | undefined;
  /** The names that some reference asked for. */
  readonly asked = new Set<string>();
  /** The names that were needed and have no value. */
  readonly missing = new Set<string>();
  readonly #loading: Loading;
  readonly #declared: ReadonlyMap<string, YamlNode>;
  readonly #defaults: ReadonlyMap<string, YamlNode>;
  readonly #job: Scope | undefined;
  readonly #values: Map<string, YamlNode>;
  readonly #pending: string[] = [];

  constructor(loading: Loading, { declared, defaults, given, job }: ScopeSource = {}) {
    this.#loading = loading;
    this.#declared = declared?.entries ?? new Map();
    this.#defaults = defaults?.withoutEmpty().entries ?? new Map();
    this.#values = new Map(given);
    this.#job = job;
    this.timezone = job?.timezone;
  }

  get names(): string[] {
    return [...new Set([...(this.#job?.names ?? []), ...this.#declared.keys(), ...this.#values.keys()])];
  }

  /** The parameters that are known by now, with those of the project's that `names` has. */
  paramsWith(names: Iterable<string>): Record<string, string> {
    for (const name of names) if (this.#defaults.has(name)) this.#valueOf(name);
    return Object.fromEntries(
      this.names.flatMap((name) =>
        this.#valueOf(name)!.text === undefined ? [] : [[name, this.#valueOf(name)!.text!]],
      ),
    );
  }

  /** Computes every parameter. Lists and mappings can't be bound, so they are left out of `params`. */
  resolveAll(): { params: Record<string, string>; broken: Set<string> } {
    for (const [name, node] of this.#declared) {
      if (PARAM_NAME.test(name) && name !== 'env' && name !== 'file') continue;
      const hint = 'use letters, digits and "_", not starting with a digit; "env" and "file" are taken';
      this.#loading.diagnostics.error(node.key(), `"${name}" can't be the name of a parameter`, hint);
    }
    const values = this.names.map((name) => [name, this.#valueOf(name)!] as const);
    return {
      params: this.paramsWith([]),
      broken: new Set(values.filter(([, node]) => node.hasUnknown).map(([name]) => name)),
    };
  }

  /** Replaces every reference below the node. What can't be replaced is reported, and marked unknown. */
  expand(node: YamlNode, secrets: SecretUse = 'refused'): YamlNode {
    if (node.isMap) return node.with({ value: this.#expandEntries(node, secrets) });
    if (node.isList) {
      const items = node.items.flatMap((item) => {
        const expanded = this.expand(item, secrets);
        return expanded.isList && !item.isList ? expanded.items : expanded;
      });
      return node.with({ value: items });
    }
    return typeof node.parts.value === 'string' ? this.#expandText(node, node.parts.value, secrets) : node;
  }

  /** A parameter's value: expanded, and then put through date arithmetic. */
  compute(node: YamlNode): YamlNode {
    const expanded = this.expand(node);
    const template = node.text ?? '';
    const { value } = expanded.parts;
    if (typeof value !== 'string' || expanded.parts.unknown || WHOLE_REFERENCE.test(template)) return expanded;
    const text = this.#loading.diagnostics.attempt('error', node, () => {
      const result = applyArithmetic(value, this.timezone ?? 'UTC', /^\$\{\w+\}\s*[+-]/.test(template));
      checkDate(result);
      return result;
    });
    return expanded.with(text === undefined ? { unknown: true } : { value: text, text, splices: [] });
  }

  #valueOf(name: string): YamlNode | undefined {
    const own = this.#declared.get(name);
    const declared = own && !own.isNull ? own : (this.#defaults.get(name) ?? own);
    if (this.#values.has(name) || !declared) return this.#values.get(name) ?? (this.#job && this.#job.#valueOf(name));
    if (this.#pending.includes(name)) {
      if (this.#pending.at(-1) === name) return this.#job && this.#job.#valueOf(name);
      const cycle = [...this.#pending.slice(this.#pending.indexOf(name)), name].join(' → ');
      throw new ConfigError(`parameters use each other in a circle: ${cycle}`, { hint: 'give one of them a value' });
    }
    this.#pending.push(name);
    const value = declared.isNull ? this.#required(name, declared) : this.compute(declared);
    this.#pending.pop();
    this.#values.set(name, value);
    return value;
  }

  #required(name: string, declared: YamlNode): YamlNode {
    const { message, hint } = this.#missing(name);
    this.#loading.diagnostics.error(declared.key(), message, hint);
    return declared.with({ unknown: true });
  }

  #missing(name: string): ConfigError {
    this.missing.add(name);
    const near = didYouMean(
      name,
      this.names.filter((other) => other !== name),
    );
    const remedy = this.#job ? `declare it under the pipeline's "params"` : `pass --param ${name}=VALUE`;
    const variable = Object.hasOwn(this.#loading.env, name) && `the environment variable is \${env:${name}}`;
    const hint = [near ? `${near} If not, ${remedy}` : remedy, variable].filter(Boolean).join('; ');
    return new ConfigError(`parameter "${name}" has no value`, { hint });
  }

  #lookUp(name: string): YamlNode {
    if (!this.#job || !this.#declared.has(name) || this.#pending.includes(name)) (this.#job ?? this).asked.add(name);
    const value = this.#valueOf(name);
    if (!value) throw this.#missing(name);
    return value;
  }

  #expandEntries(node: YamlNode, secrets: SecretUse): Map<string, YamlNode> {
    const entries = new Map<string, YamlNode>();
    for (const [written, child] of node.entries) {
      const key = written.includes('${')
        ? this.#interpolate(child.key().with({ value: written, text: written }), written, 'refused').text
        : written;
      const expanded = this.expand(child, secrets);
      if (key !== undefined && entries.has(key)) {
        this.#loading.diagnostics.error(child.key(), `duplicate key "${key}"`, 'a parameter gives two keys one name');
      }
      entries.set(key ?? written, key === undefined ? expanded.with({ unknown: true }) : expanded);
    }
    return entries;
  }

  #expandText(node: YamlNode, template: string, secrets: SecretUse): YamlNode {
    const name = WHOLE_REFERENCE.exec(template)?.[1];
    if (name === undefined) return template.includes('${') ? this.#interpolate(node, template, secrets) : node;
    const value = this.#loading.diagnostics.attempt('error', node.within(template), () => this.#lookUp(name));
    if (!value || value.parts.unknown) return node.with({ unknown: true });
    // A pipeline's parameter keeps its type, and its place: a wrong value is the mistake of whoever passed it.
    if (this.#job && this.#declared.has(name)) {
      return value.with({ locateKey: node.parts.locateKey, origin: value.parts.origin ?? 'reference' });
    }
    if (value.text === undefined) return value.with({ locateKey: node.parts.locateKey });
    return node.with({ value: value.text, text: value.text, origin: 'reference', paramValues: [value.text] });
  }

  #interpolate(node: YamlNode, template: string, secrets: SecretUse): YamlNode {
    let unknown = false;
    const splices: Splice[] = [];
    const paramValues: string[] = [];
    const text = template.replaceAll(REFERENCE, (whole, body: string | undefined, closed: string, offset: number) => {
      if (body === undefined) return '${';
      const isSecret = SECRET_READERS.has(/^(\w+):/.exec(body)?.[1] ?? '');
      const severity = secrets === 'optional' && isSecret ? 'warning' : 'error';
      const value = this.#loading.diagnostics.attempt(severity, node.within(whole), () =>
        this.#resolve(body, closed !== '', secrets),
      );
      if (value !== undefined && !isSecret) paramValues.push(value);
      if (value === undefined) unknown = true;
      else if (PARAM_NAME.test(body)) {
        splices.push({
          name: body,
          value,
          before: template.slice(0, offset),
          after: template.slice(offset + whole.length),
        });
      }
      return value ?? whole;
    });
    return node.with(unknown ? { unknown } : { value: text, text, origin: 'reference', splices, paramValues });
  }

  /** Undefined where the parameter's own mistake was already reported, or no secret is read. */
  #resolve(body: string, closed: boolean, secrets: SecretUse): string | undefined {
    if (!closed) throw new ConfigError('this "${" is never closed', { hint: `add the "}"; ${ESCAPE_HINT}` });
    if (body.includes('${')) {
      throw new ConfigError('a reference can\'t hold another "${"', { hint: 'build the text in an entry of "params"' });
    }
    const [, name = '', argument] = /^([^:]*)(?::(.*))?$/s.exec(body)!;
    if (SECRET_READERS.has(name) && argument !== undefined) {
      if (secrets !== 'refused' && this.#loading.withoutSecrets) return undefined;
      if (secrets !== 'refused') return SECRET_READERS.get(name)!(argument, this.#loading);
      throw new ConfigError(`\${${name}:…} can't be used here, because this value is recorded with each run`, {
        hint: `use it in a connection or in a stage's options, or pass the value with --param`,
      });
    }
    if (!PARAM_NAME.test(name) || /^env$/i.test(name) || /^[-=?]/.test(argument ?? '')) throw malformed(body);
    const value = this.#lookUp(name);
    if (value.parts.unknown) return undefined;
    if (value.text === undefined) {
      throw new ConfigError(`parameter "${name}" is not text, so it can't be part of a text`, {
        hint: `a list or a mapping must be the whole value: "\${${name}}"`,
      });
    }
    return argument === undefined ? value.text : formatDate(value.text, argument, this.timezone ?? 'UTC');
  }
}

function malformed(body: string): ConfigError {
  const variable = /^env[.: ]+(\w+)/i.exec(body)?.[1];
  let hint = `write \${NAME}, \${NAME:YYYYMMDD}, \${env:NAME}, \${file:PATH} or \${secret:NAME}; ${ESCAPE_HINT}`;
  if (variable) hint = `write \${env:${variable}}`;
  else if (/^\w+:[-=]/.test(body)) hint = `a parameter's default goes under "params"; a variable's is \${env:${body}}`;
  else if (/^\w+\s*[+-]\s*\d/.test(body)) hint = 'date arithmetic goes under "params", after the brace: "${NAME}-1d"';
  return new ConfigError(`\${${body}} is not a reference`, { hint });
}
