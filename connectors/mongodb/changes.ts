// `changes: true`: notes the stream's place, copies each collection, and then follows the stream from that place. An update is
// read as its document is now, so the target is right once the stream has caught up.
import type { ChangeStream, Document } from 'mongodb';
import { CHANGE_COLUMN, parseJson } from '../../sdk/index.js';
import type { Chunk, ReadContext } from '../../sdk/index.js';
import { CHUNK_BYTES } from '../../kit/index.js';
import { elementJson, elementText, EXACT, fieldAt, TYPE } from './bson.js';
import type { Element } from './bson.js';
import { codeOf } from './connection.js';
import type { Link, MongoConnection } from './connection.js';
import { idGroups, idWriter, isOfGroups } from './ids.js';
import { isChosen } from './options.js';
import type { SourceOptions } from './options.js';
import { chunkOf, lastIdOf, scan } from './scan.js';

/** By collection: `done`; `stale`, where its target has rows that must go; or the last id that was copied. */
type Copies = Readonly<Record<string, 'done' | 'stale' | { readonly id: string }>>;
export type StreamPosition = { readonly token: string; readonly copies: Copies };

type Reading = ReadContext<SourceOptions, MongoConnection, Link, unknown, StreamPosition>;
type Chunks = AsyncGenerator<Chunk<StreamPosition>, StreamPosition>;

/** The oplog no longer reaches back to the token. */
const HISTORY_LOST = [280, 286];
const WAIT_MS = 400;
/** An idle stream's token moves all the time. It is stored this often, so that it stays inside the oplog. */
const IDLE_MS = 60_000;

const tokenOf = (token: unknown): string => (token as { _data: string })._data;
const textAt = (event: Buffer, path: string): string | undefined => {
  const field = fieldAt(event, path);
  return field && (JSON.parse(elementJson(field)) as string);
};

class Capture {
  readonly #context: Reading;
  readonly #link: Link;
  readonly #ids: ReadonlyMap<string, readonly number[]>;

  constructor(context: Reading, ids: ReadonlyMap<string, readonly number[]>) {
    this.#context = context;
    this.#link = context.resources;
    this.#ids = ids;
  }

