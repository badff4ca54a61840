import { defineCollector } from '../../sdk/index.js';
import { Link, mongoConnection, testConnection } from './connection.js';
import { schemaOf } from './scan.js';

export const mongoCollector = defineCollector({
  name: 'mongodb',
  summary: 'Collections and views, with the fields of their oldest and newest documents.',
  connection: mongoConnection,
  test: testConnection,

  async *collect(context) {
    const link = new Link(context);
    try {
      for (const { name, type: kind = 'collection' } of await link.collections()) {
        const id = { schema: link.db.databaseName, name };
        if (!context.wanted(id)) continue;
        const { columns } = await schemaOf(link, name);
        const fields = columns.map(({ name: field, type, nullable }) => ({
          name: field,
          type,
          native: type,
          nullable,
        }));
        yield { table: { ...id, kind, inDefaultSchema: true, fields, primaryKey: ['_id'] } };
      }
    } finally {
      await link.close();
    }
  },
});
