import type { ColumnDefinitionBuilder, CreateTableBuilder, Kysely } from 'kysely';
import { ConfigError } from '../../sdk/index.js';
import type { Tables } from './tables.js';

const required = (column: ColumnDefinitionBuilder): ColumnDefinitionBuilder => column.notNull();

const texts =
  (build?: typeof required) =>
  <N extends string>(...names: N[]) =>
  <C extends string>(table: CreateTableBuilder<string, C>): CreateTableBuilder<string, C | N> =>
    names.reduce<CreateTableBuilder<string, C | N>>((built, name) => built.addColumn(name, 'text', build), table);
const [requiredTexts, optionalTexts] = [texts(required), texts()];

/** Numbered from 1 by position. A released migration is never changed: add another. */
const MIGRATIONS: readonly ((db: Kysely<Tables>) => Promise<void>)[] = [
  async ({ schema }) => {
    await schema
      .createTable('jdf_runs')
      .addColumn('id', 'text', (column) => column.primaryKey())
      .$call(requiredTexts('job', 'table_name', 'params', 'purpose'))
      .addColumn('parent', 'text')
      .addColumn('file', 'text', required)
      .addColumn('job_version', 'text')
      .addColumn('status', 'text', required)
      .addColumn('epoch', 'integer', required)
      .addColumn('started_at', 'text', required)
      .$call(optionalTexts('finished_at', 'result', 'frozen', 'checkpoint', 'decision', 'publication'))
      .execute();
    await schema.createIndex('jdf_runs_by_job').on('jdf_runs').columns(['job', 'status', 'started_at']).execute();
    await schema
      .createTable('jdf_watermarks')
      .$call(requiredTexts('job', 'stage', 'table_name'))
      .$call(optionalTexts('identity', 'watermark'))
      .$call(requiredTexts('revision', 'updated_at'))
      .addPrimaryKeyConstraint('jdf_watermarks_key', ['job', 'stage', 'table_name'])
      .execute();
    await schema
      .createTable('jdf_seen')
      .$call(requiredTexts('job', 'stage', 'table_name', 'mark'))
      .addPrimaryKeyConstraint('jdf_seen_key', ['job', 'stage', 'table_name', 'mark'])
      .execute();
    await schema
      .createTable('jdf_dead_letters')
      .$call(requiredTexts('run_id', 'stage'))
      .addColumn('letters', 'integer', required)
      .addPrimaryKeyConstraint('jdf_dead_letters_key', ['run_id', 'stage'])
      .execute();
  },
  async ({ schema }) => {
    await schema
      .createTable('jdf_backfills')
      .$call(requiredTexts('job', 'params', 'restarted_at'))
      .addPrimaryKeyConstraint('jdf_backfills_key', ['job', 'params'])
      .execute();
  },
  async ({ schema }) => {
    await schema
      .createTable('jdf_profiles')
      .addColumn('run_id', 'text', (column) => column.primaryKey())
      .addColumn('epoch', 'integer', required)
      .addColumn('profile', 'text', required)
      .execute();
  },
  async ({ schema }) => {
    await schema
      .createTable('jdf_submissions')
      .$call(requiredTexts('id', 'part', 'body', 'written_at'))
      .addPrimaryKeyConstraint('jdf_submissions_key', ['id', 'part'])
      .execute();
    await schema
      .createTable('jdf_tasks')
      .$call(requiredTexts('run_id', 'name'))
      .addColumn('turn', 'bigint', required)
      .addColumn('done', 'integer', required)
      .$call(requiredTexts('ledger', 'progress'))
      .addColumn('profile', 'text')
      .addPrimaryKeyConstraint('jdf_tasks_key', ['run_id', 'name'])
      .execute();
    await schema
      .createTable('jdf_leases')
      .addColumn('name', 'text', (column) => column.primaryKey())
      .addColumn('holder', 'text', required)
      .addColumn('turn', 'bigint', required)
      .addColumn('submission', 'text', required)
      .addColumn('expires_at', 'timestamptz', required)
      .execute();
  },
  async ({ schema }) => {
    await schema
      .createTable('jdf_catalogs')
      .addColumn('connection', 'text', (column) => column.primaryKey())
      .addColumn('state', 'text', required)
      .execute();
    const ofTables = (
      name: string,
    ): CreateTableBuilder<string, 'connection' | 'schema_name' | 'table_name' | 'version'> =>
      schema
        .createTable(name)
        .$call(requiredTexts('connection', 'schema_name', 'table_name'))
        .addColumn('version', 'integer', required);
    await ofTables('jdf_catalog_tables')
      .$call(requiredTexts('status', 'detail'))
      .addPrimaryKeyConstraint('jdf_catalog_tables_key', ['connection', 'schema_name', 'table_name'])
      .execute();
    await ofTables('jdf_catalog_versions')
      .addColumn('collected_at', 'text', required)
      .addColumn('definition', 'text')
      .addPrimaryKeyConstraint('jdf_catalog_versions_key', ['connection', 'schema_name', 'table_name', 'version'])
      .execute();
  },
  async ({ schema }) => {
    await schema.alterTable('jdf_runs').addColumn('firing', 'text').execute();
    await schema.alterTable('jdf_runs').addColumn('last_table', 'integer').execute();
    await schema.createIndex('jdf_runs_by_firing').on('jdf_runs').column('firing').execute();
    await schema
      .createTable('jdf_firings')
      .addColumn('id', 'text', (column) => column.primaryKey())
      .addColumn('job', 'text', required)
      .addColumn('number', 'integer', required)
      .$call(requiredTexts('kind', 'cause', 'params'))
      .addColumn('parallel', 'integer', required)
      .$call(requiredTexts('retry', 'status'))
      .addColumn('attempts', 'integer', required)
      .$call(requiredTexts('fired_at', 'due_at'))
      .$call(optionalTexts('finished_at', 'merged_into'))
      .addColumn('exit_code', 'integer')
      .addColumn('error', 'text')
      .addUniqueConstraint('jdf_firings_order', ['job', 'number'])
      .execute();
    await schema.createIndex('jdf_firings_by_status').on('jdf_firings').columns(['job', 'status']).execute();
    await schema
      .createTable('jdf_triggers')
      .$call(requiredTexts('job', 'trigger_key', 'position'))
      .addPrimaryKeyConstraint('jdf_triggers_key', ['job', 'trigger_key'])
      .execute();
    await schema
      .createTable('jdf_trigger_marks')
      .$call(requiredTexts('job', 'source', 'mark'))
      .addPrimaryKeyConstraint('jdf_trigger_marks_key', ['job', 'source', 'mark'])
      .execute();
  },
  async ({ schema }) => {
    await schema.alterTable('jdf_watermarks').addColumn('history', 'text').execute();
    await schema
      .createTable('jdf_targets')
      .$call(requiredTexts('address', 'job', 'stage', 'table_name', 'record'))
      .addColumn('size', 'text')
      .addPrimaryKeyConstraint('jdf_targets_key', ['address', 'job', 'stage', 'table_name'])
      .execute();
  },
  async ({ schema }) => {
    await schema
      .createTable('jdf_notes')
      .$call(requiredTexts('job', 'name', 'note'))
      .addPrimaryKeyConstraint('jdf_notes_key', ['job', 'name'])
      .execute();
  },
];

