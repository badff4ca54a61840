// What `infer` drafts is held to a real run: it is accepted, rejects no row, and changes no value.
import ExcelJS from 'exceljs';
import { expect, test } from 'vitest';
import { draftFile } from '../../cli/infer/draft-file.ts';
import { draftJson } from '../../cli/infer/draft.ts';
import { runJob } from '../../dist/index.js';
import { Decimal, parseJson } from '../../sdk/index.ts';
import { startHttp } from '../support/http-server.ts';
import { createProject } from '../support/project.ts';
import { randomOf } from '../support/random.ts';

const draftOf = async (project, name, limit = 1000) =>
  JSON.parse(draftJson(await draftFile(project.path(name), {}, limit)));

/** Each gives a cell's text, and the value that it stands for where a typed column may spell that otherwise. */
const KINDS = [
  ({ int }) => [String(int(-99, 99_999))],
  ({ int }) => [`00${int(1, 999)}`],
  ({ int }) => [`${int(1, 9)}007199254740993${int(0, 99_999)}`],
  ({ int }) => [`${int(0, 999)}.${int(10, 99)}`],
  ({ int }) => [`0.${'1234567890'.repeat(int(1, 4))}`],
  ({ int }) => [`1,${int(100, 100)}.5`, '1100.5'],
  ({ int }) => [`${int(1, 9)}E${int(1, 9)}`],
  ({ int }) => [`+49${int(100, 999)}`],
  ({ int }) => [`10.0.${int(0, 255)}.1`],
  ({ int }) => [`2024-0${int(1, 9)}-1${int(0, 9)}`],
  ({ int }) => [`2024-06-01T0${int(0, 9)}:00:00`],
  () => ['2024-06-01T08:00:00+08:00', '2024-06-01T00:00:00Z'],
  ({ pick }) => [pick(['true', 'false'])],
  ({ pick }) => [pick(['NA', 'null', 'Y', '-', 'NaN', 'é "q"', 'a,b', 'x\ny', '2024-02-30', '是'])],
  () => [''],
];

function isSame(written, [text, meant = text]) {
  if (written === null) return text === '';
  if (typeof written === 'string') return written === text || written === meant;
  return typeof written === 'boolean'
    ? String(written) === text
    : Decimal.from(String(written.text ?? written)).equals(meant);
}

test.each(Array.from({ length: Number(process.env.JDF_INFER_FILES ?? 30) }, (_, seed) => seed))(
  'file %i',
  async (seed) => {
    const random = randomOf(seed);
    const kinds = random.list(2, 8, () => random.list(1, 2, () => random.pick(KINDS)));
    const rows = random.list(1, 12, () => kinds.map((some) => random.pick(some)(random)));
    const cell = ([text]) => (/[",\n]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text);
    const lines = [['id', ...kinds.map((_, at) => `c${at}`)], ...rows.map((row, at) => [at, ...row.map(cell)])];
    const project = createProject({ 'in.csv': `${lines.join('\n')}\n` });
    const { options, schema } = await draftOf(project, 'in.csv');
    project.write('job.yaml', {
      job: { parallelism: 1 },
      stages: [
        { id: 'read', type: 'source', connector: 'file', options, schema },
        { id: 'write', type: 'sink', connector: 'file', inputs: ['read'], options: { path: 'out.jsonl' } },
      ],
    });
    const about = `${project.read('in.csv')}${JSON.stringify([options, schema])}`;
    expect(await runJob(project.path('job.yaml')), about).toMatchObject({
      stages: { write: { rowsOut: rows.length } },
    });
    const written = project
      .read('out.jsonl')
      .trim()
      .split('\n')
      .map((line) => parseJson(line));
    const changed = rows.flatMap((row, at) => row.filter((own, column) => !isSame(written[at][`c${column}`], own)));
    expect(changed, about).toEqual([]);
  },
);

test.each([
  ['Report,ACME,2024\nmade by,bob,today\nid,name,amount\n1,a,2.5\n2,b,3.5\n', 2],
  ['code,name\nX,bob\n1,a\n2,b\n', undefined],
  ['id,name,amount\n1,a,2\nnone,b,unknown\n2,c,3\n3,d,4\n', undefined],
])('finds the header of %j', async (text, skipped) => {
  expect((await draftOf(createProject({ 'a.csv': text }), 'a.csv')).options.skip_rows).toBe(skipped);
});

test('sees a total beyond its sample, and takes the first of two sheets of one column', async () => {
  const project = createProject({ 'a.csv': `name,n\n${'a,1\n'.repeat(200_000)}Total,200000\n` });
  expect((await draftOf(project, 'a.csv', 10)).options.skip_footer).toBe(1);
  const book = new ExcelJS.Workbook();
  for (const name of ['A', 'B']) book.addWorksheet(name).addRows([['name'], [name]]);
  await book.xlsx.writeFile(project.path('a.xlsx'));
  expect(await draftOf(project, 'a.xlsx')).toMatchObject({ options: { sheet: 'A' } });
});

test('drafts from an API by its URL, by a connection, and by a job with its paginator', async () => {
  const pages = [
    { orders: [{ id: 1, at: '2024-06-01T08:00:00Z', zip: '007' }], next: 'b' },
    { orders: [{ id: 2, at: '2024-06-02T08:00:00Z', zip: null, price: 1.25 }], next: null },
  ];
  const { url } = await startHttp(({ query }) => pages[query.after ? 1 : 0]);
  const paginator = { type: 'cursor', path: 'next', param: 'after' };
  const project = createProject({
    'conf/base.yaml': { connections: { shop: { connector: 'rest', base_url: url } } },
    'job.yaml': {
      stages: [
        { id: 'read', type: 'source', connector: 'rest', options: { path: '/orders', records: 'orders', paginator } },
        { id: 'show', type: 'sink', connector: 'console', inputs: ['read'] },
      ],
    },
  });
  async function infer(...args) {
    const { code, stdout, stderr } = await project.jdf(['infer', ...args, '--json']);
    expect(code, stderr).toBe(0);
    return JSON.parse(stdout);
  }
  const first = {
    options: { path: '/orders', records: 'orders' },
    schema: { columns: { id: 'int', at: 'timestamp', zip: 'string' } },
    notes: expect.arrayContaining([expect.stringContaining('Only the first page')]),
  };
  expect(await infer(`${url}/orders`, '--records', 'orders')).toEqual(first);
  expect(await infer('/orders', '--connection', 'shop', '--records', 'orders')).toEqual(first);
  expect((await infer('job.yaml')).schema.columns).toEqual({
    id: 'int',
    at: 'timestamp',
    zip: 'string?',
    price: 'decimal(18,2)?',
  });
});
