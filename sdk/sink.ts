import type { CatalogView, Dataset, WrittenPart } from './catalog.js';
import type { Json, Row } from './column.js';
import type { Columns } from './columns/columns.js';
import type { ConnectorSpec, IoContext, MaybePromise, OptionsOf, PlanContext, StageContext } from './context.js';
import type { Invalid } from './errors.js';
import type { Lineage } from './lineage.js';
import type { ReadBack } from './read-back.js';
import type { Schema } from './schema.js';
import type { Shape } from './shape.js';

/** The counter of the changes that a sink has made to its target's columns. It says each in a warning, too. */
export const SCHEMA_CHANGES = 'schema_changes';

/** Encoded rows. The engine stages them on disk and gives them back, in input order, in a `Commit`. */
export interface Piece {
  readonly bytes: Uint8Array;
  readonly rows: number;
  /** Groups pieces, as for one folder of a partitioned output. Such a piece may have bytes and no rows of the input. */
  readonly partition?: string;
}

/**
 * Encodes every row except those that it passes to `reject`, by index, because the target can't hold them.
 * It must not change the rows, and its bytes must not depend on where a batch ends.
 */
export type Encoder = (
  rows: readonly Row[],
  reject: (index: number, problem: Invalid) => void,
) => MaybePromise<Piece | readonly Piece[]>;

/** An encoder that takes columns, under the same rules. The engine owns the bytes that it returns. */
export interface ColumnEncoder<Result = MaybePromise<Piece | readonly Piece[]>> {
  encodeColumns(this: void, columns: Columns, reject: (index: number, problem: Invalid) => void): Result;
}

export interface EncoderContext<Options, Target> extends StageContext<Options> {
  readonly schema: Schema;
  /** What `inspect` returned when the run started. */
  readonly target: Target;
}

/** All that one sink is to publish. It can be read any number of times, also by a later process. */
export interface Commit {
  /** The same for every attempt at this commit, and never used for another. Letters, digits and `-`. */
  readonly id: string;
  /** With `immediate` delivery, the rows so far. */
  readonly rows: number;
  /** The distinct partitions of the pieces, sorted. */
  readonly partitions: readonly string[];
  /** The encoder's output in input order: all of it, or one partition's. */
  pieces(partition?: string): AsyncIterable<Piece>;
  /** The rows in input order, for a sink with no encoder. */
  batches(): AsyncIterable<Row[]>;
  /** With `guardsRemovals`: one row for each that the sink or a stage above it has rejected. */
  rejectedRows?(): AsyncIterable<RejectedRows>;
  /** With `canReplace`: these rows are all that the target is to hold, whatever the sink's mode. */
  readonly replaces?: boolean;
  /**
   * For a sink whose `locate` gives a `log`. Call it inside the transaction, before any row is written, with the record
   * that `locate` would give then, and store the result with the rows. Let its error pass: the target has changed.
   */
  readonly record?: (stored: string | undefined) => string;
  /**
   * Tells the ledger how many rows the target itself says it took, and how many its own rules left out, which count as
   * filtered. Throws where those and the rejects don't add up to `rows`.
   */
  confirm(rows: number, skipped?: number): void;
  /** Sends a row that the far side refused to the dead-letter queue, by its index in the commit. Needs `rejectsLate`. */
  reject(index: number, reason: string): void;
  /** What `saveProgress` last recorded for this commit, in any process. */
  readonly progress: Json | undefined;
  /** Durably records `progress` and the rejects so far. */
  saveProgress(progress: Json): Promise<void>;
}

/** What the stages above a sink tell about its rows, for a sink that chooses its own mode. */
export interface Upstream {
  /** `table`: each run gives all of one source table. `new`: only what earlier runs have not given. */
  readonly extent: 'table' | 'new' | 'unknown';
  /** Each run reads all of the same tables, in a job with no parameters. */
  readonly readsWholeTables?: boolean;
  /** False where the schema's key has passed a team's own operator, which may have repeated or changed it. */
  readonly keyIsCertain: boolean;
  /** The sink, or a stage above it, has a `schema`. */
  readonly hasContract?: boolean;
  /** In a job that reads many tables: all of them, once they are listed. */
  readonly tables: readonly string[];
}

/** What is known of rows that were rejected on their way to a sink, under its schema. NULL stands for an unknown value. */
export interface RejectedRows {
  readonly rows: readonly Row[];
  /** The values come from columns of the same name, which a stage in between may have changed. */
  readonly guessed: boolean;
}

/** What a target is today. The engine holds it against what earlier runs left there. */
export interface TargetState {
  /** Tells this target from any other, with no credential. */
  readonly address: string;
  /** 0 where it is missing or has no rows, and otherwise a number that no append lowers. Absent where that is unknown. */
  readonly size?: number;
  /** The sink will append, although its `plan` could not know that. */
  readonly appends?: boolean;
  /** Present where the sink stores `Commit.record` with its rows. The state store keeps it for any other. */
  readonly log?: {
    /** As this job and stage last stored it. Absent after a `loss`. */
    readonly record?: string;
    /** What became of the rows that the record stood for, such as `was dropped`. */
    readonly loss?: string;
    /** Every row that the target has was written after that loss, by others. */
    readonly isRefilled?: boolean;
    /** This job and stage have written to the target, with or without a record. */
    readonly wasWritten: boolean;
    readonly hasOtherWriters: boolean;
  };
}

