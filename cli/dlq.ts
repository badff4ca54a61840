import { InvalidArgumentError } from 'commander';
import type { Command } from 'commander';
import { JOB_ARGUMENT, parseLimit, stateCommand } from './project-options.js';
import type { ProjectOptions } from './project-options.js';

export interface DlqOptions extends ProjectOptions {
  readonly run?: string;
  readonly stage?: string;
  readonly id?: string[];
  readonly reason?: string;
  readonly limit?: number;
  readonly dryRun?: boolean;
  readonly overwrite?: boolean;
}

function someText(text: string): string {
  if (text.trim() === '') throw new InvalidArgumentError('It is empty.');
  return text;
}

export function register(program: Command): void {
  const dlq = program.command('dlq').description('look at, replay or discard rejected rows and failed runs');
  const filtering = (name: string, description: string): Command =>
    stateCommand(dlq, name, description)
      .option('--run <id>', 'only the letters of this run')
      .option('--stage <id>', 'only the letters of this stage', someText)
      .option('--id <id>', 'only this letter; may be repeated', (id: string, ids: string[] = []) => [...ids, id])
      .option('--reason <text>', 'only letters whose reason holds this text', someText);

  filtering('list', 'count the pending dead letters, by reason')
    .argument('[job]', JOB_ARGUMENT)
    .action(async (job: string | undefined, options: DlqOptions) => (await import('./dlq/view.js')).list(job, options));

  filtering('show', 'print pending dead letters')
    .argument('[job]', `${JOB_ARGUMENT}; or the id of a run or a letter`)
    .option('--limit <n>', 'the most letters to print; by default 20, and all with --json', parseLimit)
    .action(async (job: string | undefined, options: DlqOptions) => (await import('./dlq/view.js')).show(job, options));

  filtering('replay', "send pending rows through today's job, once only, and submit failed runs again")
    .argument('<job>', JOB_ARGUMENT)
    .option('--overwrite', 'send rows that may overwrite newer ones, or be in the target already')
    .option('--dry-run', 'say what would be done, and change nothing')
    .action(async (job: string, options: DlqOptions) => (await import('./dlq/settle.js')).replay(job, options));

  filtering('discard', 'delete pending dead letters for good')
    .argument('[job]', JOB_ARGUMENT)
    .option('--dry-run', 'count them, and change nothing')
    .action(async (job: string | undefined, options: DlqOptions, command: Command) => {
      if ((job ?? options.run ?? options.id) === undefined) command.error('error: name a job, a --run or an --id');
      await (await import('./dlq/settle.js')).discard(job, options);
    });
}
