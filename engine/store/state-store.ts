import { accessSync, chmodSync, constants, mkdirSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Kysely } from 'kysely';
import { JdfError } from '../../sdk/index.js';
import type { Project } from '../config/job.js';
import type { StorageHost } from '../plan/shared-storage.js';
import { CatalogRecords } from './catalog-records.js';
import { LetterSets } from './dead-letters/pending.js';
import { isMigrated, migrate } from './migrations.js';
import { Notes } from './notes.js';
import { Positions } from './positions.js';
import { Runs } from './runs.js';
import type { SharedFiles } from './shared/shared-files.js';
import { Submissions } from './submissions.js';
import type { Tables } from './tables.js';
import { Targets } from './targets.js';
import { Tasks } from './tasks.js';
import { TriggerEvents } from './trigger-events.js';
import { TriggerMemory } from './trigger-memory.js';

export interface Lock {
  release(): Promise<void>;
}

/** What differs between the kinds of state store. */
export interface Backend {
  readonly db: Kysely<Tables>;
  /** Undefined at once if it is held. A lock frees itself when its process dies. */
  tryLock(name: string): Promise<Lock | undefined>;
  /** Runs writes whose commits don't wait for the disk. */
  unsynced?<T>(action: (db: Kysely<Tables>) => Promise<T>): Promise<T>;
  /** Called with the lock on migrating held, before any query. */
  prepare?(): void;
  close(): Promise<void>;
}

/** One connection to PostgreSQL. Its errors are JdfErrors that hold no credential. */
export interface PostgresSession {
  readonly isOpen: boolean;
  query(this: void, text: string, values: readonly unknown[]): Promise<{ rows: unknown[] }>;
  close(): Promise<void>;
}

/** One attempt's right to act for a run on the cluster. It ends when an attempt with a later `turn` begins. */
export interface Turn {
  readonly submission: string;
  /** The same for every attempt at the run, and for a later submit of it. */
  readonly holder: string;
  readonly turn: number;
}

/** The engine has no database client of its own. */
export interface StateHost extends StorageHost {
  /** Makes the store's locks leases, and has it refuse every query once the turn is over. */
  readonly turn?: Turn;
  openStateSession(url: string, root: string): Promise<PostgresSession>;
}

const LOCK_POLL_MS = 25;
const STICKY = 0o1000;

/** The store's contents, on its connection or inside one transaction. */
export class Records {
  readonly runs: Runs;
  readonly positions: Positions;
  readonly targets: Targets;
  readonly letterSets: LetterSets;
  readonly submissions: Submissions;
  readonly tasks: Tasks;
  readonly catalog: CatalogRecords;
  readonly triggerEvents: TriggerEvents;
  readonly triggers: TriggerMemory;
  readonly notes: Notes;

  constructor(db: Kysely<Tables>, project: Project) {
    const { secrets } = project;
    this.runs = new Runs(db, project);
    this.positions = new Positions(db, secrets);
    this.targets = new Targets(db);
    this.letterSets = new LetterSets(db);
    this.submissions = new Submissions(db);
    this.tasks = new Tasks(db, secrets);
    this.catalog = new CatalogRecords(db);
    this.triggerEvents = new TriggerEvents(db);
    this.triggers = new TriggerMemory(db);
    this.notes = new Notes(db);
  }
}

async function openBackend({ home, root, stateUrl }: Project, host: StateHost): Promise<Backend> {
  if (stateUrl !== undefined)
    return (await import('./postgres-backend.js')).openPostgresBackend(
      home,
      () => host.openStateSession(stateUrl, root),
      host.turn,
    );
  return (await import('./sqlite-backend.js')).openSqliteBackend(join(home, 'state.db'));
}

/** A folder that others share, or that another user owns, is left as it is. What jdf puts in it is owner-only anyway. */
function makeHome(home: string): void {
  try {
    mkdirSync(home, { recursive: true, mode: 0o700 });
    accessSync(home, constants.W_OK);
  } catch (cause) {
    const hint = 'set JDF_HOME to a folder that can be written';
    throw new JdfError(`the state folder can't be used: ${(cause as Error).message}`, { hint, cause });
  }
  const { mode, uid } = statSync(home);
  if (!(mode & STICKY) && uid === process.getuid?.()) chmodSync(home, 0o700);
}

export class StateStore extends Records {
  /** Where `state.files` is set. */
  readonly files: SharedFiles | undefined;
  readonly #backend: Backend;
  readonly #project: Project;

  constructor(backend: Backend, project: Project, files?: SharedFiles) {
    super(backend.db, project);
    this.#project = project;
    this.#backend = backend;
    this.files = files;
  }

  /** Makes the state folder, owner-only, and migrates the store. */
  static async open(project: Project, host: StateHost): Promise<StateStore> {
    makeHome(project.home);
    const files =
      project.sharedFiles && (await (await import('./shared/shared-files.js')).SharedFiles.open(project, host));
    const backend = await openBackend(project, host);
    const store = new StateStore(backend, project, files);
    try {
      // A process that froze while it held the lock would keep all others out.
      if (!backend.prepare && (await isMigrated(backend.db))) return store;
      await store.withLock('migrate', undefined, async () => {
        backend.prepare?.();
        await migrate(backend.db);
      });
      return store;
    } catch (error) {
      await backend.close();
      throw error;
    }
  }

  /** The first statement must be a write: SQLite can't make a reading transaction wait to become a writing one. */
  transaction<T>(action: (records: Records) => Promise<T>): Promise<T> {
    return this.#backend.db.transaction().execute((transaction) => action(new Records(transaction, this.#project)));
  }

  /**
   * For writes that nothing outside the store depends on yet. They outlive the process, and reach the disk with the next
   * other write. A power cut before that leaves the store as a kill just before them would.
   */
  unsynced<T>(action: (records: Records) => Promise<T>): Promise<T> {
    const backend = this.#backend;
    return backend.unsynced?.((db) => action(new Records(db, this.#project))) ?? action(this);
  }

  tryLock(name: string): Promise<Lock | undefined> {
    return this.#backend.tryLock(name);
  }

  /** Like `tryLock`, but it outlasts the moment for which `isLocked` holds a free lock. */
  async takeLock(name: string): Promise<Lock | undefined> {
    return (await this.tryLock(name)) ?? sleep(4 * LOCK_POLL_MS).then(() => this.tryLock(name));
  }

  async isLocked(name: string): Promise<boolean> {
    const lock = await this.tryLock(name);
    await lock?.release();
    return lock === undefined;
  }

  async waitForLock(name: string, signal?: AbortSignal): Promise<Lock> {
    for (;;) {
      signal?.throwIfAborted();
      const lock = await this.tryLock(name);
      if (lock) return lock;
      await sleep(LOCK_POLL_MS);
    }
  }

  /** Waits for a lock, and holds it while `action` runs. */
  async withLock<T>(name: string, signal: AbortSignal | undefined, action: () => Promise<T>): Promise<T> {
    const lock = await this.waitForLock(name, signal);
    return action().finally(() => lock.release());
  }

  /** Holds all of these locks while `action` runs. Where another process has one, it throws `busy` at once. */
  async withFreeLocks<T>(names: readonly string[], busy: Error, action: () => Promise<T>): Promise<T> {
    const [name] = names;
    if (name === undefined) return action();
    const lock = await this.takeLock(name);
    if (!lock) throw busy;
    const others = names.filter((other) => other !== name);
    return this.withFreeLocks(others, busy, action).finally(() => lock.release());
  }

  async close(): Promise<void> {
    await Promise.all([this.#backend.close(), this.files?.store.close()]);
  }
}
