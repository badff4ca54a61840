import { existsSync, mkdirSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { parseJson } from '../../sdk/index.ts';
import { HOST, SERVERS_FOLDER, Server, freePort, lacks } from './server.ts';

const HOME = join(SERVERS_FOLDER, 'trino-server');

export const lacksTrino = () =>
  lacks(existsSync(HOME), 'Trino', 'micromamba create -p DIR -c conda-forge trino-server');

/** A server with the catalogs `tpch`, `memory`, `hive` and `iceberg`. `run` gives a statement's rows, and `ask` its columns too. */
export async function startTrino({ isQuick = true } = {}) {
  const [server, port] = [new Server('trino'), await freePort()];
  const program = join(HOME, 'opt/trino-server');
  const lake = `hive.metastore.catalog.dir=file://${server.path('lake')}`;
  const catalogs = {
    tpch: [],
    memory: [],
    hive: ['hive.metastore=file', lake, 'hive.timestamp-precision=NANOSECONDS', 'hive.security=allow-all'],
    iceberg: ['iceberg.catalog.type=TESTING_FILE_METASTORE', lake],
  };
  for (const folder of ['etc/catalog', 'plugin', 'lake']) mkdirSync(server.path(folder), { recursive: true });
  for (const [name, lines] of Object.entries(catalogs)) {
    symlinkSync(join(program, 'plugin', name), server.path(`plugin/${name}`));
    writeFileSync(server.path(`etc/catalog/${name}.properties`), [`connector.name=${name}`, ...lines].join('\n'));
  }
  const address = `http://${HOST}:${port}`;
  const settings = `node.environment=test node.bind-ip=${HOST} node.internal-address=${HOST} http-server.http.port=${port}
    discovery.uri=${address} plugin.dir=${server.path('plugin')} node-scheduler.include-coordinator=true task.concurrency=2`;
  writeFileSync(server.path('etc/config.properties'), settings.replaceAll(/\s+/g, '\n'));

  async function ask(body, more = {}) {
    const headers = {
      'x-trino-user': 'test',
      'x-trino-client-capabilities': 'PARAMETRIC_DATETIME',
      'x-trino-time-zone': 'UTC',
      ...more,
    };
    const rows = [];
    for (let next = `${address}/v1/statement`, request = { method: 'POST', body }; ; request = {}) {
      const page = parseJson(await (await fetch(next, { ...request, headers })).text());
      if (page.error) throw new Error(page.error.message);
      rows.push(...(page.data ?? []));
      if (!(next = page.nextUri)) return { rows, columns: page.columns };
    }
  }
  const run = async (text) => (await ask(text)).rows;
  const java = [
    '-Xmx1500m',
    ...(isQuick ? ['-XX:TieredStopAtLevel=1'] : []),
    '-Duser.timezone=UTC',
    '-Dconfig=etc/config.properties',
  ];
  await server.start(join(HOME, 'bin/java'), [...java, '-cp', `${program}/lib/*`, 'io.trino.server.TrinoServer'], {
    ready: () => run('select count(*) from tpch.tiny.nation'),
    timeoutMs: 240_000,
  });
  return {
    address,
    ask,
    run,
    path: (name) => server.path(name),
    url: (place) => `trino://jdf@${HOST}:${port}/${place}`,
    stop: () => server.stop('SIGKILL'),
  };
}
