import { checkKeys, Connections, listOf, readBase, Scope, triggerOf, TRIGGERS } from '../../engine/index.js';
import type { Connection, Diagnostics, Job, Loading, TriggerKind, YamlNode } from '../../engine/index.js';
import { didYouMean, isTimeZone, parseDuration } from '../../sdk/index.js';
import { NamePattern } from './name-pattern.js';
import { Schedule } from './schedule.js';
import { MIN_TOKEN_LENGTH } from './trigger.js';
import type { CronTrigger, Trigger, WatchTrigger, WebhookTrigger } from './trigger.js';

const KINDS = Object.keys(TRIGGERS) as TriggerKind[];
const SHORTEST_INTERVAL_MS = 100;

interface Keys {
  overlap: Trigger['overlap'];
  retry: { max_attempts: number; backoff_ms: number[] };
  cron: string;
  timezone?: string;
  catch_up: CronTrigger['catchUp'];
  mail?: { folder?: string; from?: string | string[]; subject?: string; attachment?: string };
  connection?: string;
  interval?: string;
  min_age?: string;
  existing: WatchTrigger['existing'];
  after: string;
  webhook: { accepts?: string[] };
}

type Own<T extends Trigger> = Omit<T, 'overlap' | 'retry' | 'templates' | 'place'>;

interface Reading extends Loading {
  /** Reads secrets. */
  readonly scope: Scope;
  /** Undefined where only the form is checked. */
  readonly connections?: Connections;
  readonly timezone?: string;
}

