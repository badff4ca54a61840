import { createHash } from 'node:crypto';
import type { CreateMultipartUploadRequest, S3 } from '@aws-sdk/client-s3';
import picomatch from 'picomatch';
import { ConfigError, parseSize, PassingError } from '../../../sdk/index.js';
import type { ConnectionContext, JdfError } from '../../../sdk/index.js';
import { inFolder } from '../paths.js';
import { blocksOf } from '../transport.js';
import type { FileEntry, Transport } from '../transport.js';
import { s3Client, s3Failure } from './client.js';
import { statusOf } from '../../aws/client.js';
import type { S3Connection } from './storage.js';

export type ObjectName = { readonly Bucket: string; readonly Key: string };

export type PartName = ObjectName & { readonly UploadId: string; readonly PartNumber: number };

/** An S3 Express bucket, or its access point, takes no Content-MD5 and lists only whole folders. */
const isDirectoryBucket = (bucket: string): boolean => /--xa?-s3$/.test(bucket);

/** The longest prefix that the bucket takes for the keys that start so. */
const prefixFor = ({ Bucket, Key }: ObjectName): string =>
  isDirectoryBucket(Bucket) ? Key.replace(/[^/]*$/, '') : Key;

const PARTS_AT_ONCE = 3;
const CLEAN_UP_MS = 5000;

/** A killed process leaves its upload open, and its parts are paid for. Not every key has the right to list them. */
async function abortEarlier(s3: S3, { Bucket, Key }: ObjectName, abortSignal: AbortSignal): Promise<void> {
  const listed = await s3
    .listMultipartUploads({ Bucket, Prefix: prefixFor({ Bucket, Key }) }, { abortSignal })
    .catch(() => undefined);
  for (const { UploadId } of listed?.Uploads?.filter((upload) => upload.Key === Key) ?? [])
    await s3.abortMultipartUpload({ Bucket, Key, UploadId }, { abortSignal }).catch(() => {});
}

/** Makes an object of parts, or aborts the upload. `send` gives a part's ETag. */
async function uploadInParts<Part>(
  s3: S3,
  { Bucket, Key, ...settings }: ObjectName & CreateMultipartUploadRequest,
  parts: AsyncIterable<Part> | Iterable<Part>,
  send: (name: PartName, part: Part) => Promise<string | undefined>,
  abortSignal: AbortSignal,
): Promise<void> {
  const object = { Bucket, Key };
  await abortEarlier(s3, object, abortSignal);
  const upload = {
    ...object,
    UploadId: (await s3.createMultipartUpload({ ...object, ...settings }, { abortSignal })).UploadId!,
  };
  const sent: Promise<string | undefined>[] = [];
  try {
    for await (const part of parts) {
      const sending = send({ ...upload, PartNumber: sent.length + 1 }, part);
      // Its error is thrown where it is awaited.
      sending.catch(() => {});
      sent.push(sending);
      await sent.at(-PARTS_AT_ONCE);
    }
    const Parts = (await Promise.all(sent)).map((ETag, index) => ({ ETag, PartNumber: index + 1 }));
    await s3.completeMultipartUpload({ ...upload, MultipartUpload: { Parts } }, { abortSignal });
  } catch (error) {
    await Promise.allSettled(sent);
    await s3.abortMultipartUpload(upload, { abortSignal: AbortSignal.timeout(CLEAN_UP_MS) }).catch(() => {});
    throw error;
  }
}

export const SMALLEST_PART = 5 * 2 ** 20;

/** The server says nothing while it copies, so a copy of more than this many parts' worth is made in pieces. */
const PARTS_IN_A_COPY = 32;

const bodyFor = ({ Bucket }: ObjectName, Body: Buffer): { Body: Buffer; ContentMD5?: string } => ({
  Body,
  ContentMD5: isDirectoryBucket(Bucket) ? undefined : createHash('md5').update(Body).digest('base64'),
});

