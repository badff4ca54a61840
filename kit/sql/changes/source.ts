import type { PlanContext, SourceSetupContext, SourceSpec } from '../../../sdk/index.js';
import { checkOption } from '../../check-option.js';
import { planConnection } from '../connection.js';
import type { ConnectionOptions, ConnectionSpec, Settings } from '../connection.js';
import type { DialectSpec } from '../dialect.js';
import { connectorOf } from '../dialects.js';
import { parseTableName } from '../names.js';
import { commonMembers, Pool } from '../pool.js';
import type { ChangeLog, Position } from './change-log.js';
import { createDecoder } from './decoder.js';
import { copiesAgain, givesRows } from './options.js';
import type { CaptureOptions, captureOptions } from './options.js';
import { NOT_STARTED, readChanges, setPlace } from './read.js';
import { plannedTables, schemaOf } from './tables.js';
import type { Resources, SplitData } from './tables.js';

type Spec = SourceSpec<typeof captureOptions, ConnectionSpec, Resources, SplitData, Position>;

interface Database<Options> {
  /** The connector's. */
  readonly name: string;
  readonly dialect: DialectSpec;
  /** Checks the database's own options, and names what positions are valid for beside the address. */
  plan?(context: PlanContext<Options>): string;
  /** A place as `jdf state set` was given it. */
  parsePlace(text: string): string;
  /** Loads the driver, which workers and offline checks never need. */
  log(context: SourceSetupContext<Options, ConnectionOptions>, settings: Settings): Promise<ChangeLog>;
}

/** All members of a source that captures changes, but its options. */
export function capturing<Options extends CaptureOptions>(database: Database<Options>): Omit<Spec, 'options'> {
  const connector = connectorOf(database.dialect, database.name);
  return {
    ...commonMembers(connector),

    async plan(context) {
      const { options, table } = context;
      const settings = await planConnection(connector, context);
      options.tables.forEach((name, index) => checkOption(context, ['tables', index], () => parseTableName(name)));
      const own = database.plan?.(context as PlanContext<CaptureOptions> as PlanContext<Options>) ?? 'log';
      return {
        label: `changes of ${table ?? options.tables.join(', ')}${settings ? ` in ${settings.label}` : ''}`,
        unbounded: true,
        manyTables: true,
        recopiesTables: copiesAgain(options),
        reloadable: options.snapshot !== 'none',
        changes: givesRows(options) ? undefined : {},
        incremental: { identity: `${own} of ${settings?.label}` },
      };
    },

    async setup(context) {
      // In UTC, as the log is read, so that a value has one text wherever it comes from.
      const pool = await Pool.join(connector, { ...context, timezone: undefined });
      const log = await database.log(context as SourceSetupContext<Options, ConnectionOptions>, pool.settings);
      return { pool, log, parsePlace: database.parsePlace };
    },

    checkPosition: (value) => void database.parsePlace(value),

    tables: async (context) => (await plannedTables(context)).map(({ label }) => label),

    async discover(context) {
      const table = (await plannedTables(context)).find(({ label }) => label === context.table)!;
      return schemaOf(table, context.options, context.resources.pool.dialect);
    },

    async identify(context) {
      const { resources, signal } = context;
      await plannedTables(context);
      return resources.pool.use(signal, async (session) => (await resources.log.identify?.(session, signal)) ?? {});
    },

    // The engine stores a split before it is read, so a job with none has never made a slot.
    async splits(context) {
      const { resources, positions, signal } = context;
      const known = [...positions.values()].map(({ split }) => split as { name: string; data: SplitData });
      if (known.length > 0) return known;
      const inherited = (await plannedTables(context)).every(({ label }) => context.reloads(label));
      if (context.purpose === 'run' && !inherited && setPlace(context) === undefined)
        await resources.pool.use(signal, async (session) => resources.log.refuseBorrowing?.(session));
      const from =
        context.options.snapshot === 'none'
          ? await resources.pool.use(signal, async (session) => resources.log.end?.(session))
          : undefined;
      return [{ name: 'the log', data: { version: 1, inherited, from } }];
    },

    read: readChanges,
    givesNative: true,
    decoder: ({ schema, timezone }) => createDecoder(schema, timezone),

    conclude(read, { watermark }) {
      const position = read[0]?.position;
      return { watermark: { value: position?.place ?? watermark?.value ?? NOT_STARTED }, acknowledge: position };
    },

    acknowledge(position, { resources }) {
      resources.published = position as Position;
      resources.log.confirm?.(resources.published.place);
    },

    teardown: ({ resources }) => resources.pool.leave(),
  };
}
