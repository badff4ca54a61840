import type { Socket } from 'node:net';
import type { ConnectionOptions } from 'node:tls';
import pg from 'pg';
import { ConfigError, PassingError } from '../../sdk/index.js';
import { atServerOf, connectToAny, isTlsFailure, tlsConnectOptions, tlsFailure } from '../../kit/index.js';
import type { Activity, Endpoint, Link, Role, Settings } from '../../kit/index.js';
import { explain } from './errors.js';
import { Scope, scopeOf } from './scope.js';
import type { PostgresLogin } from './url.js';

// Reaches the server that a URL asks for, as safely as it asks, by libpq's rules.

export interface Route {
  readonly server: Endpoint;
  readonly role: Role;
  readonly ssl: ConnectionOptions | false;
}

/** The private parts of the driver that are used here. */
interface Driver {
  readonly processID: number;
  readonly secretKey: number;
  readonly sslNegotiation: string;
  readonly connectionParameters: { host: string };
}
interface Wire extends pg.Connection {
  connect(port: number | string, host?: string): void;
  requestSsl(): void;
  cancel(processID: number, secretKey: number): void;
}

const NOT_IN_HBA = '28000';
const TOO_MANY_CONNECTIONS = '53300';
const CANCEL_TIMEOUT_MS = 1000;
const REQUESTS = new Map([
  ['authenticationCleartextPassword', 'password'],
  ['authenticationMD5Password', 'md5'],
  ['authenticationSASL', 'scram-sha-256'],
]);

/** Ends a login of a kind that the URL rules out, before the driver answers with the password. */
function guardLogin({ connection }: pg.Client, { login, label }: Settings, isEncrypted: boolean): void {
  const { methods, channelBinding } = login as PostgresLogin;
  let [method, isBound, isUnfinished] = ['none', false, false];
  function check(): void {
    const rule = methods.includes(method)
      ? channelBinding === 'require' && !isBound && 'channel_binding'
      : 'require_auth';
    if (!rule) return;
    const offer = method === 'none' ? 'no password' : `a ${method} login ${isEncrypted ? 'over' : 'without'} TLS`;
    const hint = `change the method in the server's pg_hba.conf, or remove ${rule}; channel binding needs scram-sha-256 over TLS`;
    refuse(new ConfigError(`${label}: the server asks for ${offer}, which does not meet ${rule}`, { hint }));
  }
  function refuse(error: Error): void {
    connection.stream.destroy();
    connection.emit('error', error);
  }
  for (const [request, name] of REQUESTS) {
    connection.on(request, ({ mechanisms }: { mechanisms?: string[] }) => {
      [method, isUnfinished] = [name, mechanisms !== undefined];
      isBound = isEncrypted && mechanisms?.includes('SCRAM-SHA-256-PLUS') === true;
      check();
    });
  }
  connection.on('authenticationSASLFinal', () => (isUnfinished = false));
  connection.once('readyForQuery', () => {
    if (isUnfinished) refuse(new ConfigError(`${label}: the server did not prove that it knows the password`));
    else check();
  });
}

/** Not yet connected. */
function clientOn({ server, ssl }: Route, settings: Settings, config: pg.ClientConfig): pg.Client {
  const { channelBinding, negotiation } = settings.login as PostgresLogin;
  const client = new pg.Client({
    ...config,
    host: server.address ?? server.host,
    port: server.port ?? 5432,
    ssl,
    sslnegotiation: ssl ? negotiation : 'postgres',
    enableChannelBinding: ssl && channelBinding !== 'disable',
  } as pg.ClientConfig);
  // The password file goes by the name.
  (client as pg.Client & Driver).connectionParameters.host = server.host;
  guardLogin(client, settings, ssl !== false);
  return client;
}

async function requireRole(client: pg.Client, { role }: Route): Promise<void> {
  if (role === 'any') return;
  const { rows } = await client.query<Role[]>({
    text: `select case when pg_is_in_recovery() then 'standby' else 'primary' end,
      case current_setting('transaction_read_only') when 'on' then 'read-only' else 'read-write' end`,
    rowMode: 'array',
  });
  if (rows[0]!.includes(role)) return;
  throw new Error(`the server is a ${rows[0]!.toReversed().join(' ')}, and the url asks for ${role}`);
}

