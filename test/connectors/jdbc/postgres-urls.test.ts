// Each URL is given to psql and to each kind of connection that jdf opens, and the server says what it got.
import { execFile } from 'node:child_process';
import { chmodSync, copyFileSync, mkdirSync, mkdtempSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { afterAll, afterEach, beforeAll, describe, expect, test, vi } from 'vitest';
import { atServerOf } from '../../../kit/sql/hosts.ts';
import { cancelStatement, connectClient } from '../../../connectors/postgres/connect.ts';
import { openStateSession } from '../../../connectors/postgres/state-session.ts';
import { useCertificates } from '../../services/certificates.ts';
import {
  PASSWORD,
  initdb18,
  lacksPostgres18,
  postgresProgram,
  runOnPostgres,
  startPostgres,
} from '../../services/postgres.ts';
import { HOST, until } from '../../services/server.ts';
import { read } from './drive.ts';
import { projectOn, sink, source } from './suite/jobs.ts';
import { jdbcSettings } from './jdbc.ts';

const RULES = `
  hostssl all tlsonly ${HOST}/32 scram-sha-256
  hostnossl all clearonly ${HOST}/32 scram-sha-256
  hostssl all certified ${HOST}/32 cert
  host all hashed ${HOST}/32 md5
  host all plain ${HOST}/32 password
  host all trusted ${HOST}/32 trust
  host all,replication jdf ${HOST}/32 scram-sha-256`;
const QUERY = `select case when pg_is_in_recovery() then 'standby' when ssl then version else 'clear' end as got
  from pg_stat_ssl where pid = pg_backend_pid()`;
const [TLS, CLEAR, STANDBY, NO] = ['TLSv1.3', 'clear', 'standby', 'refused'];
const NAMED = `jdf@db.test:PORT?hostaddr=${HOST}`;
const CLIENT = 'sslcert=client.crt&sslkey=client.key';

// A has TLS, with a certificate for db.test. B is its standby, and has none. DOWN is a folder with no socket.
// `home` fills ~/.postgresql, `psql` is the same request in libpq's words, and `jdf` is the outcome where jdf is stricter.
const CASES = [
  ['jdf@A', TLS],
  ['jdf@B', STANDBY],
  ['jdf@A?sslmode=disable', CLEAR],
  ['jdf@A?sslmode=allow', CLEAR, { jdf: TLS }],
  ['tlsonly@A?sslmode=allow', TLS],
  ['tlsonly@A?sslmode=disable', NO],
  ['clearonly@A', CLEAR],
  ['clearonly@A?sslmode=require', NO],
  ['jdf@B?sslmode=require', NO],
  ['jdf@B?requiressl=1', NO],
  ['jdf@B?sslmode=disable&ssl=true', NO],
  ['jdf@B', NO, { env: { PGSSLMODE: 'require' } }],
  ['jdf@A?sslmode=disable', CLEAR, { env: { PGSSLMODE: 'require' } }],
  ['jdf@A?sslmode=require&sslrootcert=ca.crt', TLS],
  ['jdf@A?sslmode=require&sslrootcert=other.crt', NO],
  ['jdf@A?sslmode=require', NO, { home: { 'root.crt': 'other.crt' } }],
  ['jdf@A?sslmode=require', NO, { env: { PGSSLROOTCERT: 'other.crt' } }],
  ['jdf@A?sslmode=require', TLS, { env: { PGSSLROOTCERT: 'absent.crt' } }],
  ['jdf@A', CLEAR, { home: { 'root.crt': 'other.crt' } }],
  ['tlsonly@A', NO, { home: { 'root.crt': 'other.crt' } }],
  ['jdf@A?sslmode=verify-ca', NO],
  ['jdf@A?sslmode=verify-ca', TLS, { home: { 'root.crt': 'ca.crt' } }],
  ['jdf@A?sslmode=verify-ca&sslrootcert=index', NO],
  ['jdf@A?sslmode=verify-full&sslrootcert=ca.crt', NO],
  [`${NAMED}&sslmode=verify-full&sslrootcert=ca.crt`, TLS],
  [`${NAMED}&sslrootcert=system`, NO],
  [`${NAMED}&sslrootcert=system`, TLS, { env: { SSL_CERT_FILE: 'ca.crt' } }],
  ['jdf@A?sslrootcert=system', NO, { env: { SSL_CERT_FILE: 'ca.crt' } }],
  [`${NAMED}&sslrootcert=system&sslmode=require`, NO, { env: { SSL_CERT_FILE: 'ca.crt' } }],
  ['jdf@A?sslmode=verify-ca&sslrootcert=ca.crt&sslcrl=empty.crl', TLS],
  ['jdf@A?sslmode=verify-ca&sslrootcert=ca.crt&sslcrl=revoked.crl', NO],
  ['jdf@A?sslmode=verify-ca&sslrootcert=ca.crt&sslcrldir=hashed', NO],
  ['jdf@A?sslmode=require', NO, { home: { 'root.crt': 'ca.crt', 'root.crl': 'revoked.crl' } }],
  ['jdf@A?sslrootcert=&sslcert=&sslkey=', TLS],
  ['jdf@A?sslmode=require&sslcert=client.crt', NO],
  ['certified@A', NO],
  ['certified@A?sslcert=client.crt&sslkey=exposed.key', NO],
  [`certified@A?${CLIENT}`, TLS],
  [`certified@A?${CLIENT}&sslcertmode=disable`, NO],
  ['certified@A', TLS, { home: { 'postgresql.crt': 'client.crt', 'postgresql.key': 'client.key' } }],
  ['certified@A?sslcert=client.crt&sslkey=locked.key&sslpassword=sesame', TLS],
  ['certified@A?sslcert=client.crt&sslkey=locked.key&sslpassword=wrong', NO],
  ['jdf@A?ssl_max_protocol_version=TLSv1.2', 'TLSv1.2'],
  ['jdf@A?ssl_min_protocol_version=TLSv1.3&ssl_max_protocol_version=TLSv1.2', NO],
  ['jdf@A?sslmode=require&sslnegotiation=direct', TLS],
  ['jdf@A?sslnegotiation=direct', NO],
  ['jdf@A?channel_binding=require', TLS],
  ['jdf@A?channel_binding=require&sslmode=disable', NO],
  ['jdf@B?channel_binding=require', NO],
  ['hashed@A?channel_binding=require', NO],
  ['trusted@A?channel_binding=require', NO],
  ['plain@A', NO, { env: { PGCHANNELBINDING: 'require' } }],
  ['plain@A?channelBinding=require', NO, { psql: 'plain@A?channel_binding=require' }],
  ['jdf@A?require_auth=scram-sha-256', TLS],
  ['plain@A?require_auth=scram-sha-256,md5', NO],
  ['trusted@A?require_auth=scram-sha-256', NO],
  ['trusted@A?require_auth=none', TLS],
  ['hashed@A?require_auth=!password', TLS],
  ['hashed@A?require_auth=!md5', NO],
  ['jdf@A?gssencmode=disable', TLS],
  ['jdf@A?gssencmode=require', NO],
  ['jdf@A?service=absent', NO],
  ['jdf@A?ssl_mod=require', NO],
  ['jdf@B,A', STANDBY],
  ['jdf@DOWN,A', TLS],
  ['jdf@DOWN,DOWN', NO],
  ['clearonly@B,A?sslmode=require', NO],
  ['jdf@B,A?target_session_attrs=read-write', TLS],
  ['jdf@B,A', TLS, { env: { PGTARGETSESSIONATTRS: 'primary' } }],
  ['jdf@B?target_session_attrs=primary', NO],
  ['jdf@A,B?target_session_attrs=read-only', STANDBY],
  ['jdf@A,B?target_session_attrs=prefer-standby', STANDBY],
  ['jdf@A,DOWN?target_session_attrs=prefer-standby', TLS],
  ['jdf@A,DOWN?target_session_attrs=standby', NO],
  ['jdf@B,A?targetServerType=primary', TLS, { psql: 'jdf@B,A?target_session_attrs=read-write' }],
  ['jdf@B,A?target_session_attrs=primary&load_balance_hosts=random', TLS],
  ['jdf@', TLS, { env: { PGHOST: HOST, PGPORT: 'PORT' } }],
];

describe.skipIf(lacksPostgres18())('PostgreSQL URLs', () => {
  const place = useCertificates('DNS:db.test');
  const root = place.folder;
  const { signal } = new AbortController();
  let primary, standby;
  beforeAll(async () => {
    copyFileSync(place.path('client.key'), place.path('exposed.key'));
    chmodSync(place.path('exposed.key'), 0o644);
    const files = { ssl_cert_file: 'server.crt', ssl_key_file: 'server.key', ssl_ca_file: 'ca.crt' };
    primary = await startPostgres({
      version: 18,
      settings: {
        ssl: 'on',
        ...Object.fromEntries(Object.entries(files).map(([key, file]) => [key, place.path(file)])),
      },
      prepare: (server) => writeFileSync(server.path('data/pg_hba.conf'), RULES),
    });
    const create = (user) => `create user ${user} replication password '${PASSWORD}';`;
    const users = ['tlsonly', 'clearonly', 'certified', 'plain', 'trusted'].map(create).join('');
    const table = 'create table t as select g as id from generate_series(1, 3) g';
    await runOnPostgres(primary.url, `${users} set password_encryption = md5; ${create('hashed')} ${table}`);
    standby = await startPostgres({ primary });
  });
  afterAll(() => Promise.all([primary?.stop(), standby?.stop()]));
  afterEach(() => vi.unstubAllEnvs());

  function urlOf(short) {
    const words = {
      A: `${HOST}:${primary.port}`,
      B: `${HOST}:${standby.port}`,
      DOWN: encodeURIComponent(root),
      PORT: primary.port,
    };
    const text = short.replace('@', `:${PASSWORD}@`).replace(/\?|$/, '/postgres$&');
    return `postgres://${text.replaceAll(/\b(?:A|B|DOWN|PORT)\b/g, (word) => words[word])}`;
  }
  const connect = async (url, more) => connectClient(await jdbcSettings(url, {}, root), signal, more);
  const refused = (error) => (['config', 'passing'].includes(error.kind) ? NO : error);
  const ask = (client, close) =>
    client
      .query(QUERY, [])
      .then(({ rows }) => rows[0].got)
      .finally(close);

  test.each(CASES.map(([url, expected, more = {}]) => [url, more, expected]))(
    '%s %j: %s',
    async (short, { env = {}, home = {}, psql = short, jdf }, expected) => {
      const folder = mkdtempSync(place.path('home-'));
      mkdirSync(join(folder, '.postgresql'));
      for (const [name, file] of Object.entries(home))
        copyFileSync(place.path(file), join(folder, '.postgresql', name));
      vi.stubEnv('HOME', folder);
      for (const [name, value] of Object.entries(env))
        vi.stubEnv(name, value.endsWith('.crt') ? place.path(value) : value.replace('PORT', primary.port));
      const url = urlOf(short);
      const program = postgresProgram('psql', initdb18);
      const attempts = {
        source: async () => (await read({ url }, { query: QUERY }, { root })).rows[0][0],
        replication: async () => {
          const client = await connect(url, { replication: 'database' });
          return ask(client, () => client.end());
        },
        state: async () => {
          const session = await openStateSession(url, root);
          return ask(session, () => session.close());
        },
      };
      const native = await promisify(execFile)(program, ['-XAtwc', QUERY, urlOf(psql)], { cwd: root }).then(
        ({ stdout }) => stdout.trim(),
        (error) => (error.stderr.startsWith('psql: error') ? NO : error),
      );
      expect(native, 'psql').toBe(expected);
      for (const [kind, attempt] of Object.entries(attempts))
        expect(await attempt().catch(refused), kind).toBe(jdf ?? expected);
    },
  );

  test('a statement is cancelled over TLS, and watched on its own server', async () => {
    const settings = await jdbcSettings(urlOf('tlsonly@DOWN,A?sslmode=require'), {}, root);
    const client = await connectClient(settings, signal);
    expect(atServerOf(client, settings).hosts).toEqual([{ host: HOST, port: primary.port }]);
    const sleeping = client.query('select pg_sleep(600)').catch((error) => error.code);
    const sleepers = "select 1 from pg_stat_activity where wait_event = 'PgSleep'";
    await until(async () => (await runOnPostgres(primary.url, sleepers)).length > 0);
    await cancelStatement(client);
    expect(await sleeping).toBe('57014');
    await client.end();
  });

  test('a position holds after a failover, and sessions that are open together share a server', async () => {
    const url = urlOf('jdf@A,B');
    const project = projectOn({ url }, [
      source({ table: 't', incremental: { cursor: 'id' } }),
      sink({ path: 'out.csv', mode: 'append' }, { connector: 'file' }),
    ]);
    const submit = async () => {
      const { code, stderr, result } = await project.submit([], { here: true });
      expect(code, stderr).toBe(0);
      return result.stages.write.rows_in;
    };
    expect(await submit()).toBe(3);
    await runOnPostgres(primary.url, 'insert into t values (4)');
    await until(async () => (await runOnPostgres(standby.url, 'select id from t')).length === 4);
    let during;
    await primary.restart(async () => {
      expect(await submit()).toBe(1);
      during = await connect(url);
    });
    const after = await connect(url);
    expect([await ask(after, () => after.end()), await ask(during, () => during.end())]).toEqual([STANDBY, STANDBY]);
    const alone = await connect(url);
    expect(await ask(alone, () => alone.end())).toBe(TLS);
  });
});
