import { defineSink, typeOfParam } from '../../sdk/index.js';
import type { Dataset, PlanContext, Sink, SinkTraits } from '../../sdk/index.js';
import { checkOption } from '../check-option.js';
import { checkParams } from './bind-params.js';
import { datasetOf, planConnection } from './connection.js';
import type { ConnectionSpec, Settings } from './connection.js';
import type { Dialect } from './dialect.js';
import { loadDialect } from './dialects.js';
import type { SqlConnector } from './dialects.js';
import { styleName, tableLabel } from './names.js';
import { nestedEncoder } from './nested/encoder.js';
import { flattened, inspectNested } from './nested/inspect.js';
import { nestedParts } from './nested/lineage.js';
import { commonMembers, Pool } from './pool.js';
import { throwWithGrants } from './rights.js';
import { readBack } from './verify/read-back.js';
import { locateTarget } from './write/commit-log.js';
import { EarlyLoad, mayLoadEarly } from './write/early-load.js';
import { createEncoder } from './write/encoder.js';
import { lookingNeeds, requireRights, writeNeeds } from './write/needs.js';
import { isDefaultMode, keyOf, modeOf, orderOf, rejectsLate, sinkOptions, stampsOf, tableOf } from './write/options.js';
import type { Mode, SinkOptions, Stage } from './write/options.js';
import { publish } from './write/publish.js';
import type { Resources } from './write/publish.js';
import { inspectTarget, withSourceTypes } from './write/target.js';
import type { Target } from './write/target.js';
import { checkUserSql, refusePartialLoad } from './write/user-sql.js';

type Context = PlanContext<SinkOptions> & Pick<Stage, 'schema' | 'upstream'>;

const MODES_OF_OPTION: [keyof SinkOptions, Mode[]][] = [
  ['order_by', ['upsert', 'scd2']],
  ['detect_deletes', ['upsert', 'scd2']],
  ['allow_empty', ['upsert', 'scd2']],
  ['as_of', ['upsert', 'scd2']],
  ['deleted_at', ['upsert']],
  ['where', ['delete_insert']],
  ['valid_from', ['scd2']],
  ['valid_to', ['scd2']],
  ['track', ['scd2']],
];

function checkMode(context: Context, mode: Mode): void {
  const { options, schema } = context;
  const known = schema !== undefined || options.mode !== undefined || options.primary_key !== undefined;
  for (const [option, modes] of MODES_OF_OPTION) {
    const isMirror = options.mode === 'mirror';
    if (!known || !options[option] || (modes.includes(mode) && !isMirror)) continue;
    context.problem(
      [option],
      `"${option}" has no meaning in mode ${isMirror ? 'mirror' : mode}`,
      `it is for mode ${modes.join(' or ')}`,
    );
  }
  if ((mode === 'upsert' || mode === 'scd2') && schema && keyOf(context).length === 0) {
    context.problem(['mode'], `mode ${mode} needs a key, and the input has none`, 'add primary_key: [COLUMN, …]');
  }
  if (mode === 'delete_insert' && options.where === undefined) {
    const example = 'add where: "day >= :since and day < :until"';
    context.problem(['mode'], 'mode delete_insert needs the window or partition that it replaces', example);
  }
  if (options.deleted_at !== undefined && !options.detect_deletes && schema && !schema.traits.changes) {
    context.problem(
      ['deleted_at'],
      '"deleted_at" is only set by delete detection or a change stream',
      'add detect_deletes: true',
    );
  }
  if (options.as_of !== undefined && ['number', 'string'].includes(typeOfParam(options.as_of))) {
    context.problem(
      ['as_of'],
      `"${options.as_of}" is not a date or a time`,
      'write 2024-06-01 or 2024-06-01T08:00:00Z',
    );
  }
}

