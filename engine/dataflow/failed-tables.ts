import { isTransient } from '../fault.js';
import type { Fault } from '../fault.js';
import { splitCopyId } from '../plan/plan.js';

const FIRST_RETRY_MS = 30_000;
const LONGEST_RETRY_MS = 3_600_000;

/** The tables that an unbounded job goes on without. Their source copies each again when it is next read. */
export class FailedTables {
  readonly faults = new Map<string, Fault>();
  /** The tables being read that may be set aside. */
  readonly active = new Set<string>();
  readonly #onFailure: (table: string, fault: Fault) => void;
  #pauseMs = FIRST_RETRY_MS;
  #retryAt = Infinity;

  constructor(onFailure: (table: string, fault: Fault) => void) {
    this.#onFailure = onFailure;
  }

  add(table: string, fault: Fault): void {
    if (this.faults.has(table)) return;
    if (this.faults.size === 0) this.#retryAt = performance.now() + this.#pauseMs;
    this.faults.set(table, fault);
    this.active.delete(table);
    this.#onFailure(table, fault);
  }

  /**
   * Sets aside the table whose stage has failed for good. False where the whole job has failed: no other table is left, or
   * another had the very same failure, as after a refused login.
   */
  take(fault: Fault, table = splitCopyId(fault.stage ?? '').table): boolean {
    if (table === undefined || isTransient(fault) || !this.active.has(table) || this.active.size === 1) return false;
    if ([...this.faults.values()].some(({ message }) => message === fault.message)) return false;
    this.add(table, fault);
    return true;
  }

  /** Forgets the failures if it is time to try their tables again. */
  clearIfDue(): boolean {
    if (performance.now() < this.#retryAt) return false;
    [this.#retryAt, this.#pauseMs] = [Infinity, Math.min(2 * this.#pauseMs, LONGEST_RETRY_MS)];
    this.faults.clear();
    return true;
  }
}