export interface SinkTraits {
  /** What is written, for plans: `out/daily.csv`, `table summary`. Two sinks that replace one label are refused. */
  readonly label?: string;
  /** Equal for two stages that write one target through one connection. The default is `label`, ignoring case. */
  readonly destination?: string;
  /** The table that is written. The default, for lineage, is one named by `label`. */
  readonly dataset?: Dataset;
  /**
   * `atomic` (the default with `publish`): all rows appear at once, or none where `publish` throws.
   * `progressive` (the default with `write`): rows are sent after the decision, and appear as they are sent.
   * `immediate`: rows are sent as they arrive, with no staging and no guarantee.
   */
  readonly delivery?: 'atomic' | 'progressive' | 'immediate';
  /** Publishing the same rows under another commit changes nothing. `retry_class: safe` needs it. */
  readonly idempotent?: boolean;
  /** Rows that the commit lacks disappear from the target, so a partial input would overwrite a complete result. */
  readonly replaces?: boolean;
  /** With `replaces`: the user has asked for that. Without it, the sink is refused below a source that `consumes`. */
  readonly replacesByChoice?: boolean;
  /** The sink honours `Commit.replaces`, so `--reload` can load its target anew. */
  readonly canReplace?: boolean;
  /** With `canReplace`: the target is to equal its source, so each commit that has all of the input `replaces`. */
  readonly mirrors?: boolean;
  /** In a job of many tables, several can be written at the same time, in any order. */
  readonly takesTablesAtOnce?: boolean;
  /** The target keeps nothing, so the same rows may be written to it again, and `jdf verify` passes it over. */
  readonly allowsRepeat?: boolean;
  /** With `replaces`: only the partitions that get rows are replaced, and earlier runs' rows stay in the others. */
  readonly keepsOtherPartitions?: boolean;
  /** A row overwrites the row that has its key. */
  readonly upserts?: boolean;
  /** With `upserts`: that is the sink's own choice, so no other sink may write its target. */
  readonly upsertsByDefault?: boolean;
  /** The sink appends by its own choice. Below a whole table, a row that the target already has then stops the run. */
  readonly appendsByDefault?: boolean;
  /** With `upserts`: the key's columns, and whether the target itself keeps the newer of two rows. A replay asks. */
  readonly key?: readonly string[];
  readonly keepsNewest?: boolean;
  /** The user has said that a partial input is meant (`allow_partial`). */
  readonly allowsPartial?: boolean;
  /** With `replaces` and `upserts`: the user has said that an input with no rows removes every key (`allow_empty`). */
  readonly allowsEmpty?: boolean;
  /**
   * The sink keeps the keys of `Commit.rejectedRows`, and itself refuses to delete for an empty input. Without this, the
   * engine stops a sink that `replaces` and `upserts` in both cases.
   */
  readonly guardsRemovals?: boolean;
  /** The sink applies a change stream, deletes included. Its schema then ends in `CHANGE_COLUMN`. */
  readonly takesChanges?: boolean;
  /** The systems whose own types and `NativeValue`s the encoder takes, and `json` where it takes documents as text. */
  readonly takesNative?: readonly string[];
  /** A sink with an encoder may call `Commit.reject` in this run, so the engine stages the rows beside the bytes. */
  readonly rejectsLate?: boolean;
  /** For `write`: the most rows in one call (default `batch_size`), and the most calls at once (default 1). */
  readonly writeRows?: number;
  readonly concurrency?: number;
  /** For `write`: what to do about a call whose outcome is unknown. The default is `resend` for class `safe`, else `stop`. */
  readonly inDoubt?: 'stop' | 'resend' | 'skip';
}

export interface SinkSetupContext<Options, Connection> extends IoContext<Options, Connection> {
  readonly schema: Schema;
  /**
   * The rows are old ones from the dead-letter queue, and must not overwrite newer ones: an upsert that can't tell which
   * is newer passes each row whose key exists to `Commit.reject`. That needs no `rejectsLate`.
   */
  readonly keepExisting: boolean;
  /** All that its encoder has told `observe` in earlier readings of this input. */
  readonly observed?: Shape;
  /** Absent where a later process finishes a commit. */
  readonly upstream?: Upstream;
}

export interface SinkContext<Options, Connection, Resources, Target> extends SinkSetupContext<Options, Connection> {
  readonly resources: Resources;
  readonly target: Target;
}

export interface WriteContext<Options, Connection, Resources, Target> extends SinkContext<
  Options,
  Connection,
  Resources,
  Target
> {
  /** Made of the commit id and the row's index in the commit, so it is the same on every retry and resume. */
  idempotencyKey(index?: number): string;
  /** Sends `rows[index]` to the dead-letter queue. */
  reject(index: number, reason: string): void;
}

