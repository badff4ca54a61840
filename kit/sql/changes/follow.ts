import { isDeepStrictEqual } from 'node:util';
import { JdfError } from '../../../sdk/index.js';
import type { Chunk } from '../../../sdk/index.js';
import { tableLabel } from '../names.js';
import { CHUNK_BYTES } from '../tabbed.js';
import { RELOAD } from './change-log.js';
import type { CapturedTable, LogEvent, Position, TableState, Unlogged } from './change-log.js';
import { copiesAgain, givesRows } from './options.js';
import { TableLines } from './table-lines.js';
import type { Cursor } from './table-lines.js';
import { isOutOfDate, matters, outOfDate, stateOf, unloggedChange } from './table-state.js';
import { currentTables } from './tables.js';
import type { Reading } from './tables.js';

/** Changes are sent on at the end of a transaction once they are this old. */
const LINGER_MS = 50;
const QUIET_MS = 500;
/** Not every change of a table shows in the log. */
const VERIFY_EVERY_MS = 10_000;
/** A value that the log left out is large, so few are fetched at once. */
const MOST_GAPS = 64;

/** Turns the log's events into chunks, with a position only between transactions. */
export class Follower {
  readonly #context: Reading;
  readonly #lines: ReadonlyMap<CapturedTable, TableLines>;
  /** The tables whose snapshot is still ahead of the log, with its place. */
  readonly #ahead: Map<CapturedTable, string>;
  /** The tables as they were last seen, by label. */
  readonly #latest: Map<string, CapturedTable>;
  /** The tables that are out of date and whose changes are no longer passed on. */
  readonly #halted = new Set<CapturedTable>();
  readonly #start: Position;
  readonly #restsUntil: number;
  #tables: Position['tables'];
  #place: string;
  #mark: string | undefined;
  /** When it ends: at the end of the open transaction, or once it has caught up and rested. */
  #ends: 'now' | 'later' | undefined;
  #open: Cursor | undefined;
  #size = 0;
  #gaps = 0;
  #sentAt = 0;
  #sentPlace: string | undefined;
  /** It has read as far as the log went when it was opened. */
  hasReachedEnd = false;

  /** A copy that can wait does so until `restsUntil`. */
  constructor(context: Reading, described: readonly CapturedTable[], position: Position, restsUntil: number) {
    const stateIn = (table: CapturedTable): TableState => position.tables[tableLabel(table)]!;
    const tables = described.map((table) => ({ ...table, former: stateIn(table).former }));
    this.#context = context;
    this.#lines = new Map(tables.map((table) => [table, new TableLines(table, context.options)]));
    this.#ahead = new Map(tables.map((table) => [table, stateIn(table).since]));
    this.#latest = new Map(tables.map((table) => [table.label, table]));
    this.#start = position;
    this.#restsUntil = restsUntil;
    this.#tables = position.tables;
    this.#place = position.place;
    this.#mark = position.mark;
  }

  get #position(): Position {
    return { ...this.#start, place: this.#place, mark: this.#mark, tables: this.#tables };
  }

