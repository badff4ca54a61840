import { JDF_VERSION } from '../engine/index.js';
import type { ClaimThread } from './early-thread.js';
import { host } from './host.js';
import { runCommand } from './program.js';
import { guardProcess } from './interrupt.js';
import { flushTelemetry, ownTelemetry } from './telemetry.js';

export default async function main(_: unknown, claimThread?: ClaimThread): Promise<void> {
  host.claimThread = claimThread;
  // A reader that has gone, as in `jdf runs list | head`, is no failure. A sink hears of it through its own write.
  for (const stream of [process.stdout, process.stderr]) stream.on('error', () => undefined);
  guardProcess();
  ownTelemetry(JDF_VERSION);

  await runCommand(process.argv.slice(2));
  await flushTelemetry();

  // A timer or a socket that a project's own code left open must not keep a finished command alive.
  await Promise.all(
    [process.stdout, process.stderr].map((stream) => new Promise((resolve) => stream.write('', resolve))),
  );
  process.exit();
}
