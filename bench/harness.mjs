import { execFileSync, spawn } from 'node:child_process';
import { createHash } from 'node:crypto';
import { createReadStream, existsSync, mkdirSync, readFileSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { stringify } from 'yaml';

const HERE = dirname(fileURLToPath(import.meta.url));
export const REPOSITORY = dirname(HERE);
/** Generated inputs are kept here between runs. */
export const WORK = process.env.JDF_BENCH_DIR ?? join(HERE, 'work');
export const ROWS = Number(process.env.JDF_BENCH_ROWS ?? 3_000_000);
const REPEATS = Number(process.env.JDF_BENCH_REPEATS ?? 3);

export const ORDER_COLUMNS = {
  id: 'int64',
  user_id: 'string',
  amount: 'decimal(12,2)',
  status: 'string',
  created_at: 'timestamp',
  note: 'string?',
};

/** The path of a generated input. `make(path)` writes it, the first time only. */
export async function input(name, make) {
  const path = join(WORK, name);
  if (!existsSync(path)) {
    mkdirSync(WORK, { recursive: true });
    await make(`${path}.part`);
    renameSync(`${path}.part`, path);
  }
  return path;
}

export function orders(rows = ROWS) {
  return input(`orders-${rows}.csv`, (path) =>
    execFileSync(process.execPath, [join(HERE, 'make-orders.mjs'), String(rows), path]),
  );
}

/** An empty project with the example's `normalize` operator. A file's content is text, or an object to write as YAML. */
export function project(name, files = {}) {
  const root = join(WORK, name);
  rmSync(root, { recursive: true, force: true });
  const operator = readFileSync(join(REPOSITORY, 'operators/clean.ts'), 'utf8');
  for (const [file, content] of Object.entries({ 'conf/base.yaml': {}, 'operators/clean.ts': operator, ...files })) {
    mkdirSync(dirname(join(root, file)), { recursive: true });
    writeFileSync(
      join(root, file),
      typeof content === 'string' ? content : stringify(content, { aliasDuplicateObjects: false }),
    );
  }
  return root;
}

/**
 * Runs a process to its end and gives `{ seconds, stdout, stderr }`. A Node process also has `megabytes`, and the seconds
 * of `cpu` in all and on its `main` thread.
 * `watch(child)` may read its stdout or kill it. Any other failure throws. With `dataLimit`, the system refuses it
 * more writable memory than so many bytes, used or not.
 */
export function measure(command, args, { cwd, env, watch, exitCode = 0, dataLimit } = {}) {
  const memoryFile = join(WORK, `memory-${process.pid}`);
  rmSync(memoryFile, { force: true });
  const preload = command === process.execPath ? ['--require', join(HERE, 'report-memory.cjs')] : [];
  const start = performance.now();
  const [program, ...words] = [...(dataLimit ? ['prlimit', `--data=${dataLimit}`] : []), command, ...preload, ...args];
  const child = spawn(program, words, {
    cwd,
    env: { ...process.env, ...env, BENCH_MEMORY_FILE: memoryFile },
    stdio: ['ignore', 'pipe', 'pipe'],
  });
  const output = { stdout: '', stderr: '' };
  if (!watch?.(child)?.readsStdout) child.stdout.on('data', (text) => (output.stdout += text));
  child.stderr.on('data', (text) => (output.stderr += text));
  return new Promise((resolve, reject) => {
    child.on('error', reject).on('close', (code) => {
      const seconds = (performance.now() - start) / 1000;
      const used = existsSync(memoryFile) ? JSON.parse(readFileSync(memoryFile, 'utf8')) : {};
      if (code === exitCode || child.killed) resolve({ seconds, ...used, ...output });
      else reject(new Error(`${command} ${args.join(' ')} exited with ${code}\n${output.stderr}`));
    });
  });
}

export function jdf(root, args, options) {
  return measure(process.execPath, [join(REPOSITORY, 'dist/jdf.js'), ...args], { cwd: root, ...options });
}

export function submit(root, job = 'job.yaml', { args = [], ...options } = {}) {
  if (process.env.JDF_BENCH_THROUGH === 'runJob')
    return measure(process.execPath, [join(HERE, 'run-job.mjs'), job], { cwd: root, ...options });
  return jdf(root, ['submit', job, '--json', ...args], options);
}

export function duckdb(sql) {
  return measure(process.execPath, [join(HERE, 'duckdb.mjs'), sql]);
}

/** Runs the contenders in turn, several times over, so that all meet the same conditions. Gives each one's median time and memory. */
export async function compare(contenders, repeats = REPEATS) {
  const runs = Object.fromEntries(Object.keys(contenders).map((name) => [name, []]));
  for (let round = 0; round < repeats; round++)
    for (const [name, run] of Object.entries(contenders)) runs[name].push(await run());
  const median = (values) => values.toSorted((a, b) => a - b)[Math.floor(values.length / 2)];
  const summary = (all) =>
    Object.fromEntries(['seconds', 'megabytes', 'cpu', 'main'].map((key) => [key, median(all.map((run) => run[key]))]));
  return Object.fromEntries(Object.entries(runs).map(([name, all]) => [name, summary(all)]));
}

async function digest(path) {
  const hash = createHash('sha256');
  for await (const bytes of createReadStream(path)) hash.update(bytes);
  return hash.digest('hex');
}

export async function assertSameFile(actual, expected) {
  if ((await digest(actual)) !== (await digest(expected))) throw new Error(`${actual} differs from ${expected}`);
}

/** Prints one figure. With `atMost` or `atLeast` it also says whether the target is met; a miss doesn't stop the run. */
export function report(label, value, unit, { atMost, atLeast, detail } = {}) {
  const figure = `${value.toFixed(unit === 'MB' ? 0 : 2)} ${unit}`;
  const target = atMost ?? atLeast;
  const verdict = target === undefined ? '' : `${value <= atMost || value >= atLeast ? 'meets' : 'MISSES'} ${target}`;
  console.log(`  ${label.padEnd(44)}${figure.padStart(10)}  ${verdict.padEnd(12)}${detail ?? ''}`.trimEnd());
}

export function reportRatio(label, { seconds, megabytes, cpu, main }, yardstick, atMost) {
  const used = cpu
    ? `; ${cpu.toFixed(2)} s of CPU against ${yardstick.cpu?.toFixed(2) ?? '?'}, ${((100 * main) / cpu).toFixed(0)}% on the main thread; ${megabytes.toFixed(0)} MB`
    : '';
  report(label, seconds / yardstick.seconds, 'x', {
    atMost,
    detail: `${seconds.toFixed(2)} s against ${yardstick.seconds.toFixed(2)} s${used}`,
  });
}
