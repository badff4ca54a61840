import type { VNode } from 'preact';
import type { LetterQuery, ReasonGroup, ReasonList } from '../../api/api-types.js';
import { counted, formatCount } from '../format.js';
import { addressOf, linkTo } from '../location.js';
import { DataText, Meter } from '../parts/values.js';
import { Notice } from '../parts/page.js';
import { Table } from '../parts/table.js';
import { useActivity } from '../project.js';
import { useApi } from '../use-api.js';
import type { Answer } from '../use-api.js';

/** The server reads every dead letter for this, so it is asked again only after something has happened. */
export const useReasons = (query: LetterQuery, replays = 0): Answer<ReasonList> =>
  useApi(addressOf(['dead-letters', 'reasons'], { ...query }), { on: `${useActivity()} ${replays}` });

export function ReasonTable({ groups, run }: { groups: readonly ReasonGroup[]; run?: string }): VNode {
  const most = groups.reduce((largest, { letters }) => Math.max(largest, letters), 0);
  return (
    <Table
      rows={groups}
      keyOf={({ stage, reason }) => `${stage} ${reason}`}
      columns={[
        { title: 'Dead letters', kind: 'number', cell: ({ letters }) => formatCount(letters) },
        { title: '', cell: ({ letters }) => <Meter parts={[['rejected', letters]]} total={most} /> },
        { title: 'Stage', cell: ({ stage }) => stage },
        {
          title: 'Reason',
          kind: 'wide',
          cell: ({ job, stage, reason }) => (
            <a href={linkTo(['dead-letters', job], { run, stage: stage || undefined, reason })}>
              <DataText text={reason} />
            </a>
          ),
        },
        run === undefined && { title: 'Runs', kind: 'number', cell: ({ runs }) => formatCount(runs.length) },
      ]}
    />
  );
}

export const MissingFiles = ({ missing, broken }: Pick<ReasonList, 'missing' | 'broken'>): VNode | null =>
  missing.length + broken.length === 0 ? null : (
    <Notice tone="warn" icon="warning">
      {missing.map(({ file, letters }) => (
        <p>
          <span class="mono">{file}</span> is missing, with its {counted(letters, 'dead letter')}.
        </p>
      ))}
      {broken.map(({ message, hint }) => (
        <p>{[message, hint].filter(Boolean).join('; ')}. The counts leave the rest of that file out.</p>
      ))}
    </Notice>
  );
