// ORC is read and written by chDB, which is ClickHouse as a library. No library in JavaScript is kept up.
import { DataError } from '../../../sdk/index.js';
import { optionalPeer } from '../../optional-peer.js';

interface Chdb {
  queryAsync(query: string, options: { signal?: AbortSignal }): Promise<{ text(): string }>;
}

export const chdbPackage = optionalPeer<Chdb>('chdb', 'The format orc');

export const quoted = (text: string, mark = "'"): string => mark + text.replaceAll(/['`\\]/g, '\\$&') + mark;

/** `subject` begins the message of a failure. */
export async function runChdb(
  query: string,
  subject: string,
  { root = process.cwd(), signal }: { readonly root?: string; readonly signal?: AbortSignal },
): Promise<void> {
  await chdbPackage
    .load(root)
    .queryAsync(query, { signal })
    .catch((cause: Error) => {
      signal?.throwIfAborted();
      throw new DataError(
        `${subject}: ${/Exception: (.*?)(?:: \(in file|: While|$)/m.exec(cause.message)?.[1] ?? cause.message}`,
        { cause },
      );
    });
}
