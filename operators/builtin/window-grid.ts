import { Timestamp } from '../../sdk/index.js';

export const DAY = 86_400;
/** A Monday, from which windows of days and weeks are counted. Months are counted from January of its year. */
const ORIGIN = Date.UTC(2000, 0, 3) / 1000;
const [FIRST_SECOND, LAST_SECOND] = [
  Date.parse('0001-01-01T00:00:00Z') / 1000,
  Date.parse('9999-12-31T23:59:59Z') / 1000,
];
const MOST_CACHED_DAYS = 50_000;

/** A length of time on the calendar: months, or else seconds. */
export interface Length {
  readonly months: number;
  readonly seconds: number;
}

/** A window's start or end, which is cut off where the calendar is. */
export function boundAt(seconds: number, nanos = 0): Timestamp {
  if (seconds > LAST_SECOND) return Timestamp.fromEpoch(LAST_SECOND, 999_999_999);
  return Timestamp.fromEpoch(Math.max(seconds, FIRST_SECOND), nanos);
}

const modulo = (value: number, by: number): number => ((value % by) + by) % by;

/**
 * Cuts time, in seconds since the epoch, into panes at the moments when a zone's clocks show a multiple of `step`. So a
 * day has 23 or 25 hours where the clocks change, and an hour that they repeat is two panes.
 */
export class WindowGrid {
  readonly #step: Length;
  readonly #zone: string;
  /** For each UTC day, its offset from start to end, or NaN if that changes. */
  readonly #offsets = new Map<number, number>();

  constructor(step: Length, zone: string) {
    this.#step = step;
    this.#zone = zone;
  }

  /** The start of the pane that holds this moment. */
  floor(moment: number): number {
    const { months, seconds } = this.#step;
    const offset = this.#offset(moment);
    const wall = moment + offset;
    if (months > 0) {
      const date = new Date(wall * 1000);
      const month = (date.getUTCFullYear() - 2000) * 12 + date.getUTCMonth();
      return this.#firstMoment(Date.UTC(2000, month - modulo(month, months)) / 1000);
    }
    const wallStart = wall - modulo(wall - ORIGIN, seconds);
    if (seconds % DAY === 0) return this.#firstMoment(wallStart);

    let [before, change] = [wallStart - offset, moment];
    if (this.#offset(before) === offset) return before;
    while (change - before > 1) {
      const middle = Math.floor((before + change) / 2);
      if (this.#offset(middle) === offset) change = middle;
      else before = middle;
    }
    const skipped = wallStart >= change + this.#offset(before);
    return skipped ? change : this.floor(before);
  }

  /** The start of the pane after the one that starts at `start`. */
  next(start: number): number {
    const stride = this.#step.seconds || this.#step.months * 28 * DAY;
    let probe = start + stride;
    while (this.floor(probe) <= start) probe += stride;
    let next = this.floor(probe);
    while (this.floor(next - 1) > start) next = this.floor(next - 1);
    return next;
  }

  #firstMoment(wall: number): number {
    const [early, late] = [this.#offset(wall - DAY), this.#offset(wall + DAY)];
    return this.#offset(wall - early) !== early && this.#offset(wall - late) === late ? wall - late : wall - early;
  }

  #offset(moment: number): number {
    if (this.#zone === 'UTC') return 0;
    const ask = (wanted: number): number => {
      // The clocks of a zone may show a day that is outside the calendar. None changes its offset so near to its ends.
      const at = Math.min(Math.max(wanted, FIRST_SECOND + DAY), LAST_SECOND - DAY);
      return Date.parse(`${Timestamp.fromEpoch(at).toLocal(this.#zone)}Z`) / 1000 - at;
    };
    const day = Math.floor(moment / DAY);
    let offset = this.#offsets.get(day);
    if (offset === undefined) {
      if (this.#offsets.size >= MOST_CACHED_DAYS) this.#offsets.clear();
      offset = ask(day * DAY) === ask((day + 1) * DAY) ? ask(day * DAY) : NaN;
      this.#offsets.set(day, offset);
    }
    return Number.isNaN(offset) ? ask(moment) : offset;
  }
}
