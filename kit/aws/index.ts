export { awsAddress, awsConnection, awsFailure, awsPackage, awsSettings, failing, planAws } from './client.js';
export type { AwsConnection, AwsSettings } from './client.js';
export { sendAll } from './send-all.js';
export { ExpiredRecords, followShards } from './shards.js';
export type { ShardedLog, ShardPosition } from './shards.js';
