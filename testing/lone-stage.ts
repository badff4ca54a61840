import { mkdtempSync } from 'node:fs';
import { join } from 'node:path';
import { ConfigError, Timestamp } from '../sdk/index.js';
import type { Json, Schema } from '../sdk/index.js';
import { checkOptions } from '../engine/config/check-options.js';
import { Diagnostics } from '../engine/config/diagnostics.js';
import { BARE_STAGE } from '../engine/config/job.js';
import type { InputReference, Job, Stage } from '../engine/config/job.js';
import { Secrets } from '../engine/config/secrets.js';
import { emptyMapping } from '../engine/config/yaml-node.js';
import { optionsSpecOf } from '../engine/plan/bind-stages.js';
import type { Options } from '../engine/plan/bind-stages.js';
import { planStage } from '../engine/plan/plan-stage.js';
import type { DraftStage } from '../engine/plan/plan.js';
import type { Plugin } from '../engine/plan/registry.js';
import { planContext, stageContext } from '../engine/plan/stage-context.js';
import { LaneStage } from '../engine/worker/lane-stage.js';
import { Work } from '../engine/worker/work.js';
import type { Program, StageProgram } from '../engine/worker/protocol.js';
import { Retries } from '../engine/dataflow/retries.js';
import { RunLog } from '../engine/dataflow/run-log.js';
import { Sessions } from '../engine/dataflow/sessions.js';
import type { SourceMemory } from '../engine/dataflow/sessions.js';

export interface LoneSettings {
  readonly options?: Options;
  readonly connection?: Options;
  readonly params?: Readonly<Record<string, string>>;
  readonly timezone?: string;
  readonly root: string;
  /** An existing folder for temporary files. */
  readonly folder: string;
  readonly batchSize: number;
  readonly contract?: Schema;
  readonly input?: Schema;
  readonly broadcast?: Readonly<Record<string, Schema>>;
  readonly onError?: Stage['onError'];
}

const PLACE = emptyMapping('test');
const STAGE = 'tested';

function reference(stage: string): InputReference {
  return { text: stage, written: stage, stage, output: undefined, place: PLACE };
}

function jobOf(plugin: Plugin, settings: LoneSettings): Job {
  const { params = {}, root, batchSize, timezone } = settings;
  const isConnector = plugin.kind === 'source' || plugin.kind === 'sink';
  const name = isConnector ? plugin.name : STAGE;
  const stage: Stage = {
    ...BARE_STAGE,
    id: STAGE,
    type: isConnector ? plugin.kind : 'transform',
    plugin: name,
    connection: settings.connection && { name: 'default', connector: name, options: settings.connection, place: PLACE },
    options: settings.options ?? {},
    params,
    contract: settings.contract,
    inputs: settings.input ? [reference('input')] : [],
    broadcast: Object.fromEntries(Object.keys(settings.broadcast ?? {}).map((from) => [from, reference(from)])),
    allowsSensitive: true,
    onError: settings.onError ?? 'fail',
    place: PLACE,
  };
  const secrets = new Secrets();
  return {
    file: join(root, 'job.yaml'),
    files: [],
    needs: [],
    hooks: { before: [], after: [], on_failure: [] },
    project: {
      root,
      code: root,
      secrets,
      home: settings.folder,
      env: process.env,
      plugins: [],
      notify: [],
      stateUrl: undefined,
      retentionMs: 0,
    },
    name: 'test',
    version: undefined,
    settings: {
      parallelism: 4,
      batchSize,
      timezone,
      memory: 2 ** 30,
      timeoutMs: undefined,
      checkpointIntervalMs: 30_000,
      rejects: { warnRatio: 1, maxRatio: 1, maxRows: undefined, windowMs: 0 },
      fuse: true,
    },
    params,
    brokenParams: new Set(),
    usedParams: new Set(),
    missingParams: new Set(),
    unusedParams: new Set(),
    stages: [stage],
    secrets,
    snapshot: () => null,
    place: PLACE,
  };
}

function throwProblems({ problems }: Diagnostics): void {
  const errors = problems.filter(({ severity }) => severity === 'error');
  if (errors.length > 0)
    throw new ConfigError(errors.map(({ message }) => message).join('\n'), { hint: errors[0]!.hint });
}

