import type { Command } from 'commander';
import { print, printJson, sayProblem } from './output.js';
import { projectOption } from './project-options.js';

export function register(program: Command): void {
  program
    .command('types')
    .description('write a TypeScript row type beside each contract')
    .argument('[contract...]', 'contract files; by default, all in schemas/')
    .addOption(projectOption())
    .option('--json', 'print the result as JSON')
    .action(async (files: string[], { project, json }: { project?: string; json?: boolean }) => {
      const { writeTypes } = await import('./types/write-types.js');
      const { types, problems } = writeTypes(project ?? '.', files);
      if (problems.some(({ severity }) => severity === 'error')) process.exitCode = 78;
      if (json) return printJson({ types, problems });
      for (const problem of problems) sayProblem(problem);
      for (const { file, type, changed } of types) print(`${changed ? 'wrote' : 'kept '} ${file} (${type})`);
    });
}
