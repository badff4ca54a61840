// The types and statistics at the end of an ORC file. They tell what chDB hides: bytes from text, and NULL from an empty list.
import { open } from 'node:fs/promises';
import { DataError } from '../../../sdk/index.js';
import { asBuffer } from '../../as-buffer.js';
import { protobufFields, unzigzag, varintAt } from '../../protobuf.js';
import { BLOCK_CODECS } from '../block-codecs.js';

const KINDS =
  `boolean byte short int long float double string binary timestamp list map struct union decimal date varchar char
  instant`.split(/\s+/);
const CODECS = [undefined, 'deflate', 'snappy', 'LZO', 'LZ4', 'zstd'] as const;
const LARGEST_TAIL = 16 * 2 ** 20;

export interface OrcType {
  readonly kind: string;
  readonly children: readonly OrcType[];
  readonly names: readonly string[];
  readonly precision: number;
  readonly scale: number;
  readonly hasNull: boolean;
  /** The lowest and the highest time, in milliseconds. */
  readonly times: readonly number[];
}

const numberIn = (message: Buffer | undefined, field: number): number =>
  Number(protobufFields<bigint>(message, field)[0] ?? 0);

/** A repeated field of numbers, whether or not it is packed. */
function numbersIn(message: Buffer, field: number): number[] {
  return protobufFields<bigint | Buffer>(message, field).flatMap((value) => {
    if (typeof value === 'bigint') return Number(value);
    const numbers: number[] = [];
    for (let found, at = 0; (found = varintAt(value, at)); at = found[1]) numbers.push(Number(found[0]));
    return numbers;
  });
}

async function unpacked(bytes: Buffer, codec: (typeof CODECS)[number]): Promise<Buffer> {
  if (codec === undefined) return bytes;
  if (codec === 'LZO' || codec === 'LZ4') throw new Error(`jdf does not support its compression, ${codec}`);
  const [unpack, parts] = [await BLOCK_CODECS[codec](), [] as Uint8Array[]];
  for (let at = 0; at < bytes.length;) {
    const header = bytes.readUIntLE(at, 3);
    const chunk = bytes.subarray(at + 3, (at += 3 + (header >> 1)));
    parts.push(header & 1 ? chunk : asBuffer(unpack(chunk)));
  }
  return Buffer.concat(parts);
}

/** The type of the file's rows. */
export async function readFooter(path: string, name: string): Promise<OrcType> {
  const file = await open(path);
  try {
    const { size } = await file.stat();
    const last = async (length: number): Promise<Buffer> =>
      (await file.read(Buffer.alloc(Math.min(length, size, LARGEST_TAIL)), { position: Math.max(0, size - length) }))
        .buffer;
    const scriptSize = (await last(1))[0]!;
    const script = (await last(1 + scriptSize)).subarray(0, -1);
    if (!script.includes('ORC')) throw new Error('it does not end as such a file does');
    const packed = (await last(1 + scriptSize + numberIn(script, 1))).subarray(0, -1 - scriptSize);
    const footer = await unpacked(packed, CODECS[numberIn(script, 2)]);
    const [types, statistics] = [protobufFields<Buffer>(footer, 4), protobufFields<Buffer>(footer, 7)];
    const typeAt = (index: number): OrcType => {
      const [type, own] = [types[index]!, statistics[index]];
      const [times] = protobufFields<Buffer>(own, 9);
      return {
        kind: KINDS[numberIn(type, 1)] ?? 'unknown',
        children: numbersIn(type, 2).map(typeAt),
        names: protobufFields<Buffer>(type, 3).map(String),
        precision: numberIn(type, 5) || 38,
        scale: numberIn(type, 6),
        // An old writer doesn't say.
        hasNull: (protobufFields<bigint>(own, 10)[0] ?? 1n) === 1n,
        times: [1, 2, 3, 4]
          .flatMap((field) => protobufFields<bigint>(times, field))
          .map((time) => Number(unzigzag(time))),
      };
    };
    const root = typeAt(0);
    if (root.kind !== 'struct') throw new Error('its rows are not records');
    return root;
  } catch (error) {
    const hint = 'get the file again, packed with ZLIB, Snappy or Zstandard; if it is of another kind, set format';
    throw new DataError(`${name} can't be read as ORC: ${(error as Error).message}`, { hint });
  } finally {
    await file.close();
  }
}
