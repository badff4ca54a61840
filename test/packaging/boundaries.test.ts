import { spawnSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { globSync } from 'tinyglobby';
import { expect, test } from 'vitest';
import { builtins } from '../../cli/builtins.js';
import { createProject, REPOSITORY } from '../support/project.js';

const REFUSED = {
  'connectors/acme/engine.ts': "export { x } from '../../engine/plan/registry.js';",
  'connectors/acme/private-sdk.ts': "export { x } from '../../sdk/contract.js';",
  'connectors/acme/private-kit.ts': "export { x } from '../../kit/sql/pool.js';",
  'connectors/acme/neighbour.ts': "export { x } from '../postgres/dialect.js';",
  'connectors/acme/changes/neighbour.ts': "export { x } from '../../postgres/dialect.js';",
  'operators/builtin/connector.ts': "export { x } from '../../connectors/duckdb/dialect.js';",
  'kit/sql/engine.ts': "export { x } from '../../engine/index.js';",
  'kit/sql/connector.ts': "export const x = await import('../../connectors/postgres/dialect.js');",
  'kit/duckdb/operator.ts': "export { x } from '../../operators/builtin/sql.js';",
  'connectors/acme/lazy.ts': "export const x = await import('../../engine/plan/registry.js');",
  'operators/builtin/type-only.ts': "import type { X } from '../../engine/config/job.js';\nexport type Y = X;",
  'operators/builtin/cli.ts': "export { x } from '../../cli/builtins.js';",
  'engine/plan/connector.ts': "export { x } from '../../connectors/fake/source.js';",
  'engine/plan/lazy.ts': "export const x = await import('../../operators/builtin/filter.js');",
  'engine/config/later.ts': "export { x } from '../plan/plan.js';",
  'engine/store/records/type.ts': "import type { X } from '../../run/run.js';\nexport type Y = X;",
  'engine/admin/face.ts': "export { x } from '../index.js';",
  'engine/run/catalog.ts': "export const x = await import('../../catalog/openlineage.js');",
  'cli/deep.ts': "export { x } from '../engine/run/run.js';",
  'cluster/deep.ts': "import type { X } from '../engine/fault.js';\nexport type Y = X;",
  'sdk/engine.ts': "export { x } from '../engine/config/job.js';",
};
const ALLOWED = {
  'connectors/acme/public.ts': "export { x } from '../../sdk/index.js';",
  'connectors/acme/kit.ts': "export { x } from '../../kit/index.js';",
  'connectors/acme/changes/own.ts': "export { x } from '../dialect.js';",
  'engine/plan/private-sdk.ts': "export { x } from '../../sdk/contract.js';",
  'engine/run/earlier.ts': "export { x } from '../commit/decide.js';",
  'server/api/face.ts': "export { x } from '../../engine/index.js';",
  'cli/wiring.ts': "export { x } from '../connectors/fake/source.js';",
};

test('the lint rule refuses each import across a boundary, and no other', () => {
  const project = createProject({
    '.oxlintrc.json': readFileSync(join(REPOSITORY, '.oxlintrc.json')),
    ...REFUSED,
    ...ALLOWED,
  });
  const oxlint = join(REPOSITORY, 'node_modules/oxlint/bin/oxlint');
  const { status, stdout } = spawnSync(process.execPath, [oxlint, '--format=json'], { cwd: project.root });
  const refused = JSON.parse(stdout)
    .diagnostics.filter(({ code }) => code.includes('no-restricted-imports'))
    .map(({ filename }) => filename);
  expect(refused.toSorted()).toEqual(Object.keys(REFUSED).toSorted());
  expect(status).toBe(1);
});

/** Words that the engine uses in a sense of its own, by the file that may have them. */
const HOMONYMS = {
  // ${file:PATH}, and the column of a run's job file.
  file: /config\/(?:scope|read-secret)|store\/(?:migrations|runs)/,
  // The retry class.
  dedup: /config\/(?:job|file-specs)/,
  // A use of a column in lineage.
  filter: /plan\/listed-columns/,
  // The SQL keyword.
  select: /plan\/expression\//,
  // A member of the generated code.
  join: /plan\/pack\//,
  // The column type, and the form of a notification.
  json: /./,
};

test('the engine knows no built-in by name', () => {
  const names = Object.values(builtins).flatMap((plugins) => Object.keys(plugins));
  const literal = new RegExp(`(['"\`])(builtin\\.)?(${names.join('|')})\\1`, 'g');
  const files = globSync('engine/**/*.ts', { cwd: REPOSITORY });
  const found = files.flatMap((file) => {
    const code = readFileSync(join(REPOSITORY, file), 'utf8').replaceAll(/\/\*\*.*?\*\/|(?<=^|\s)\/\/ [^\n]*/gs, '');
    return [...code.matchAll(literal)]
      .filter(([, , prefix, name]) => prefix || !HOMONYMS[name]?.test(file))
      .map(([text]) => `${file}: ${text}`);
  });
  expect(files).toContain('engine/plan/planner.ts');
  expect("plugin === 'jdbc' || plugin === 'builtin.sql'".match(literal)).toHaveLength(2);
  expect(found).toEqual([]);
});
