// What one submit leaves for the next: the hooks that are still to run, and the jobs of a graph that are done.
import type { Kysely } from 'kysely';
import type { Tables } from './tables.js';

export class Notes {
  readonly #db: Kysely<Tables>;

  constructor(db: Kysely<Tables>) {
    this.#db = db;
  }

  async get<T extends object>(job: string, name: string): Promise<T | undefined> {
    const row = await this.#db
      .selectFrom('jdf_notes')
      .select('note')
      .where('job', '=', job)
      .where('name', '=', name)
      .executeTakeFirst();
    return row && (JSON.parse(row.note) as T);
  }

  async put(job: string, name: string, value: object): Promise<void> {
    const note = JSON.stringify(value);
    await this.#db
      .insertInto('jdf_notes')
      .values({ job, name, note })
      .onConflict((conflict) => conflict.columns(['job', 'name']).doUpdateSet({ note }))
      .execute();
  }

  async remove(job: string, name: string): Promise<void> {
    await this.#db.deleteFrom('jdf_notes').where('job', '=', job).where('name', '=', name).execute();
  }
}
