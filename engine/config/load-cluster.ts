import { isAbsolute, relative, resolve, sep } from 'node:path';
import { parseDuration } from '../../sdk/index.js';
import { CLUSTER } from './base-specs.js';
import { checkKeys } from './check-options.js';
import { profileOf } from './environment.js';
import type { Project } from './job.js';
import type { Scope } from './scope.js';
import type { Loading } from './source-file.js';
import type { YamlNode } from './yaml-node.js';

/** How to reach Temporal. Paths are as written. */
export interface ClusterAccess {
  readonly address: string;
  readonly namespace: string;
  readonly task_queue: string;
  readonly api_key?: string;
  readonly tls?: boolean | { ca?: string; cert?: string; key?: string; server_name?: string };
}

/** base.yaml's `cluster` block. */
export interface ClusterSettings {
  readonly sharedFolders: readonly string[];
  readonly tasks: number | undefined;
  readonly partitions: number | undefined;
  readonly heartbeatTimeoutMs: number;
  /** Reads its secrets only now, so that a local run needs none of them. Undefined after a mistake, which is reported. */
  access(): ClusterAccess | undefined;
}

type Keys = ClusterAccess & {
  shared_folders?: string[];
  tasks?: number;
  partitions?: number;
  heartbeat_timeout: string;
};

const ACCESS_KEYS = new Set(['address', 'namespace', 'task_queue', 'api_key', 'tls']);
const SHORTEST_HEARTBEAT_TIMEOUT_MS = 2000;

export function isInside(folder: string, path: string): boolean {
  const below = relative(folder, path);
  return below.split(sep)[0] !== '..' && !isAbsolute(below);
}

/** Says why a path of this machine is of no use on a cluster, if it isn't. */
export function unshared({ root, cluster }: Project, path: string): { message: string; hint: string } | undefined {
  const absolute = resolve(root, path);
  if (cluster?.sharedFolders.some((folder) => isInside(folder, absolute))) return undefined;
  return {
    message: `${absolute} is a path that only this machine has`,
    hint: 'use S3, SFTP or a database server, or a folder that every worker has mounted: list it under cluster.shared_folders',
  };
}

function readAccess(block: YamlNode, scope: Scope, loading: Loading): ClusterAccess | undefined {
  const { diagnostics } = loading;
  const before = diagnostics.errorCount;
  const node = block.only((key) => ACCESS_KEYS.has(key));
  const access = checkKeys<Keys>(CLUSTER, scope.expand(node, 'required'), loading).keys as ClusterAccess;
  if (access.address !== undefined && !/^(?:[\w.-]+|\[[\da-f:]+\]):\d+$/i.test(access.address))
    diagnostics.error(block.at('address'), 'cluster.address is not HOST:PORT', 'write it as in temporal.internal:7233');
  if (typeof access.tls === 'object' && (access.tls.cert === undefined) !== (access.tls.key === undefined))
    diagnostics.error(block.at('tls'), 'a client certificate needs both "cert" and "key"', 'add the other');
  // A worker loads the job with its own profile, so it may take only that profile's runs.
  const queue = [access.task_queue, profileOf(loading)].filter(Boolean).join('.');
  return diagnostics.errorCount === before ? { ...access, task_queue: queue } : undefined;
}

export function readCluster(base: YamlNode, scope: Scope, loading: Loading): ClusterSettings | undefined {
  const block = base.get('cluster');
  if (!block?.isMap) return undefined;
  const rest = block.only((key) => !ACCESS_KEYS.has(key));
  const { keys } = checkKeys<Keys>({ ...CLUSTER, required: [] }, scope.expand(rest), loading);
  const sharedFolders = (keys.shared_folders ?? []).filter((folder, index) => {
    if (folder === undefined || isAbsolute(folder)) return folder !== undefined;
    const hint = 'write the path under which every machine has it, such as /mnt/data';
    return loading.diagnostics.error(block.at('shared_folders', index), `"${folder}" is not an absolute path`, hint);
  });
  const heartbeatTimeoutMs = parseDuration(keys.heartbeat_timeout!);
  if (heartbeatTimeoutMs < SHORTEST_HEARTBEAT_TIMEOUT_MS)
    loading.diagnostics.error(block.at('heartbeat_timeout'), 'a worker needs at least 2s', 'write 2s or more');
  const { tasks, partitions } = keys;
  return { sharedFolders, tasks, partitions, heartbeatTimeoutMs, access: () => readAccess(block, scope, loading) };
}
