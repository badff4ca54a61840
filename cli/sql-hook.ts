import { checkOptions, Diagnostics, problemsError } from '../engine/index.js';
import type { RunHost } from '../engine/index.js';
import type { ConnectionOptions } from '../kit/sql/connection.js';
import { Pool } from '../kit/sql/pool.js';
import { runStatement } from '../kit/sql/write/user-sql.js';
import { ConfigError } from '../sdk/index.js';
import { jdbc, jdbcSink } from './jdbc.js';

export const runSql: RunHost['runSql'] = async (
  { sql, connection: { name, connector, options, place } },
  job,
  signal,
) => {
  if (connector !== jdbc.name)
    throw new ConfigError(`connection "${name}" is no database`, { hint: 'name a jdbc connection' });
  const {
    params,
    secrets,
    project: { root },
    settings: { timezone },
  } = job;
  const diagnostics = new Diagnostics();
  const connection = checkOptions((await jdbcSink()).connection, options, place, diagnostics, secrets) as
    | ConnectionOptions
    | undefined;
  if (!connection) throw problemsError(diagnostics);
  const pool = await Pool.join(
    jdbc,
    { connection, root, timezone, secret: (value) => secrets.add(value) },
    { writes: true },
  );
  await pool.use(signal, (session) => runStatement(session, sql, { params, timezone })).finally(() => pool.leave());
};
