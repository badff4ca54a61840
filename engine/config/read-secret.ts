// The values of `${env:…}`, `${file:…}` and `${secret:…}`.
import { resolve } from 'node:path';
import { ConfigError, didYouMean, parseJson, stringifyJson } from '../../sdk/index.js';
import type { JsonData } from '../../sdk/index.js';
import { askAwsSync } from './ask-aws.js';
import type { Secrets } from './secrets.js';
import { describeReadError, displayPath, readText } from './source-file.js';
import type { Loading } from './source-file.js';

function readVariable(argument: string, { env, secrets }: Loading): string {
  const [, name, fallback] = /^(\w+)(?::-(.*))?$/s.exec(argument) ?? [];
  if (name === undefined) {
    throw new ConfigError(`"${argument}" is not the name of an environment variable`, {
      hint: 'write ${env:NAME} or ${env:NAME:-fallback}',
    });
  }
  const value = Object.hasOwn(env, name) ? env[name] : undefined;
  if (!value && fallback !== undefined) return fallback;
  if (!value) {
    // A secret that a CI system doesn't have arrives as an empty variable.
    throw new ConfigError(`environment variable ${name} is ${value === undefined ? 'not set' : 'empty'}`, {
      hint:
        (value === undefined ? didYouMean(name, Object.keys(env)) : undefined) ??
        `set it, or give a fallback: \${env:${name}:-fallback}`,
    });
  }
  secrets.add(value, `\${env:${name}}`);
  return value;
}

function readSecretFile(path: string, { root, secrets }: Loading): string {
  const file = resolve(root, path);
  let value: string;
  try {
    value = readText(file).replace(/\r?\n$/, '');
  } catch (error) {
    throw new ConfigError(`secret file ${displayPath(file)} ${describeReadError(error)}`, {
      hint: 'it must be a text file; a relative path starts at the project root',
    });
  }
  secrets.add(value, `\${file:${path}}`);
  return value;
}

/** One answer serves a whole job, so that a user and a password can't come from two versions of a secret. */
const fetched = new WeakMap<Secrets, Map<string, string>>();

function fieldsOf(text: string): Record<string, unknown> {
  try {
    return { ...(parseJson(text) as object) };
  } catch {
    return {};
  }
}

function readManaged(argument: string, loading: Loading): string {
  const [, name = '', key] = /^([^#]*)(?:#(.*))?$/s.exec(argument)!;
  const known = fetched.get(loading.secrets) ?? new Map<string, string>();
  let value = known.get(name) ?? askAwsSync({ secret: name }, loading);
  fetched.set(loading.secrets, known.set(name, value));
  if (key !== undefined) {
    const fields = fieldsOf(value);
    const field = Object.hasOwn(fields, key) ? (fields[key] ?? '') : '';
    if (field === '') {
      throw new ConfigError(`secret ${name} has no value under "${key}"`, {
        hint: 'a key needs a secret that is a JSON object, and must be spelled as it is there',
      });
    }
    value = typeof field === 'string' ? field : stringifyJson(field as JsonData);
  }
  loading.secrets.add(value, `\${secret:${argument}}`);
  return value;
}

/** By the word before the colon. Each hides its value in all output from then on, or throws ConfigError. */
export const SECRET_READERS = new Map(Object.entries({ env: readVariable, file: readSecretFile, secret: readManaged }));
