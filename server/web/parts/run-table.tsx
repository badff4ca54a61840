import type { VNode } from 'preact';
import type { RunLine, RunList, RunStatus } from '../../api/api-types.js';
import { formatDuration, formatShare } from '../format.js';
import { addressOf, linkTo } from '../location.js';
import type { Place } from '../location.js';
import { paceFor, useActivity } from '../project.js';
import { useApi } from '../use-api.js';
import { Empty, Loaded, Panel, Segments } from './page.js';
import { Pager, Table } from './table.js';
import { Clipped, Count, RunLink, Status, Tags, When } from './values.js';

const FILTERS: readonly RunStatus[] = ['running', 'succeeded', 'failed', 'killed', 'interrupted'];

export const paramTexts = (params: RunLine['params']): string[] =>
  Object.entries(params).map(([name, value]) => `${name}=${value}`);

export const aboutRun = ({ purpose, table, params }: RunLine): string[] => [
  ...(purpose === 'run' ? [] : [purpose]),
  ...(table === undefined ? [] : [table]),
  ...paramTexts(params),
];

export const RunStatusLink = ({ run }: { run: RunLine }): VNode => (
  <a class="plain" href={linkTo(['runs', run.run_id])} title={run.run_id}>
    <Status status={run.status} />
    {run.fraction !== undefined && <span class="muted"> {formatShare(run.fraction)}</span>}
  </a>
);

/** The one thing about a run that is most worth a line. */
export function RunNote({ run: { error, warnings, bottleneck } }: { run: RunLine }): VNode | null {
  if (error) {
    const text = `${error.stage === undefined ? '' : `${error.stage}: `}${error.message}`;
    return <Clipped text={text} tone="bad" />;
  }
  if (warnings.length > 0) return <Clipped text={warnings[0]!} tone="warn" title={warnings.join('\n')} />;
  return bottleneck ? (
    <span class="clip muted">
      {formatShare(bottleneck.share)} in {bottleneck.stage}
    </span>
  ) : null;
}

/** The history of a job, or of all jobs, by the `status` and `before` of the address. */
export function RunHistory({ job, query: { table, status, before } }: { job?: string; query: Place['query'] }): VNode {
  const here = job === undefined ? ['runs'] : ['jobs', job];
  const answer = useApi<RunList>(addressOf(['runs'], { job, table, status, before }), {
    every: ({ runs }) => paceFor(runs),
    on: useActivity(),
    keepsLast: true,
  });
  const filters = (
    <Segments all="all" choices={FILTERS} chosen={status} linkOf={(name) => linkTo(here, { table, status: name })} />
  );
  return (
    <Panel title="History" aside={filters}>
      <Loaded answer={answer}>
        {({ runs, more }) => (
          <>
            {runs.length === 0 ? (
              <Empty>No {status} runs are on record.</Empty>
            ) : (
              <Table
                rows={runs}
                keyOf={(run) => run.run_id}
                columns={[
                  {
                    title: 'Run',
                    cell: ({ run_id: id }) => <RunLink id={id} />,
                  },
                  job === undefined && {
                    title: 'Job',
                    cell: (run) => <a href={linkTo(['jobs', run.job])}>{run.job}</a>,
                  },
                  { title: 'Status', cell: (run) => <RunStatusLink run={run} /> },
                  { title: 'Started', cell: (run) => <When time={run.started_at} /> },
                  { title: 'Took', kind: 'number', cell: (run) => formatDuration(run.duration_ms) },
                  { title: 'Read', kind: 'number', cell: (run) => <Count of={run.rows_read} /> },
                  { title: 'Written', kind: 'number', cell: (run) => <Count of={run.rows_written} /> },
                  { title: 'Rejected', kind: 'number', cell: (run) => <Count of={run.rejected} tone="warn" /> },
                  runs.some((run) => aboutRun(run).length > 0) && {
                    title: 'With',
                    cell: (run) => <Tags texts={aboutRun(run)} />,
                  },
                  { title: 'Note', kind: 'wide', cell: (run) => <RunNote run={run} /> },
                ]}
              />
            )}
            <Pager
              back={before !== undefined && ['Newest', linkTo(here, { table, status })]}
              on={more && ['Older', linkTo(here, { table, status, before: runs.at(-1)!.run_id })]}
            />
          </>
        )}
      </Loaded>
    </Panel>
  );
}
