import type { Json, Schema } from '../../sdk/index.js';
import type { Connections } from './connections.js';
import type { Place } from './diagnostics.js';
import type { ClusterSettings } from './load-cluster.js';
import type { Secrets } from './secrets.js';
import type { YamlNode } from './yaml-node.js';

export type RetryClass = 'safe' | 'dedup' | 'none';

export interface RetryPolicy {
  /** Counts the first try. */
  readonly maxAttempts: number;
  /** The last delay repeats. */
  readonly backoffMs: readonly number[];
}

export interface RejectBudget {
  readonly warnRatio: number;
  readonly maxRatio: number;
  readonly maxRows: number | undefined;
  /** In an unbounded job the budget holds for the rows of this much recent time. */
  readonly windowMs: number;
  /** A rejected change is a dead letter like any other. By default it stops the job. */
  readonly skipsChanges?: boolean;
}

export interface JobSettings {
  /** The job's own bound, else the number of cores. */
  readonly parallelism: number;
  readonly batchSize: number;
  readonly timezone: string | undefined;
  readonly memory: number;
  readonly timeoutMs: number | undefined;
  readonly checkpointIntervalMs: number;
  readonly rejects: RejectBudget;
  readonly fuse: boolean;
}

export interface Connection {
  readonly name: string;
  readonly connector: string;
  /** Every key but `connector`, with secrets substituted. Undefined where one was missing, which was reported. */
  readonly options: Readonly<Record<string, unknown>> | undefined;
  readonly place: Place;
}

/** `clean` or `clean.invalid`. Whether it exists is for the planner to say. */
export interface InputReference {
  readonly text: string;
  readonly stage: string;
  readonly output: string | undefined;
  /** As the stage's own file has it. Inside a pipeline `text` is `load/clean`, and this is `clean` or `input`. */
  readonly written: string;
  readonly place: Place;
}

export interface Stage {
  /** Letters, digits, `_` and `-`. A stage of a pipeline is `outer/inner`. */
  readonly id: string;
  readonly type: 'source' | 'transform' | 'sink';
  /** The `connector` of a source or sink; the `operator` of a transform. */
  readonly plugin: string;
  /** The one that it names, else its connector's only one, else its connector's `default`. */
  readonly connection?: Connection;
  /** With parameters and secrets substituted, and not yet checked against the plugin's spec. */
  readonly options: Readonly<Record<string, unknown>>;
  /** What `:name` binds to here: the job's parameters, under those of the stage's pipeline. */
  readonly params: Readonly<Record<string, string>>;
  /** The stage's `schema`, with the stage's own `on_extra_columns` applied. */
  readonly contract?: Schema;
  /** A source's `on_extra_columns`, for a schema that the source finds itself. */
  readonly onExtraColumns?: 'warn' | 'ignore' | 'fail';
  readonly inputs: readonly InputReference[];
  readonly broadcast: Readonly<Record<string, InputReference>>;
  readonly retryClass: RetryClass;
  /** The job's policy, under the stage's overrides. */
  readonly retry: RetryPolicy;
  /** A transform's `tables`: names or `*` patterns of the tables that it applies to. Others pass it by. */
  readonly tables?: readonly string[];
  /** In an unbounded job of many tables: the stage that this one is a copy of, and the table that it serves. */
  readonly copyOf?: { readonly id: string; readonly table: string };
  /** A sink's `in_doubt`: what to do about a request whose outcome is unknown. */
  readonly inDoubt?: 'stop' | 'resend' | 'skip';
  /** A sink's `allow_repeat`: it may append what it has appended before. */
  readonly allowsRepeat?: boolean;
  /** A sink's `allow_sensitive`: the sensitive columns that it may get unmasked, or true for all. */
  readonly allowsSensitive: true | readonly string[];
  readonly onError: 'fail' | 'reject';
  readonly timeoutMs?: number;
  readonly parallelism?: number;
  readonly queue?: { readonly maxBatches: number | undefined; readonly maxBytes: number | undefined };
  readonly fuse: boolean;
  /** A reported mistake in its `connector`, `operator`, `connection` or `schema` leaves the stage's output unknown. */
  readonly broken: boolean;
  readonly place: Place;
}

/** A stage that sets nothing of its own, and whose failures are not retried. */
export const BARE_STAGE = {
  options: {},
  broadcast: {},
  retryClass: 'none',
  retry: { maxAttempts: 1, backoffMs: [] },
  allowsSensitive: [],
  onError: 'fail',
  fuse: true,
  broken: false,
} as const satisfies Partial<Stage>;

