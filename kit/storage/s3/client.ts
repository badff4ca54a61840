// The AWS SDK, its settings and its errors.
import type * as ClientS3 from '@aws-sdk/client-s3';
import { ConfigError, JdfError, PassingError } from '../../../sdk/index.js';
import { awsSettings, NETWORK, statusOf } from '../../aws/client.js';
import { optionalPeer } from '../../optional-peer.js';
import type { S3Connection } from './storage.js';

// Later releases may need Node 22.
export const s3Package = optionalPeer<typeof ClientS3>('@aws-sdk/client-s3', 'S3', '@aws-sdk/client-s3@3.1200');

export function s3Client(connection: S3Connection, root: string): ClientS3.S3 {
  const { endpoint, force_path_style: forcePathStyle = endpoint !== undefined } = connection;
  return new (s3Package.load(root).S3)({
    ...awsSettings(connection),
    followRegionRedirects: endpoint === undefined,
    forcePathStyle,
    // Many other services refuse the SDK's newer checksums; every one of them checks Content-MD5.
    requestChecksumCalculation: 'WHEN_REQUIRED',
    responseChecksumValidation: 'WHEN_REQUIRED',
  });
}

interface S3Error extends Error {
  readonly code?: string;
}

const HINTS: Record<number, string> = {
  301: "set the connection's region to the bucket's",
  400: "check the connection's region and endpoint",
  403: "check the connection's keys, and their rights on the bucket",
  404: 'check the bucket and the path',
};

/** By S3's error code, where the status would mislead. */
const CODE_HINTS: readonly (readonly [RegExp, string])[] = [
  [/^InvalidObjectState/, 'restore the object from its archive storage class'],
  [/^(?:Expired|Invalid)Token/, 'renew the temporary keys and their session_token'],
  [/^KMS|\bkms:/, "check the connection's kms_key_id, and the rights on that key"],
];

/** `action` is as in "can't read s3://bucket/key". */
export function s3Failure(error: unknown, action: string): unknown {
  const { name, code, message } = error as S3Error;
  if (error instanceof JdfError || name === 'AbortError') return error;
  if (name === 'CredentialsProviderError') {
    return new ConfigError(`can't ${action}: no AWS credentials were found`, {
      hint: 'set access_key_id and secret_access_key, or profile, on the connection',
    });
  }
  const status = statusOf(error);
  // The answer to a HEAD request has no body that could say more.
  const said = message.startsWith('Unknown') ? `the server answered ${status}` : message || code;
  const reason = name === 'TimeoutError' && !code ? 'the server stopped answering' : said;
  const text = `can't ${action}: ${reason}`;
  const isBusy = (status ?? 0) >= 500 || status === 429 || /Timeout|Throttl|OperationAborted/.test(name);
  if (isBusy || NETWORK.test(code ?? ''))
    return new PassingError(text, { hint: "check the network and the connection's endpoint", cause: error });
  const hint = CODE_HINTS.find(([sign]) => sign.test(`${name} ${message}`))?.[1] ?? HINTS[status ?? 0];
  return new JdfError(text, { hint, cause: error });
}
