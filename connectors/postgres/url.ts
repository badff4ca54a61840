// What a URL asks of a connection, in the words of libpq and pgJDBC.
import { existsSync, statSync } from 'node:fs';
import { homedir } from 'node:os';
import { join, resolve } from 'node:path';
import { ConfigError } from '../../sdk/index.js';
import { atLeast, MODE_NAMES, SYSTEM, tlsSettings, UrlParameters } from '../../kit/index.js';
import type { Access, Role, Tls, TlsOption, UrlSupport } from '../../kit/index.js';

export interface PostgresLogin {
  readonly channelBinding: 'disable' | 'prefer' | 'require';
  /** The ways in which the server may ask for the login. */
  readonly methods: readonly string[];
  readonly negotiation: 'postgres' | 'direct';
}

const VARIABLES = `PGSSLMODE PGREQUIRESSL PGSSLROOTCERT PGSSLCRL PGSSLCRLDIR PGSSLCERT PGSSLKEY PGSSLCERTMODE PGSSLSNI
  PGSSLNEGOTIATION PGSSLMINPROTOCOLVERSION PGSSLMAXPROTOCOLVERSION PGMINPROTOCOLVERSION PGCHANNELBINDING PGREQUIREAUTH
  PGREQUIREPEER PGGSSENCMODE PGTARGETSESSIONATTRS PGLOADBALANCEHOSTS PGSERVICE PGCONNECT_TIMEOUT`.split(/\s+/);
const METHODS = ['password', 'md5', 'scram-sha-256', 'gss', 'sspi', 'oauth', 'none'];
const SESSION_ATTRS: Record<string, Role[]> = {
  any: ['any'],
  'read-write': ['read-write'],
  'read-only': ['read-only'],
  primary: ['primary'],
  standby: ['standby'],
  'prefer-standby': ['standby', 'any'],
};
/** To pgJDBC a primary is any server that takes writes. */
const SERVER_TYPES: Record<string, Role[]> = {
  any: ['any'],
  primary: ['read-write'],
  master: ['read-write'],
  secondary: ['read-only'],
  slave: ['read-only'],
  preferPrimary: ['read-write', 'any'],
  preferSecondary: ['read-only', 'any'],
  preferSlave: ['read-only', 'any'],
};
const TLS_VERSIONS = { TLSv1: 'TLSv1', 'TLSv1.1': 'TLSv1.1', 'TLSv1.2': 'TLSv1.2', 'TLSv1.3': 'TLSv1.3' } as const;
const FACTORIES = {
  'org.postgresql.ssl.LibPQFactory': 'files',
  'org.postgresql.ssl.NonValidatingFactory': 'anyone',
  'org.postgresql.ssl.DefaultJavaSSLFactory': SYSTEM,
};

function inLibpqFolder(name: string): string | undefined {
  try {
    const { APPDATA } = process.env;
    return APPDATA ? join(APPDATA, 'postgresql', name) : join(homedir(), '.postgresql', name);
  } catch {
    // A container's user may have no home.
    return undefined;
  }
}

/** libpq's rule: only its owner may read a key, and its group too where the owner is root. */
function refuseExposedKey(path: string): void {
  const { uid = 0, mode = 0 } = statSync(path, { throwIfNoEntry: false }) ?? {};
  if (process.platform === 'win32' || (mode & (uid === 0 ? 0o037 : 0o077)) === 0) return;
  throw new ConfigError(`other users have access to the private key ${path}`, {
    hint: "set its mode to 600, or name it in the connection's tls.key",
  });
}