async function appliedNumber(db: Kysely<Tables>): Promise<number> {
  const latest = await db
    .selectFrom('jdf_migrations')
    .select('number')
    .orderBy('number', 'desc')
    .limit(1)
    .executeTakeFirst();
  const number = latest?.number ?? 0;
  if (number > MIGRATIONS.length) {
    throw new ConfigError(
      `the state store was written by a newer jdf: it has format ${number}, and this jdf knows up to ${MIGRATIONS.length}`,
      {
        hint: 'upgrade jdf',
      },
    );
  }
  return number;
}

export const isMigrated = async (db: Kysely<Tables>): Promise<boolean> =>
  (await appliedNumber(db).catch(() => undefined)) === MIGRATIONS.length;

/** Brings the store up to date, in one transaction. The caller holds the lock on migrating. */
export async function migrate(db: Kysely<Tables>): Promise<void> {
  // Read first: PostgreSQL refuses even IF NOT EXISTS to a user who may not create tables.
  if (await isMigrated(db)) return;
  await db.schema
    .createTable('jdf_migrations')
    .ifNotExists()
    .addColumn('number', 'integer', (column) => column.primaryKey())
    .addColumn('applied_at', 'text', required)
    .execute();
  const applied = await appliedNumber(db);
  await db.transaction().execute(async (transaction) => {
    for (let number = applied + 1; number <= MIGRATIONS.length; number++) {
      await transaction.insertInto('jdf_migrations').values({ number, applied_at: new Date().toISOString() }).execute();
      await MIGRATIONS[number - 1]!(transaction);
    }
  });
}
