/** The state store's tables. Structured values are JSON text, and times are ISO 8601 in UTC. */
export interface Tables {
  jdf_migrations: { number: number; applied_at: string };
  jdf_runs: {
    id: string;
    job: string;
    /** Empty unless the job reads many tables. */
    table_name: string;
    params: string;
    purpose: string;
    /** For one commit of an unbounded run: that run. */
    parent: string | null;
    file: string;
    job_version: string | null;
    status: string;
    epoch: number;
    started_at: string;
    finished_at: string | null;
    frozen: string | null;
    checkpoint: string | null;
    decision: string | null;
    publication: string | null;
    result: string | null;
    /** The trigger event that it serves. */
    firing: string | null;
    /** 1 for the run with which every table of a job had succeeded. */
    last_table: number | null;
  };
  jdf_watermarks: {
    job: string;
    stage: string;
    table_name: string;
    /** A digest of the source's address and cursor. Null after `state set`, until the next run. */
    identity: string | null;
    watermark: string | null;
    /** Ties the position to its input and its targets. Null where version 0.1.0 wrote the row. */
    history: string | null;
    /** Changes with every change to the watermark or the seen marks. */
    revision: string;
    updated_at: string;
  };
  jdf_targets: {
    address: string;
    job: string;
    stage: string;
    table_name: string;
    record: string;
    size: string | null;
  };
  jdf_seen: { job: string; stage: string; table_name: string; mark: string };
  /** A row for each file of pending dead letters. The stage is empty for the record of a failed run. */
  jdf_dead_letters: { run_id: string; stage: string; letters: number };
  jdf_profiles: { run_id: string; epoch: number; profile: string };
  /** What the command and the workers tell each other about one `submit --cluster`. */
  jdf_submissions: { id: string; part: string; body: string; written_at: string };
  /** Of unfinished runs on the cluster. `turn` is that of the attempt which may write. */
  jdf_tasks: {
    run_id: string;
    name: string;
    turn: number;
    done: number;
    ledger: string;
    progress: string;
    profile: string | null;
  };
  /** The locks of runs on the cluster. */
  jdf_leases: { name: string; holder: string; turn: number; submission: string; expires_at: string };
  jdf_catalogs: { connection: string; state: string };
  jdf_catalog_tables: {
    connection: string;
    schema_name: string;
    table_name: string;
    status: string;
    version: number;
    detail: string;
  };
  /** A version with no definition is the table's drop. */
  jdf_catalog_versions: {
    connection: string;
    schema_name: string;
    table_name: string;
    version: number;
    collected_at: string;
    definition: string | null;
  };
  jdf_firings: {
    id: string;
    job: string;
    /** Its place in the job's queue. */
    number: number;
    kind: string;
    cause: string;
    params: string;
    parallel: number;
    retry: string;
    status: string;
    attempts: number;
    fired_at: string;
    due_at: string;
    finished_at: string | null;
    merged_into: string | null;
    exit_code: number | null;
    error: string | null;
  };
  /** The position is when the trigger was first served, the last scheduled time that it dealt with, or `looked`. */
  jdf_triggers: { job: string; trigger_key: string; position: string };
  /** The files, mails and runs that have fired a job. */
  jdf_trigger_marks: { job: string; source: string; mark: string };
  jdf_notes: { job: string; name: string; note: string };
  jdf_backfills: { job: string; params: string; restarted_at: string };
}
