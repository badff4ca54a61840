import { DataError } from '../sdk/index.js';

/** The integer of seven bits a byte that starts at `at`, and where it ends. Undefined where the bytes end first. */
export function varintAt(bytes: Uint8Array, at: number): [value: bigint, end: number] | undefined {
  let value = 0n;
  for (let end = at; end < Math.min(bytes.length, at + 10); end++) {
    value |= BigInt(bytes[end]! & 0x7f) << BigInt(7 * (end - at));
    if (bytes[end]! < 0x80) return [value, end + 1];
  }
  return undefined;
}

export const unzigzag = (value: bigint): bigint => (value >> 1n) ^ -(value & 1n);

/** The values of one field of a Protocol Buffers message, which is all that a few headers need: numbers, and bytes. */
export function protobufFields<T extends bigint | Buffer>(message: Buffer | undefined, wanted: number): T[] {
  const values: (bigint | Buffer)[] = [];
  for (let at = 0; message && at < message.length;) {
    const varint = (): bigint => {
      const found = varintAt(message, at);
      if (!found) throw new DataError('a header is cut short');
      at = found[1];
      return found[0];
    };
    const tag = Number(varint());
    const size = tag % 8 === 0 ? undefined : tag % 8 === 2 ? Number(varint()) : tag % 8 === 1 ? 8 : 4;
    const value = size === undefined ? varint() : message.subarray(at, (at += size));
    if (tag >>> 3 === wanted) values.push(value);
  }
  return values as T[];
}
