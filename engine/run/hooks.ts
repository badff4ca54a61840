// Runs a job's hooks around its load.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { createInterface } from 'node:readline';
import { ConfigError, JdfError, PassingError } from '../../sdk/index.js';
import type { Hook, Job } from '../config/job.js';
import { toFault } from '../fault.js';
import type { Fault } from '../fault.js';
import { hooksNote, isSecondTry } from '../store/records/run-record.js';
import type { RunResult } from '../store/records/run-record.js';
import { endingOf } from '../telemetry/results.js';
import { notStarted } from './job-result.js';
import type { RunHost } from './run-request.js';
import type { Submission } from './run.js';

/** Written before the load, so that the `after` hooks are owed even where the process dies between the two. */
interface Owed {
  readonly since: string;
  /** Once the load has succeeded: the first hook that has not. */
  readonly next?: number;
  readonly loadedAt?: string;
}

async function runProgram(
  [program, ...args]: readonly string[],
  job: Job,
  signal: AbortSignal,
  say: (text: string) => void,
): Promise<void> {
  const { root: cwd, env } = job.project;
  const child = spawn(program!, args, { cwd, env, signal, stdio: ['ignore', 'pipe', 'pipe'] });
  for (const input of [child.stdout, child.stderr]) createInterface({ input }).on('line', say);
  const [code, killer] = await once(child, 'close').catch(({ code: reason }: NodeJS.ErrnoException) => {
    signal.throwIfAborted();
    throw new ConfigError(`can't start ${program} (${reason})`, {
      hint: 'write the program and each argument as an entry of its own',
    });
  });
  if (code !== 0) throw new JdfError(`${program} ended with ${killer ?? `code ${code}`}`);
}

/** `load` runs the job itself. */
export async function withHooks(
  host: RunHost,
  submission: Submission,
  load: () => Promise<RunResult>,
): Promise<RunResult> {
  const {
    planner: { job },
    request,
    store,
    signal,
    diagnostics,
  } = submission;
  const [{ name, hooks }, { params = {} }] = [job, request];
  const say = (text: string, level: 'info' | 'warn' = 'info'): void => request.onLog?.({ level, text });

  async function faultOf(when: keyof Job['hooks'], hook: Hook, stop = signal): Promise<Fault | undefined> {
    const label = `${when} hook ${hooks[when].indexOf(hook) + 1}`;
    say(`running ${label}`);
    try {
      await ('run' in hook
        ? runProgram(hook.run, job, stop, (line) => say(`${label}: ${line}`))
        : host.runSql(hook, job, stop));
      return undefined;
    } catch (error) {
      const fault = toFault(error);
      return { ...fault, message: `${label} failed: ${fault.message}` };
    }
  }

  async function runAll(): Promise<RunResult> {
    const note = hooksNote(params);
    const owed = await store.notes.get<Owed>(name, note);
    const key = { job: name, table: undefined, params, purpose: request.purpose ?? 'run' } as const;
    const isLoaded =
      !!owed &&
      hooks.after.length > 0 &&
      isSecondTry(params, Date.parse(owed.loadedAt ?? owed.since)) &&
      !request.fresh &&
      !request.reload &&
      (owed.next !== undefined || !!(await store.runs.succeededSince(key, owed.since)));
    const since = isLoaded ? owed.since : new Date().toISOString();
    let result = notStarted(name, request, diagnostics, undefined, job);
    const failed = (fault: Fault): RunResult => job.secrets.redactMessages({ ...result, ...endingOf(fault) });
    if (isLoaded) say('an earlier submit has loaded the rows, so only its after hooks are run');
    else {
      for (const hook of hooks.before) {
        const fault = await faultOf('before', hook);
        if (fault) return failed(fault);
      }
      if (hooks.after.length > 0) await store.notes.put(name, note, { since });
      if ((result = await load()).exitCode !== 0) return result;
    }
    const loadedAt = (isLoaded && owed.loadedAt) || new Date().toISOString();
    for (let next = (isLoaded && owed.next) || 0; next < hooks.after.length; next++) {
      await store.notes.put(name, note, { since, next, loadedAt });
      const fault = await faultOf('after', hooks.after[next]!);
      if (fault)
        return failed({
          ...fault,
          hint: 'the rows are published; submit the job again to run only the hooks that are left',
        });
    }
    await store.notes.remove(name, note);
    return result;
  }

  const busy = new PassingError(`another process is running ${name} with these parameters`, {
    hint: 'wait for it to end',
  });
  const result = await store.withFreeLocks([JSON.stringify([name, hooksNote(params)])], busy, () =>
    runAll().catch((error: unknown) => notStarted(name, request, diagnostics, toFault(error), job)),
  );
  if (result.exitCode === 0 || result.error?.kind === 'interrupted') return result;
  for (const hook of hooks.on_failure) {
    // The run's own signal is spent after `job.timeout`.
    const fault = await faultOf('on_failure', hook, request.signal ?? new AbortController().signal);
    if (fault) say(fault.message, 'warn');
  }
  return result;
}
