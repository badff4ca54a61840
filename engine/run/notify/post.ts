// The one exit of notifications and lineage events.
import { setTimeout as sleep } from 'node:timers/promises';
import { reportsFailure } from '../../../sdk/index.js';
import type { Secrets } from '../../config/secrets.js';

/** For one message with its retries, apart from the waits that the receiver asks for. */
const DEADLINE_MS = 5000;
const LONGEST_ASKED_WAIT_MS = 30_000;
const RETRY_DELAYS_MS = [250, 1000];
const LONGEST_ANSWER = 65_536;

const [CHECK_SECURITY, TOO_MANY] = [
  "; check `secret`, this machine's clock, and the robot's keywords and addresses",
  '; the robot has had too many messages',
];
const ROBOT_ERRORS: Readonly<Record<string, string>> = {
  310_000: CHECK_SECURITY,
  19_021: CHECK_SECURITY,
  19_022: CHECK_SECURITY,
  19_024: CHECK_SECURITY,
  130_101: TOO_MANY,
  410_100: TOO_MANY,
  45_009: TOO_MANY,
  11_232: TOO_MANY,
};

interface Failure {
  readonly reason: string;
  readonly isTransient?: boolean;
  readonly retryAfterMs?: number;
}

async function startOf({ body }: Response): Promise<string> {
  let start = '';
  for await (const text of body?.pipeThrough(new TextDecoderStream()) ?? [])
    if ((start += text).length > LONGEST_ANSWER) break;
  return start;
}

/** Quotes only an error code of the answer, whose other text may repeat the URL. */
async function failureOf(response: Response, url: URL, sent: object): Promise<Failure | undefined> {
  const text = await startOf(response);
  // An Office 365 connector answers 200 whatever happened, and "1" where it has posted the message.
  const isConnector = url.pathname.includes('/IncomingWebhook/');
  const inner = /Teams endpoint returned HTTP error (\d{3})/.exec(text)?.[1];
  // The robots of DingTalk, WeCom and Feishu answer 200 with a code, which is 0 for a message that they took.
  const robotCode =
    ('msgtype' in sent || 'msg_type' in sent) && /"(?:errcode|code)"\s*:\s*(-?[1-9]\d*)/.exec(text)?.[1];
  if (robotCode)
    return {
      reason: `it answered with the error ${robotCode}${ROBOT_ERRORS[robotCode] ?? ''}`,
      isTransient: robotCode === '-1',
    };
  if (response.ok && !inner && !reportsFailure(text, sent) && (!isConnector || text.trim() === '1')) return undefined;
  const status = Number(inner ?? response.status);
  // As Slack and Teams Workflows give them.
  const code = /^[a-z]+(?:_[a-z]+)+$|(?<="code": ?")[A-Za-z]{1,60}(?=")/.exec(text)?.[0];
  const asked = response.headers.get('retry-after') ?? '';
  return {
    reason:
      `it answered ${response.status}${response.ok ? ' with an error in the body' : ''}` +
      ((inner ?? code) ? ` (${inner ?? code})` : '') +
      (isConnector ? '; Microsoft has retired Office 365 connectors, so use the URL of a Workflows webhook' : ''),
    isTransient: status === 408 || status === 429 || status >= 500,
    retryAfterMs: (/^\d+$/.test(asked) ? 1000 * Number(asked) : Date.parse(asked) - Date.now()) || 0,
  };
}

async function send(
  address: string,
  message: object,
  token: string | undefined,
  timeoutMs: number,
): Promise<Failure | undefined> {
  const signal = AbortSignal.timeout(Math.max(0, Math.ceil(timeoutMs)));
  try {
    const url = new URL(address);
    const headers = new Headers({ 'content-type': 'application/json' });
    const login = Buffer.from(decodeURIComponent(`${url.username}:${url.password}`)).toString('base64');
    if (url.username || token) headers.set('authorization', url.username ? `Basic ${login}` : `Bearer ${token}`);
    url.username = url.password = '';
    const body = JSON.stringify(message);
    return await failureOf(
      await fetch(url, { method: 'POST', headers, body, redirect: 'manual', signal }),
      url,
      message,
    );
  } catch (error) {
    if (signal.aborted) return { reason: 'it did not answer in time' };
    const { code, cause } = error as { code?: string; cause?: { code?: string } };
    return { reason: `it could not be reached (${cause?.code ?? code ?? 'no connection'})`, isTransient: true };
  }
}

/**
 * Sends `content` without its secrets, and says what went wrong, if anything did. `render` sees only the redacted
 * content, since a secret that has been cut or escaped is harder to find.
 */
export async function post<T extends object>(
  address: string,
  content: T,
  secrets: Secrets,
  { token, render = (hidden) => hidden }: { readonly token?: string; readonly render?: (hidden: T) => object } = {},
): Promise<string | undefined> {
  const message = render(secrets.redactOutput(content));
  const deadline = performance.now() + DEADLINE_MS;
  for (let tries = 0, asked = 0; ; tries++) {
    const failure = await send(address, message, token, deadline + asked - performance.now());
    const wait = Math.max(0, failure?.retryAfterMs ?? 0);
    asked += wait;
    if (!failure?.isTransient || tries === RETRY_DELAYS_MS.length || asked > LONGEST_ASKED_WAIT_MS)
      return failure?.reason;
    await sleep(Math.max(wait, RETRY_DELAYS_MS[tries]!));
  }
}
