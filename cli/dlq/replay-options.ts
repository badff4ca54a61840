import type { LetterFilter } from '../../engine/index.js';

/** The options of `jdf dlq replay`. Each value is joined to its option, so that none can be taken for another option. */
export function replayOptions({
  run,
  stage,
  reason,
  ids = [],
  overwrite,
}: LetterFilter & { readonly overwrite?: boolean }): string[] {
  return [
    ...Object.entries({ run, stage, reason }).flatMap(([name, text]) =>
      text === undefined ? [] : `--${name}=${text}`,
    ),
    ...ids.map((id) => `--id=${id}`),
    ...(overwrite ? ['--overwrite'] : []),
  ];
}
