import type { Chunk } from '../../sdk/index.js';
import { tableLabel } from '../jdbc/names.js';
import type { CapturedTable, Position, TableState } from './change-log.js';
import { Follower } from './follow.js';
import { givesRows } from './options.js';
import { Snapshot } from './snapshot.js';
import { plannedTables, verifyTables } from './stage.js';
import type { Reading } from './stage.js';
import { outOfDate, stateOf, unloggedChange } from './tables.js';

interface Copy {
  readonly table: CapturedTable;
  /** The target's rows go. */
  readonly replaces: boolean;
}

/** Finds the tables to copy, and notes the others as they are now. */
function planCopies(context: Reading, tables: readonly CapturedTable[], position: Position): [Copy[], Position] {
  const { options, log } = context;
  const copies: Copy[] = [];
  // A table that is no longer read keeps only a mark, by which it is copied again should it come back.
  const states: Record<string, TableState> = Object.fromEntries(
    Object.keys(position.tables).map((name) => [name, outOfDate('was not read for a while')]),
  );
  for (const table of tables) {
    const name = tableLabel(table);
    const before = position.tables[name];
    const change = before && unloggedChange(before, table);
    if (!before && options.snapshot !== 'none') copies.push({ table, replaces: options.snapshot === 'replace' });
    else if (change && options.snapshot !== 'none' && !givesRows(options)) {
      log.info(`table ${table.label} ${change}, so it is copied again`);
      copies.push({ table, replaces: true });
      states[name] = before;
    } else {
      if (change) log.warn(`table ${table.label} ${change}, and its rows are not read again`);
      states[name] = stateOf(table, before?.since || position.place);
    }
  }
  return [copies, { ...position, tables: states }];
}

async function* copyTables(
  context: Reading,
  copies: readonly Copy[],
  start: Position,
): AsyncGenerator<Chunk<Position>, Position> {
  let position = start;
  context.status('waiting for a snapshot');
  const snapshot = await Snapshot.open(
    context,
    copies.map(({ table }) => table),
  );
  try {
    for (const { table, replaces } of copies) {
      context.status(`copying table ${table.label}`);
      yield* snapshot.read(table, replaces);
      const since = position.overlaps && !replaces ? position.place : snapshot.place;
      position = { ...position, tables: { ...position.tables, [tableLabel(table)]: stateOf(table, since) } };
      yield { rows: [], position };
    }
    return position;
  } finally {
    await snapshot.close();
  }
}

/** A look at the tables that leaves nothing on the server. */
async function* sample(context: Reading, tables: readonly CapturedTable[]): AsyncGenerator<Chunk<Position>> {
  const snapshot = await Snapshot.open(context, tables);
  try {
    for (const table of tables) yield* snapshot.read(table, false);
  } finally {
    await snapshot.close();
  }
}

/** After `jdf state set`, the log is read from that place, and nothing is copied. */
function setPosition(
  { watermark, positions, resources }: Reading,
  tables: readonly CapturedTable[],
): Position | undefined {
  const isSet =
    watermark && watermark.value !== NOT_STARTED && ![...positions.values()].some(({ position }) => position);
  if (!isSet) return undefined;
  const place = resources.log.parsePlace(watermark.value);
  return {
    version: 1,
    place,
    tables: Object.fromEntries(tables.map((table) => [tableLabel(table), stateOf(table, place)])),
  };
}

/** Marks the tables whose targets are to be loaded from the start. The position keeps the marks until each is copied. */
function markReloads(context: Reading, tables: readonly CapturedTable[], position: Position): Position {
  const { options, resources } = context;
  if (resources.hasMarkedReloads || options.snapshot === 'none') return position;
  const states = { ...position.tables };
  for (const table of tables.filter(({ label }) => context.reloads(label))) {
    if (givesRows(options)) delete states[tableLabel(table)];
    else states[tableLabel(table)] = outOfDate('has a target that is loaded from the start');
  }
  return { ...position, tables: states };
}

/** The watermark until the log has a place. */
export const NOT_STARTED = 'not started';

/**
 * Copies the tables that need it, and then follows the log. It is one split, so that every change comes after the copy
 * of its table. Each table keeps its own snapshot's place, and takes only the transactions from there on.
 */
export async function* readChanges(context: Reading): AsyncGenerator<Chunk<Position>> {
  const { resources, signal, split } = context;
  const tables = await plannedTables(context);
  if (context.purpose !== 'run') return yield* sample(context, tables);

  const start = {
    tables,
    position: context.position ?? setPosition(context, tables),
    inherited: split.data!.inherited,
  };
  let position = await resources.pool.use(signal, (session) => resources.log.start(session, start, signal));
  for (;;) {
    await verifyTables(context);
    const [copies, planned] = planCopies(context, tables, markReloads(context, tables, position));
    resources.hasMarkedReloads = true;
    yield { rows: [], position: planned };
    position = copies.length > 0 ? yield* copyTables(context, copies, planned) : planned;
    context.status('following the log');
    position = yield* new Follower(context, tables, { ...position, overlaps: undefined }).read();
  }
}
