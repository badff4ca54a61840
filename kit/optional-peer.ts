import { existsSync, readFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { join } from 'node:path';
import { ConfigError } from '../sdk/index.js';
import type { OptionPath, PlanContext } from '../sdk/index.js';

export class MissingPackage extends ConfigError {}

export interface OptionalPeer<Exports> {
  reportIfMissing(context: Pick<PlanContext, 'root' | 'problem'>, at: OptionPath): void;
  load(root: string): Exports;
  /** One of its own dependencies. */
  loadBeside<Other>(root: string, dependency: string): Other;
}

/** Of the package that `file` would load under this name. */
function versionOf(name: string, file: string): string | undefined {
  const folders = createRequire(file).resolve.paths(name) ?? [];
  const manifest = folders.map((folder) => join(folder, name, 'package.json')).find((path) => existsSync(path));
  return manifest && (JSON.parse(readFileSync(manifest, 'utf8')) as { version: string }).version;
}

/**
 * A package that only `user` needs. It is looked for beside jdf, and then in the project. `install` is what to give npm:
 * the package, and any of its own dependencies. Where that names an exact version, no other is taken.
 */
export function optionalPeer<Exports>(name: string, user: string, install = name): OptionalPeer<Exports> {
  const hint = `run: npm install ${install}`;
  const pins = [...install.matchAll(/(\S+)@(\d+\.\d+\.\d+)(?!\S)/g)];

  function find(root: string): string | MissingPackage {
    let lack = `the package ${name}, which is not installed`;
    for (const from of [import.meta.url, join(root, 'package.json')]) {
      try {
        const file = createRequire(from).resolve(name);
        const [, other, version] = pins.find(([, each, wanted]) => versionOf(each!, file) !== wanted) ?? [];
        if (other === undefined) return file;
        lack = `version ${version} of the package ${other}, and finds ${versionOf(other, file) ?? 'none'}`;
      } catch (error) {
        if ((error as NodeJS.ErrnoException).code !== 'MODULE_NOT_FOUND') throw error;
      }
    }
    return new MissingPackage(`${user} needs ${lack}`, { hint });
  }

  function fileOf(root: string): string {
    const found = find(root);
    if (found instanceof MissingPackage) throw found;
    return found;
  }

  return {
    reportIfMissing(context, at) {
      const found = find(context.root);
      if (found instanceof MissingPackage) context.problem(at, found.message, hint);
    },
    load: (root) => createRequire(import.meta.url)(fileOf(root)) as Exports,
    loadBeside: (root, dependency) => createRequire(fileOf(root))(dependency),
  };
}
