import type { Command } from 'commander';
import { paramOption } from './param-option.js';
import type { Params } from './param-option.js';
import { JOB_ARGUMENT, stateCommand } from './project-options.js';
import type { ProjectOptions } from './project-options.js';

export interface StateOptions extends ProjectOptions {
  readonly stage?: string;
  readonly table?: string;
  readonly param?: Params;
}

const actions = (): Promise<typeof import('./state-actions.js')> => import('./state-actions.js');

export function register(program: Command): void {
  const state = program.command('state').description('how far incremental sources have got');
  const narrowed = (name: string, description: string): Command =>
    stateCommand(state, name, description)
      .option('--stage <id>', 'the source, where the job has several')
      .option('--table <name>', 'the table, where the source reads many');

  narrowed('show', 'print watermarks, and how much was marked as read')
    .argument('[job]', JOB_ARGUMENT)
    .action(async (job: string | undefined, options: StateOptions) => (await actions()).show(job, options));

  narrowed('set', 'move a watermark: the next run reads what lies above the value')
    .argument('<job>', JOB_ARGUMENT)
    .argument('<value>', "a value of the source's cursor")
    .addOption(paramOption())
    .action(async (job: string, value: string, options: StateOptions) => (await actions()).set(job, value, options));

  stateCommand(state, 'release', "drop a source's replication slot, and forget what it has read")
    .argument('<job>', JOB_ARGUMENT)
    .option('--stage <id>', 'the source, where the job has several')
    .addOption(paramOption())
    .action(async (job: string, options: StateOptions) => (await actions()).release(job, options));

  narrowed('accept', "keep the positions, and take today's sources and targets as the ones that they were made for")
    .argument('<job>', JOB_ARGUMENT)
    .addOption(paramOption())
    .action(async (job: string, options: StateOptions) => (await actions()).accept(job, options));

  narrowed('reset', 'forget what was read: the next run reads everything')
    .argument('<job>', JOB_ARGUMENT)
    .action(async (job: string, options: StateOptions) => (await actions()).reset(job, options));
}
