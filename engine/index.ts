// The engine's face: all that the command, the server, the catalog and the cluster may use.
// The build gives each importer only the modules that it names, so a command loads no more than it needs.
export { EXIT_CODES, FaultError, toFault } from './fault.js';
export type { Fault } from './fault.js';
export { JDF_VERSION } from './version.js';

export { CATALOG, CATALOG_ENTRY } from './config/base-specs.js';
export { checkKeys, checkOptions } from './config/check-options.js';
export { Connections } from './config/connections.js';
export { Diagnostics, displayWidth, formatProblem, problemsError } from './config/diagnostics.js';
export type { Place, Problem } from './config/diagnostics.js';
export { editorSchema } from './config/editor-schema.js';
export type { PluginSpecs } from './config/editor-schema.js';
export { BASE_FILE_KEYS, JOB_FILE_KEYS } from './config/file-keys.js';
export { triggerOf } from './config/job.js';
export type { Connection, InputReference, Job, Project, RetryPolicy, Stage, TelemetrySettings } from './config/job.js';
export { isInside, unshared } from './config/load-cluster.js';
export type { ClusterAccess, ClusterSettings } from './config/load-cluster.js';
export { loadContract } from './config/load-contract.js';
export { loadJob } from './config/load-job.js';
export { findRoot, loadProject, readBase, startLoading } from './config/load-project.js';
export { describeRelations, isRecord, listOf } from './config/option-rules.js';
export type { Spec } from './config/option-rules.js';
export { checkDate } from './config/param-dates.js';
export { readYaml } from './config/read-yaml.js';
export { Scope } from './config/scope.js';
export { mapMessages, Secrets } from './config/secrets.js';
export { describeReadError, displayPath } from './config/source-file.js';
export type { Loading } from './config/source-file.js';
export { TRIGGERS } from './config/trigger-specs.js';
export type { TriggerKind } from './config/trigger-specs.js';
export { emptyMapping, YamlNode } from './config/yaml-node.js';

export { inputFrom, internalSink, sampled, withStages, withStandIns } from './plan/derive.js';
export { extraColumnsMessage } from './plan/extra-columns.js';
export { serveFormat } from './plan/format-runner.js';
export { packValue, unpackValue } from './plan/pack/values.js';
export { lineageOf } from './plan/plan-stage.js';
export { isComplete, isUnbounded, stagesOf } from './plan/plan.js';
export type { DraftPlan, DraftStage, Plan, PlannedSink, PlannedSource } from './plan/plan.js';
export { Planner, withCompanions } from './plan/planner.js';
export { ProjectFormats } from './plan/project-formats.js';
export { findPlugins } from './plan/project-plugins.js';
export type { Role } from './plan/project-plugins.js';
export { Registry } from './plan/registry.js';
export type { Builtins, Host } from './plan/registry.js';
export { ask, planContext } from './plan/stage-context.js';
export { allSteps, buildTopology, spoolName, stagesReadWhole } from './plan/topology.js';
export type { Producer, Topology } from './plan/topology.js';

export { CatalogRecords } from './store/catalog-records.js';
export type { CollectionState, TableHead, TableVersion } from './store/catalog-records.js';
export { formatOrigin, letterFile, WHOLE_RUN } from './store/dead-letters/letter.js';
export type { Letter } from './store/dead-letters/letter.js';
export type { LetterFilter, PendingSet } from './store/dead-letters/pending.js';
export { fullReason } from './store/dead-letters/read-letters.js';
export { discardLetters } from './store/dead-letters/remove-letters.js';
export { countPending, groupLetters, shownLetters } from './store/dead-letters/view.js';
export { NOTHING_DONE } from './store/records/checkpoint.js';
export type { Checkpoint, FileCopy, SortedFile } from './store/records/checkpoint.js';
export { increase } from './store/records/counts.js';
export { changeBetween, digestOf, splitsOf, stagesIn } from './store/records/frozen.js';
export type { Frozen } from './store/records/frozen.js';
export { Ledger, unbalanced } from './store/records/ledger.js';
export type { StoredLedger } from './store/records/ledger.js';
export type { RunProfile, StageProfile } from './store/records/profile.js';
export { lockName, paramsText, RESUMABLE, SHOWN_STATUSES } from './store/records/run-record.js';
export type {
  RunRecord,
  RunResult,
  RunSummary,
  ShownStatus,
  StageResult,
  UnusualInput,
} from './store/records/run-record.js';
export type { RunChange } from './store/runs.js';
export { stagingKey } from './store/shared/shared-files.js';
export { SharedStore } from './store/shared/shared-store.js';
export { tryFileLock } from './store/sqlite-backend.js';
export { Spool, spoolFile } from './store/staging/spool.js';
export { Records, StateStore } from './store/state-store.js';
export type { Lock, StateHost } from './store/state-store.js';
export { Submissions } from './store/submissions.js';
export type { Tables } from './store/tables.js';
export { NOT_BEGUN } from './store/tasks.js';
export type { TaskAttempt } from './store/tasks.js';
export { OPEN } from './store/trigger-events.js';
export type { TriggerEvent, TriggerEventChange } from './store/trigger-events.js';

