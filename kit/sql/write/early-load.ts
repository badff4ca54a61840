// Loads a commit's rows while they are still being read. It is only a head start: it gives way to anything that it would
// hold up, and after any failure `publish` loads the staged rows as if there had been none.
import { isDeepStrictEqual } from 'node:util';
import type { Commit, Piece } from '../../../sdk/index.js';
import type { Table } from '../dialect.js';
import type { Lease } from '../pool.js';
import type { Session } from '../session.js';
import { boundText, quoteTable } from '../sql.js';
import { TargetRecord } from './commit-log.js';
import type { Found } from './commit-log.js';
import type { PublishContext } from './publish.js';
import { shapeTable } from './shape-table.js';
import { describeIfPresent, loadedColumns } from './target.js';
import type { Target } from './target.js';
import { isPadded } from './value-writer.js';

/** How often an open transaction looks for sessions that wait for it. No statement is fed for longer. */
const LOOK_MS = 500;
/** How long an open transaction may wait for rows. Each megabyte that comes earns a second of it back. */
const PATIENCE_MS = 10_000;
const BYTES_A_MS = 1000;

/** A session that holds all of a commit's rows. Whoever takes it releases it. */
export type Loaded = Lease &
  (
    | { readonly staging: string; readonly before?: undefined }
    /** The rows are in the target, in a transaction that has the writers' lock. `before` is what others see. */
    | { readonly staging?: undefined; readonly before: Found }
  );

/** Whether the mode does no more than insert into an empty table, given that an insert of a repeated key fails. */
function onlyInserts({ mode, key, columns, changes, sharedAs }: Target, table: Table): boolean {
  if (mode !== 'upsert') return mode === 'append' || mode === 'replace';
  const isKeyed = isDeepStrictEqual(key.toSorted(), table.key.toSorted());
  return isKeyed && !changes && !sharedAs && !columns.some((column) => key.includes(column.name) && isPadded(column));
}

/** Whether an insert does nothing but store the given values, so that neither its time nor its undoing shows. */
async function isPlain(session: Session, { columns }: Target, table: Table): Promise<boolean> {
  const statement = session.dialect.writing.early!.intoTarget!.plainTable(boundText(quoteTable(session, table)));
  const fillsColumn = table.columns.some(
    ({ name, hasDefault, generated }) => hasDefault && !generated && !columns.some((own) => own.name === name),
  );
  return !fillsColumn && (await session.rows(statement)).length > 0;
}

const merges = ({ mode }: Target): boolean => mode === 'upsert' || mode === 'scd2';

export function mayLoadEarly({ resources: { pool }, target, options }: PublishContext): boolean {
  const { early } = pool.dialect.writing;
  return (
    !!early &&
    !target.nested &&
    options.pre_sql === undefined &&
    pool.hasRoom &&
    (merges(target) || (!!early.intoTarget && target.mode !== 'delete_insert'))
  );
}

export class EarlyLoad {
  readonly #context: PublishContext;
  readonly #dropped = new AbortController();
  readonly #signal: AbortSignal;
  readonly #outcome: Promise<Loaded | undefined>;
  readonly #asked: Promise<Commit>;
  #ask!: (commit: Commit) => void;
  #wake = (): void => {};
  /** Set while the rows go into the target. */
  #holding: Session | undefined;
  #patienceMs = PATIENCE_MS;

  constructor(pieces: AsyncIterable<Piece>, context: PublishContext) {
    this.#context = context;
    this.#signal = AbortSignal.any([context.signal, this.#dropped.signal]);
    this.#asked = new Promise((resolve) => (this.#ask = resolve));
    this.#outcome = this.#run(pieces);
  }

  /** Waits for the load to end. Undefined where it is of no use to this commit, and has been dropped. */
  async take(commit: Commit): Promise<Loaded | undefined> {
    if (commit.rows === 0) await this.drop();
    this.#ask(commit);
    return this.#outcome;
  }

  async drop(): Promise<void> {
    this.#dropped.abort();
    this.#wake();
    await this.#outcome;
  }

