// A project's `.env` file, and its profiles.
import { existsSync, readdirSync, statSync } from 'node:fs';
import { basename, dirname, join, resolve } from 'node:path';
import { parseEnv } from 'node:util';
import { ConfigError, didYouMean } from '../../sdk/index.js';
import { readYaml } from './read-yaml.js';
import { describeReadError, displayPath, readText } from './source-file.js';
import type { Loading } from './source-file.js';
import { emptyMapping } from './yaml-node.js';
import type { YamlNode } from './yaml-node.js';

export function readEnvFile(path: string): NodeJS.ProcessEnv {
  try {
    return parseEnv(readText(path));
  } catch (error) {
    throw new ConfigError(`${displayPath(path)} ${describeReadError(error)}`, {
      hint: 'it must hold lines of NAME=VALUE',
    });
  }
}

/** A folder of that name is a Python environment. */
export const projectEnv = (root: string): NodeJS.ProcessEnv =>
  statSync(join(root, '.env'), { throwIfNoEntry: false })?.isFile() ? readEnvFile(join(root, '.env')) : {};

export const profileOf = ({ env }: Pick<Loading, 'env'>): string | undefined => env.JDF_PROFILE || undefined;

/** The state folder. A child process is given its parent's, which is a profile's already. */
export function homeOf(loading: Loading): string {
  const [{ root, env }, profile] = [loading, profileOf(loading)];
  const home = env.JDF_HOME ? resolve(env.JDF_HOME) : join(root, '.jdf');
  if (profile === undefined || (basename(home) === profile && basename(dirname(home)) === 'profiles')) return home;
  return join(home, 'profiles', basename(profile));
}

/** base.yaml with the profile laid over it. Undefined where the profile can't be read, which was reported. */
export function withProfile(base: YamlNode, loading: Loading): YamlNode | undefined {
  const [name, { code, diagnostics }] = [profileOf(loading), loading];
  if (name === undefined) return base;
  const folder = join(code, 'conf');
  const names = (existsSync(folder) ? readdirSync(folder) : []).flatMap(
    (file) => /^(?!base\.)([\w-]+)\.yaml$/.exec(file)?.[1] ?? [],
  );
  if (!names.includes(name)) {
    const hint = didYouMean(name, names) ?? `write conf/${name}.yaml, or check --profile and JDF_PROFILE`;
    return void diagnostics.error(base, `there is no profile "${name}"`, hint);
  }
  const path = join(folder, `${name}.yaml`);
  const read = readYaml({ path, role: 'project file' }, loading);
  const profile = read?.isNull ? emptyMapping(path) : read;
  for (const key of ['url', 'files'].filter(
    (each) => base.get('state')?.get(each) && !profile?.get('state')?.get(each),
  )) {
    const hint = `give it a state.${key} of its own, or "${key}: null" to keep its state on this machine`;
    diagnostics.error(base.at('state', key), `the profile "${name}" would share its state with base.yaml`, hint);
  }
  const merged = profile?.over(base);
  const [state, own] = [merged?.get('state'), profile?.get('state')];
  return state?.isMap
    ? merged!.with({
        value: new Map(merged!.entries).set(
          'state',
          state.only((key) => !own?.get(key)?.isNull),
        ),
      })
    : merged;
}