/** A plugin as the only stage of a job, planned and called by the engine's own code, on this thread. */
export class LoneStage<P extends DraftStage = DraftStage> {
  readonly planned: P;
  readonly log: RunLog;
  readonly run: Program['run'] = { id: 'test', startedAt: Timestamp.now().toString() };
  readonly #job: Job;

  private constructor(job: Job, planned: P) {
    this.#job = job;
    this.planned = planned;
    this.log = new RunLog(job.secrets, () => undefined);
  }

  /** Throws what validation would report. */
  static async plan<K extends Plugin>(
    plugin: K,
    settings: LoneSettings,
  ): Promise<LoneStage<Extract<DraftStage, { kind: K['kind'] }>>> {
    const job = jobOf(plugin, settings);
    const stage = job.stages[0]!;
    const diagnostics = new Diagnostics();
    diagnostics.redactWith((text) => job.secrets.redact(text));
    const check = (spec: unknown, value: unknown): Options | undefined =>
      checkOptions(spec, value, PLACE, diagnostics, job.secrets);
    const spec = optionsSpecOf(plugin);
    const options = spec ? check(spec, stage.options) : { ...stage.options };
    const connection =
      'connection' in plugin && plugin.connection ? check(plugin.connection, settings.connection) : undefined;
    throwProblems(diagnostics);

    const bound = {
      id: STAGE,
      stage,
      plugin,
      reference: { module: '', exportName: '' },
      options: options!,
      connection,
    };
    const { input, broadcast = {} } = settings;
    const context = planContext(job, undefined, bound, input, diagnostics);
    const around = { context, diagnostics, input, inputs: input ? [input] : [], broadcast, discovered: undefined };
    const planned = await planStage(bound, { ...around, stages: [STAGE] });
    throwProblems(diagnostics);
    const lone = new LoneStage(job, planned as Extract<DraftStage, { kind: K['kind'] }>);
    for (const { severity, message } of diagnostics.problems) if (severity === 'warning') lone.log.warn(message);
    return lone;
  }

  /** The stage as one more lane would hold it. What it is told is copied, as on the way to a thread. */
  inLane(more: { target?: Json; broadcast?: StageProgram['broadcast'] } = {}): LaneStage<P['plugin']> {
    const planned: DraftStage = this.planned;
    const { kind, stage, input, output } = planned;
    const sides = planned.kind === 'operator' ? [...planned.sides] : [];
    const program: StageProgram = {
      kind,
      context: stageContext(this.#job, undefined, planned),
      reference: undefined,
      pluginName: stage.plugin,
      inputName: 'input',
      inputs: input ? [input.toJSON()] : [],
      outputs: new Map([['', output] as const, ...sides].map(([name, schema]) => [name, schema!.toJSON()])),
      broadcast: more.broadcast ?? new Map(),
      hasContract: stage.contract !== undefined,
      rejectsOnError: stage.onError === 'reject',
      keys: planned.kind === 'aggregate' ? planned.keys : [],
      target: more.target,
      partitions: 1,
      keepsRows: planned.kind === 'sink' && planned.traits.rejectsLate === true,
    };
    return new LaneStage(0, structuredClone(program), this.planned.plugin, this.run, ({ level, text }) =>
      this.log.write({ level, text }),
    );
  }

  work(): Work {
    return new Work(new Int32Array(2), (message) => this.log.write(message));
  }

  /** A connector's life from `setup` to `teardown`, as in a new process. */
  sessions(signal: AbortSignal, memory?: SourceMemory): Sessions {
    return new Sessions({
      job: this.#job,
      table: undefined,
      purpose: 'run',
      fresh: false,
      keepExisting: false,
      scratch: mkdtempSync(join(this.#job.project.home, 'scratch-')),
      signal,
      log: this.log,
      retries: new Retries(() => undefined),
      run: () => ({ id: this.run.id, startedAt: Timestamp.from(this.run.startedAt) }),
      memory: () => memory,
      count: () => undefined,
    });
  }
}
