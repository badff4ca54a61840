// `jdf validate` and `jdf plan`, which examine a job without running it.
import { dirname, relative } from 'node:path';
import { describePlan, examineJob, EXIT_CODES, findRoot, mirrorChoices } from '../engine/index.js';
import type { MirrorChoice, PlanDescription, Problem, StageDescription } from '../engine/index.js';
import { counted, formatDuration, formatSize, formatTable } from './format.js';
import { host } from './host.js';
import type { JobOptions } from './options.js';
import { print, printJson, problemJson, sayProblem } from './output.js';

const INSTALL = 'run: npm install ';

const packagesOf = ({ hint }: Problem): string[] =>
  hint?.startsWith(INSTALL) ? hint.slice(INSTALL.length).split(' ') : [];

/** One command for all the problems. npm installs near the folder that it is run in, and jdf looks from the project's root. */
function installCommand(root: string, problems: readonly Problem[]): string {
  const path = relative('.', root);
  const prefix = path && `--prefix ${/^[\w./-]+$/.test(path) ? path : JSON.stringify(path)} `;
  return `npm install ${prefix}${[...new Set(problems.flatMap(packagesOf))].toSorted().join(' ')}`;
}

export async function validate(
  files: readonly string[],
  { param, connect, catalog, json }: JobOptions & { readonly connect?: boolean; readonly catalog: boolean },
): Promise<void> {
  const results = [];
  for (const file of files) {
    const { job, valid, problems } = await examineJob(host, file, { params: param, connect, catalog });
    results.push({ file, root: findRoot(dirname(file)), job, valid, found: problems });
  }
  const commands = new Set<string>();
  for (const { file, root, job, valid, found } of results) {
    const inProject = results.flatMap((other) => (other.root === root ? other.found : []));
    const command = installCommand(root, inProject);
    const problems = found.map((problem) => {
      if (packagesOf(problem).length === 0) return problem;
      commands.add(command);
      return { ...problem, hint: json ? `run: ${command}` : undefined };
    });
    if (!valid) process.exitCode = EXIT_CODES.config;
    if (json) {
      printJson({ job, file, valid, problems: problems.map(problemJson) });
      continue;
    }
    for (const problem of problems) sayProblem(problem.severity === 'unchecked' ? { ...problem, source: '' } : problem);
    const errors = problems.filter(({ severity }) => severity === 'error').length;
    print(valid ? `${file} is valid` : `${file} has ${counted(errors, 'problem')}`);
  }
  if (!json) for (const command of commands) print(`To install what is missing, run: ${command}`);
}

interface Flags extends JobOptions {
  readonly format: 'text' | 'mermaid';
  readonly mermaid?: boolean;
}

const PLACES = {
  dead_letters: 'dead letters, until they are replayed or discarded',
  staging: 'staging files, until the run has published',
  watermark: 'the state store, if one is the cursor or a key',
  target: 'the target',
};

function formatText(description: PlanDescription, mirrors: readonly MirrorChoice[]): string {
  const { job, version, params, lanes, memory, checkpoint_interval_ms: interval, stages, sensitive } = description;
  const reads = ({ inputs, broadcast }: StageDescription): string =>
    [...inputs, ...broadcast.map((name) => `${name} (broadcast)`)].join(', ');
  const graph = stages.map((stage) => [
    String(stage.chain),
    stage.id,
    [stage.plugin, stage.label].filter(Boolean).join(': '),
    reads(stage),
    stage.retry_class,
  ]);
  const columns = stages.map(({ id, columns: known }) => [
    id,
    known?.map(({ name, type }) => `${name} ${type}`).join(', ') ?? 'not known offline',
  ]);
  const shares = `up to ${formatSize(memory.queues)} in queues and ${formatSize(memory.state)} of state before it spills`;
  const facts = [
    ...Object.entries(params).map(([name, value]) => ['param', `${name} = ${value}`]),
    ['lanes', String(lanes)],
    ['memory', `${formatSize(memory.budget)} (${shares}), and about ${formatSize(memory.lane_overhead)} a lane`],
    [
      'checkpoints',
      interval === null ? 'none: the job starts again after a failure' : `every ${formatDuration(interval)}`,
    ],
    ...stages.flatMap(({ id, guarantee }) => (guarantee ? [['guarantee', `${id}: ${guarantee}`]] : [])),
  ];
  const choices = mirrors.map(({ stage, table = '', text }) => [stage, table, text]);
  const resting = sensitive.map(({ stage, place, columns: names }) => [names.join(', '), stage, PLACES[place]]);
  return [
    `${job}${version === undefined ? '' : ` ${version}`}: ${counted(stages.length, 'stage')}`,
    formatTable([['chain', 'stage', 'runs', 'reads', 'retry'], ...graph]),
    formatTable([['stage', 'columns'], ...columns]),
    formatTable(facts),
    ...(choices.length > 0 ? [formatTable([['mirror', 'table', 'each run will'], ...choices])] : []),
    ...(resting.length > 0 ? [formatTable([['sensitive', 'stage', 'raw values can rest in'], ...resting])] : []),
  ].join('\n\n');
}

/** Nodes are numbered and labels escaped, so that no name is read as Mermaid. */
function formatMermaid({ stages, chains }: PlanDescription): string {
  const text = (label: string): string =>
    label.replaceAll(/[^\p{L}\p{N} ._/-]/gu, (character) => `#${character.codePointAt(0)};`);
  const node = (id: string): string => `n${stages.findIndex((stage) => stage.id === id)}`;
  const shape = ({ id, type, plugin }: StageDescription): string => {
    const label = `"${text(id)}<br/>${text(plugin)}"`;
    return `    ${node(id)}${type === 'transform' ? `[${label}]` : `[(${label})]`}`;
  };
  const edge = (from: string, to: string, arrow: string): string => {
    const [stage, output] = from.split('.');
    return `  ${node(stage!)} ${arrow}${output === undefined ? '' : `|"${text(output)}"|`} ${node(to)}`;
  };
  const groups = chains.flatMap((_, index) => {
    const members = stages.filter(({ chain }) => chain === index + 1);
    return members.length === 0
      ? []
      : [`  subgraph c${index + 1}["chain ${index + 1}"]`, ...members.map(shape), '  end'];
  });
  const edges = stages.flatMap(({ id, inputs, broadcast }) => [
    ...inputs.map((from) => edge(from, id, '-->')),
    ...broadcast.map((from) => edge(from, id, '-.->')),
  ]);
  return ['flowchart LR', ...groups, ...edges].join('\n');
}

export async function showPlan(file: string, { param, format, mermaid, json }: Flags): Promise<void> {
  const { job, valid, problems, plan, planner } = await examineJob(host, file, { params: param, catalog: false });
  for (const problem of problems) if (!json && problem.severity !== 'unchecked') sayProblem(problem);
  if (!valid) process.exitCode = EXIT_CODES.config;
  const description = valid ? describePlan(plan!) : undefined;
  const draws = mermaid || format === 'mermaid';
  const mirrors = valid && (json || !draws) ? await mirrorChoices(planner!, plan!) : [];
  if (json) printJson({ job, valid, ...description, mirrors, problems: problems.map(problemJson) });
  else if (description) print(draws ? formatMermaid(description) : formatText(description, mirrors));
}
