// Secrets Manager and SNS are called in a process of its own, since a job is loaded synchronously and with its own environment.
import { execFile, spawnSync } from 'node:child_process';
import { createRequire } from 'node:module';
import { ConfigError } from '../../sdk/index.js';

export type AwsRequest =
  | { readonly secret: string }
  | { readonly topic: string; readonly event: string; readonly subject: string; readonly message: string };

export type AwsAnswer = { readonly value: string } | { readonly error: string; readonly hint?: string };

interface Caller {
  readonly root: string;
  readonly env?: NodeJS.ProcessEnv;
}

const TIMEOUT_MS = 30_000;

const commandOf = ({ root }: Caller): string[] => [createRequire(import.meta.url).resolve('#threads/aws.thread'), root];

function valueOf(output: string): string {
  const answer: AwsAnswer = output
    ? JSON.parse(output)
    : { error: 'AWS did not answer in time', hint: 'check the network' };
  if ('error' in answer) throw new ConfigError(answer.error, { hint: answer.hint });
  return answer.value;
}

export function askAwsSync(request: AwsRequest, caller: Caller): string {
  const options = { input: JSON.stringify(request), env: caller.env, timeout: TIMEOUT_MS, encoding: 'utf8' } as const;
  return valueOf(spawnSync(process.execPath, commandOf(caller), options).stdout);
}

export function askAws(request: AwsRequest, caller: Caller): Promise<string> {
  return new Promise<string>((resolve) => {
    const options = { env: caller.env, timeout: TIMEOUT_MS };
    execFile(process.execPath, commandOf(caller), options, (_, output) => resolve(output)).stdin!.end(
      JSON.stringify(request),
    );
  }).then(valueOf);
}