/** `login` is called for each host, with and without TLS, until one call succeeds. */
function connectByUrl(
  settings: Settings,
  signal: AbortSignal,
  login: (route: Route) => Promise<pg.Client>,
): Promise<pg.Client> {
  const { tls, label } = settings;

  async function loginTo(server: Endpoint, role: Role): Promise<pg.Client> {
    const inClearText = (): Promise<pg.Client> => login({ server, role, ssl: false });
    if (tls.mode === 'disable' || (server.address ?? server.host).startsWith('/')) return inClearText();
    const ssl = await tlsConnectOptions(tls, server.host);
    return login({ server, role, ssl }).catch(async (error: NodeJS.ErrnoException) => {
      const failure = isTlsFailure(error.code ?? '') ? tlsFailure(label, tls, error) : error;
      if (tls.mode !== 'prefer') throw failure;
      if (error.message.includes('does not support SSL')) return inClearText();
      if (failure === error && error.code !== NOT_IN_HBA) throw error;
      return inClearText().catch((second: pg.DatabaseError) => {
        throw second.code === NOT_IN_HBA ? failure : second;
      });
    });
  }

  return connectToAny(settings, signal, {
    login: loginTo,
    socketOf: (client) => client.connection.stream,
    isDown: (error) =>
      explain(error, label) instanceof PassingError && (error as pg.DatabaseError).code !== TOO_MANY_CONNECTIONS,
  });
}

/** Asks the server to stop the client's statement, which would otherwise run on after its connection is gone. */
export function cancelStatement(client: pg.Client): Promise<void> {
  const { host, port, ssl, sslNegotiation, processID, secretKey } = client as pg.Client & Driver;
  const wire = new pg.Connection({ ssl, sslNegotiation } as pg.ConnectionConfig) as Wire;
  const timer = setTimeout(() => (wire.stream as Socket).destroy(), CANCEL_TIMEOUT_MS);
  if (ssl && sslNegotiation !== 'direct') wire.on('connect', () => wire.requestSsl());
  wire.on(ssl ? 'sslconnect' : 'connect', () => wire.cancel(processID, secretKey));
  if (host.startsWith('/')) wire.connect(`${host}/.s.PGSQL.${port}`);
  else wire.connect(port, host);
  return new Promise((resolve) => wire.on('error', () => {}).on('end', () => resolve(clearTimeout(timer))));
}

export const NO_ANSWER = 'the login got no answer in time';

async function login(
  settings: Settings,
  route: Route,
  signal: AbortSignal,
  { isBare, ...more }: { replication?: 'database'; isBare?: boolean },
  sendsOptions = true,
): Promise<pg.Client> {
  const { database, user, password, properties } = settings;
  const client = clientOn(route, settings, {
    ...more,
    database,
    user,
    password,
    options: properties.options,
    application_name: properties.application_name ?? properties.applicationname ?? 'jdf',
    keepAlive: true,
    keepAliveInitialDelayMillis: 30_000,
    // The driver's own parsers round numbers and shift times.
    types: { getTypeParser: () => String },
  });
  // The driver fills options that are left out from PGOPTIONS.
  if (!sendsOptions)
    (client as pg.Client & { connectionParameters: { options?: string } }).connectionParameters.options = undefined;
  // The running call gets the error too. With no listener it would end the process.
  client.on('error', () => {});
  const drop = (): void => void client.connection.stream.destroy();
  signal.throwIfAborted();
  signal.addEventListener('abort', drop);
  // The driver's own limit would not cover the statements below.
  const late = (): void => void client.connection.stream.destroy(new Error(NO_ANSWER));
  const timer = setTimeout(late, settings.connectTimeoutMs);
  try {
    await client.connect();
    await requireRole(client, route);
    if (!isBare) await Scope.attach(client, settings, 'replication' in more);
    return client;
  } catch (error) {
    drop();
    // A pooler refuses them, so the scope makes those settings in each transaction.
    if (sendsOptions && /unsupported startup parameter(?:: | in )options/.test((error as Error).message))
      return await login(settings, route, signal, { ...more, isBare }, false);
    throw error;
  } finally {
    clearTimeout(timer);
    signal.removeEventListener('abort', drop);
  }
}

