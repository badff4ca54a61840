import { MongoClient } from 'mongodb';
import { afterAll, beforeAll } from 'vitest';
import { HOST, Server, findProgram, freePort, lacks, portIsOpen, until } from './server.ts';

const mongod = findProgram('mongod');

/** A server of your own, such as DocumentDB, in which the tests make databases. */
const OWN = process.env.JDF_TEST_MONGODB_URL;

export const lacksMongo = () => !OWN && lacks(mongod, 'MongoDB', 'micromamba create -p DIR -c conda-forge mongodb=8.0');

/** A replica set of one member, or a server that stands alone. */
export async function startMongo({ isReplicaSet = true } = {}) {
  const [server, port] = [new Server('mongodb'), await freePort()];
  const address = OWN ?? `mongodb://${HOST}:${port}/?directConnection=true`;
  const args = `--dbpath . --bind_ip ${HOST} --port ${port} --nounixsocket --wiredTigerCacheSizeGB 0.5 --setParameter enableTestCommands=1
    --setParameter diagnosticDataCollectionEnabled=false ${isReplicaSet ? '--replSet rs0 --oplogSize 64' : ''}`;
  if (!OWN) await server.start(mongod, args.trim().split(/\s+/), { ready: () => portIsOpen(port) });
  const client = await new MongoClient(address, { useBigInt64: true }).connect();
  const admin = client.db('admin');
  if (isReplicaSet && !OWN) {
    await admin.command({ replSetInitiate: { _id: 'rs0', members: [{ _id: 0, host: `${HOST}:${port}` }] } });
    await until(async () => (await admin.command({ hello: 1 })).isWritablePrimary);
  }
  let databases = 0;
  return {
    open(name = `jdf_${process.pid}_${++databases}`) {
      return { db: client.db(name), url: address.replace(/\/[^/?]*(?=\?|$)/, `/${name}`) };
    },
    /** Drops jdf's connection at these commands, as often as the fail point's `mode` says. */
    dropAt: (failCommands, mode) =>
      admin.command({
        configureFailPoint: 'failCommand',
        mode,
        data: { failCommands, closeConnection: true, appName: 'jdf' },
      }),
    stop: () => client.close().then(() => server.stop('SIGKILL')),
  };
}

export function useMongo(settings) {
  const fixture = {};
  beforeAll(async () => void Object.assign(fixture, await startMongo(settings)));
  afterAll(() => fixture.stop?.());
  return fixture;
}