  async #run(pieces: AsyncIterable<Piece>): Promise<Loaded | undefined> {
    const { pool } = this.#context.resources;
    const lease = await pool.lease(this.#signal).catch(() => undefined);
    if (!lease) return undefined;
    const keep = pool.givesWay(() => this.drop());
    // The server's words may quote a row, and a failure that matters comes again when the sink publishes.
    const loaded = await this.#load(lease, pieces).catch(() => undefined);
    keep();
    if (loaded && !this.#signal.aborted) return loaded;
    await lease.release(false);
    return undefined;
  }

  async #load(lease: Lease, pieces: AsyncIterable<Piece>): Promise<Loaded | undefined> {
    const [{ session }, { target }] = [lease, this.#context];
    if (!session.hasOwnBackend) return undefined;
    const table = await describeIfPresent(session, target.table);
    if (table && (target.missing.length > 0 || target.altered)) return undefined;
    if (await this.#suitsTarget(session, table)) {
      const before = await this.#intoTarget(session, pieces);
      return before && { ...lease, before };
    }
    if (!table || !merges(target)) return undefined;
    const staging = await session.createStaging(table, loadedColumns(session.dialect, target), target.key, true);
    const rows = await this.#fill(session, staging, pieces);
    const commit = await this.#until(this.#asked);
    const isSame = rows === commit.rows && isDeepStrictEqual(table, await describeIfPresent(session, target.table));
    return isSame ? { ...lease, staging } : undefined;
  }

  async #suitsTarget(session: Session, table: Table | undefined): Promise<boolean> {
    const { target } = this.#context;
    if (!session.dialect.writing.early!.intoTarget) return false;
    if (!table) return true;
    if (!onlyInserts(target, table) || !(await isPlain(session, target, table))) return false;
    const kept = new TargetRecord(session, this.#context);
    return target.mode === 'append' || (await kept.hasRows(await kept.facts())) === false;
  }

  async #intoTarget(session: Session, pieces: AsyncIterable<Piece>): Promise<Found | undefined> {
    const { target, resources } = this.#context;
    const [support, start] = [session.dialect.writing.early!.intoTarget!, performance.now()];
    await support.begin(session, LOOK_MS);
    this.#holding = session;
    const table = await shapeTable(session, target);
    if (!onlyInserts(target, table)) return undefined;
    const rows = await this.#fill(session, quoteTable(session, table), pieces);
    this.#patienceMs = Math.max(PATIENCE_MS, performance.now() - start);
    const commit = await this.#until(this.#asked);
    const loaded = await session.describeTable(table);
    if (rows !== commit.rows || !onlyInserts(target, loaded) || !(await isPlain(session, target, loaded)))
      return undefined;
    if (!(await support.tryLock(session, target.table))) return undefined;
    // This session would count its own rows.
    const before = await this.#until(
      resources.pool.use(this.#signal, async (other) => {
        const kept = new TargetRecord(other, this.#context);
        return kept.read(await kept.facts());
      }),
    );
    return (target.mode === 'append' && !commit.replaces) || before.hasRows === false ? before : undefined;
  }

  /** Loads in statements of a limited time, and gives the number of rows that the database took. */
  async #fill(session: Session, into: string, pieces: AsyncIterable<Piece>): Promise<number> {
    const [columns, source] = [loadedColumns(session.dialect, this.#context.target), pieces[Symbol.asyncIterator]()];
    let [next, taken] = [source.next(), 0];
    const takeWithin = async (milliseconds: number): Promise<Piece | undefined> => {
      const [item] = milliseconds > 0 ? await this.#within(next, milliseconds) : [];
      if (!item || item.done) return undefined;
      (next = source.next()).catch(() => {});
      this.#patienceMs = Math.min(PATIENCE_MS, this.#patienceMs + item.value.bytes.length / BYTES_A_MS);
      return item.value;
    };
    async function* slice(): AsyncGenerator<Piece> {
      const end = performance.now() + LOOK_MS;
      for (let piece; (piece = await takeWithin(end - performance.now()));) yield piece;
    }
    try {
      while (!(await this.#until(next)).done) {
        taken += await session.load(into, columns, slice());
        await this.#look();
      }
      return taken;
    } finally {
      source.return?.().catch(() => {});
    }
  }

  async #look(): Promise<void> {
    this.#signal.throwIfAborted();
    const session = this.#holding;
    if (!session) return;
    const isLate = this.#patienceMs <= 0;
    if (!isLate && (await session.rows(session.dialect.writing.early!.intoTarget!.waiters)).length === 0) return;
    const reason = isLate ? 'keep a transaction open for long' : 'hold up another session';
    this.#context.log.info(`the rows will be loaded once all are read, so as not to ${reason}`);
    throw new Error(reason);
  }

  async #until<T>(promise: Promise<T>): Promise<T> {
    for (;;) {
      const settled = await this.#within(promise, LOOK_MS);
      if (settled.length === 1) return settled[0];
      await this.#look();
    }
  }

  /** Empty where the time is up first, or the load is dropped. */
  #within<T>(promise: Promise<T>, milliseconds: number): Promise<[T] | []> {
    const start = performance.now();
    let timer: NodeJS.Timeout;
    return new Promise<[T] | []>((resolve, reject) => {
      this.#wake = () => resolve([]);
      timer = setTimeout(this.#wake, this.#signal.aborted ? 0 : milliseconds);
      promise.then((value) => resolve([value]), reject);
    }).finally(() => {
      clearTimeout(timer);
      this.#patienceMs -= performance.now() - start;
    });
  }
}
