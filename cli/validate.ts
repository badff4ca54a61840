import type { Command } from 'commander';
import { counted } from './format.js';
import { print, printJson, problemJson, sayProblem } from './output.js';
import { paramOption } from './param-option.js';
import type { Params } from './param-option.js';

export function register(program: Command): void {
  program
    .command('validate')
    .description('report every problem of a job at once, without running it')
    .argument('<job...>', 'job files')
    .addOption(paramOption())
    .option('--connect', 'also check the real sources and targets; nothing is written')
    .option('--no-catalog', 'do not check the job against the tables of the catalog')
    .option('--json', 'print one line of JSON for each job')
    .action(
      async (
        files: string[],
        { param, connect, catalog, json }: { param?: Params; connect?: boolean; catalog: boolean; json?: boolean },
      ) => {
        const { validateJob } = await import('../index.js');
        for (const file of files) {
          const { job, valid, problems } = await validateJob(file, { params: param, connect, catalog });
          if (!valid) process.exitCode = 78;
          if (json) {
            printJson({ job, file, valid, problems: problems.map(problemJson) });
            continue;
          }
          for (const problem of problems)
            sayProblem(problem.severity === 'unchecked' ? { ...problem, source: '' } : problem);
          const errors = problems.filter(({ severity }) => severity === 'error').length;
          print(valid ? `${file} is valid` : `${file} has ${counted(errors, 'problem')}`);
        }
      },
    );
}
