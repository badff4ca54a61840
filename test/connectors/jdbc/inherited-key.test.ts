import { expect, test } from 'vitest';
import { createJob, query, stage } from '../../support/in-process.ts';

test('a sink of many tables may be safe where it inherits a key, and only a table with none is refused', async () => {
  const job = createJob({
    base: { connections: { default: { connector: 'jdbc', url: 'sqlite:shop.db' } } },
    stages: [
      stage.source('jdbc', { options: { tables: ['*'], incremental: { cursor: 'n' } } }),
      stage.sink('jdbc', 'read', { retry_class: 'safe', options: { table: 'copy_{table}' } }),
    ],
  });
  for (const table of ['keyless (n int)', 'orders (id int primary key, n int)'])
    query(job.path('shop.db'), `create table ${table}`);
  expect(await job.jdfHere(['validate', 'job.yaml'])).toMatchObject({ code: 0 });
  const { stdout, stderr } = await job.jdfHere(['validate', 'job.yaml', '--connect']);
  expect(stderr).toContain('writing the same rows of keyless again would double them');
  expect(stdout).toContain('has 1 problem');
});
