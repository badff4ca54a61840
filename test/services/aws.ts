// Emulators of AWS, each on loopback and with dummy keys.
import { once } from 'node:events';
import { afterAll, beforeAll } from 'vitest';
import { HOST, Server, findProgram, freePort, lacks, portIsOpen } from './server.ts';

process.env.AWS_EC2_METADATA_DISABLED = 'true';
process.env.AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED = 'true';

const moto = findProgram('moto_server');

export const lacksMoto = () => lacks(moto, 'moto', 'micromamba create -p DIR -c conda-forge moto');

const credentials = { accessKeyId: 'jdf-dummy-id', secretAccessKey: 'jdf-dummy-s3cret' };

/** What jdf, the SDK and a child process each need to reach it. */
export function reaching(endpoint) {
  const { accessKeyId: id, secretAccessKey: key } = credentials;
  return {
    endpoint,
    connection: { endpoint, region: 'us-east-1', access_key_id: id, secret_access_key: key },
    settings: { endpoint, region: 'us-east-1', credentials },
    env: {
      AWS_ENDPOINT_URL: endpoint,
      AWS_REGION: 'us-east-1',
      AWS_ACCESS_KEY_ID: id,
      AWS_SECRET_ACCESS_KEY: key,
      AWS_EC2_METADATA_DISABLED: 'true',
    },
  };
}

export function useMoto() {
  const [fixture, server] = [{}, new Server('moto')];
  beforeAll(async () => {
    const port = await freePort();
    const env = { MOTO_EC2_LOAD_DEFAULT_AMIS: 'false' };
    await server.start(moto, ['-H', HOST, '-p', String(port)], { env, ready: () => portIsOpen(port) });
    Object.assign(fixture, reaching(`http://${HOST}:${port}`));
  });
  afterAll(() => server.stop('SIGKILL'));
  return fixture;
}

/** `name` is dynalite or kinesalite. */
export function useEmulator(name) {
  const fixture = {};
  let server;
  beforeAll(async () => {
    const instantly = { createTableMs: 0, deleteTableMs: 0, createStreamMs: 0, updateStreamMs: 0, deleteStreamMs: 0 };
    server = (await import(name)).default({ ...instantly, shardLimit: 500 });
    await once(server.listen(0, HOST), 'listening');
    Object.assign(fixture, reaching(`http://${HOST}:${server.address().port}`));
  });
  afterAll(() => (server.closeAllConnections(), server.close()));
  return fixture;
}
