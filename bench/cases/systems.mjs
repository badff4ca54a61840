import { join } from 'node:path';
import { createJiti } from 'jiti';
import { REPOSITORY, ROWS, compare, duckdb, measure, project, reportRatio, submit } from '../harness.mjs';
import { quoted } from '../orders-job.mjs';
import { withPostgres } from '../postgres.mjs';

export const title = 'MongoDB to PostgreSQL and Trino to Parquet, against a bare loop that only reads the rows';

const COUNT = Math.round(ROWS / 3);
const service = (name) => createJiti(import.meta.url).import(`../../test/services/${name}.ts`);

async function bareLoop(...args) {
  const measured = await measure(process.execPath, [join(REPOSITORY, 'bench/bare-loop.mjs'), ...args]);
  if (Number(measured.stdout) !== COUNT) throw new Error(`the loop read ${measured.stdout} rows`);
  return measured;
}

function copy(connections, from, to) {
  const stages = [
    { id: 'read', type: 'source', ...from },
    { id: 'write', type: 'sink', inputs: ['read'], ...to },
  ];
  return project('systems', { 'job.yaml': { job: { parallelism: 2 }, connections, stages } });
}

const orderOf = (n) => ({
  n,
  user_id: `u${n % 50_000}`,
  amount: (n % 99_991) / 100,
  status: ['new', 'paid', 'sent'][n % 3],
  created_at: new Date(17e11 + 1000 * n),
  address: { city: `City ${n % 900}` },
});

const PARTS = {
  async mongodb() {
    const { lacksMongo, startMongo } = await service('mongodb');
    if (lacksMongo()) return;
    const server = await startMongo({ isReplicaSet: false });
    const { db, url } = server.open();
    await withPostgres(async ({ createDatabase, runOn }) => {
      for (let at = 0; at < COUNT; at += 50_000)
        await db
          .collection('orders')
          .insertMany(Array.from({ length: Math.min(50_000, COUNT - at) }, (_, n) => orderOf(at + n)));
      async function load() {
        const target = await createDatabase();
        const connections = { from: { connector: 'mongodb', url }, to: { connector: 'jdbc', url: target } };
        const measured = await submit(
          copy(
            connections,
            { connector: 'mongodb', options: { collection: 'orders' } },
            { connector: 'jdbc', options: { table: 'orders' } },
          ),
        );
        const found = String(await runOn(target, 'select count(*), sum(n) from orders'));
        if (found !== `${COUNT},${(COUNT * (COUNT - 1)) / 2}`) throw new Error(`the table has ${found}`);
        return measured;
      }
      const { loop, jdf } = await compare({ loop: () => bareLoop('mongodb', url, 'orders'), jdf: load });
      reportRatio(`MongoDB, ${COUNT} documents`, jdf, loop, 1.5);
    }).finally(server.stop);
  },

  async trino() {
    const { lacksTrino, startTrino } = await service('trino');
    if (lacksTrino()) return;
    const trino = await startTrino({ isQuick: false });
    try {
      await trino.run('create schema iceberg.shop');
      await trino.run(`create table iceberg.shop.orders as select * from tpch.sf10.orders limit ${COUNT}`);
      const [[sum]] = await trino.run('select sum(orderkey) from iceberg.shop.orders');
      async function load() {
        const connections = { from: { connector: 'jdbc', url: trino.url('iceberg/shop') } };
        const root = copy(
          connections,
          { connector: 'jdbc', options: { table: 'orders' } },
          { connector: 'file', options: { path: 'out.parquet' } },
        );
        const measured = await submit(root);
        await duckdb(
          `select if(count(*) = ${COUNT} and sum(orderkey) = ${sum}, 1, error('the file differs')) from ${quoted(join(root, 'out.parquet'))}`,
        );
        return measured;
      }
      const { loop, jdf } = await compare({
        loop: () => bareLoop('trino', trino.address, 'iceberg.shop.orders'),
        jdf: load,
      });
      reportRatio(`Trino, ${COUNT} rows`, jdf, loop, 1.5);
    } finally {
      await trino.stop();
    }
  },
};

export async function run(parts = Object.keys(PARTS)) {
  for (const part of parts) await PARTS[part]();
}