function tlsOf(given: UrlParameters, option: TlsOption, root: string, isJdbc: boolean): Tls {
  /** A file that only the environment or libpq's folder names counts where it exists. */
  function file(name: string, usual?: string): string | undefined {
    const path = given.text(name) ?? (usual && inLibpqFolder(usual));
    return path && (given.isInUrl(name) || existsSync(resolve(root, path))) ? path : undefined;
  }
  const factory = given.choice(FACTORIES, 'sslfactory');
  const trusts = given.flag('trustservercertificate') || factory === 'anyone';
  const on = trusts ? 'require' : 'verify_full';
  const off = isJdbc ? 'prefer' : 'disable';
  const switches = { ...MODE_NAMES, '': on, true: on, yes: on, 1: on, false: off, no: off, 0: off } as const;
  const switched = given.choice(switches, 'ssl', 'encrypt', 'usessl');
  const named = given.choice(MODE_NAMES, 'sslmode');
  const namedCa = given.text('sslrootcert') ?? (factory === SYSTEM ? SYSTEM : undefined);
  const hasOwnCa = option.ca !== undefined || given.isInUrl('sslrootcert');
  let mode = given.isInUrl('sslmode') ? named : (switched ?? (hasOwnCa ? 'verify_full' : named));
  mode ??= namedCa === SYSTEM ? 'verify_full' : 'prefer';
  const requires = given.flag('requiressl') && (given.isInUrl('requiressl') || !named);
  if (requires || (!isJdbc && switched === on)) mode = atLeast('require', mode);
  if (factory === SYSTEM && mode !== 'disable') mode = 'verify_full';
  mode = option.mode ?? mode;
  if (!option.ca && given.text('sslrootcert') === SYSTEM && mode !== 'verify_full')
    given.refuse(['sslrootcert'], 'is "system", which proves nothing without the host name', 'set sslmode=verify-full');

  const foundCa = factory === 'anyone' ? undefined : file('sslrootcert', 'root.crt');
  const sslrootcert = mode.startsWith('verify') ? (namedCa ?? foundCa) : foundCa;
  if (named?.startsWith('verify') && mode === named && !sslrootcert && !option.ca && !option.mode) {
    const hint = "name its PEM file in sslrootcert, or set sslrootcert=system for the operating system's authorities";
    given.refuse(['sslmode'], 'checks the certificate, and no authority is named', hint);
  }
  const crlFolder = given.text('sslcrldir');
  const sendsCert = given.choice({ allow: true, disable: false }, 'sslcertmode') ?? true;
  const sslcert = file('sslcert', 'postgresql.crt');
  const sslkey = given.text('sslkey') ?? (sslcert && file('sslkey', 'postgresql.key'));
  if (sendsCert && sslcert && sslkey && !option.key && mode !== 'disable') refuseExposedKey(resolve(root, sslkey));
  const minVersion = given.choice(TLS_VERSIONS, 'sslminprotocolversion');
  const maxVersion = given.choice(TLS_VERSIONS, 'sslmaxprotocolversion');
  if (maxVersion && maxVersion < (minVersion ?? 'TLSv1.2'))
    given.refuse(['sslmaxprotocolversion'], 'is below the lowest version that is allowed', 'raise it, or remove it');
  return {
    ...tlsSettings({ ...option, mode }, { sslrootcert, ...(sendsCert && { sslcert, sslkey }) }, root),
    crls: [file('sslcrl', crlFolder ? undefined : 'root.crl'), crlFolder].flatMap((path) =>
      path ? resolve(root, path) : [],
    ),
    passphrase: given.text('sslpassword'),
    minVersion,
    maxVersion,
  };
}

function methodsOf(given: UrlParameters): string[] {
  const listed = given.text('requireauth')?.split(',') ?? METHODS;
  if (listed.every((method) => METHODS.includes(method))) return listed;
  if (listed.every((method) => method.startsWith('!') && METHODS.includes(method.slice(1))))
    return METHODS.filter((method) => !listed.includes(`!${method}`));
  const hint = `list some of ${METHODS.join(', ')}, with a "!" before each or before none`;
  return given.refuse(['requireauth'], 'is not a list of login methods', hint);
}

function postgresAccess(
  url: string,
  properties: Readonly<Record<string, string>>,
  option: TlsOption,
  root: string,
): Access {
  const given = new UrlParameters(url, properties, Object.fromEntries(VARIABLES.map((name) => [name.slice(2), name])));
  const tls = tlsOf(given, option, root, /^\s*jdbc:/i.test(url));
  const negotiation = given.choice({ postgres: 'postgres', direct: 'direct' } as const, 'sslnegotiation') ?? 'postgres';
  if (negotiation === 'direct' && atLeast('require', tls.mode) !== tls.mode)
    given.refuse(['sslnegotiation'], 'is "direct", which needs TLS', 'set sslmode=require, or stricter');
  const bindings = { disable: 'disable', prefer: 'prefer', require: 'require' } as const;
  const channelBinding = given.choice(bindings, 'channelbinding') ?? 'prefer';
  const attrs = given.choice(SESSION_ATTRS, 'targetsessionattrs');
  const roles = given.choice(SERVER_TYPES, 'targetservertype') ?? attrs;
  const isRandom = given.choice({ disable: false, random: true, false: false, true: true }, 'loadbalancehosts');
  const seconds = Number(given.text('connecttimeout'));
  const login: PostgresLogin = { channelBinding, methods: methodsOf(given), negotiation };
  given.refuseUnread([/passfile/, 'name the file in the variable PGPASSFILE']);
  return { tls, hostChoice: { roles, isRandom }, login, ...(seconds > 0 && { connectTimeoutMs: seconds * 1000 }) };
}

export const postgresUrl: UrlSupport = {
  aliases: ['postgresql'],
  port: 5432,
  takesManyHosts: true,
  defaults(take) {
    const { PGHOST, PGPORT, PGHOSTADDR } = process.env;
    const addresses = take('hostaddr') || PGHOSTADDR || undefined;
    return { hosts: PGHOST, ports: PGPORT === '5432' ? '' : PGPORT, addresses };
  },
  access: postgresAccess,
};
