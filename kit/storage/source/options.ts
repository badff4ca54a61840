import { durationOption, Type } from '../../../sdk/index.js';
import type { PlanContext, Static } from '../../../sdk/index.js';
import { readOptions } from '../../formats/options.js';
import { landingOption, planLanding } from '../archive.js';
import { inFolder, nameOf, pathMatcher } from '../paths.js';

export const sourceOptions = Type.Object({
  path: Type.String({ minLength: 1, description: 'A file, or a glob such as in/**/*.csv. Files are read by name.' }),
  expect_new: Type.Optional(Type.Boolean({ description: 'Fails an incremental run that finds no new file.' })),
  allow_empty: Type.Optional(Type.Boolean({ description: 'Succeeds with no rows where no file matches or is ready.' })),
  pick: Type.Optional(
    Type.Enum(['all', 'latest'], { description: '`latest` reads only the newest match, seen or not.' }),
  ),
  signal_file: Type.Optional(
    Type.String({
      minLength: 1,
      description:
        'A file is read only once this marker is there: a name beside it, such as `_SUCCESS`, `{name}.done` or ' +
        '`{stem}.ok`, or a path with a slash.',
    }),
  ),
  min_age: Type.Optional(durationOption({ description: 'A file is read only once it has been unchanged this long.' })),
  incremental: Type.Optional(Type.Boolean({ description: 'Reads each file once, by its name and version.' })),
  after: Type.Optional(
    Type.Enum(['keep', 'archive', 'delete'], {
      description: 'What becomes of a file once its rows are published. The default is keep.',
    }),
  ),
  archive: Type.Optional(
    Type.Object(
      {
        path: Type.Optional(
          Type.String({
            minLength: 1,
            description: 'A folder on the same storage. The default is `archive` in the folder that is read.',
          }),
        ),
        retention: Type.Optional(durationOption({ description: 'How long a file is kept. The default is for good.' })),
      },
      { description: 'Where `after: archive` moves files.' },
    ),
  ),
  landing: Type.Optional(landingOption),
  quarantine: Type.Optional(
    Type.String({
      minLength: 1,
      description:
        'A folder on the same storage, to which a file that cannot be read is moved, so that the others load.',
    }),
  ),
  partition_columns: Type.Optional(
    Type.Boolean({ description: 'False leaves out the columns that folders such as `day=2024-06-01` give.' }),
  ),
  ...readOptions.properties,
});

export type SourceOptions = Static<typeof sourceOptions>;

export const isIncremental = ({ incremental, pick }: SourceOptions): boolean => !!incremental && pick !== 'latest';

export const removesFiles = ({ after = 'keep' }: SourceOptions): boolean => after !== 'keep';

/** Whether a file that an earlier run read may be nowhere any more. */
export function mayBeLost(options: SourceOptions): boolean {
  const keeping = [options.after === 'archive' && (options.archive ?? {}), options.landing];
  return removesFiles(options) && !keeping.some((place) => place && place.retention === undefined);
}

const NEED_A_FILE = ['pick', 'signal_file', 'min_age', 'incremental', 'after', 'landing', 'quarantine'] as const;

export function planLifeCycle(context: PlanContext<SourceOptions>): void {
  const { options } = context;
  for (const option of options.path === '-' ? NEED_A_FILE.filter((name) => options[name]) : [])
    context.problem([option], `${option} needs files, and the path is -`, 'remove it');
  if (options.archive && options.after !== 'archive')
    context.problem(['archive'], 'nothing is moved to this archive', 'add after: archive');
  if (options.pick === 'latest' && removesFiles(options))
    context.problem(['after'], 'with the newest file gone, the next run would pick an older one', 'remove after');
  if (options.pick === 'latest' && options.incremental)
    context.warning(['incremental'], 'pick: latest reads the newest file, seen or not', 'remove incremental');
  if (/[*?]|\{(?!name\}|stem\})/.test(options.signal_file ?? ''))
    context.problem(['signal_file'], 'a marker is one name', "use {name} or {stem} for the data file's own name");
  if (options.quarantine !== undefined && !isIncremental(options) && !removesFiles(options)) {
    const hint = 'add incremental: true, or after: archive';
    context.problem(['quarantine'], 'a file that is put back could only be loaded with all the others again', hint);
  }
  if (
    options.quarantine !== undefined &&
    pathMatcher(options.path)(inFolder(options.quarantine, `x/${nameOf(options.path).replaceAll('*', 'x')}`))
  )
    context.problem(['quarantine'], 'the files in this folder would be read again', 'choose one outside path');
  planLanding(context);
}
