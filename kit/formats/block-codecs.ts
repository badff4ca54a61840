// The compression of blocks inside Avro and ORC files.
import { inflateRawSync } from 'node:zlib';

/** No writer makes a block nearly as large. */
const LARGEST_BLOCK = 256 * 2 ** 20;

export type BlockCodec = (bytes: Buffer) => Uint8Array;

export const BLOCK_CODECS: Readonly<Record<'deflate' | 'snappy' | 'zstd', () => Promise<BlockCodec>>> = {
  deflate: async () => (bytes) => inflateRawSync(bytes, { maxOutputLength: LARGEST_BLOCK }),
  async snappy() {
    const { uncompress } = (await import('snappyjs')).default;
    return (bytes) => uncompress(bytes, LARGEST_BLOCK);
  },
  zstd: async () => (await import('fzstd')).decompress,
};
