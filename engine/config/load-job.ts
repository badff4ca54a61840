import { availableParallelism } from 'node:os';
import { dirname, parse, resolve } from 'node:path';
import { didYouMean, isTimeZone, JdfError, parseDuration, parseSize } from '../../sdk/index.js';
import type { Json } from '../../sdk/index.js';
import { checkKeys } from './check-options.js';
import { Connections } from './connections.js';
import { CREDENTIAL_KEY, HIDDEN, hideInAddress, isReference } from './credentials.js';
import type { Diagnostics } from './diagnostics.js';
import { JOB_BLOCK, JOB_FILE, JOB_NAME } from './file-specs.js';
import type { Job, JobSettings, Stage } from './job.js';
import { readHooks } from './load-hooks.js';
import { readBase, startLoading } from './load-project.js';
import { StageLoader } from './load-stages.js';
import { checkDate } from './param-dates.js';
import { readYaml } from './read-yaml.js';
import { Scope } from './scope.js';
import type { Secrets } from './secrets.js';
import type { Loading } from './source-file.js';
import type { YamlNode } from './yaml-node.js';

/** A value as it was written, without the credentials that were typed into it. */
function snapshotOf(node: YamlNode, secrets: Secrets, isConnection = false, key = ''): Json {
  if (node.isList) return node.items.map((item) => snapshotOf(item, secrets, isConnection, key));
  if (node.isMap) {
    return Object.fromEntries(
      [...node.entries].map(([name, child]) => [name, snapshotOf(child, secrets, isConnection, name)]),
    );
  }
  const { value, text = '' } = node.parts;
  if (value === null || typeof value === 'boolean') return value;
  const shown =
    isConnection && CREDENTIAL_KEY.test(key) && !isReference(text)
      ? HIDDEN
      : secrets.redactWritten(hideInAddress(key, text));
  return typeof value === 'number' && shown === String(value) ? value : shown;
}

export interface LoadOptions {
  /** The `--param` values. */
  readonly params?: Readonly<Record<string, string>>;
  readonly env?: NodeJS.ProcessEnv;
  /** The job's YAML, in place of what its file holds. The file need not exist. */
  readonly text?: string;
}

export interface LoadRequest extends LoadOptions {
  /** No connection will be opened, so their keys are left unknown and their secrets unread. */
  readonly withoutConnections?: boolean;
  /** No secret is read, and whatever refers to one is left unknown. */
  readonly withoutSecrets?: boolean;
  /** For a job file in a bundle: where its relative paths of data and secrets start. */
  readonly root?: string;
}

/** The `job` block, with its defaults filled in. */
interface JobKeys {
  name?: string;
  version?: string;
  needs?: string[];
  parallelism?: number;
  batch_size: number;
  retry: { max_attempts: number; backoff_ms: number[] };
  timezone?: string;
  memory: string;
  timeout?: string;
  checkpoint_interval: string;
  rejects: { warn_ratio: number; max_ratio: number; max_rows?: number; window: string; changes?: 'stop' | 'skip' };
  fuse: boolean;
}

const NESTABLE = ['params', 'stages'];

/** Moves `params` and `stages` out of the `job` block, where they may also stand. */
function unnest(file: YamlNode, { diagnostics }: Loading): YamlNode {
  const block = file.get('job');
  if (!block?.isMap) return file;
  const entries = new Map(file.entries).set(
    'job',
    block.only((key) => !NESTABLE.includes(key)),
  );
  for (const key of NESTABLE) {
    const nested = block.get(key);
    if (nested && entries.has(key))
      diagnostics.error(nested.key(), `"${key}" is both under "job" and beside it`, 'keep one');
    else if (nested) entries.set(key, nested);
  }
  return file.with({ value: entries });
}

function checkTopLevel(file: YamlNode, loading: Loading): void {
  const inPlace = file.only((key) => {
    if (!Object.hasOwn(JOB_BLOCK.properties, key)) return true;
    loading.diagnostics.error(file.at(key).key(), `"${key}" is not a top-level key`, 'indent it under "job:"');
    return false;
  });
  checkKeys(JOB_FILE, inPlace, loading);
}

function givenParams(
  params: Readonly<Record<string, string>>,
  file: YamlNode,
  { diagnostics }: Loading,
): Map<string, YamlNode> {
  return new Map(
    Object.entries(params).map(([name, value]) => {
      const node = file.at('params', name).key().with({ value, text: value, origin: 'reference' });
      try {
        checkDate(value);
        return [name, node];
      } catch (error) {
        if (!(error instanceof JdfError)) throw error;
        diagnostics.error(node, `--param ${name}: ${error.message}`, error.hint);
        return [name, node.with({ unknown: true })];
      }
    }),
  );
}

function readTimezone(block: YamlNode, scope: Scope, { diagnostics }: Loading): string | undefined {
  const node = block.get('timezone') && scope.expand(block.at('timezone'));
  if (!node?.text) return undefined;
  if (isTimeZone(node.text)) return node.text;
  const hint =
    didYouMean(node.text, Intl.supportedValuesOf('timeZone')) ?? 'name an IANA zone, such as Asia/Shanghai or UTC';
  diagnostics.error(node, `unknown time zone "${node.text}"`, hint);
  return 'UTC';
}