  #tableOf(name: string): string | undefined {
    return this.#context.options.collections && name;
  }

  #open(token?: string): ChangeStream {
    const names = [...this.#ids.keys()];
    const isPattern = this.#context.options.collections?.some((name) => name.includes('*'));
    const own = [{ 'ns.coll': { $in: names } }, { 'to.coll': { $in: names } }, { operationType: 'invalidate' }];
    const steps: Document[] = [
      ...(isPattern ? [] : [{ $match: { $or: own } }]),
      { $project: { updateDescription: 0 } },
    ];
    const from = token === undefined ? {} : { startAfter: { _data: token } };
    return this.#link.db.watch(steps, {
      ...from,
      fullDocument: 'updateLookup',
      maxAwaitTimeMS: WAIT_MS,
      batchSize: 1000,
      ...EXACT,
    });
  }

  async end(): Promise<string> {
    const stream = this.#open();
    try {
      await this.#link.call(() => stream.tryNext());
      return tokenOf(stream.resumeToken);
    } finally {
      await stream.close().catch(() => {});
    }
  }

  async *copy(start: StreamPosition): Chunks {
    let position = start;
    const reach = (name: string, state: Copies[string]): StreamPosition =>
      (position = { ...position, copies: { ...position.copies, [name]: state } });
    for (const [name, ids] of this.#ids) {
      const [state, table] = [position.copies[name], this.#tableOf(name)];
      if (state === 'done') continue;
      this.#context.status(`copying ${name}`);
      if (state === 'stale') yield { rows: [{ [CHANGE_COLUMN]: 'truncate' }], table };
      for await (const documents of scan(this.#link, name, { after: typeof state === 'object' ? state.id : undefined }))
        yield { ...chunkOf(documents, ids), table, position: reach(name, { id: lastIdOf(documents)! }) };
      yield { rows: [], position: reach(name, 'done') };
    }
    return position;
  }

  #deletion(name: string, id: Element): object {
    const table = this.#tableOf(name);
    const schema = table === undefined ? this.#context.schema : this.#context.schemaOf(table);
    const json = (idWriter(this.#ids.get(name)!) ?? elementJson)(id);
    return {
      _id: schema.column('_id')?.verbatim === 'all' ? { $native: elementText(id) } : parseJson(json),
      [CHANGE_COLUMN]: 'delete',
    };
  }

  /** Returns where a collection has to be copied again. */
  async *follow(start: StreamPosition): Chunks {
    const [{ options, replan, failedTables, signal }, { BSON }] = [this.#context, this.#link.mongo];
    const stream = this.#open(start.token);
    let [position, storedAt] = [start, performance.now()];
    let run: { name: string; documents: Buffer[]; size: number } | undefined;
    const flush = (): Chunk<StreamPosition>[] => {
      const { name, documents } = run ?? {};
      run = undefined;
      return name === undefined
        ? []
        : [{ ...chunkOf(documents!, this.#ids.get(name)!), table: this.#tableOf(name), position }];
    };
    this.#context.status('following the change stream');
    try {
      while (!signal.aborted) {
        const change = await this.#link.call(() => stream.tryNext());
        if (!change) {
          yield* flush();
          if (performance.now() - storedAt > IDLE_MS)
            [position, storedAt] = [{ ...position, token: tokenOf(stream.resumeToken) }, performance.now()];
          yield { rows: [], position, caughtUp: true };
          continue;
        }
        const event = Buffer.from(BSON.serialize(change));
        const [operation, name = '', renamedTo] = ['operationType', 'ns.coll', 'to.coll'].map((path) =>
          textAt(event, path),
        );
        const [id, document] = [fieldAt(event, 'documentKey._id'), fieldAt(event, 'fullDocument')];
        const next = { ...position, token: tokenOf(change._id) };
        const isNew = (other?: string): boolean =>
          !!other && !this.#ids.has(other) && isChosen(options, other) && !failedTables?.has(other);
        if ((id && isNew(name)) || isNew(renamedTo)) {
          if ((await this.#link.collections(renamedTo ?? name)).length > 0) replan('there is a new collection');
        }
        const ids = this.#ids.get(name);
        if (id && ids && !isOfGroups(id, ids) && (await idGroups(this.#link, name)).join() !== ids.join())
          replan(`${name} has ids of another type`);
        const upserted = ids && document?.type === TYPE.object ? document.bytes : undefined;
        if (!upserted || run?.name !== name || run.size > CHUNK_BYTES) yield* flush();
        position = next;
        if (upserted) {
          (run ??= { name, documents: [], size: 0 }).documents.push(upserted);
          run.size += upserted.length;
        } else if (ids && operation === 'delete')
          yield { rows: [this.#deletion(name, id!)], table: this.#tableOf(name), position };
        else if (['drop', 'rename', 'invalidate'].includes(operation!)) {
          const stale = [name, renamedTo ?? '']
            .filter((each) => this.#ids.has(each))
            .map((each) => [each, 'stale'] as const);
          return { ...position, copies: { ...position.copies, ...Object.fromEntries(stale) } };
        }
      }
      return position;
    } finally {
      await stream.close().catch(() => {});
    }
  }
}

export async function* readChanges(context: Reading, names: readonly string[]): AsyncGenerator<Chunk<StreamPosition>> {
  const { resources: link, options, purpose, log, signal } = context;
  const ids = new Map<string, number[]>();
  for (const name of names) ids.set(name, await idGroups(link, name));
  const capture = new Capture(context, ids);
  if (purpose !== 'run') return void (yield* capture.copy({ token: '', copies: {} }));
  const staleWhere = (copies: Copies, isStale: (name: string) => boolean): Copies => ({
    ...copies,
    ...Object.fromEntries([...names, ...Object.keys(copies)].filter(isStale).map((name) => [name, 'stale'])),
  });
  let position = context.position ?? { token: await capture.end(), copies: {} };
  const reloads = (name: string): boolean => !link.hasMarkedReloads && context.reloads(options.collections && name);
  position = { ...position, copies: staleWhere(position.copies, (name) => !ids.has(name) || reloads(name)) };
  link.hasMarkedReloads = true;
  while (!signal.aborted) {
    yield { rows: [], position };
    try {
      position = yield* capture.follow((position = yield* capture.copy(position)));
    } catch (error) {
      if (!HISTORY_LOST.includes(codeOf((error as Error).cause ?? {}))) throw error;
      log.info("the oplog no longer has the job's position, so the collections are copied again");
      position = { token: await capture.end(), copies: staleWhere(position.copies, () => true) };
    }
  }
}
