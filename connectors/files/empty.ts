// A file with no bytes, or only a BOM or white space, is what a failed export leaves. It doesn't say that there are no rows.
import { DataError } from '../../sdk/index.js';
import type { SourceContext } from '../../sdk/index.js';

type Context = Pick<
  SourceContext<{ readonly allow_empty?: boolean }, unknown, unknown>,
  'options' | 'leaveOut' | 'log'
>;

/** Throws where a sink would remove the rows that the file should have held, and otherwise warns. */
export function leaveOutEmpty(name: string, { options, leaveOut, log }: Context): void {
  const reason = new DataError(`${name} is empty`, {
    hint: 'get the file again; if it really stands for no rows, give it a header, or set allow_empty: true on the source',
  });
  if (options.allow_empty) log.warn(reason.message);
  else leaveOut(reason);
}
