import pg from 'pg';
import { ConfigError } from '../../../sdk/index.js';
import type { JdfError } from '../../../sdk/index.js';
import { settingsOf } from '../connection.js';
import type { Settings } from '../connection.js';
import { connectClient } from './connect.js';
import { callsOn } from './link.js';

interface StateSession {
  readonly isOpen: boolean;
  query(text: string, values: readonly unknown[]): Promise<pg.QueryResult>;
  close(): Promise<void>;
}

const HINTS = new Map([
  ['28P01', 'check the user and password in state.url, in conf/base.yaml'],
  ['28000', "check the user and sslmode in state.url against the server's pg_hba.conf"],
  ['3D000', 'create the database that state.url names'],
  ['3F000', 'create the schema that state.url names'],
  ['42501', 'the user of state.url must be able to create the jdf_ tables once, and then to read and write them'],
]);

function withHint(error: JdfError): JdfError {
  const hint = HINTS.get((error.cause as { code?: string } | undefined)?.code ?? '');
  return hint ? new ConfigError(error.message, { hint, cause: error.cause }) : error;
}

function settingsIn(url: string, root: string): Settings {
  try {
    return settingsOf({ url }, { root, timezone: undefined });
  } catch (error) {
    throw new ConfigError(`state.url in conf/base.yaml: ${(error as Error).message}`, {
      hint: 'write postgres://USER:PASSWORD@HOST:PORT/DATABASE?sslmode=verify-full, with @ / ? # % in a password as %40 %2F %3F %23 %25',
    });
  }
}

/** A session for the engine's state store, whose URL means what it would in a `jdbc` connection. */
export async function openStateSession(url: string, root: string): Promise<StateSession> {
  const given = settingsIn(url, root);
  const settings = { ...given, label: `the state store ${given.label}` };
  const hinted = (error: JdfError): never => {
    throw withHint(error);
  };
  const client = await connectClient(settings, new AbortController().signal).catch(hinted);
  const calls = callsOn(client, settings);
  return {
    get isOpen() {
      return calls.isOpen;
    },
    query: (text, values) =>
      calls.run(() => client.query({ text, values: [...values], types: pg.types })).catch(hinted),
    close: () => calls.close(),
  };
}
