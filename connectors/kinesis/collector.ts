import { defineCollector } from '../../sdk/index.js';
import { awsConnection } from '../../kit/index.js';
import { connect, describeStream, streamNames, testConnection } from './client.js';

export const kinesisCollector = defineCollector({
  name: 'kinesis',
  summary: 'Data streams, with their retention and their number of shards.',
  connection: awsConnection,
  test: testConnection,

  async *collect(context) {
    const client = connect(context);
    try {
      for (const name of await streamNames(client, context.signal)) {
        if (!context.wanted({ schema: 'default', name })) continue;
        const { RetentionPeriodHours: hours, OpenShardCount: shards } = await describeStream(
          client,
          name,
          context.signal,
        );
        yield {
          table: {
            schema: 'default',
            name,
            kind: 'stream',
            fields: [],
            properties: { retention_hours: hours },
            statistics: { shards },
          },
        };
      }
    } finally {
      client.destroy();
    }
  },
});
