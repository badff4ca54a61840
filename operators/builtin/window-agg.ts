import { defineAggregate, parseDuration, Schema, Timestamp, uses } from '../../sdk/index.js';
import type { Aggregation, Row, Value } from '../../sdk/index.js';
import { groupingLineage, keyColumns } from './group-agg.js';
import { rowMapper, withoutClashes } from './reshape.js';
import { WindowGrid } from './window-grid.js';
import { paneWindows, sessionWindows } from './window-kinds.js';
import type { Window, WindowKind } from './window-kinds.js';
import { boundColumns, checkWindows, lengthOf, widthOf, WindowOptions } from './window-options.js';

interface Group {
  readonly timed: unknown;
  /** The accumulator of rows whose time is NULL, if there are any. */
  untimed: unknown;
}

interface Resources {
  readonly aggregation: Aggregation;
  readonly kind: WindowKind<unknown>;
  /** The aggregation's key for one window. */
  keyOf(key: Row, window: Window | null): Row;
}

/** A wall time is in no zone, so its present is what the clocks furthest ahead show. */
const LATEST_ZONE_MS = 14 * 3_600_000;
/** Where a window ends that runs past the calendar. Databases hold no finer fraction. */
const LAST_END = Timestamp.from('9999-12-31T23:59:59.999999Z');

const toMilliseconds = ({ seconds, nanos }: Timestamp): number => seconds * 1000 + Math.floor(nanos / 1e6);

function toTime(milliseconds: number): Timestamp {
  const seconds = Math.floor(milliseconds / 1000);
  return Timestamp.fromEpoch(seconds, Math.floor(milliseconds - seconds * 1000) * 1e6);
}

export const windowAgg = defineAggregate<Row, Group, Row, typeof WindowOptions, Resources>({
  summary: 'Groups rows by key and by a window of event time, sorted by both.',
  options: WindowOptions,
  keys: ({ keys = [] }) => keys,
  schema(_, context) {
    const columns = [...keyColumns(context), ...boundColumns(checkWindows(context))];
    const keys = withoutClashes(columns, context, ['keys'], 'rename the key in an earlier stage');
    return new Schema(context.sql.aggregation(context.options.aggs, ['aggs'], keys).columns);
  },
  lineage(_, context) {
    const { time, keys = [], aggs } = context.options;
    const bounds = boundColumns(checkWindows(context));
    const isBound = (name: string): boolean => bounds.some((bound) => bound.name === name);
    const aggregation = context.sql.aggregation(aggs, ['aggs'], [...keyColumns(context), ...bounds]);
    const reads = new Map(
      [...aggregation.reads].map(([name, read]) => [name, read.map((each) => (isBound(each) ? time : each))]),
    );
    const { columns, rows } = groupingLineage({ reads }, [...keys, time]);
    return {
      columns: { ...columns, ...Object.fromEntries(bounds.map(({ name }) => [name, uses('compute', [time])])) },
      rows,
    };
  },
  setup({ sql, input, options, timezone }) {
    const { keys = [], size, slide = size, gap } = options;
    const time = input.column(options.time)!;
    const columns = [...input.select(...keys).columns, ...boundColumns(time)];
    const aggregation = sql.aggregation(options.aggs, ['aggs'], columns);
    // A wall time is placed in UTC, whose clocks never change.
    const zone = time.type === 'timestamp' ? (options.timezone ?? timezone ?? 'UTC') : 'UTC';
    const asTime = (bound: Timestamp): Value =>
      time.type === 'timestamp' ? bound : bound.toLocal('UTC').slice(0, time.type === 'date' ? 10 : undefined);
    return {
      aggregation,
      kind: gap
        ? sessionWindows(aggregation, lengthOf(gap).seconds)
        : paneWindows(aggregation, new WindowGrid(lengthOf(slide!), zone), widthOf(options)),
      keyOf: rowMapper<Window | null>(
        columns.map(({ name }) => name),
        [
          ...keys,
          (_, window) => window && asTime(window.start),
          (_, window) => window && asTime(window.end.compare(LAST_END) > 0 ? LAST_END : window.end),
        ],
      ),
    };
  },
  create: ({ resources }) => ({ timed: resources.kind.create(), untimed: null }),
  add(group, row, context) {
    const { aggregation, kind } = context.resources;
    const time = row[context.options.time] as Timestamp | string | null;
    if (time === null) aggregation.add((group.untimed ??= aggregation.create()), row, context);
    else kind.add(group.timed, Timestamp.from(time, 'UTC'), (totals) => aggregation.add(totals, row, context));
  },
  merge(left, right, { resources: { aggregation, kind } }) {
    kind.merge(left.timed, right.timed);
    if (right.untimed) aggregation.merge((left.untimed ??= aggregation.create()), right.untimed);
  },
  finish({ timed, untimed }, key, { resources: { aggregation, kind, keyOf } }) {
    const rows = kind.windows(timed).map((window) => aggregation.finish(window.totals, keyOf(key, window)));
    if (untimed) rows.push(aggregation.finish(untimed, keyOf(key, null)));
    return rows;
  },
  eventTime: {
    delays: (options) => ({
      latenessMs: parseDuration(options.allowed_lateness),
      idleMs: parseDuration(options.idle_timeout),
    }),
    timeOf(row, { options }) {
      const time = row[options.time] as Timestamp | string | null;
      return time === null ? null : toMilliseconds(Timestamp.from(time, 'UTC'));
    },
    now: ({ input, options }) => Date.now() + (input.column(options.time)!.type === 'timestamp' ? 0 : LATEST_ZONE_MS),
    isLate: (time, watermark, { resources }) =>
      time < watermark && resources.kind.isLate(toTime(time), toTime(watermark)),
    close(group, key, { from, to }, { resources: { aggregation, kind, keyOf } }) {
      if (to === from) return { rows: [], open: group };
      const [start, end] = [from === -Infinity ? undefined : toTime(from), toTime(to)];
      const closes = (window: Window): boolean =>
        window.end.compare(end) <= 0 && (!start || window.end.compare(start) > 0);
      const rows = kind
        .windows(group.timed)
        .filter(closes)
        .map((window) => aggregation.finish(window.totals, keyOf(key, window)));
      const timed = kind.after(group.timed, end);
      return { rows, open: timed === undefined ? undefined : { timed, untimed: null } };
    },
  },
});
