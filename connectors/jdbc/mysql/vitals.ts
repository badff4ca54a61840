import type { Settings } from '../connection.js';
import type { Activity, Vitals } from '../watchdog.js';
import { connectClient } from './connect.js';
import type { Client } from './connect.js';
import type { DriverError } from './errors.js';

/** The server, or this user, has no connection to spare. */
const FULL = new Set([1040, 1203, 1226]);
const ON_THE_NETWORK = /^(?:Writing to net|Reading from net|Sending to client|Receiving from client)/i;

async function askAbout(id: string, settings: Settings, signal: AbortSignal): Promise<Activity> {
  let other: Client;
  try {
    other = await connectClient(settings, signal);
  } catch (error) {
    return FULL.has((error as DriverError).errno ?? 0) ? 'working' : 'stalled';
  }
  signal.addEventListener('abort', () => other.socket.destroy());
  try {
    const [threads] = await other.connection.promise().query('show processlist');
    const [, , , , command, , state] = (threads as unknown[][]).find(([thread]) => String(thread) === id) ?? [];
    return command === undefined || command === 'Sleep' || ON_THE_NETWORK.test(String(state)) ? 'stalled' : 'working';
  } finally {
    other.connection.end();
    other.socket.destroySoon();
  }
}

/** `id` gives the server's own id of the session, which differs from the driver's behind a proxy. */
export const vitalsOf = ({ socket }: Client, settings: Settings, id: () => string): Vitals => ({
  received: () => socket.bytesRead,
  ask: (signal) => askAbout(id(), settings, signal),
});