function checkChanges(context: Context): void {
  const { options, schema } = context;
  if (!schema?.traits.changes) return;
  const key = schema.traits.key!;
  if (keyOf(context).length !== key.length || key.some((name) => !keyOf(context).includes(name))) {
    const message = `the deletes of this change stream carry only its own key (${key.join(', ')})`;
    context.problem(['primary_key'], message, 'leave primary_key out');
  }
  if (options.order_by !== undefined)
    context.problem(['order_by'], 'a change stream is applied in its own order', 'leave order_by out');
}

function checkNested(context: Context, mode: Mode): void {
  const { options, schema, upstream } = context;
  if (options.nested !== 'tables') return;
  const refuse = (message: string, hint: string): void => context.problem(['nested'], message, hint);
  if (schema?.traits.changes)
    refuse('child tables cannot follow a change stream', 'keep the documents with nested: json');
  else if (!['upsert', 'replace', 'mirror', undefined].includes(options.mode))
    refuse(`child tables cannot be written in mode ${mode}`, 'use mode upsert, replace or mirror');
  else if (schema && keyOf(context).length === 0)
    refuse("child tables need their parent's key, and the input has none", 'add primary_key: [COLUMN, …]');
  else if ((upstream?.tables.length ?? 0) > 1 && !options.table.includes('{table}'))
    refuse('several source tables cannot share child tables', 'put {table} in the name');
}

function checkSupport({ options, problem }: Context, { title, writing }: Dialect): void {
  if (writing.refusal) problem(['table'], ...writing.refusal);
  if (!writing.singleStatements) return;
  const needs = { mode: options.mode === 'scd2', deleted_at: options.deleted_at, nested: options.nested === 'tables' };
  for (const [option] of Object.entries(needs).filter(([, isSet]) => isSet))
    problem([option], `this needs a transaction of several statements, which ${title} lacks`, 'use a plain upsert');
}

function checkColumns(context: Context): void {
  const { options, schema } = context;
  options.primary_key?.forEach((name, index) => context.column(name, ['primary_key', index], 'primary key'));
  options.track?.forEach((name, index) => context.column(name, ['track', index], 'tracked column'));
  orderOf(options).forEach((name, index) =>
    context.column(name, Array.isArray(options.order_by) ? ['order_by', index] : ['order_by'], 'order_by'),
  );
  for (const name of stampsOf(options)) {
    if (!schema?.column(name)) continue;
    const hint = 'drop or rename it before the sink, or name another column in valid_from, valid_to or deleted_at';
    context.problem(['mode'], `the sink fills column "${name}" itself, but the input has one too`, hint);
  }
}

/** Only where the database folds names can two source tables be sure of two tables whose names differ in case alone. */
function destinationOf(dataset: Dataset, { options }: Context, settings: Settings | undefined): string {
  const { schema = dataset.defaultSchema ?? '', name = '' } = dataset;
  const keepsCase = settings?.dialect.foldName && options.table.includes('{table}');
  return tableLabel({ schema: schema.toLowerCase(), name: keepsCase ? name : name.toLowerCase() });
}

