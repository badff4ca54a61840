import type { VNode } from 'preact';
import type { ChangeReport, TableChange } from '../../api/catalog-types.js';
import { sentence } from '../format.js';
import { linkTo } from '../location.js';
import { FailureNotice, Notice } from '../parts/page.js';
import { DataText } from '../parts/values.js';
import type { Answer } from '../use-api.js';

const SIGNS = { added: ['+', 'good'], dropped: ['−', 'bad'], changed: ['~', 'warn'] } as const;

export function Differences({ change: { change, differences } }: { change: TableChange }): VNode {
  if (change !== 'changed') return <span class={SIGNS[change][1]}>{change}</span>;
  return (
    <>
      {differences.map(({ field, change: kind, what, from, to }) => (
        <div>
          <span class={`mono ${SIGNS[kind][1]}`} title={kind}>
            {SIGNS[kind][0]}{' '}
          </span>
          <DataText text={[field, what].filter(Boolean).join(' ')} />{' '}
          <span class="muted">
            <DataText text={kind === 'changed' ? `${from ?? 'none'} → ${to ?? 'none'}` : (to ?? from ?? '')} />
          </span>
        </div>
      ))}
    </>
  );
}

export const BrokenJobs = ({
  report: { data, error },
  only,
}: {
  report: Answer<ChangeReport>;
  only?: string;
}): VNode => (
  <>
    {error?.status !== undefined && <FailureNotice failure={error} />}
    {data?.broken_jobs
      .filter(({ job }) => job === (only ?? job))
      .map(({ job, stage, problem: { severity, message, hint, file, line } }) => (
        <Notice tone={severity === 'error' ? 'bad' : 'warn'} icon="warning">
          <strong>
            <a href={linkTo(['jobs', job])}>{job}</a> no longer fits{stage && `, at stage ${stage}`}
          </strong>
          <p class="mono">
            {file}:{line}: {message}
          </p>
          {hint && <p class="muted">{sentence(hint)}</p>}
        </Notice>
      ))}
  </>
);
