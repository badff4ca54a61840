// What may happen between two runs. An event that doesn't apply to the job, or not yet, returns false.
const isPostgres = ({ server }) => server.connector === 'postgres_cdc';
const readsWhole = ({ kind }) => ['replace', 'snapshot', 'capture', 'mirror'].includes(kind);

/** Commits the transaction that an earlier day left open, and only then adds its row to the model. */
export async function commitLate(world) {
  if (!world.late) return;
  const { run, row } = world.late;
  world.late = undefined;
  await run('commit');
  world.rows.set(row.id, row);
}

/** Drops each table and makes it anew from its copy, as restoring a dump does. */
async function restoreTables({ run }, tables, suffix) {
  for (const [name, definition] of tables) {
    await run(`drop table if exists ${name}`);
    await run(`create table ${name} ${definition(`${name}${suffix}`)}`);
    await run(`insert into ${name} select * from ${name}${suffix}`);
  }
}

const likeOf = (world) => (table) => (isPostgres(world) ? `(like ${table} including all)` : `like ${table}`);

async function backUpTables(world, database, names) {
  const suffix = `_${world.story.length}`;
  for (const name of names) {
    await database.run(`create table ${name}${suffix} ${likeOf(world)(name)}`);
    await database.run(`insert into ${name}${suffix} select * from ${name}`);
  }
  return () =>
    restoreTables(
      database,
      names.map((name) => [name, likeOf(world)]),
      suffix,
    );
}

export const EVENTS = {
  /** A row takes its id and cursor now, and is committed after rows with higher ones: for a cursor, after the next run. */
  async 'a late commit'(world, random) {
    if (!world.source) return false;
    const run = (world.second ??= await world.server.connect(world.source.url));
    const row = world.newRow(random);
    await run('begin');
    await run(world.insertSql(row));
    world.late = { run, row };
    await world.apply('insert', random);
    // A snapshot of the log waits for open transactions.
    if (world.kind === 'capture') await commitLate(world);
  },

  async 'a new column'(world, { chance }) {
    if (!world.source) return false;
    await commitLate(world);
    const name = `extra_${world.columns.length}`;
    const fill = readsWhole(world) && chance(0.5) ? 7 : null;
    await world.source.run(`alter table items add ${name} int default ${fill}`);
    world.columns.push(name);
    for (const [id, row] of world.rows) world.rows.set(id, { ...row, [name]: fill });
    world.restoreSource = undefined;
  },

  async 'a column rewritten in place'(world) {
    if (!readsWhole(world)) return false;
    await commitLate(world);
    const statements = isPostgres(world)
      ? ["alter table items alter note type varchar(20) using 'all'"]
      : ['alter table items drop note', "alter table items add note varchar(20) default 'all' after rev"];
    // Days pass here within the second by which MariaDB dates a table.
    if (!isPostgres(world) && world.kind === 'mirror') statements.push('alter table items force');
    for (const statement of statements) await world.source.run(statement);
    for (const [id, row] of world.rows) world.rows.set(id, { ...row, note: 'all' });
  },

  async 'a truncate'(world, random) {
    if (!readsWhole(world)) return false;
    await commitLate(world);
    await world.source.run('truncate table items');
    world.rows.clear();
    await world.apply('insert', random);
  },

  async 'a restored source'(world) {
    if (!world.source) return false;
    await commitLate(world);
    if (world.restoreSource) return world.restoreSource();
    const [restore, rows, counters] = [
      await backUpTables(world, world.source, ['items']),
      new Map(world.rows),
      { ...world.counters },
    ];
    world.restoreSource = async () => {
      await restore();
      Object.assign(world, { rows, counters, restoreSource: undefined });
    };
  },

  'an empty file': (world) => !!world.file && !!(world.damage = 'empty'),
  'a garbled file': (world) => !!world.file && !!(world.damage = 'garbled'),
  'a dropped target': (world) => world.into.run('drop table if exists items'),
  'an emptied target': async (world) => (await world.held()).length > 0 && world.into.run('delete from items'),
  'another URL': (world) => world.useTarget(1 - world.target),

  async 'a restored target'(world) {
    const { into } = world;
    if (into.restore) return into.restore().then(() => (into.restore = undefined));
    if ((await world.held()).length === 0) return false;
    into.restore = await backUpTables(world, into, ['items', 'jdf_commits']);
  },

  'a lost state': (world) => world.copyFolder(undefined, '.jdf'),

  'a restored state'(world) {
    world.hasStateCopy = !world.hasStateCopy;
    return world.hasStateCopy ? world.copyFolder('.jdf', 'state-copy') : world.copyFolder('state-copy', '.jdf');
  },

  'a kill'(world, { pick }) {
    const step = pick(['started', 'drained', 'prepared', 'decided', 'sink-published', 'sink-recorded', 'published']);
    world.killAt = world.kind === 'capture' ? `${step}:${pick([1, 2])}` : step;
  },
};

async function alter(world, forPostgres, forMariaDb = forPostgres) {
  await commitLate(world);
  await world.source.run(`alter table items ${isPostgres(world) ? forPostgres : forMariaDb}`);
  world.restoreSource = undefined;
}

/** What only a target that evolves can follow. */
export const COLUMN_EVENTS = {
  async 'a wider type'(world) {
    await alter(world, 'alter amount type decimal(16,4)', 'modify amount decimal(16,4) not null');
    const rev = ++world.counters.rev;
    await world.source.run(`update items set amount = 123456789.0625, rev = ${rev}`);
    for (const [id, row] of world.rows) world.rows.set(id, { ...row, amount: 123_456_789.0625, rev });
  },

  async 'a renamed column'(world) {
    const old = world.columns.at(-1);
    if (!old.startsWith('extra')) return false;
    const name = `${old}_renamed`;
    await alter(world, `rename column ${old} to ${name}`);
    world.columns.splice(-1, 1, name);
    for (const [id, { [old]: value, ...row }] of world.rows) world.rows.set(id, { ...row, [name]: value });
  },
  'a new column with a default': (world) => EVENTS['a new column'](world, { chance: () => true }),
};
