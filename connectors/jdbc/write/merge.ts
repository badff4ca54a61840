import { ConfigError, DataError, Invalid, Timestamp, typeOfParam } from '../../../sdk/index.js';
import { ROW_NUMBER } from '../dialect.js';
import type { JoinedUpdate, TableColumn } from '../dialect.js';
import { tableLabel } from '../names.js';
import { boundTo, columnList, quoteTable, sql } from '../sql.js';
import type { Bound, Sql } from '../sql.js';
import { repeatedKeys } from './choose-mode.js';
import { valueWriter } from './value-writer.js';
import type { Write } from './modes.js';
import { deleteKeys, takeRemovals } from './removals.js';
import type { Removals } from './removals.js';
import type { Target } from './target.js';

/**
 * `upsert` and `scd2`, from a staging table `s` into the target `t`. They use UPDATE and INSERT, not the database's own
 * upsert, which needs a unique index on the key and in MySQL fires on any other.
 */
export class Merge {
  readonly #write: Write;
  readonly #target: Target;
  readonly #table: string;
  readonly #key: TableColumn[];
  #staging: string;

  constructor(write: Write, staging: string) {
    this.#write = write;
    this.#target = write.context.target;
    this.#table = quoteTable(write.dialect, write.table);
    this.#key = this.#columns(this.#target.key);
    this.#staging = staging;
  }

