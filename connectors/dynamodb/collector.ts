import { defineCollector } from '../../sdk/index.js';
import { awsConnection } from '../../kit/index.js';
import { connect, tableNames, testConnection } from './client.js';
import { schemaOf } from './scan.js';

export const dynamoCollector = defineCollector({
  name: 'dynamodb',
  summary: 'Tables, with their keys and the attributes of their first items.',
  connection: awsConnection,
  test: testConnection,

  async *collect(context) {
    const client = connect(context);
    try {
      for (const name of await tableNames(client, context.signal)) {
        if (!context.wanted({ schema: 'default', name })) continue;
        const { columns, traits } = await schemaOf(client, name, context.signal);
        const fields = columns.map(({ name: field, type, nullable }) => ({
          name: field,
          type,
          native: type,
          nullable,
        }));
        yield { table: { schema: 'default', name, kind: 'table', fields, primaryKey: traits.key } };
      }
    } finally {
      client.destroy();
    }
  },
});
