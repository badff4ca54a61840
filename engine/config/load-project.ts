import { existsSync } from 'node:fs';
import { dirname, join, resolve } from 'node:path';
import { parseDuration } from '../../sdk/index.js';
import { BASE_FILE, JOB_DEFAULTS, NOTIFICATION, OPENLINEAGE, STATE, TELEMETRY } from './base-specs.js';
import { checkKeys } from './check-options.js';
import { Connections } from './connections.js';
import type { Diagnostics } from './diagnostics.js';
import { homeOf, projectEnv, withProfile } from './environment.js';
import type { Connection, Project, TelemetrySettings } from './job.js';
import { readCluster } from './load-cluster.js';
import type { Spec } from './option-rules.js';
import { readYaml } from './read-yaml.js';
import { Scope } from './scope.js';
import { Secrets } from './secrets.js';
import type { Loading } from './source-file.js';
import { emptyMapping } from './yaml-node.js';
import type { YamlNode } from './yaml-node.js';

const BASE = 'conf/base.yaml';

/** The nearest folder, from this one upward, that holds conf/base.yaml; else this one. */
export function findRoot(folder: string): string {
  for (let candidate = resolve(folder); ; candidate = dirname(candidate)) {
    if (existsSync(join(candidate, BASE))) return candidate;
    if (candidate === dirname(candidate)) return resolve(folder);
  }
}

export function startLoading(folder: string, env: NodeJS.ProcessEnv, diagnostics: Diagnostics): Loading {
  const secrets = new Secrets();
  diagnostics.redactWith(
    (text) => secrets.redact(text),
    (line) => secrets.redactSource(line),
  );
  const root = findRoot(folder);
  const written = diagnostics.attempt('error', emptyMapping(join(root, '.env')), () => projectEnv(root));
  return { root, code: root, files: new Set(), env: { ...written, ...env }, diagnostics, secrets };
}

export interface Base {
  readonly project: Project;
  /** All of base.yaml, for the blocks that only some commands read. */
  readonly file: YamlNode;
  readonly connections: YamlNode | undefined;
  readonly jobDefaults: YamlNode | undefined;
  /** The file is there and doesn't parse, so what it declares is unknown. */
  readonly unreadable: boolean;
}

type StateKeys = { url: string; retention: string; files: { path: string; connection?: string } };

function sharedFilesOf(
  { path, connection: name }: StateKeys['files'],
  base: YamlNode,
  loading: Loading,
): Project['sharedFiles'] {
  const place = base.at('state', 'files');
  if (name === undefined) return { path, connection: undefined, place };
  const connections = new Connections(
    [base.get('connections')],
    new Scope(loading, { defaults: base.get('params') }),
    loading,
  );
  const connection = connections.named(name, place.at('connection'));
  return connection && { path, connection, place };
}

/** A missing secret only warns: a job can run unobserved. An empty address, as from `${env:NAME:-}`, asks for nothing. */
function observerOf<Settings>(
  spec: Spec,
  node: YamlNode | undefined,
  scope: Scope,
  loading: Loading,
): Settings | undefined {
  if (!node?.isMap) return undefined;
  const expanded = scope.expand(node, 'optional');
  const address = (expanded.get('endpoint') ?? expanded.get('url'))?.text;
  if (address === '') return undefined;
  if (address) loading.secrets.addUrlCredentials(address);
  const { keys, failed } = checkKeys<Settings>(spec, expanded, loading);
  return failed.size > 0 ? undefined : (keys as Settings);
}

export function readBase(loading: Loading): Base {
  const { root, code } = loading;
  const path = join(code, BASE);
  const written = existsSync(path) ? readYaml({ path, role: 'project file' }, loading) : emptyMapping(path);
  const file = written && withProfile(written, loading);
  const base = file ?? emptyMapping(path);
  const { keys } = checkKeys<{ plugins: (string | undefined)[] }>(BASE_FILE, base.withoutEmpty(), loading);
  const scope = new Scope(loading, { defaults: base.get('params') });
  const stateNode = base.get('state')?.isMap ? base.get('state')! : emptyMapping(path);
  const { keys: state, failed } = checkKeys<StateKeys>(STATE, scope.expand(stateNode, 'required'), loading);
  if (state.url) loading.secrets.addUrlCredentials(state.url);
  if (state.url !== undefined && !/^(?:jdbc:)?postgres(?:ql)?:\/\//i.test(state.url)) {
    const hint = 'write postgres://USER:PASSWORD@HOST:PORT/DATABASE, or leave it out to keep the state in SQLite';
    loading.diagnostics.error(stateNode.at('url'), 'state.url is not the URL of a PostgreSQL database', hint);
  }

  const notify = (base.get('notify')?.items ?? []).flatMap((item) => {
    const checked = checkKeys(NOTIFICATION, scope.expand(item, 'optional'), loading);
    if (checked.failed.size > 0) return [];
    const webhook = checked.keys as Project['notify'][number];
    if (webhook.url.startsWith('arn:') !== (webhook.format === 'sns'))
      loading.diagnostics.error(
        item.at('url'),
        "format: sns goes with a topic's ARN, and no other does",
        'change the format or the url',
      );
    if (webhook.secret !== undefined && !['dingtalk', 'feishu'].includes(webhook.format))
      loading.diagnostics.error(item.at('secret'), `format ${webhook.format} signs no message`, 'leave "secret" out');
    return [webhook];
  });

  const defaults = base.get('job');
  const isDefault = (key: string): boolean => Object.hasOwn(JOB_DEFAULTS.properties, key);
  if (defaults?.isMap)
    checkKeys(
      JOB_DEFAULTS,
      defaults.only((key) => !isDefault(key)),
      loading,
    );

  const home = homeOf(loading);
  loading.secrets.keepKeyIn(home);
  return {
    project: {
      root,
      code,
      secrets: loading.secrets,
      home,
      env: loading.env,
      plugins: (keys.plugins ?? []).flatMap((specifier, index) =>
        specifier === undefined ? [] : [{ specifier, place: base.at('plugins', index) }],
      ),
      notify,
      telemetry: observerOf<TelemetrySettings>(TELEMETRY, base.get('telemetry'), scope, loading),
      openLineage: observerOf(OPENLINEAGE, base.get('openlineage'), scope, loading),
      stateUrl: state.url,
      sharedFiles: state.files && !failed.has('files') ? sharedFilesOf(state.files, base, loading) : undefined,
      cluster: readCluster(base, scope, loading),
      retentionMs: parseDuration(state.retention!),
    },
    file: base,
    connections: base.get('connections'),
    jobDefaults: defaults?.only(isDefault),
    unreadable: !file,
  };
}

export interface LoadedProject {
  readonly project: Project;
  readonly secrets: Secrets;
  readonly connectionNames: string[];
  /** Reads the connection's secrets, and reports those that are missing. */
  connection(name: string): Connection | undefined;
}

/** For commands that take no job file. Looks upward from `folder` for conf/base.yaml. */
export async function loadProject(
  folder: string,
  options: { readonly env?: NodeJS.ProcessEnv },
  diagnostics: Diagnostics,
): Promise<LoadedProject> {
  const loading = startLoading(folder, options.env ?? process.env, diagnostics);
  const base = readBase(loading);
  const connections = new Connections(
    [base.connections],
    new Scope(loading, { defaults: base.file.get('params') }),
    loading,
  );
  return {
    project: base.project,
    secrets: loading.secrets,
    connectionNames: connections.names,
    connection: (name) => connections.get(name),
  };
}
