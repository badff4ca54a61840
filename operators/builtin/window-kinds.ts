import type { Aggregation, Timestamp } from '../../sdk/index.js';
import { boundAt } from './window-grid.js';
import type { WindowGrid } from './window-grid.js';

export interface Window {
  readonly start: Timestamp;
  readonly end: Timestamp;
  /** An accumulator of the aggregation. */
  readonly totals: unknown;
}

/** How one key's rows are kept until their windows are known. `State` is stored as it is. */
export interface WindowKind<State> {
  create(): State;
  /** Has `add` put a row into the accumulator for its time. */
  add(state: State, time: Timestamp, add: (totals: unknown) => void): void;
  merge(left: State, right: State): void;
  /** In order of time. */
  windows(state: State): Window[];
  /** Whether a row of this time could belong to a window that ends by the watermark. */
  isLate(time: Timestamp, watermark: Timestamp): boolean;
  /** The part of the state that windows ending after the watermark need, if any. */
  after(state: State, watermark: Timestamp): State | undefined;
}

/** Windows of `width` neighbouring panes, one starting at each. A row is added once, to its pane. */
export function paneWindows(
  aggregation: Aggregation,
  grid: WindowGrid,
  width: number,
): WindowKind<Map<number, unknown>> {
  return {
    create: () => new Map(),
    add(panes, time, add) {
      const start = grid.floor(time.seconds);
      const known = panes.get(start);
      const totals = known ?? aggregation.create();
      add(totals);
      if (!known) panes.set(start, totals);
    },
    merge(left, right) {
      for (const [start, totals] of right) {
        if (left.has(start)) aggregation.merge(left.get(start), totals);
        else left.set(start, totals);
      }
    },
    windows(panes) {
      const windows = new Map<number, Window>();
      for (const pane of [...panes.keys()].sort((a, b) => a - b)) {
        const edges = [pane];
        while (edges.length < width) edges.unshift(grid.floor(edges[0]! - 1));
        while (edges.length < 2 * width) edges.push(grid.next(edges.at(-1)!));
        for (let index = 0; index < width; index++) {
          const start = edges[index]!;
          if (!windows.has(start)) {
            const end = boundAt(edges[index + width]!);
            windows.set(start, { start: boundAt(start), end, totals: aggregation.create() });
          }
          aggregation.merge(windows.get(start)!.totals, panes.get(pane));
        }
      }
      return [...windows.values()];
    },
    isLate: (time, watermark) => time.compare(watermark) < 0 && time.seconds < grid.floor(watermark.seconds),
    after(panes, watermark) {
      let first = grid.floor(watermark.seconds);
      for (let step = 1; step < width; step++) first = grid.floor(first - 1);
      const kept = new Map([...panes].filter(([start]) => start >= first));
      return kept.size > 0 ? kept : undefined;
    },
  };
}

/** Runs of rows with less than `gap` seconds between them. The state is its sessions, in order and apart. */
export function sessionWindows(aggregation: Aggregation, gap: number): WindowKind<Window[]> {
  function insert(sessions: Window[], added: Window): void {
    let [first, high] = [0, sessions.length];
    while (first < high) {
      const middle = (first + high) >> 1;
      if (sessions[middle]!.end.compare(added.start) <= 0) first = middle + 1;
      else high = middle;
    }
    let [joined, next] = [added, first];
    for (; next < sessions.length && sessions[next]!.start.compare(added.end) < 0; next++) {
      const { start, end, totals } = sessions[next]!;
      aggregation.merge(totals, joined.totals);
      joined = {
        start: start.compare(joined.start) < 0 ? start : joined.start,
        end: end.compare(joined.end) > 0 ? end : joined.end,
        totals,
      };
    }
    sessions.splice(first, next - first, joined);
  }

  return {
    create: () => [],
    add(sessions, time, add) {
      const totals = aggregation.create();
      add(totals);
      insert(sessions, { start: time, end: boundAt(time.seconds + gap, time.nanos), totals });
    },
    merge: (left, right) => right.forEach((session) => insert(left, session)),
    windows: (sessions) => sessions,
    isLate: (time, watermark) => time.compare(watermark) < 0,
    after(sessions, watermark) {
      const kept = sessions.filter(({ end }) => end.compare(watermark) > 0);
      return kept.length > 0 ? kept : undefined;
    },
  };
}
