import type { Aggregate } from './aggregate.js';
import type { Row } from './column.js';
import type { Vector } from './columns/vector.js';
import type { MaybePromise, OptionsOf, PlanContext, PluginSpec, RunContext, SchemaLike } from './context.js';
import type { ExpressionCompiler } from './expression.js';
import type { Lineage, RowTraits } from './lineage.js';
import type { Schema } from './schema.js';
import type { Check, VerifyContext } from './verify.js';

/**
 * Some rows, never none. An operator works either on `rows`, or on whole columns, which builds no object for a row and
 * none for a value that it doesn't read.
 */
export interface Batch<In = Row> {
  /** Built on first use. The operator owns them: it may change them in place. */
  readonly rows: In[];
  readonly length: number;
  /** The source stage and split that the row at `index` came from. Undefined below an aggregate or a relation. */
  origin(index: number): { readonly source: string; readonly split: string } | undefined;
  /** The batch to return, holding these rows instead. */
  replace<Out>(rows: Out[]): Batch<Out>;
  /** Sends a row to a declared side output. If no stage reads that output, the row is rejected for `reason`. */
  sideOutput(name: string, row: object, reason?: string): void;
  /** Sends an input row to the dead-letter queue. */
  reject(row: In, reason: string): void;

  /** A column's values, whatever has been done to `rows`. */
  column<Name extends keyof In & string>(name: Name): Vector<In[Name]>;
  /** One row as a new object, as for `reject`. */
  row(index: number): In;
  /** A batch of the rows whose index passes the test. This and the next three are for a batch whose `rows` are unused. */
  keep(test: (index: number) => unknown): Batch<In>;
  /** A batch of the rows at these indexes, in their order. An index may come more than once. */
  take(indexes: ArrayLike<number>): Batch<In>;
  /** Sends the rows whose index passes the test to a side output, as `sideOutput` does. Gives a batch of the others. */
  divert(name: string, test: (index: number) => unknown, reason?: string): Batch<In>;
  /**
   * A batch in which these columns of the output have these values, one for each row. When it is returned, the columns
   * that the output lacks are dropped.
   */
  with<Out = In>(columns: Readonly<Record<string, Vector<unknown> | readonly unknown[]>>): Batch<Out>;
}

export interface OperatorPlanContext<Options> extends PlanContext<Options> {
  /** Compiles SQL expressions over the input, and reports their mistakes. */
  readonly sql: ExpressionCompiler;
}

export interface OperatorSetupContext<Options> extends RunContext<Options> {
  readonly input: Schema;
  readonly output: Schema;
  readonly sql: ExpressionCompiler;
  /** All rows of each stage that the stage's `broadcast` names, in order. */
  readonly broadcast: Readonly<Record<string, Row[]>>;
}

export interface OperatorContext<Options, Resources> extends OperatorSetupContext<Options> {
  /** What `setup` returned in this lane. Never checkpointed. */
  readonly resources: Resources;
}

export interface SchemaContext<Options> extends OperatorPlanContext<Options> {
  /** The schema of each stage that the stage's `broadcast` names. */
  readonly broadcast: Readonly<Record<string, Schema>>;
  /** The job's stage ids. */
  readonly stages: readonly string[];
}

/** Members that row operators and aggregates share. `setup` and `teardown` run once in each lane that gets rows. */
export interface TransformSpec<OptionsSpec, Resources>
  extends PluginSpec<OptionsSpec>, RowTraits<OptionsOf<OptionsSpec>> {
  /**
   * The only input columns that it gets, beside an aggregate's keys. The default is all. The others follow each row of a
   * row operator untouched, so it must change a row in place, copy it with `{ ...row }`, or return one for each, in order.
   */
  readonly columns?: readonly string[] | ((options: OptionsOf<OptionsSpec>) => readonly string[]);
  /** The output's schema. The default is the stage's `schema`, else the input's. */
  schema?(input: Schema, context: SchemaContext<OptionsOf<OptionsSpec>>): MaybePromise<SchemaLike>;
  /** Without it, lineage says that any output column may come from any input column. `{}` says that all are copies. */
  lineage?(input: Schema, context: SchemaContext<OptionsOf<OptionsSpec>>): MaybePromise<Lineage | undefined>;
  setup?(context: OperatorSetupContext<OptionsOf<OptionsSpec>>): MaybePromise<Resources>;
  /** Called after a failure too. */
  teardown?(context: OperatorContext<OptionsOf<OptionsSpec>, Resources>): MaybePromise<void>;
}

export interface OperatorSpec<In, Out, OptionsSpec, Resources> extends TransformSpec<OptionsSpec, Resources> {
  /** More outputs, which other stages read as `STAGE.NAME`. */
  readonly sideOutputs?: readonly string[] | ((options: OptionsOf<OptionsSpec>) => readonly string[]);
  /** A side output that no stage reads is a mistake in the job. By default its rows are rejected. */
  readonly sideOutputsMustBeRead?: boolean;
  /** A side output's schema. The default is the input's. */
  sideSchema?(name: string, input: Schema, context: SchemaContext<OptionsOf<OptionsSpec>>): MaybePromise<SchemaLike>;
  /** The result must not depend on earlier batches, nor on where a batch ends. */
  process(batch: Batch<In>, context: OperatorContext<OptionsOf<OptionsSpec>, Resources>): MaybePromise<Batch<Out>>;
  /** Aggregates that the engine feeds with the rows of the main output, for `verify`. They get the stage's options. */
  companions?(options: OptionsOf<OptionsSpec>): Readonly<Record<string, Aggregate>>;
  /** Judges the run before it publishes. Not called for a preview or a replay, which see only some of the rows. */
  verify?(context: VerifyContext<OptionsOf<OptionsSpec>>): MaybePromise<readonly Check[]>;
}

/** A row operator as the engine holds it, with its own types erased. */
export type Operator = OperatorSpec<Row, Row, unknown, unknown> & { readonly kind: 'operator' };

export function defineOperator<In = Row, Out = In, OptionsSpec = unknown, Resources = unknown>(
  spec: OperatorSpec<In, Out, OptionsSpec, Resources>,
): Operator {
  return { ...spec, kind: 'operator' } as unknown as Operator;
}
