import { randomUUID } from 'node:crypto';
import { Hono } from 'hono';
import { replayOptions } from '../../cli/dlq/replay-options.js';
import { formatOrigin, groupLetters, shownLetters, toFault } from '../../engine/index.js';
import type { Fault, Letter, PendingSet } from '../../engine/index.js';
import { stringifyJson, Type } from '../../sdk/index.js';
import type { ChildResult } from '../children.js';
import type { Serving } from '../http-server.js';
import type { LetterList, ReasonList, ReplayState, ShownLetter } from './api-types.js';
import { bodyOf, LIMIT, notFound, queryOf, TEXT } from './request.js';

const LISTED_BY_DEFAULT = 25;

const LETTER_FILTER = {
  job: Type.Optional(TEXT),
  run: Type.Optional(TEXT),
  stage: Type.Optional(TEXT),
  reason: Type.Optional(TEXT),
};
const LIST_QUERY = Type.Object({ ...LETTER_FILTER, offset: Type.Optional(Type.Integer({ minimum: 0 })), limit: LIMIT });

function fieldsOf(row: Letter['row']): ShownLetter['fields'] {
  if (row === undefined) return undefined;
  const isRecord = row !== null && Object.getPrototypeOf(row) === Object.prototype;
  return Object.entries(isRecord ? row : { value: row }).map(([name, value]) => ({ name, json: stringifyJson(value) }));
}

function shownLetter({ id, stage, column, reason, origin, row, raw }: Letter, { run, file }: PendingSet): ShownLetter {
  const about = { id, job: run.job, run_id: run.id, stage, column, reason };
  return { ...about, origin: origin && formatOrigin(origin), fields: fieldsOf(row), raw, file };
}

export function letterRoutes({ store, project }: Serving): Hono {
  return new Hono()
    .get('/', async (context) => {
      const { offset = 0, limit = LISTED_BY_DEFAULT, ...filter } = queryOf(context, LIST_QUERY);
      const letters: ShownLetter[] = [];
      let seen = 0;
      for await (const [letter, set] of shownLetters(store, project, filter, undefined, () => {})) {
        if (++seen > offset + limit) break;
        if (seen > offset) letters.push(shownLetter(letter, set));
      }
      return context.json({ letters, more: seen > offset + limit } satisfies LetterList);
    })
    .get('/reasons', async (context) => {
      const [missing, broken]: [PendingSet[], Fault[]] = [[], []];
      const filter = queryOf(context, Type.Object(LETTER_FILTER));
      const groups = await groupLetters(
        store,
        project,
        filter,
        (set) => missing.push(set),
        (error) => broken.push(toFault(error)),
      );
      return context.json({
        pending: groups.reduce((sum, { letters }) => sum + letters, 0),
        groups: groups.map(({ failedRun, ...group }) => ({ ...group, failed_run: failedRun })),
        missing: missing.map(({ file, letters }) => ({ file, letters })),
        broken: broken.map(({ message, hint }) => ({ message, hint })),
      } satisfies ReasonList);
    });
}

const KEPT_MS = 60 * 60_000;

const REQUEST = Type.Object({
  ...LETTER_FILTER,
  job: TEXT,
  ids: Type.Optional(Type.Array(TEXT, { minItems: 1, maxItems: 1000 })),
  dry_run: Type.Optional(Type.Boolean()),
  overwrite: Type.Optional(Type.Boolean()),
});

function outcomeOf({ exitCode, stdout, stderr }: ChildResult): Omit<ReplayState, 'replay_id'> {
  // A job that writes its rows to stdout reports on stderr.
  const line = [...stdout.split('\n'), ...stderr.split('\n')].findLast((text) =>
    /^\{"job":.*"steps":\[.*\}$/.test(text),
  );
  let report: ReplayState['report'];
  try {
    report = JSON.parse(line ?? '') as ReplayState['report'];
  } catch {
    // The log says why there is none.
  }
  return { exit_code: exitCode, report, log: stderr };
}

/** A replay is `jdf dlq replay` in a process of its own. It may outlast any proxy's patience, so its end is polled for. */
export function replayRoutes({ store, children }: Serving): Hono {
  const replays = new Map<string, ReplayState>();
  return new Hono()
    .post('/', async (context) => {
      const asked = await bodyOf(context, REQUEST);
      const [latest] = await store.runs.find({ job: asked.job, limit: 1 });
      if (!latest) throw notFound(`no run of "${asked.job}" is on record`);
      const args = [
        'dlq',
        'replay',
        '--json',
        ...replayOptions(asked),
        ...(asked.dry_run ? ['--dry-run'] : []),
        '--',
        asked.job,
      ];
      const done = children.run(args, `${asked.job} replay`);
      const started: ReplayState = { replay_id: randomUUID() };
      replays.set(started.replay_id, started);
      void done.then((result) => {
        replays.set(started.replay_id, { ...started, ...outcomeOf(result) });
        setTimeout(() => replays.delete(started.replay_id), KEPT_MS).unref();
      });
      return context.json(started, 202);
    })
    .get('/:id', (context) => {
      const replay = replays.get(context.req.param('id'));
      if (replay) return context.json(replay);
      throw notFound("this server no longer knows that replay: see the job's runs for how it went");
    });
}