export interface TelemetrySettings {
  readonly endpoint: string;
  readonly protocol: 'http/protobuf' | 'http/json' | 'grpc';
  readonly headers?: Readonly<Record<string, string>>;
  readonly service_name?: string;
}

export interface Project {
  /** The values of the references that have been read so far. */
  readonly secrets: Secrets;
  readonly root: string;
  /** Holds base.yaml, jobs, contracts and operators. It is the root, except on a cluster worker, which has a bundle. */
  readonly code: string;
  /** The caller's variables, over those of `.env`. */
  readonly env: NodeJS.ProcessEnv;
  /** `JDF_HOME`, else `.jdf` in the root; for a profile, a folder in that. */
  readonly home: string;
  /** What connectors get as their `home`, where the state folder is a temporary one. */
  readonly lastingHome?: string;
  /** Modules that export more connectors. */
  readonly plugins: readonly { readonly specifier: string; readonly place: Place }[];
  readonly notify: readonly {
    readonly url: string;
    readonly format: 'slack' | 'teams' | 'dingtalk' | 'wecom' | 'feishu' | 'json' | 'sns';
    readonly secret?: string;
    readonly on: readonly (
      | 'failure'
      | 'success'
      | 'rejects'
      | 'schema_change'
      | 'dlq_backlog'
      | 'broken_job'
      | 'collection_failure'
    )[];
    /** The number of pending dead letters above which `dlq_backlog` fires. */
    readonly backlog: number;
  }[];
  /** Where traces and metrics go. `off` is for a run that must leave no trace, whatever the environment says. */
  readonly telemetry?: TelemetrySettings | 'off';
  /** Where the runs' OpenLineage events go. */
  readonly openLineage?: { readonly url: string; readonly namespace: string; readonly api_key?: string };
  /** `state.url`: a shared state store. */
  readonly stateUrl: string | undefined;
  /** `state.files`: where checkpoint files and dead letters outlast this machine. */
  readonly sharedFiles?: { readonly path: string; readonly connection: Connection | undefined; readonly place: Place };
  readonly cluster?: ClusterSettings;
  /** `state.retention`: how long finished runs are kept. */
  readonly retentionMs: number;
}

/** A job file with base.yaml's defaults, parameters and secrets applied. */
export type Hook = { readonly place: Place } & (
  | { readonly run: readonly string[] }
  | { readonly sql: string; readonly connection: Connection }
);

export interface Job {
  /** Absolute. */
  readonly file: string;
  /** It, base.yaml, and the contracts and pipelines that it names. */
  readonly files: readonly string[];
  /** It is to run on the cluster, where a local path must lie in a shared folder. */
  readonly onCluster?: boolean;
  readonly project: Project;
  readonly name: string;
  readonly version: string | undefined;
  readonly settings: JobSettings;
  /** The `--param` values and the job's `params`, computed. */
  readonly params: Readonly<Record<string, string>>;
  /** Parameters that could not be computed, which was reported. */
  readonly brokenParams: ReadonlySet<string>;
  /** The `--param` names that nothing in the job refers to. */
  readonly unusedParams: ReadonlySet<string>;
  /** Every parameter that the job declares or refers to. */
  readonly usedParams: ReadonlySet<string>;
  /** Those that it needs and was not given, which was reported. */
  readonly missingParams: ReadonlySet<string>;
  /** The jobs that must have succeeded first. */
  readonly needs: readonly string[];
  readonly hooks: Readonly<Record<'before' | 'after' | 'on_failure', readonly Hook[]>>;
  readonly stages: readonly Stage[];
  readonly secrets: Secrets;
  /** Undefined where base.yaml doesn't parse. */
  readonly connections?: Connections;
  /** The job as written, with its used connections and no secret. Call it after planning, which finds more of both. */
  snapshot(): Json;
  readonly place: Place;
}

export const triggerOf = (job: Job | undefined): YamlNode | undefined =>
  (job?.place as YamlNode | undefined)?.get('job')?.get('trigger');

/** The jobs whose success a trigger of this one follows. */
export function followedBy(job: Job): string[] {
  const node = triggerOf(job);
  return (node?.isList ? node.items : [node]).flatMap((item) => item?.get('after')?.text ?? []);
}
