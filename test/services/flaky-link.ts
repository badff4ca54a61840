import { connect, createServer } from 'node:net';
import { onTestFinished } from 'vitest';
import { HOST } from './server.ts';

/**
 * Forwards to a test's server, and drops each connection once `link.dropAfter` bytes have passed through it. Once
 * `link.bytesLeft` have passed through all of them, it goes silent and keeps them open, as a stopped server does.
 */
export async function flakyLink(port, dropAfter = Infinity) {
  const sockets = new Set();
  const link = { dropAfter, bytesLeft: Infinity, drops: 0, port: 0 };
  const server = createServer({ allowHalfOpen: true }, (client) => {
    if (link.bytesLeft <= 0) return void sockets.add(client.on('error', () => {}));
    const pair = [client, connect(port, HOST)];
    let passed = 0;
    for (const [from, to] of [pair, pair.toReversed()]) {
      sockets.add(from.setNoDelay());
      from.on('error', () => {}).on('close', () => link.bytesLeft > 0 && to.destroy());
      from.on('data', ({ length }) => {
        if ((link.bytesLeft -= length) <= 0) for (const socket of sockets) socket.unpipe().pause();
        if ((passed += length) < link.dropAfter || to.destroyed) return;
        link.drops++;
        for (const socket of pair) socket.destroy();
      });
      from.pipe(to);
    }
  });
  await new Promise((resolve) => server.listen(0, HOST, resolve));
  onTestFinished(() => {
    server.close();
    for (const socket of sockets) socket.destroy();
  });
  return Object.assign(link, { port: server.address().port });
}