const entryOf = (path: string, size = 0, etag = '', modified = new Date(0)): FileEntry => ({
  path,
  size,
  version: etag.replaceAll('"', ''),
  modified: modified.getTime(),
});

/** The objects of any S3 service. A path is `s3://BUCKET/KEY`, or a key in the connection's bucket. */
export class S3Transport implements Transport {
  readonly storesObjects = true;
  readonly #connection: S3Connection;
  readonly #root: string;
  readonly #call: { readonly abortSignal: AbortSignal };
  readonly #partSize: number;
  #opened: S3 | undefined;

  constructor({ connection, root, signal }: Pick<ConnectionContext<S3Connection>, 'connection' | 'root' | 'signal'>) {
    this.#connection = connection;
    this.#root = root;
    this.#call = { abortSignal: signal };
    this.#partSize = Math.max(SMALLEST_PART, parseSize(connection.part_size ?? '8MiB'));
  }

  get #s3(): S3 {
    return (this.#opened ??= s3Client(this.#connection, this.#root));
  }

  #object(path: string): ObjectName {
    const [, Bucket = this.#connection.bucket, key = ''] = /^(?:s3:\/\/([^/]+))?(.*)$/s.exec(path)!;
    if (Bucket !== undefined) return { Bucket, Key: key.replace(/^\.?\/+|^\.$/, '') };
    throw new ConfigError(`"${path}" names no bucket`, {
      hint: 'write s3://BUCKET/…, or set bucket on the connection',
    });
  }

