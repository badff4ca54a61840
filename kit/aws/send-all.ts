import { setTimeout as sleep } from 'node:timers/promises';

const [FIRST_PAUSE_MS, LONGEST_PAUSE_MS, MOST_TRIES_IN_VAIN] = [50, 5000, 10];

/** Sends again what a batch call has left, for as long as that makes progress. Gives what was never taken. */
export async function sendAll<Item>(
  items: readonly Item[],
  send: (items: Item[]) => Promise<Item[]>,
  signal: AbortSignal,
): Promise<Item[]> {
  let left = [...items];
  for (let inVain = 0; left.length > 0 && inVain < MOST_TRIES_IN_VAIN;) {
    const before = left.length;
    left = await send(left);
    inVain = left.length < before ? 0 : inVain + 1;
    if (left.length > 0) await sleep(Math.min(FIRST_PAUSE_MS * 2 ** inVain, LONGEST_PAUSE_MS), undefined, { signal });
  }
  return left;
}