/**
 * Call order: `plan` (offline); then `setup`, `inspect`, `locate`; `encoder` in the workers and `preload` while rows flow; `prepare`; the
 * decision; `publish` or `write`; `teardown`. After a crash a new process calls `setup` and goes on from `prepare` or
 * `publish`. A sink has `publish` or `write`, not both.
 */
export interface SinkSpec<OptionsSpec, ConnectionSpec, Resources, Target> extends ConnectorSpec<
  OptionsSpec,
  ConnectionSpec
> {
  plan?(
    context: PlanContext<OptionsOf<OptionsSpec>> & {
      readonly connection: OptionsOf<ConnectionSpec> | undefined;
      /** Undefined where the input's schema can't be known offline; `plan` is then called again before the run. */
      readonly schema: Schema | undefined;
      readonly upstream?: Upstream;
    },
  ): MaybePromise<SinkTraits | void>;
  /** Makes the checks of `inspect` offline, against the catalog. Its result lists the columns written; `{}` keeps the names. */
  fromCatalog?(
    context: PlanContext<OptionsOf<OptionsSpec>> & {
      readonly connection: OptionsOf<ConnectionSpec> | undefined;
      readonly schema: Schema;
      readonly catalog: CatalogView;
    },
  ): MaybePromise<(Lineage & { readonly parts?: readonly WrittenPart[] }) | undefined>;
  setup?(context: SinkSetupContext<OptionsOf<OptionsSpec>, OptionsOf<ConnectionSpec>>): MaybePromise<Resources>;
  /**
   * Checks the target against the schema before any row moves, and changes nothing. Its result is plain JSON, with no
   * secret: it is frozen with the run, as `context.target`.
   */
  inspect?(
    context: SinkContext<OptionsOf<OptionsSpec>, OptionsOf<ConnectionSpec>, Resources, undefined>,
  ): MaybePromise<Target>;
  /** Looks at the target, and changes nothing. Without it, the target is known by its options, and taken to keep its rows. */
  locate?(
    context: SinkContext<OptionsOf<OptionsSpec>, OptionsOf<ConnectionSpec>, Resources, Target>,
  ): MaybePromise<TargetState | undefined>;
  encoder?(context: EncoderContext<OptionsOf<OptionsSpec>, Target>): MaybePromise<Encoder | ColumnEncoder>;
  /**
   * A head start on `publish`: gets the encoder's pieces in input order while later ones are still being made. What it does
   * must stay invisible, and be undone by `teardown` or the death of the process. Where `pieces` ends without an error, the
   * next commit of these resources has exactly those pieces, or none. It is not called in every run, nobody waits for it,
   * and its failure is ignored, so `publish` must be able to do without it.
   */
  preload?(
    pieces: AsyncIterable<Piece>,
    context: SinkContext<OptionsOf<OptionsSpec>, OptionsOf<ConnectionSpec>, Resources, Target>,
  ): MaybePromise<void>;
  /** Does the invisible work that may fail, such as writing a temporary file. May be repeated. */
  prepare?(
    commit: Commit,
    context: SinkContext<OptionsOf<OptionsSpec>, OptionsOf<ConnectionSpec>, Resources, Target>,
  ): MaybePromise<void>;
  /** Makes the commit visible. Also called with no rows. Must be idempotent by `commit.id`: a crash repeats it. */
  publish?(
    commit: Commit,
    context: SinkContext<OptionsOf<OptionsSpec>, OptionsOf<ConnectionSpec>, Resources, Target>,
  ): MaybePromise<void>;
  /**
   * Sends some rows to a target that can't stage. The engine records which calls finished. A `PassingError`, `ConfigError`
   * or `DataError` says that the call may be repeated; an `InDoubtError`, or anything else, leaves its outcome unknown.
   */
  write?(
    rows: readonly Row[],
    context: WriteContext<OptionsOf<OptionsSpec>, OptionsOf<ConnectionSpec>, Resources, Target>,
  ): MaybePromise<void>;
  /** Removes what `prepare` or a broken `publish` left of a commit that will never be published. */
  discard?(
    commitId: string,
    context: SinkContext<OptionsOf<OptionsSpec>, OptionsOf<ConnectionSpec>, Resources, Target>,
  ): MaybePromise<void>;
  /** For `jdf verify`, after `setup` and `inspect`. A sink without it is reported as not verified. */
  readonly readBack?: ReadBack<SinkContext<OptionsOf<OptionsSpec>, OptionsOf<ConnectionSpec>, Resources, Target>>;
  teardown?(
    context: SinkContext<OptionsOf<OptionsSpec>, OptionsOf<ConnectionSpec>, Resources, Target | undefined>,
  ): MaybePromise<void>;
}

/** A sink as the engine holds it, with its own types erased. */
export type Sink = SinkSpec<unknown, unknown, unknown, Json | undefined> & { readonly kind: 'sink' };

export function defineSink<OptionsSpec, ConnectionSpec, Resources = undefined, Target = undefined>(
  spec: SinkSpec<OptionsSpec, ConnectionSpec, Resources, Target>,
): Sink {
  return { ...spec, kind: 'sink' } as unknown as Sink;
}