export type { Regroup } from './worker/protocol.js';
export { serveLane } from './worker/serve-lane.js';

export { abortable, after, within } from './dataflow/abort.js';
export type { Share } from './dataflow/dataflow.js';
export { Lane } from './dataflow/lane.js';
export { startThread } from './dataflow/lane-thread.js';
export { mayRetry } from './dataflow/retries.js';
export { queueName, stateName, writtenBy } from './dataflow/run-chain.js';
export { hidingLog } from './dataflow/run-log.js';
export type { LogEntry } from './dataflow/run-log.js';

export { fingerprintOf } from './commit/fingerprint.js';
export { isStaging, StoredRun } from './commit/phases.js';
export type { Begun, Decided, Staging } from './commit/phases.js';
export { withoutSecrets } from './commit/stage-record.js';

export { endOpenRuns } from './telemetry/monitor.js';
export { bottleneckOf, Timeline } from './telemetry/profiler.js';
export { sumStageResults } from './telemetry/results.js';

export { BoundedRun } from './run/bounded/bounded-run.js';
export { judgeRows, moveRows, saveCheckpoint } from './run/bounded/move-rows.js';
export { pruneRuns, recordFailure, recordSuccess } from './run/conclude.js';
export { invalidJob, listTables } from './run/connect.js';
export { Coordinator } from './run/coordinator.js';
export { isolated, isolatedReader, withScratchHome } from './run/isolated.js';
export { notStarted, sumTables } from './run/job-result.js';
export type { Notice } from './run/notify/message.js';
export { deliver, notify } from './run/notify/notify.js';
export { post } from './run/notify/post.js';
export { LaneSupply } from './run/pipeline.js';
export { announce, claimState, runJob } from './run/run-job.js';
export { markIfComplete } from './run/tables.js';
export { INTERRUPTED, timedOut } from './run/run-request.js';
export type { RunHost, RunOptions, RunRequest } from './run/run-request.js';
export { Attempt, Run } from './run/run.js';
export type { Submission } from './run/run.js';

export { abandonRun } from './admin/abandon.js';
export { backfill, datesOf } from './admin/backfill.js';
export { describePlan } from './admin/describe-plan.js';
export type { PlanDescription, StageDescription } from './admin/describe-plan.js';
export { describeRun, listRuns } from './admin/history.js';
export type { RunDetail, ShownRun } from './admin/history.js';
export { previewJob } from './admin/preview-job.js';
export type { PreviewedOutput } from './admin/preview-job.js';
export type { ReplayStep } from './admin/replay/replay-steps.js';
export { replayLetters } from './admin/replay/replay.js';
export type { ReplayOutcome } from './admin/replay/replay.js';
export { acceptState, listState, releaseState, resetState, setWatermark } from './admin/source-state.js';
export type { SourceState } from './admin/source-state.js';
export { openJob, examineJob } from './admin/validate-job.js';
export type { ValidateOptions, Validation, ValidationHost } from './admin/validate-job.js';
export { KINDS } from './admin/verify/findings.js';
export type { ListedRow, TargetReport } from './admin/verify/findings.js';
export { verifyJob } from './admin/verify/verify-job.js';
export type { Verified } from './admin/verify/verify-job.js';
export { mirrorChoices } from './admin/mirror-choices.js';
export type { MirrorChoice } from './admin/mirror-choices.js';
export type { PreviewRequest } from './admin/preview-job.js';
export type { AwsAnswer, AwsRequest } from './config/ask-aws.js';
export { agree, checkNeeds, findJobs, isFolder, jobsOfProject, lastLoad, loadGraph } from './admin/job-graph.js';
export type { GraphJob } from './admin/job-graph.js';
export { projectEnv, readEnvFile } from './config/environment.js';
export { followedBy } from './config/job.js';
export { hooksNote } from './store/records/run-record.js';
export { outstandingRuns, REPLAY_NOTE, rowsWritten } from './admin/history.js';
export { resultSoFar } from './admin/history.js';
export { placeOf } from './commit/positions/addresses.js';
