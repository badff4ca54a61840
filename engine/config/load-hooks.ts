import { checkKeys } from './check-options.js';
import type { Connections } from './connections.js';
import { HOOKS } from './file-specs.js';
import type { Hook, Job } from './job.js';
import type { Scope } from './scope.js';
import type { Loading } from './source-file.js';
import type { YamlNode } from './yaml-node.js';

type Written = { sql?: string; connection?: string; run?: string[] };

/** A hook with a mistake is reported, and left out. */
export function readHooks(
  node: YamlNode | undefined,
  scope: Scope,
  connections: Connections,
  loading: Loading,
): Job['hooks'] {
  const block = node && !node.isNull ? scope.expand(node, 'required') : undefined;
  const keys = block && checkKeys<Record<string, (Written | undefined)[]>>(HOOKS, block, loading).keys;
  function hookOf({ sql, connection: name, run }: Written, place: YamlNode): Hook | [] {
    if (sql === undefined) return run ? { place, run } : [];
    const connection = connections.named(
      name ?? (connections.names.length === 1 ? connections.names[0]! : 'default'),
      place.at('connection'),
    );
    return connection ? { place, sql, connection } : [];
  }
  const listOf = (when: string): Hook[] =>
    (keys?.[when] ?? []).flatMap((written, index) => (written ? hookOf(written, block!.at(when, index)) : []));
  return { before: listOf('before'), after: listOf('after'), on_failure: listOf('on_failure') };
}
