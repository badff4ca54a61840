// What a URL asks of a connection, in the words of the mysql and mariadb clients and of their JDBC drivers.
import { resolve } from 'node:path';
import { MODE_NAMES, tlsSettings, UrlParameters } from '../../kit/index.js';
import type { Access, Tls, TlsOption } from '../../kit/index.js';

export interface MysqlLogin {
  readonly socket: string | undefined;
  /** The file of the server's RSA key, which protects the password where TLS doesn't. */
  readonly publicKey: string | undefined;
  readonly fetchesPublicKey: boolean;
  readonly allowsCleartextPlugin: boolean;
}

/** The mode that the switches from before `sslMode` add up to. */
function modeOfSwitches(given: UrlParameters, useSslVerifies: boolean): Tls['mode'] | undefined {
  // mysql2 takes an object of options, or a profile's name, for `ssl`.
  const ssl = /^(?:\{|amazon)/i.test(given.text('ssl') ?? '') || given.flag('ssl', 'tls', 'encrypt');
  const [useSsl, requires] = [given.flag('usessl'), given.flag('requiressl')];
  const checksChain = given.flag('verifyservercertificate', 'sslverifycert');
  const checksName = given.flag('sslverifyservercert', 'sslverifyidentity');
  const trusts = given.flag('trustservercertificate') || checksChain === false;
  const skipsName = given.flag('disablesslhostnameverification');
  if (checksName) return 'verify_full';
  if ((ssl ?? useSsl) === false) return requires ? 'require' : 'disable';
  if ((ssl || (useSsl && useSslVerifies)) && !trusts && checksName !== false)
    return skipsName ? 'verify_ca' : 'verify_full';
  if (checksChain) return 'verify_ca';
  return ssl || (requires ?? useSsl) ? 'require' : undefined;
}

function versionsOf(given: UrlParameters): Pick<Tls, 'minVersion' | 'maxVersion'> {
  const names = ['tlsversion', 'tlsversions', 'enabledtlsprotocols', 'enabledsslprotocolsuites'];
  const listed = given.text(...names)?.toLowerCase();
  if (!listed) return {};
  const usable = (['TLSv1.2', 'TLSv1.3'] as const).filter((version) => listed.includes(version.toLowerCase()));
  if (usable.length === 0) given.refuse(names, 'allows no version that is supported', 'list TLSv1.2 or TLSv1.3');
  return { minVersion: usable[0], maxVersion: usable.at(-1) };
}

export function mysqlAccess(
  url: string,
  properties: Readonly<Record<string, string>>,
  option: TlsOption,
  root: string,
): Access {
  const given = new UrlParameters(url, properties);
  const path = (...names: string[]): string | undefined => {
    const text = given.text(...names);
    return text && resolve(root, text);
  };
  const named = given.choice({ ...MODE_NAMES, true: 'verify_full', false: 'disable' } as const, 'sslmode');
  const [serverCa, clientCa] = [given.text('sslrootcert', 'serversslcert'), given.text('sslca', 'sslcapath')];
  // The certificates that MySQL makes for itself name no host, so `ssl-ca` alone checks none.
  const implied = (option.ca ?? serverCa) ? 'verify_full' : clientCa ? 'verify_ca' : 'prefer';
  // MariaDB's driver checks the certificate under `useSSL`, and MySQL's doesn't.
  const switched = modeOfSwitches(given, implied === 'verify_full' || /^\s*(?:jdbc:)?mariadb/i.test(url));
  const mode = named ?? switched ?? implied;
  const files = { sslrootcert: serverCa ?? clientCa, sslcert: given.text('sslcert'), sslkey: given.text('sslkey') };
  // The JDBC drivers and MariaDB's client have authorities of their own. MySQL's client has none.
  if (/^\s*mysql:/i.test(url) && named?.startsWith('verify') && !files.sslrootcert && !option.ca && !option.mode) {
    const hint = "name its PEM file in ssl-ca, or set ssl-ca=system for the operating system's authorities";
    given.refuse(['sslmode'], 'checks the certificate, and no authority is named', hint);
  }
  const ciphers = [given.text('sslcipher'), given.text('tlsciphersuites')].filter(Boolean).join(':');
  const tls = {
    ...tlsSettings({ mode, ...option }, files, root),
    ...versionsOf(given),
    crls: [path('sslcrl'), path('sslcrlpath')].filter((each) => each !== undefined),
    ciphers: ciphers.replaceAll(',', ':') || undefined,
  };
  const socket = given.text('socket', 'localsocket', 'unixsocket', 'socketpath');
  const login: MysqlLogin = {
    socket: given.choice({ tcp: true, ...(socket && { socket: false }) }, 'protocol') ? undefined : socket,
    publicKey: path('serverrsapublickeyfile', 'serverpublickeypath'),
    fetchesPublicKey: given.flag('allowpublickeyretrieval', 'getserverpublickey') ?? false,
    allowsCleartextPlugin: given.flag('enablecleartextplugin', 'allowcleartextpasswords') ?? false,
  };
  const writesToFirst = given.flag('failoverreadonly') ?? true;
  given.refuseUnread();
  return { tls, hostChoice: { writesToFirst }, login };
}
