import { connect } from 'node:net';
import pg from 'pg';
import type { Settings } from '../connection.js';
import { tlsConnectOptions } from '../tls.js';
import { explain } from './errors.js';

const CANCEL_REQUEST = 80_877_102;
export const NO_ANSWER = 'the login got no answer in time';

const backends = new WeakMap<pg.Client, string>();

/** The id of a client's process on the server. A pooler gives the driver one of its own. */
export const backendOf = (client: pg.Client): string => backends.get(client)!;

async function login(settings: Settings, encrypted: boolean, signal: AbortSignal, more: object): Promise<pg.Client> {
  const { host, port, database, user, password, properties } = settings;
  const client = new pg.Client({
    ...more,
    host,
    port: port ?? 5432,
    database,
    user,
    password,
    ssl: encrypted && (await tlsConnectOptions(settings.tls)),
    options: properties.options,
    application_name: properties.application_name ?? properties.applicationname ?? 'jdf',
    keepAlive: true,
    keepAliveInitialDelayMillis: 30_000,
    // The driver's own parsers round numbers and shift times.
    types: { getTypeParser: () => String },
  });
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
    // A replication connection takes no parameters.
    const fixed = client.escapeLiteral(JSON.stringify(sessionSettings(settings)));
    const { rows } = await client.query<{ pid: string }>(
      `select pg_backend_pid() as pid, set_config(key, value, false) from json_each_text(${fixed})`,
    );
    backends.set(client, rows[0]!.pid);
    // A commit that the server could still lose must not be reported.
    await client.query(
      "select set_config('synchronous_commit', 'on', false) where current_setting('synchronous_commit') = 'off'",
    );
    return client;
  } catch (error) {
    drop();
    throw error;
  } finally {
    clearTimeout(timer);
    signal.removeEventListener('abort', drop);
  }
}

/** Everything that changes how a value is written as text is fixed here, whatever the server's defaults are. */
function sessionSettings(settings: Settings): Record<string, string | number | undefined> {
  return {
    client_encoding: 'UTF8',
    DateStyle: 'ISO, YMD',
    IntervalStyle: 'postgres',
    // PostgreSQL reads a bare offset with POSIX's sign.
    TimeZone: settings.timezone.replace(/^[+-]/, (sign) => (sign === '+' ? '-' : '+')),
    bytea_output: 'hex',
    extra_float_digits: 3,
    // A scan starts at the first row, so that a table is read in the same order every time.
    synchronize_seqscans: 'off',
    idle_in_transaction_session_timeout: 0,
    lock_timeout: settings.lockTimeoutMs,
    statement_timeout: settings.statementTimeoutMs,
    search_path: settings.properties.currentschema ?? settings.properties.search_path,
  };
}

export async function connectClient(
  settings: Settings,
  signal: AbortSignal,
  more: { replication?: 'database' } = {},
): Promise<pg.Client> {
  const { mode } = settings.tls;
  try {
    return await login(settings, mode !== 'disable' && !settings.host.startsWith('/'), signal, more).catch(
      (error: Error) => {
        if (mode === 'prefer' && error.message.includes('does not support SSL'))
          return login(settings, false, signal, more);
        throw error;
      },
    );
  } catch (error) {
    signal.throwIfAborted();
    throw explain(error, settings.label);
  }
}

/** Asks the server to stop the client's statement, which would otherwise run on after its connection is gone. */
export function cancelStatement(client: pg.Client): Promise<void> {
  const { host, port, processID, secretKey } = client as pg.Client & { processID: number; secretKey: number };
  const request = Buffer.alloc(16);
  [16, CANCEL_REQUEST, processID, secretKey].forEach((word, index) => request.writeInt32BE(word, index * 4));
  return new Promise((resolve) => {
    const socket = host.startsWith('/') ? connect(`${host}/.s.PGSQL.${port}`) : connect(port, host);
    socket.setTimeout(500, () => socket.destroy());
    socket
      .on('error', () => {})
      .on('close', () => resolve())
      .resume()
      .end(request);
  });
}
