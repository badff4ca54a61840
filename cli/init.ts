import { lstatSync, mkdirSync, readFileSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { dirname, join, resolve } from 'node:path';
import { DatabaseSync } from '@photostructure/sqlite';
import { JdfError } from '../sdk/errors.js';
import { shellWord } from './format.js';
import { print, printJson } from './output.js';

const FIRST_DAY = Date.UTC(2024, 4, 29);
const DAYS = 5;
const ORDERS_A_DAY = 240;
const STATUSES = ['PAID', 'PAID', 'REFUND', 'PAID', 'PAID', 'CANCEL', 'HOLD'];

/** Each day has one order with no amount and one with a negative one, and some user ids have stray spaces. */
function sampleOrder(index: number): [number, string, string | null, string, string] {
  const scattered = (index * index * 7919 + index * 104_729) % 100_003;
  const user = `u${1 + (scattered % 8)}`;
  const amount = ((100 + (scattered % 19_900)) / 100).toFixed(2);
  const ofDay = index % ORDERS_A_DAY;
  const createdAt = new Date(FIRST_DAY + (index * 86_400_000) / ORDERS_A_DAY);
  return [
    index + 1,
    index % 13 === 0 ? ` ${user} ` : user,
    ofDay === 57 ? null : ofDay === 161 ? `-${amount}` : amount,
    STATUSES[index % STATUSES.length]!,
    `${createdAt.toISOString().slice(0, 19)}Z`,
  ];
}

/** Makes a SQLite database with the same `orders` every time, from 2024-05-29 to 2024-06-02. It appears only when whole. */
function writeSampleOrders(file: string): void {
  const unfinished = `${file}.${process.pid}.tmp`;
  try {
    const database = new DatabaseSync(unfinished);
    try {
      database.exec(`begin;
        create table orders (
          id integer primary key,
          user_id text not null,
          amount decimal(12,2),
          status text not null,
          created_at timestamp not null
        )`);
      const insert = database.prepare('insert into orders values (?, ?, ?, ?, ?)');
      for (let index = 0; index < DAYS * ORDERS_A_DAY; index++) insert.run(...sampleOrder(index));
      database.exec('commit');
    } finally {
      database.close();
    }
    renameSync(unfinished, file);
  } finally {
    rmSync(unfinished, { force: true });
  }
}

/** The package's root is itself the example project. package.json's `files` must list these. */
const EXAMPLE_FILES = [
  'conf/base.yaml',
  'conf/jobs/order_daily.yaml',
  'conf/jobs/order_daily.test.yaml',
  'conf/jobs/show_summary.yaml',
  'operators/clean.ts',
  'schemas/order.json',
  'schemas/order.d.ts',
];

function createProject(root: string): { created: string[]; kept: string[] } {
  const example = dirname(createRequire(import.meta.url).resolve('jdf/package.json'));
  const writers = new Map<string, (file: string) => void>([
    ...EXAMPLE_FILES.map(
      (name) =>
        [name, (file: string) => writeFileSync(file, readFileSync(join(example, name)), { flag: 'wx' })] as const,
    ),
    ['.gitignore', (file) => writeFileSync(file, '.env\n.jdf/\ndata/\nnode_modules/\n', { flag: 'wx' })],
    ['data/shop.db', writeSampleOrders],
  ]);

  const result = { created: [] as string[], kept: [] as string[] };
  for (const [name, write] of writers) {
    const file = join(root, name);
    try {
      mkdirSync(dirname(file), { recursive: true });
      const exists = lstatSync(file, { throwIfNoEntry: false }) !== undefined;
      if (!exists) write(file);
      result[exists ? 'kept' : 'created'].push(name);
    } catch (cause) {
      const hint = 'name a folder that you may write to, or one that does not exist yet';
      throw new JdfError(`cannot create ${file}: ${(cause as Error).message}`, { hint, cause });
    }
  }
  return result;
}

export function init(folder: string, { json }: { readonly json?: boolean }): void {
  const root = resolve(folder);
  const { created, kept } = createProject(root);
  if (json) return printJson({ root, created, kept });
  const lines = [
    ...created.map((name) => `created ${join(folder, name)}`),
    ...kept.map((name) => `kept    ${join(folder, name)}`),
    '',
    'Next:',
    ...(root === process.cwd() ? [] : [`  cd ${shellWord(folder)}`]),
    '  jdf submit conf/jobs/order_daily.yaml --param RUN_DATE=2024-06-01',
    '  jdf submit conf/jobs/show_summary.yaml',
  ];
  print(lines.join('\n'));
}