function settingsOf(keys: JobKeys, timezone: string | undefined): JobSettings {
  return {
    parallelism: keys.parallelism ?? availableParallelism(),
    batchSize: keys.batch_size,
    timezone,
    memory: parseSize(keys.memory),
    timeoutMs: keys.timeout === undefined ? undefined : parseDuration(keys.timeout),
    checkpointIntervalMs: parseDuration(keys.checkpoint_interval),
    rejects: {
      warnRatio: keys.rejects.warn_ratio,
      maxRatio: keys.rejects.max_ratio,
      maxRows: keys.rejects.max_rows,
      windowMs: parseDuration(keys.rejects.window),
      skipsChanges: keys.rejects.changes === 'skip',
    },
    fuse: keys.fuse,
  };
}

function nameFromFile(path: string, block: YamlNode, { diagnostics }: Loading): string {
  const { name } = parse(path);
  if (!JOB_NAME.test(name) && !block.get('name')) {
    diagnostics.error(
      block.key(),
      `the file's name "${name}" can't be the name of a job`,
      'give it a "name" under "job"',
    );
  }
  return name;
}

function usedParamsOf(file: YamlNode, scope: Scope, stages: readonly Stage[]): Set<string> {
  const optionTexts = (node: YamlNode): string[] => [
    node.text ?? '',
    ...[...node.entries.values(), ...node.items].flatMap(optionTexts),
  ];
  const bound = [...stages.map(({ place }) => place as YamlNode), file.get('job')?.get('hooks')]
    .flatMap((node) => (node ? optionTexts(node) : []))
    .flatMap((text) => text.match(/(?<=(?<!:):)[A-Za-z_]\w*/g) ?? []);
  return new Set([...(file.get('params')?.entries.keys() ?? []), ...scope.asked, ...bound]);
}

function warnOfUnused(names: readonly string[], file: YamlNode, used: Set<string>, { diagnostics }: Loading): string[] {
  const unused = names.filter((given) => !used.has(given));
  for (const name of unused) {
    const hint = didYouMean(name, used) ?? 'if an operator reads it, list it under "params"';
    diagnostics.report('warning', file.at('params').key(), `--param ${name} is not used by this job`, hint);
  }
  return unused;
}

/**
 * Reads a job file with its project's base.yaml, contracts and pipelines. Goes on past mistakes, which it reports:
 * the result is undefined only where nothing can be planned.
 */
export async function loadJob(
  jobFile: string,
  options: LoadRequest,
  diagnostics: Diagnostics,
): Promise<Job | undefined> {
  const path = resolve(jobFile);
  const found = startLoading(dirname(path), options.env ?? process.env, diagnostics);
  const loading = { ...found, root: options.root ?? found.root, withoutSecrets: options.withoutSecrets };
  const base = readBase(loading);
  const written = readYaml({ path, role: 'job file', text: options.text }, loading);
  if (!written) return undefined;
  if (!written.isMap) {
    const message = written.isNull ? 'the job file is empty' : 'a job file must be a mapping';
    return void diagnostics.error(
      written,
      message,
      'a job lists its stages under "stages:"; "jdf init" writes an example',
    );
  }
  const file = unnest(written, loading);
  checkTopLevel(file, loading);

  const scope = new Scope(loading, {
    declared: file.get('params'),
    defaults: base.file.get('params'),
    given: givenParams(options.params ?? {}, file, loading),
  });
  const block = (file.get('job') ?? file)
    .only((key) => file.entries.has('job') && !['trigger', 'hooks'].includes(key))
    .over(base.jobDefaults);
  scope.timezone = readTimezone(block, scope, loading);
  const keys = checkKeys(JOB_BLOCK, scope.expand(block), loading).keys as JobKeys;
  scope.resolveAll();

  const connections = new Connections(
    [base.connections, file.get('connections')],
    options.withoutConnections ? undefined : scope,
    loading,
  );
  const loader = new StageLoader(scope, {
    ...loading,
    connections: base.unreadable ? undefined : connections,
    retry: { maxAttempts: keys.retry.max_attempts, backoffMs: keys.retry.backoff_ms },
    fuse: keys.fuse,
  });
  const stages = file.get('stages') ? loader.load(file.at('stages')) : [];
  if (stages.length === 0) return undefined;
  const hooks = readHooks(file.get('job')?.get('hooks'), scope, connections, loading);
  const usedParams = usedParamsOf(file, scope, stages);
  const unused = warnOfUnused(Object.keys(options.params ?? {}), file, usedParams, loading);

  const { secrets } = loading;
  return {
    file: path,
    files: [...loading.files],
    project: base.project,
    name: keys.name ?? nameFromFile(path, block, loading),
    version: keys.version,
    settings: settingsOf(keys, scope.timezone),
    params: scope.paramsWith(usedParams),
    needs: keys.needs ?? [],
    hooks,
    brokenParams: loader.brokenParams,
    unusedParams: new Set(unused),
    usedParams,
    missingParams: scope.missing,
    stages,
    secrets,
    connections: base.unreadable ? undefined : connections,
    snapshot(): Json {
      return {
        job: snapshotOf(block, secrets),
        params: file.get('params')?.isMap ? snapshotOf(file.at('params'), secrets) : {},
        connections: snapshotOf(file.with({ value: connections.used }), secrets, true),
        stages: snapshotOf(file.at('stages'), secrets),
        pipelines: snapshotOf(file.with({ value: loader.pipelines }), secrets),
      };
    },
    place: file,
  };
}