function planSink(context: Context, settings: Settings | undefined): SinkTraits {
  const { options } = context;
  const mode = modeOf(context);
  checkMode(context, mode);
  checkColumns(context);
  checkNested(context, mode);
  if (mode === 'upsert') checkChanges(context);
  const dialect = settings?.dialect;
  if (dialect) checkSupport(context, dialect);
  checkUserSql(context, dialect);
  if (options.where !== undefined) checkParams(options.where, dialect, ['where'], context);
  const name = checkOption(context, ['table'], () => tableOf(context));
  const table = name ? tableLabel(name) : options.table;
  if (name?.schema !== undefined && dialect?.lacksSchemas) {
    context.problem(['table'], `${dialect.title} has no schemas`, `write ${name.schema}_${name.name}`);
  }
  const mirrors = options.mode === 'mirror';
  const removes = mode === 'replace' || mode === 'delete_insert' || options.detect_deletes === true;
  const replaces = mirrors ? context.upstream?.extent !== 'new' : removes;
  if (
    (replaces || mirrors) &&
    context.table !== undefined &&
    !options.table.includes('{table}') &&
    !options.allow_partial
  ) {
    context.problem(['table'], `every source table would replace the rows of ${table}`, 'put {table} in the name');
  }
  const dataset =
    name && datasetOf({ ...name, name: styleName(name.name, options.identifiers ?? 'preserve') }, settings);
  const window = options.where ? ` where ${options.where.trim()}` : '';
  return {
    label: `table ${table}${window}${settings ? ` in ${settings.label}` : ''}`,
    dataset,
    destination: dataset && destinationOf(dataset, context, settings) + window,
    idempotent: mode !== 'append' || mirrors,
    replaces,
    mirrors,
    takesTablesAtOnce: !!dialect?.writing.hasManyWriters && options.table.includes('{table}'),
    replacesByChoice: options.mode !== undefined,
    canReplace: true,
    upserts: mode === 'upsert' || mode === 'scd2',
    upsertsByDefault: mode === 'upsert' && isDefaultMode(context),
    appendsByDefault: mode === 'append' && isDefaultMode(context),
    key: keyOf(context),
    guardsRemovals: !dialect?.writing.singleStatements,
    rejectsLate: rejectsLate(context),
    keepsNewest: mode === 'upsert' && options.order_by !== undefined,
    allowsEmpty: options.allow_empty || mirrors,
    takesChanges: mirrors || (options.mode ?? 'upsert') === 'upsert',
    takesNative: options.nested === 'tables' ? undefined : dialect && [dialect.name, 'json'],
    allowsPartial: options.allow_partial && !options.detect_deletes && !mirrors,
  };
}

export const sqlSink = (connector: SqlConnector): Sink =>
  defineSink<typeof sinkOptions, ConnectionSpec, Resources, Target>({
    ...commonMembers(connector),
    summary: `Writes a table of ${connector.title}, in one transaction and exactly once.`,
    options: sinkOptions,
    plan: async (context) => planSink(context, await planConnection(connector, context)),
    async fromCatalog(context) {
      const settings = await planConnection(connector, context);
      if (context.options.nested !== 'tables')
        return (await import('./catalog/offline.js')).sinkFromCatalog(context, settings);
      const dataset = datasetOf(tableOf(context), settings);
      return { parts: await nestedParts(dataset, context.schema, keyOf(context), context.catalog) };
    },
    setup: async (context) => ({ pool: await Pool.join(connector, context, { writes: true }), published: [] }),
    inspect: (context) =>
      context.resources.pool
        .use(context.signal, async (session) => {
          refusePartialLoad(context);
          const target =
            context.options.nested === 'tables'
              ? await inspectNested(session, context)
              : await withSourceTypes(session, await inspectTarget(session, context), context);
          await requireRights(session, { ...context, target });
          return target;
        })
        .catch((error: unknown) => throwWithGrants(error, context, (session) => lookingNeeds(session, context))),
    locate: (context) =>
      context.resources.pool
        .use(context.signal, (session) => locateTarget(session, context))
        .catch((error: unknown) => throwWithGrants(error, context, (session) => writeNeeds(session, context))),
    encoder: async (context) =>
      (context.target.nested ? nestedEncoder : createEncoder)(
        context,
        await loadDialect(connector, context.target.dialect),
      ),
    preload(pieces, context) {
      if (mayLoadEarly(context)) context.resources.early = new EarlyLoad(pieces, context);
    },
    publish: async (commit, context) =>
      context.resources.pool.dialect.writing.singleStatements
        ? (await import('./write/single-statement.js')).publishByStatement(commit, context)
        : publish(commit, flattened(context)),
    readBack,
    async teardown({ resources: { early, pool }, releaseLater }) {
      await early?.drop();
      await releaseLater(() => pool.leave());
    },
  });
