import { afterEach, expect, test, vi } from 'vitest';
import { plan } from './drive.ts';
import { jdbcSettings as settings } from './jdbc.ts';

afterEach(() => vi.unstubAllEnvs());

test.each([
  ['postgres://db/shop?gssencmode=require', 'gssencmode'],
  ['postgres://db/shop?sslmode=verify-full', 'no authority is named'],
  ['mysql://db/shop?ssl-mode=VERIFY_IDENTITY', 'no authority is named'],
  ['postgres://db/shop?requirepeer=postgres', 'requirepeer'],
  ['postgres://db/shop?passfile=hunter2', 'passfile'],
  ['postgres://db/shop?sslcertmode=require', 'sslcertmode'],
  ['postgres://db/shop?min_protocol_version=3.2', 'min_protocol_version'],
  ['postgres://db/shop?require_auth=md5,!none', 'require_auth'],
  ['postgres://db/shop?target_session_attrs=writer', 'target_session_attrs'],
  ['postgres://a,b/shop?hostaddr=10.0.0.1', 'hostaddr'],
  ['jdbc:postgresql://db/shop?sslfactory=com.acme.Factory', 'sslfactory'],
  ['jdbc:postgresql://db/shop?socketFactory=com.acme.Factory', 'socketFactory'],
  ['jdbc:mysql://db/shop?trustCertificateKeyStorePassword=hunter2', 'trustCertificateKeyStorePassword'],
  ['jdbc:mysql://db/shop?socksProxyHost=gate', 'socksProxyHost'],
  ['jdbc:mysql://db/shop?requireSSL=maybe', 'requireSSL'],
  ['jdbc:mysql:loadbalance://a,b/shop', 'loadbalance'],
  ['jdbc:mysql+srv://db/shop', '+srv'],
  ['jdbc:mysql://address=(host=db)(password=hunter2)/shop', 'brackets'],
  ['jdbc:mariadb://db/shop?restrictedAuth=ed25519', 'restrictedAuth'],
])('%s is refused offline, by name', async (url, name) => {
  const { problems } = await plan('source', url, { table: 't' });
  expect(problems).toMatchObject([{ message: expect.stringContaining(name), hint: expect.any(String) }]);
  expect(JSON.stringify(problems)).not.toContain('hunter2');
});

test.each([
  ['jdbc:postgresql://db/shop?reWriteBatchedInserts=true&socketTimeout=30&gssEncMode=disable', 'prefer'],
  ['jdbc:postgresql://db/shop?ssl=true', 'verify_full'],
  ['jdbc:postgresql://db/shop?ssl=false', 'prefer'],
  ['jdbc:postgresql://db/shop?ssl=true&sslfactory=org.postgresql.ssl.NonValidatingFactory', 'require'],
  ['jdbc:mysql://db/shop?serverTimezone=UTC&cacheResultSetMetadata=true&useLocalSessionState=true', 'prefer'],
  ['mysql://db/shop?ssl={"rejectUnauthorized":true}', 'verify_full'],
  ['mysql://db/shop?useSSL=true&sslrootcert=ca.pem', 'verify_full'],
])('%s has the mode %s', async (url, mode) => {
  expect((await settings(url)).tls.mode).toBe(mode);
});

test.each([
  ['postgres://DB.example:5432/shop', {}, 'postgres://DB.example:5432/shop'],
  ['postgres://[0::1]:5433/shop', {}, 'postgres://::1:5433/shop'],
  ['postgres://db/shop?hostaddr=10.0.0.1', { PGHOST: 'other', PGPORT: '5432' }, 'postgres://db/shop'],
  ['postgres:///shop?hostaddr=127.0.0.1', {}, 'postgres://localhost/shop'],
  ['postgres:///shop', { PGHOST: '/run/postgresql' }, 'postgres://localhost/shop'],
  ['postgres:///shop', { PGHOST: 'other', PGPORT: '5433' }, 'postgres://other:5433/shop'],
  ['postgres://b:5433,a/shop', {}, 'postgres://a,b:5433/shop'],
  ['postgres://app:x@/shop?host=a,b&port=5433', {}, 'postgres://a:5433,b:5433/shop'],
  ['mysql://db/shop', { PGPORT: '5433' }, 'mysql://db/shop'],
])('%s under %j keeps its positions as %s', async (url, env, label) => {
  for (const [name, value] of Object.entries(env)) vi.stubEnv(name, value);
  expect((await settings(url)).label).toBe(label);
});

test("the URL's connect_timeout replaces the default, and not an option that is set", async () => {
  const waits = ['15s', '4s'].map((wait) => settings('postgres://db?connect_timeout=2', { connect_timeout: wait }));
  expect((await Promise.all(waits)).map((each) => each.connectTimeoutMs)).toEqual([2000, 4000]);
});