  /** A copy doesn't inherit its source's encryption, so every new object asks for it. */
  #encrypted(object: ObjectName): ObjectName {
    const { kms_key_id: SSEKMSKeyId } = this.#connection;
    return { ...object, ...(SSEKMSKeyId && { ServerSideEncryption: 'aws:kms', SSEKMSKeyId }) };
  }

  async #try<T>(action: string, path: string, request: (object: ObjectName) => Promise<T>): Promise<T> {
    try {
      return await request(this.#object(path));
    } catch (error) {
      throw s3Failure(error, `${action} ${path}`);
    }
  }

  list(folder: string, glob: string): Promise<FileEntry[]> {
    const matches = picomatch(glob);
    return this.#try('list', inFolder(folder, ''), async ({ Bucket, Key }) => {
      const Prefix = prefixFor({ Bucket, Key: Key + /^[^*?[{\\!@+(]*/.exec(glob)![0] });
      const Delimiter = /\/|\*\*/.test(glob) ? undefined : '/';
      const entries: FileEntry[] = [];
      let ContinuationToken: string | undefined;
      do {
        const page = await this.#s3.listObjectsV2({ Bucket, Prefix, Delimiter, ContinuationToken }, this.#call);
        for (const found of page.Contents ?? []) {
          const name = found.Key!.slice(Key.length);
          // Consoles make an empty object to stand for a folder.
          if (name.endsWith('/') || !matches(name)) continue;
          entries.push(entryOf(inFolder(folder, name), found.Size, found.ETag, found.LastModified));
        }
        ContinuationToken = page.NextContinuationToken;
      } while (ContinuationToken);
      return entries;
    });
  }

  stat(path: string): Promise<FileEntry | undefined> {
    return this.#try('look at', path, async (object) => {
      if (object.Key === '' || object.Key.endsWith('/')) return undefined;
      try {
        const head = await this.#s3.headObject(object, this.#call);
        return entryOf(path, head.ContentLength, head.ETag, head.LastModified);
      } catch (error) {
        if (statusOf(error) === 404) return undefined;
        if (statusOf(error) !== 403 || isDirectoryBucket(object.Bucket)) throw error;
        // A listing says why it is refused, and a key whose right to list is limited to a prefix gets 403 for 404.
        const { Contents } = await this.#s3.listObjectsV2(
          { Bucket: object.Bucket, Prefix: object.Key, MaxKeys: 1 },
          this.#call,
        );
        if (Contents?.[0]?.Key === object.Key) throw error;
        return undefined;
      }
    });
  }

  /** A download that breaks off goes on from where it was, for as long as it gets further. */
  async *read(path: string, offset: number): AsyncGenerator<Uint8Array> {
    let IfMatch: string | undefined;
    for (let at = offset, start = at; ; start = at) {
      try {
        const Range = at > 0 ? `bytes=${at}-` : undefined;
        const answer = await this.#s3.getObject({ ...this.#object(path), Range, IfMatch }, this.#call);
        IfMatch = answer.ETag;
        for await (const bytes of answer.Body as AsyncIterable<Uint8Array>) {
          at += bytes.length;
          yield bytes;
        }
        return;
      } catch (error) {
        if (statusOf(error) === 416) return;
        this.#call.abortSignal.throwIfAborted();
        const failure = s3Failure(error, `read ${path}`);
        if (at === start || !(failure instanceof PassingError)) throw failure;
      }
    }
  }

  async write(path: string, content: AsyncIterable<Uint8Array>): Promise<void> {
    // S3 takes 10,000 parts at most, so their size doubles with every thousand.
    const parts = blocksOf(content, (index) => this.#partSize * 2 ** Math.floor(index / 1000));
    const first = (await parts.next()).value as Buffer;
    async function* all(): AsyncGenerator<Buffer> {
      yield first;
      yield* parts;
    }
    await this.#try('write', path, async (object) => {
      if (first.length < this.#partSize)
        return void (await this.#s3.putObject({ ...this.#encrypted(object), ...bodyFor(object, first) }, this.#call));
      await uploadInParts(
        this.#s3,
        this.#encrypted(object),
        all(),
        async (part, Body) => (await this.#s3.uploadPart({ ...part, ...bodyFor(object, Body) }, this.#call)).ETag,
        this.#call.abortSignal,
      );
    }).finally(() => parts.return(undefined));
  }

  async move(from: string, to: string): Promise<void> {
    const source = this.#object(from);
    const CopySource = `${source.Bucket}/${source.Key}`.split('/').map(encodeURIComponent).join('/');
    const size = (await this.stat(from))?.size ?? 0;
    const step = Math.min(5 * 2 ** 30, Math.max(PARTS_IN_A_COPY * this.#partSize, Math.ceil(size / 10_000)));
    await this.#try('write', to, async (object) => {
      if (size <= step) return void (await this.#s3.copyObject({ ...this.#encrypted(object), CopySource }, this.#call));
      const ranges = Array.from(
        { length: Math.ceil(size / step) },
        (_, index) => `bytes=${index * step}-${Math.min(size, (index + 1) * step) - 1}`,
      );
      await uploadInParts(
        this.#s3,
        this.#encrypted(object),
        ranges,
        async (part, CopySourceRange) =>
          (await this.#s3.uploadPartCopy({ ...part, CopySource, CopySourceRange }, this.#call)).CopyPartResult?.ETag,
        this.#call.abortSignal,
      );
    });
    // The copy is there for all to see, so the engine must not take this for a refusal.
    await this.remove(from).catch((error: JdfError) => {
      throw new PassingError(error.message, { hint: error.hint, cause: error });
    });
  }

  async remove(path: string): Promise<void> {
    await this.#try('remove', path, (object) => this.#s3.deleteObject(object, this.#call));
  }

  async test(): Promise<string> {
    const { bucket: Bucket } = this.#connection;
    try {
      if (!Bucket) return `buckets: ${(await this.#s3.listBuckets({}, this.#call)).Buckets?.length ?? 0}`;
      await this.#s3.listObjectsV2({ Bucket, MaxKeys: 1 }, this.#call);
      return `bucket ${Bucket} can be listed`;
    } catch (error) {
      throw s3Failure(error, `list ${Bucket ?? 'the buckets'}`);
    }
  }

  async close(): Promise<void> {
    this.#opened?.destroy();
  }
}