/** One that `isBare` gets none of PostgreSQL's own settings. */
export async function connectClient(
  settings: Settings,
  signal: AbortSignal,
  more: { replication?: 'database'; isBare?: boolean } = {},
): Promise<pg.Client> {
  try {
    return await connectByUrl(settings, signal, (route) => login(settings, route, signal, more));
  } catch (error) {
    signal.throwIfAborted();
    throw explain(error, settings.label);
  }
}

const SAMPLES = 40;

/**
 * A backend that is stopped keeps the state that it last reported, so `active` alone proves little. With `steady`, the
 * statement scans a table, and so moves its counters or meets the disk within the samples.
 */
async function activityOf(client: pg.Client, pid: string, steady: boolean): Promise<Activity> {
  const ask = async (text: string): Promise<(string | null)[][]> =>
    (await client.query<(string | null)[]>({ text, values: [pid], rowMode: 'array' })).rows;
  const [[state, waitsFor, blocked, seesProcess, hasProgress] = []] = await ask(
    `select state, wait_event_type, pg_blocking_pids(pid) <> '{}',
       has_function_privilege('pg_read_file(text, bigint, bigint, boolean)', 'execute') and pg_has_role('pg_read_server_files', 'usage'),
       to_regclass('pg_stat_progress_copy') is not null and not exists (
         select from pg_locks l join pg_class c on c.oid = relation where l.pid = $1 and relkind in ('v', 'f')
           and relnamespace::regnamespace::text not in ('pg_catalog', 'information_schema'))
     from pg_stat_activity where pid = $1`,
  );
  if (state === undefined || state?.startsWith('idle') || waitsFor === 'Client') return 'stalled';
  if (waitsFor === 'Lock') return blocked === 't' ? 'lock' : 'stalled';
  if (seesProcess === 't') {
    const [[status] = []] = await ask(`select pg_read_file('/proc/' || $1 || '/stat', 0, 100, true)`).catch(() => []);
    if (status) return /\) [Tt] /.test(status) ? 'stalled' : 'working';
  }
  if (!steady || hasProgress !== 't') return 'working';
  const samples = new Set<string>();
  for (let taken = 0; taken < SAMPLES && samples.size < 2; taken++) {
    const sample = await ask(
      `select wait_event, tuples_processed, pg_sleep(0.005) from pg_stat_activity left join pg_stat_progress_copy using (pid) where pid = $1`,
    );
    samples.add(String(sample));
  }
  return samples.size > 1 ? 'working' : 'stalled';
}

async function askAbout(
  pid: string | undefined,
  steady: boolean,
  settings: Settings,
  signal: AbortSignal,
): Promise<Activity> {
  if (pid === undefined) return 'stalled';
  let other: pg.Client;
  try {
    other = await connectClient(settings, signal);
  } catch (error) {
    // A server that is full is alive, and can tell no more.
    return ((error as Error).cause as pg.DatabaseError)?.code === TOO_MANY_CONNECTIONS ? 'working' : 'stalled';
  }
  signal.addEventListener('abort', () => other.connection.stream.destroy());
  return activityOf(other, pid, steady).finally(() => sayGoodbye(other));
}

async function sayGoodbye(client: pg.Client): Promise<void> {
  // A server that has gone silent never answers.
  const timer = setTimeout(() => client.connection.stream.destroy(), 500);
  await client.end().finally(() => clearTimeout(timer));
}

/** `scansTable` says that the running statement only reads one table. */
export function linkTo(client: pg.Client, settings: Settings, scansTable = (): boolean => false): Link {
  const socket = client.connection.stream as typeof client.connection.stream & { bytesRead: number };
  return {
    explain: (error) => explain(error, settings.label),
    isFatal: (error) => [undefined, 'FATAL', 'PANIC'].includes((error as pg.DatabaseError).severity),
    onLost: (lose) => client.on('error', lose),
    // A pooler passes the request on only for a client that is still there.
    end: (cancel) => (cancel ? cancelStatement(client).finally(() => socket.destroy()) : sayGoodbye(client)),
    vitals: {
      received: () => socket.bytesRead,
      ask: (signal) => askAbout(scopeOf(client).backend, scansTable(), atServerOf(client, settings), signal),
    },
  };
}
