import { brokenJobs } from '../../catalog/project-survey.js';
import { changeBetween, changeLog, findTable, isBefore, listChanges, versionAt } from '../../catalog/browse.js';
import type { TableChange } from '../../catalog/browse.js';
import type { StateStore } from '../../engine/index.js';
import { ConfigError, parseDuration, Timestamp, typeOfParam } from '../../sdk/index.js';
import { host } from '../host.js';
import { withState } from '../open-state.js';
import { print, printJson, say } from '../output.js';
import type { ProjectOptions } from '../options.js';
import { breakageJson, catalogJson, formatBreakage, formatChange } from './format.js';

interface DiffOptions extends ProjectOptions {
  readonly since?: string;
  readonly from?: number;
  readonly to?: number;
}

/** A time with no zone is in UTC. */
function timeOf(text: string): string {
  try {
    if (['string', 'number'].includes(typeOfParam(text)))
      return new Date(Date.now() - parseDuration(text)).toISOString();
    return new Date(Timestamp.from(text, 'UTC').toString()).toISOString();
  } catch {
    throw new ConfigError(`--since "${text}" is not a time`, { hint: 'write 7d, 2024-06-01 or 2024-06-01T08:00:00Z' });
  }
}

async function changesOf(
  store: StateStore,
  name: string | undefined,
  { from, to, ...options }: DiffOptions,
): Promise<TableChange[]> {
  const since = options.since === undefined ? undefined : timeOf(options.since);
  const hasVersions = from !== undefined || to !== undefined;
  if (name === undefined) {
    if (hasVersions) throw new ConfigError('--from and --to need a table', { hint: 'name one, or use --since' });
    return listChanges(store, { since });
  }
  const states = await store.catalog.states();
  const isConnection = states.some(({ connection }) => connection === name);
  if (isConnection && !hasVersions) return listChanges(store, { since, connections: [name] });
  const versions = await store.catalog.history(await findTable(store, name));
  const after = versionAt(versions, to ?? versions.length);
  const { firstAt } = states.find(({ connection }) => connection === after.connection)!;
  const before =
    from === undefined
      ? versions.findLast((each) => (since ? isBefore(each, since, firstAt) : each.version < after.version))
      : versionAt(versions, from);
  return [changeBetween(before, after) ?? []].flat();
}

export function runDiff(name: string | undefined, options: DiffOptions): Promise<void> {
  return withState(undefined, options, async ({ project, store }) => {
    const changes = await changesOf(store, name, options);
    // A job stays broken until it is fixed, whatever has changed since.
    const isLatest = [options.since, options.from, options.to].every((given) => given === undefined);
    const all = name === undefined && isLatest ? await changeLog(store) : changes;
    const broken = await brokenJobs(
      { host, project, store },
      all.map(({ fullName }) => fullName),
    );
    if (options.json) return printJson({ changes: catalogJson(changes), broken_jobs: broken.map(breakageJson) });
    if (changes.length + broken.length === 0) return say('no change');
    print([...changes.map(formatChange), ...broken.map(formatBreakage)].join('\n'));
  });
}
