import type { Command } from 'commander';
import { paramOption } from './param-option.js';
import type { VerifyFlags } from './verify-report.js';

export function register(program: Command): void {
  program
    .command('verify')
    .description('compare each target with what the job would load from the whole source now')
    .argument('<job>', 'a job file')
    .addOption(paramOption())
    .option('--table <name>', 'only this table of a job that reads many')
    .option('--repair', 'fix the rows that differ; without it, nothing is written')
    .option('--json', 'print JSON')
    .action(async (file: string, flags: VerifyFlags) => (await import('./verify-report.js')).showVerified(file, flags));
}