  /** Ends, with its position, only where a table must be copied again or read in another way. */
  async *read(): AsyncGenerator<Chunk<Position>, Position> {
    const { resources, signal } = this.#context;
    const { log, pool } = resources;
    const opened = await pool.use(signal, (session) => log.open(session, [...this.#lines.keys()], this.#place, signal));
    let [quietSince, verifyAt] = [0, performance.now() + VERIFY_EVERY_MS];
    try {
      following: for (;;) {
        const events = await opened.take();
        for (const event of events) {
          if (this.#accept(event)) await this.#verify(event.table);
          if (event.kind !== 'reached' && event.kind !== 'begin') quietSince = performance.now();
          if (this.#isDue()) yield* this.#send();
          if (!this.#open && this.#ends === 'now') break following;
        }
        if (this.#open) continue;
        if (this.#isDue()) yield* this.#send();
        const now = performance.now();
        const reachesEnd = !this.hasReachedEnd && log.compare(this.#place, opened.end) >= 0;
        if (reachesEnd || now >= verifyAt) {
          await this.#verify();
          // With many tables the check is slow, and takes no more than a fiftieth of the time.
          verifyAt = now + Math.max(VERIFY_EVERY_MS, 50 * (performance.now() - now));
        }
        if (this.#ends === 'now') break;
        this.hasReachedEnd ||= reachesEnd;
        if (this.#ends && this.hasReachedEnd && now >= this.#restsUntil) break;
        if (reachesEnd || (this.hasReachedEnd && now - quietSince >= QUIET_MS)) {
          quietSince = now;
          yield* this.#send();
          yield { rows: [], caughtUp: true };
        }
      }
      yield* this.#send();
      return this.#position;
    } finally {
      await opened.close();
    }
  }

  /** True where the event's table must be checked against the plan. */
  #accept(event: LogEvent): event is LogEvent & { kind: 'columns' } {
    const { resources, options } = this.#context;
    if (event.kind === 'begin') this.#open = { place: event.place, time: event.time, id: event.id, count: 0 };
    else if (event.kind === 'reached') {
      this.#open = undefined;
      if (resources.log.compare(event.place, this.#place) >= 0)
        [this.#place, this.#mark] = [event.place, event.mark ?? this.#mark];
    } else if (event.kind === 'columns') return true;
    else if (this.#isInSnapshot(event.table) || this.#halted.has(event.table)) return false;
    else if (event.kind === 'unreadable') throw new JdfError(event.problem[0], { hint: event.problem[1] });
    else if (event.kind === 'unlogged') this.#outdate(event.table, event.change, event.recurs);
    else if (event.kind === 'partition') {
      if (!this.#latest.get(event.table.label)!.partitions?.includes(event.id))
        this.#outdate(event.table, { extent: 'rows', reason: 'has lost a partition' });
    } else if (event.kind === 'misfit') {
      const reason = 'had a column under a name that the job never saw';
      if (givesRows(options))
        throw new JdfError(`table ${event.table.label} ${reason}, so a change can't be read`, { hint: RELOAD });
      this.#outdate(event.table, { extent: 'rows', reason });
    } else {
      const lines = this.#lines.get(event.table)!;
      const gaps = lines.gaps.length;
      this.#size += lines.add(event, this.#open!);
      if (!lines.gaps[gaps]?.isLarge) return false;
      if (givesRows(options)) {
        const message = `an update of table ${event.table.label} lacks a large value, because its replica identity was not FULL then`;
        throw new JdfError(message, { hint: RELOAD });
      }
      this.#gaps++;
    }
    return false;
  }

  #outdate(table: CapturedTable, change: Unlogged, recurs = false): void {
    const { options } = this.#context;
    if (!matters(change, options)) return;
    const name = tableLabel(table);
    if (!isOutOfDate(this.#tables[name]!))
      this.#tables = { ...this.#tables, [name]: outOfDate(this.#tables[name], change.reason) };
    if (recurs && copiesAgain(options)) this.#ends ??= 'later';
    else {
      this.#ends = 'now';
      if (!givesRows(options)) this.#halted.add(table);
    }
  }

  #isInSnapshot(table: CapturedTable): boolean {
    const since = this.#ahead.get(table);
    if (since === undefined) return false;
    if (this.#context.resources.log.compare(this.#open!.place, since) < 0) return true;
    this.#ahead.delete(table);
    return false;
  }

  /** Holds this table, or every table, against its state. */
  async #verify(only?: CapturedTable): Promise<void> {
    const { resources, options, signal } = this.#context;
    const { log, pool } = resources;
    if (only && log.awaitVisible)
      await pool.use(signal, (session) => log.awaitVisible!(session, [this.#open!.id], signal));
    for (const table of await currentTables(this.#context, only)) this.#latest.set(table.label, table);
    for (const followed of only ? [only] : this.#lines.keys()) {
      const [table, name] = [this.#latest.get(followed.label)!, tableLabel(followed)];
      const state = this.#tables[name]!;
      if (isOutOfDate(state)) continue;
      const reason = unloggedChange(state, table, log, options);
      if (reason) this.#outdate(followed, { extent: 'rows', reason });
      else if (!isDeepStrictEqual(state.definition, table.definition))
        this.#tables = { ...this.#tables, [name]: stateOf(table, state, state) };
      if (!isDeepStrictEqual(table.cascades, followed.cascades)) this.#ends = 'now';
    }
  }

  #isDue(): boolean {
    if (this.#gaps >= MOST_GAPS) return true;
    // Inside a transaction a chunk has no position, and holds up a commit until the next one that has.
    if (this.#open) return this.#size >= CHUNK_BYTES;
    if (this.#size >= CHUNK_BYTES / 4) return true;
    return this.#place !== this.#sentPlace && performance.now() - this.#sentAt >= LINGER_MS;
  }

  async *#send(): AsyncGenerator<Chunk<Position>> {
    for (const lines of this.#lines.values()) {
      if (lines.gaps.length > 0) await this.#fill(lines);
      const { chunk, unfilled } = lines.take();
      // Such a row has since been deleted or has moved to another key, which a later change says.
      if (unfilled > 0) this.#context.count('superseded_updates', unfilled);
      if (chunk) yield chunk;
    }
    [this.#size, this.#gaps] = [0, 0];
    // With no time of sending, the end of the open transaction is due at once.
    this.#sentAt = this.#open ? -Infinity : performance.now();
    if (this.#open) return;
    this.#sentPlace = this.#place;
    yield { rows: [], position: this.#position };
  }

  /** The table may have a later value than the change had. The change that wrote it follows, so the target ends right. */
  async #fill({ table, gaps }: TableLines): Promise<void> {
    const { resources, signal } = this.#context;
    const { log, pool } = resources;
    await pool.use(signal, async (session) => {
      const unseen = gaps.flatMap(({ transaction, isLarge }) => (isLarge ? [transaction] : []));
      if (unseen.length > 0) await log.awaitVisible?.(session, unseen, signal);
      const rows = gaps.map(({ cells }) => cells);
      await log.fillIn?.(session, table, rows);
    });
  }
}