/** With its secrets substituted, and its `${NAME}` left as they are. */
function withSecrets(node: YamlNode, { scope }: Reading): string | undefined {
  const escaped = node.text!.replaceAll(/\$\{(?!env:|file:|secret:)/g, () => '$${');
  return scope.expand(node.with({ value: escaped, text: escaped }), 'required').text;
}

function readCron(keys: Keys, node: YamlNode, reading: Reading): Own<CronTrigger> | undefined {
  const timezone = keys.timezone ?? reading.timezone ?? 'UTC';
  const isKnown = isTimeZone(timezone);
  if (!isKnown) {
    const hint = didYouMean(timezone, Intl.supportedValuesOf('timeZone')) ?? 'name an IANA zone, such as Asia/Shanghai';
    reading.diagnostics.error(node.at('timezone'), `unknown time zone "${timezone}"`, hint);
  }
  const expression = keys.cron.trim().replaceAll(/\s+/g, ' ');
  const schedule = reading.diagnostics.attempt(
    'error',
    node.at('cron'),
    () => new Schedule(expression, isKnown ? timezone : 'UTC'),
  );
  return schedule && { kind: 'cron', description: `${expression} in ${timezone}`, schedule, catchUp: keys.catch_up };
}

function connectionOf(
  name: string | undefined,
  connector: string,
  node: YamlNode,
  reading: Reading,
): Connection | undefined {
  const { connections, diagnostics } = reading;
  if (name !== undefined) return connections?.named(name, node.at('connection'));
  if (connector === 'file' || !connections) return undefined;
  const implied = connections.implied(connector, node);
  if (implied === undefined)
    diagnostics.error(
      node,
      `the trigger needs an ${connector} connection, and there is none`,
      'add one under connections, in conf/base.yaml or in this file',
    );
  return implied === 'ambiguous' ? undefined : implied;
}

function readWatch(kind: WatchTrigger['kind'], keys: Keys, node: YamlNode, reading: Reading): Own<WatchTrigger> {
  const { mail } = keys;
  const written = mail ? node.at('mail').get('attachment') : node.at('signal_file');
  const text = written && withSecrets(written, reading);
  const pattern =
    text === undefined
      ? undefined
      : reading.diagnostics.attempt('error', written!, () => new NamePattern(text, { ignoreCase: !!mail }));
  const implied = mail ? 'imap' : text?.startsWith('s3://') ? 's3' : 'file';
  const connection = connectionOf(keys.connection, implied, node, reading);
  const connector = connection?.connector ?? implied;
  const fitting = mail ? ['imap'] : implied === 's3' ? ['s3'] : ['file', 'sftp', 's3'];
  if (!fitting.includes(connector))
    reading.diagnostics.error(
      node.at('connection'),
      `connection "${connection!.name}" is for the connector ${connector}, which can't watch this`,
      `name a connection whose connector is ${listOf(fitting)}`,
    );
  const intervalMs = parseDuration(keys.interval ?? (connector === 'file' ? '5s' : '1m'));
  if (intervalMs < SHORTEST_INTERVAL_MS || intervalMs > parseDuration('1d'))
    reading.diagnostics.error(node.at('interval'), '"interval" must be from 100ms to 1d', 'write 30s');

  const filters = node.get('mail')?.only((key) => key !== 'attachment');
  const what = mail
    ? `${mail.attachment ?? 'attachments'} in ${mail.folder ?? 'INBOX'}${mail.from ? ` from ${String(mail.from)}` : ''}${mail.subject ? ` about "${mail.subject}"` : ''}`
    : written!.text!;
  const options = filters
    ? { ...(reading.scope.expand(filters, 'required').toData() as object), attachment: pattern?.glob }
    : { path: pattern?.glob };
  return {
    kind,
    description: connection ? `${what} on ${connection.name}` : what,
    connector,
    connection,
    options: { ...options, min_age: keys.min_age },
    pattern,
    intervalMs,
    existing: keys.existing,
  };
}

function readWebhook(keys: Keys, node: YamlNode, reading: Reading): Own<WebhookTrigger> | undefined {
  const place = node.at('webhook', 'token');
  const token = reading.scope.expand(place, 'required').text?.trim();
  if (token === undefined) return undefined;
  reading.secrets.add(token);
  if (reading.connections && token.length < MIN_TOKEN_LENGTH)
    reading.diagnostics.error(
      place,
      `the token is shorter than ${MIN_TOKEN_LENGTH} characters`,
      'use a long random text, such as "openssl rand -hex 32" prints',
    );
  return { kind: 'webhook', description: 'POST', token, accepts: keys.webhook.accepts ?? [] };
}

function kindOf(node: YamlNode, { diagnostics }: Loading): TriggerKind | undefined {
  const [kind, second] = [...node.entries.keys()].filter((key): key is TriggerKind => Object.hasOwn(TRIGGERS, key));
  if (second !== undefined) {
    const hint = `for a job that either one starts, make "trigger" a list: [{ ${kind}: … }, { ${second}: … }]`;
    return void diagnostics.error(node.at(second).key(), `one trigger can't be both ${kind} and ${second}`, hint);
  }
  if (kind !== undefined) return kind;
  const near = [...node.entries.keys()].map((key) => didYouMean(key, KINDS)).find(Boolean);
  const message = `a trigger needs one of the keys ${listOf(KINDS)}`;
  return void diagnostics.error(node, message, near ?? 'write { cron: "0 2 * * *" }');
}

function readTrigger(node: YamlNode, reading: Reading): Trigger | undefined {
  const kind = kindOf(node, reading);
  if (kind === undefined) return undefined;
  const checked = checkKeys<Keys>(TRIGGERS[kind], node, reading);
  if (checked.failed.has(kind)) return undefined;
  const keys = checked.keys as Keys;
  const own =
    kind === 'cron'
      ? readCron(keys, node, reading)
      : kind === 'webhook'
        ? readWebhook(keys, node, reading)
        : kind === 'after'
          ? { kind, description: keys.after, upstream: keys.after }
          : readWatch(kind, keys, node, reading);
  return (
    own && {
      ...own,
      overlap: keys.overlap,
      retry: { maxAttempts: keys.retry.max_attempts, backoffMs: keys.retry.backoff_ms },
      templates: (!checked.failed.has('params') && node.get('params')?.entries) || new Map(),
      place: node,
    }
  );
}

const readTriggers = (node: YamlNode | undefined, reading: Reading): Trigger[] =>
  (!node || node.isNull ? [] : node.isList ? node.items : [node]).flatMap((item) => readTrigger(item, reading) ?? []);

/** Reports the mistakes that show without any secret or connection. */
export function checkTriggerForm(job: Job, diagnostics: Diagnostics): void {
  const loading = loadingOf(job, process.env, diagnostics);
  readTriggers(triggerOf(job), { ...loading, scope: new Scope({ ...loading, diagnostics: diagnostics.fork() }) });
}

function loadingOf({ project, secrets }: Job, env: NodeJS.ProcessEnv, diagnostics: Diagnostics): Loading {
  return {
    root: project.root,
    code: project.root,
    files: new Set(),
    env: { ...project.env, ...env },
    diagnostics,
    secrets,
  };
}

/** A job's triggers, with their secrets and connections. They may be used only if no error was reported. */
export function loadTriggers(
  job: Job,
  env: NodeJS.ProcessEnv,
  diagnostics: Diagnostics,
  withoutSecrets?: boolean,
): Trigger[] {
  const file = job.place as YamlNode;
  const loading = { ...loadingOf(job, env, diagnostics), withoutSecrets };
  const base = readBase({ ...loading, diagnostics: diagnostics.fork() });
  const scope = new Scope(loading, { defaults: base.file.get('params') });
  const connections = new Connections([base.connections, file.get('connections')], scope, loading);
  // With no trigger of its own, a job follows those that it needs.
  const following = (need: YamlNode): YamlNode => need.with({ text: undefined, value: new Map([['after', need]]) });
  const needs = file.get('job')?.get('needs');
  return readTriggers(triggerOf(job) ?? needs?.with({ value: needs.items.map(following) }), {
    ...loading,
    scope,
    connections,
    timezone: job.settings.timezone,
  });
}