  /** Returns the indexes of the rows that were refused. */
  async run(): Promise<number[]> {
    const { session, context } = this.#write;
    const onlyNewKeys = context.keepExisting && this.#target.orderBy.length === 0;
    await session.indexStaging(this.#staging, this.#key);
    const refused = onlyNewKeys ? await this.#refuseExistingKeys() : [];
    const removals = this.#target.changes ? await takeRemovals(this.#write, this.#staging, this.#key) : undefined;
    if (await this.#repeatsKeys()) {
      if (this.#target.chosenKey) return this.#insertAll().then(() => refused);
      await this.#keepWinners();
    }
    if (removals) await this.#upsertAndRemove(removals);
    else await (this.#target.mode === 'scd2' ? this.#addVersions() : this.#upsert());
    return refused;
  }

  async #upsertAndRemove({ keys, truncates }: Removals): Promise<void> {
    const { session, dialect } = this.#write;
    const [deletedAt] = this.#target.stamps;
    if (!deletedAt) {
      // Deletes go first, because a new row may take over a unique value of a deleted one.
      await session.query(
        truncates ? [`delete from ${this.#table}`] : deleteKeys(dialect, this.#table, keys, this.#key),
      );
      await session.query(deleteKeys(dialect, this.#staging, keys, this.#key));
      return this.#upsert();
    }
    const [marker, now] = [dialect.quote(deletedAt.name), momentOf(this.#write, deletedAt, Timestamp.now())];
    if (truncates) await session.query(sql`update ${this.#table} set ${marker} = ${now} where ${marker} is null`);
    // A marked row keeps its last values, also those that came in this commit.
    await this.#upsert();
    await this.#update([[marker, [now]]], [`t.${marker} is null`], keys);
  }

  async #refuseExistingKeys(): Promise<number[]> {
    const { session, dialect } = this.#write;
    const exists = (alias: string): string =>
      `exists (select 1 from ${this.#table} t where ${this.#sameKey('t', alias)})`;
    const numbered = `select ${columnList(dialect, this.#key)}, row_number() over (order by ${ROW_NUMBER}) as jdf_rank from ${this.#staging}`;
    const { rows } = await session.query([
      `select jdf_rank from (${numbered}) s where ${exists('s')} order by jdf_rank`,
    ]);
    await session.query([`delete from ${this.#staging} where ${exists(this.#staging)}`]);
    return rows.map(([rank]) => Number(rank) - 1);
  }

  async #repeatsKeys(): Promise<boolean> {
    return (await this.#count([repeatedKeys(this.#write.dialect, this.#staging, this.#key)])) > 0;
  }

  /** For rows that their key doesn't tell apart. Adding them is safe only where it repeats nothing. */
  async #insertAll(): Promise<void> {
    const stored = await this.#count([`${this.#staging} s join ${this.#table} t on ${this.#sameKey('t', 's')}`]);
    if (stored === 0 && !this.#target.key.some((name) => this.#write.table.key.includes(name)))
      return this.#insertAbsent('', []);
    throw new DataError(
      `the source's key (${this.#target.key.join(', ')}) does not tell the rows apart, so they would overwrite each other in table ${tableLabel(this.#target.table)}`,
      {
        hint: 'give the sink a primary_key that does, or mode: replace if each run reads everything; the table must have no other key',
      },
    );
  }

  /** Leaves one row for each key. The database compares the keys, because its collation may make two of them one. */
  async #keepWinners(): Promise<void> {
    const { session, dialect, table } = this.#write;
    const { columns, orderBy } = this.#target;
    const key = columnList(dialect, this.#key);
    const order = orderBy.flatMap((name) => [
      `case when s.${dialect.quote(name)} is null then 1 else 0 end`,
      `${this.#sortable('s', name)} desc`,
    ]);
    const rank = `row_number() over (partition by ${key} order by ${[...order, `${ROW_NUMBER} desc`].join(', ')})`;
    const list = columnList(dialect, columns);
    // A second table, because MySQL can't name a temporary one twice in a statement.
    const winners = await session.createStaging(table, columns, this.#target.key);
    await session.query([
      `insert into ${winners} (${list}) select ${list} from (select s.*, ${rank} as jdf_rank from ${this.#staging} s) r where jdf_rank = 1`,
    ]);
    await session.indexStaging(winners, this.#key);
    this.#staging = winners;
  }

  async #upsert(): Promise<void> {
    const { session, dialect, context } = this.#write;
    const [deletedAt] = this.#target.stamps;
    const marker = deletedAt && dialect.quote(deletedAt.name);
    const set = this.#assignments(this.#target.columns.filter((column) => !this.#key.includes(column)));
    await this.#update(marker ? [...set, [marker, ['null']]] : set, [this.#notOlder()]);
    await this.#insertAbsent('', []);
    if (!context.options.detect_deletes) return;
    await session.query(
      deletedAt
        ? sql`update ${this.#table} set ${marker!} = ${momentOf(this.#write, deletedAt, Timestamp.now())} where ${marker!} is null and ${this.#vanished()}`
        : [`delete from ${this.#table} where ${this.#vanished()}`],
    );
  }

  async #addVersions(): Promise<void> {
    const { session, dialect, context } = this.#write;
    const { columns, stamps, track } = this.#target;
    const [validFrom, validTo] = stamps as [TableColumn, TableColumn];
    const [from, to] = [dialect.quote(validFrom.name), dialect.quote(validTo.name)];
    const now = Timestamp.now();
    const [start, end] = [momentOf(this.#write, validFrom, now), momentOf(this.#write, validTo, now)];
    const differences = this.#columns(track).map((column) =>
      dialect.differs(`t.${dialect.quote(column.name)}`, `s.${dialect.quote(column.name)}`, column),
    );
    const current = `t.${to} is null and ${this.#notOlder()}`;
    const changed = `${current} and (${differences.join(' or ') || '1 = 0'})`;

    await this.#update([[to, [end]]], [changed]);
    if (context.options.detect_deletes) {
      await session.query(sql`update ${this.#table} set ${to} = ${end} where ${to} is null and ${this.#vanished()}`);
    }
    const [sortableFrom, sortableTo] = stamps.map(({ name }) => this.#sortable(this.#table, name));
    const backwards = await this.#count(sql`${this.#table} where ${to} = ${end} and ${sortableFrom!} > ${sortableTo!}`);
    if (backwards > 0) {
      throw new DataError(
        `${backwards} rows of table ${tableLabel(this.#target.table)} have a version that starts after ${end.text}`,
        {
          hint: 'history is added in order: run with a later as_of',
        },
      );
    }
    // A second run with one as_of corrects its versions, and leaves none that never held.
    await session.query(sql`delete from ${this.#table} where ${to} = ${end} and ${from} = ${start}`);
    const untracked = columns.filter((column) => !this.#key.includes(column) && !track.includes(column.name));
    await this.#update(this.#assignments(untracked), [current]);
    await this.#insertAbsent(` and t.${to} is null`, [[validFrom, start]]);
  }

  async #update(set: JoinedUpdate['set'], where: Sql, staging = this.#staging): Promise<void> {
    if (set.length === 0) return;
    const { session, dialect } = this.#write;
    const on = this.#sameKey('t', 's');
    await session.query(dialect.updateFrom({ table: this.#table, staging, set, on, where }));
  }

  async #insertAbsent(alsoOn: string, stamps: [TableColumn, Bound][]): Promise<void> {
    const { session, dialect } = this.#write;
    const { columns } = this.#target;
    const select = sql`select ${columnList(dialect, columns, 's.')}${stamps.flatMap(([, value]) => [', ', value])}
      from ${this.#staging} s left join ${this.#table} t on ${this.#sameKey('t', 's')}${alsoOn}
      where t.${dialect.quote(this.#key[0]!.name)} is null`;
    await session.query(dialect.insertFrom(this.#table, [...columns, ...stamps.map(([column]) => column)], select));
  }

  async #count(from: Sql): Promise<number> {
    return Number((await this.#write.session.query(sql`select count(*) from ${from}`)).rows[0]![0]);
  }

  #columns(names: readonly string[]): TableColumn[] {
    return names.map((name) => this.#target.columns.find((column) => column.name === name)!);
  }

  #assignments(columns: readonly TableColumn[]): JoinedUpdate['set'] {
    const { quote } = this.#write.dialect;
    // An identity column can be inserted into, but never updated.
    return columns.filter(({ identity }) => !identity).map(({ name }) => [quote(name), [`s.${quote(name)}`]]);
  }

  #sameKey(left: string, right: string): string {
    const names = this.#key.map(({ name }) => this.#write.dialect.quote(name));
    return names.map((name) => `${left}.${name} = ${right}.${name}`).join(' and ');
  }

  #vanished(): string {
    return `not exists (select 1 from ${this.#staging} jdf_s where ${this.#sameKey(this.#table, 'jdf_s')})`;
  }

  #sortable(alias: string, name: string): string {
    const { dialect, context } = this.#write;
    const index = this.#target.columns.findIndex((column) => column.name === name);
    const expression = `${alias}.${dialect.quote(name)}`;
    return dialect.sortable?.(expression, context.schema.columns[index]?.type ?? 'timestamp') ?? expression;
  }

  /** The staged row may overwrite the stored one. NULL is lowest. On a tie it may, unless it is being replayed. */
  #notOlder(): string {
    const { dialect, context } = this.#write;
    return this.#target.orderBy.reduceRight(
      (onTie, name) => {
        const [staged, stored] = [`s.${dialect.quote(name)}`, `t.${dialect.quote(name)}`];
        const [left, right] = [this.#sortable('s', name), this.#sortable('t', name)];
        const higher = `${left} > ${right} or (${stored} is null and ${staged} is not null)`;
        return `(${higher} or ((${left} = ${right} or (${stored} is null and ${staged} is null)) and ${onTie}))`;
      },
      context.keepExisting ? '1 = 0' : '1 = 1',
    );
  }
}

/** `as_of`, or `now` to the precision of the column, as a value of that column. */
export function momentOf({ dialect, context }: Omit<Write, 'commit'>, column: TableColumn, now: Timestamp): Bound {
  const { as_of: given } = context.options;
  const zone = context.timezone ?? 'UTC';
  const text = given ?? (column.type === 'date' ? now.toLocal(zone).slice(0, 10) : undefined);
  const step = 10 ** (9 - Math.min(column.wholeFraction ?? column.fraction ?? 6, 6));
  const moment =
    text === undefined
      ? Timestamp.fromEpoch(now.seconds, now.nanos - (now.nanos % step))
      : Timestamp.from(typeOfParam(text) === 'date' ? `${text}T00:00:00` : text, zone);
  const { fit, text: write } = valueWriter(
    { name: column.name, type: 'timestamp', nullable: false },
    column,
    dialect,
    zone,
  );
  const fitted = fit(moment);
  const written = fitted instanceof Invalid ? fitted : write(fitted);
  if (written instanceof Invalid) throw new ConfigError(`column "${column.name}" cannot hold as_of: ${written.reason}`);
  return boundTo(column, written);
}
