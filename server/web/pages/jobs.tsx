import type { VNode } from 'preact';
import type { JobLine } from '../../api/api-types.js';
import { formatCount, formatDuration } from '../format.js';
import { linkTo, useAddressedText } from '../location.js';
import type { Place } from '../location.js';
import { Diagram } from '../parts/diagram.js';
import { Empty, Heading, Loaded, Panel, SearchBox } from '../parts/page.js';
import type { Tone } from '../parts/page.js';
import { RunBars } from '../parts/run-bars.js';
import { aboutRun, RunNote, RunStatusLink } from '../parts/run-table.js';
import { Table } from '../parts/table.js';
import { FileProblems, Triggers, useTriggers } from '../parts/triggers.js';
import type { JobTriggers } from '../parts/triggers.js';
import { Clipped, Command, Count, When } from '../parts/values.js';
import { endedBadly, lastRun, paceFor, useActivity } from '../project.js';
import { useApi } from '../use-api.js';

type Job = JobLine & JobTriggers;

/** Why the latest trigger event led to no run, as with a job that is not valid. Its history alone would look well. */
function failureToStart({ events, runs: [last] }: Job): string | undefined {
  const event = events.find(({ status }) => status === 'failed' || status === 'succeeded');
  const isNewer = event?.status === 'failed' && event.run_id === null && event.due_at > (last?.started_at ?? '');
  return isNewer ? `did not start: ${event.error}` : undefined;
}

const differs = ({ verified }: Job): boolean => !!verified?.targets.some(({ status }) => status === 'different');

function JobNote({ job }: { job: Job }): VNode | null {
  const [failure, last] = [failureToStart(job), lastRun(job)];
  const earlier = job.outstanding.filter(({ run_id: id }) => id !== last?.run_id);
  if (failure === undefined && earlier.length > 0 && !last?.error)
    return (
      <Clipped
        text={`not loaded: ${earlier.map((run) => aboutRun(run).join(' ') || run.run_id).join(', ')}`}
        tone="bad"
      />
    );
  if (failure === undefined && differs(job) && !last?.error)
    return <Clipped text="jdf verify found a difference" tone="bad" />;
  if (failure === undefined) return last ? <RunNote run={last} /> : null;
  return <Clipped text={failure} tone="bad" />;
}

function needsAttention(job: Job): boolean {
  const last = lastRun(job);
  return (
    (last !== undefined && endedBadly(last)) ||
    job.outstanding.length > 0 ||
    differs(job) ||
    failureToStart(job) !== undefined ||
    job.triggers.some(({ error }) => error)
  );
}

const isRunning = ({ runs }: JobLine): boolean => runs.some(({ live }) => live);
const urgencyOf = (job: Job): number => (needsAttention(job) ? 2 : isRunning(job) ? 1 : 0);

function Tile({ name, count, tone }: { name: string; count: number; tone: Tone }): VNode {
  return (
    <div class="tile">
      <dt>{name}</dt>
      <dd class={count > 0 ? tone : 'faint'}>{formatCount(count)}</dd>
    </div>
  );
}

function JobTable({ jobs }: { jobs: readonly Job[] }): VNode {
  const rows = jobs.toSorted((a, b) => urgencyOf(b) - urgencyOf(a)).map((job) => ({ ...job, last: lastRun(job) }));
  return (
    <Table
      rows={rows}
      keyOf={({ name }) => name}
      columns={[
        {
          title: 'Job',
          cell: ({ name }) => (
            <a class="name" href={linkTo(['jobs', name])}>
              {name}
            </a>
          ),
        },
        {
          title: 'Last run',
          cell: ({ last }) => (last ? <RunStatusLink run={last} /> : <span class="faint">none yet</span>),
        },
        { title: 'Started', cell: ({ last }) => last && <When time={last.started_at} /> },
        { title: 'Took', kind: 'number', cell: ({ last }) => last && formatDuration(last.duration_ms) },
        { title: 'Read', kind: 'number', cell: ({ last }) => last && <Count of={last.rows_read} /> },
        {
          title: 'Recent runs',
          cell: ({ runs, tables }) => (
            <RunBars
              runs={tables.length > 0 ? tables.slice(0, runs.length) : runs}
              valueOf={(run) => run.duration_ms}
              format={formatDuration}
            />
          ),
        },
        {
          title: 'Dead letters',
          kind: 'number',
          cell: ({ name, dead_letters: letters }) => (
            <Count of={letters} tone="warn" link={linkTo(['dead-letters', name])} />
          ),
        },
        jobs.some(({ triggers }) => triggers.length > 0) && {
          title: 'Triggers',
          cell: ({ triggers }) => <Triggers triggers={triggers} />,
        },
        { title: 'Note', kind: 'wide', cell: (job) => <JobNote job={job} /> },
      ]}
    />
  );
}

function JobGraph({ jobs }: { jobs: readonly Job[] }): VNode | null {
  const names = new Set(jobs.map(({ name }) => name));
  const arrows = jobs.flatMap(({ name: to, needs }) =>
    needs.filter((from) => names.has(from)).map((from) => ({ from, to, title: `${to} needs ${from}` })),
  );
  if (arrows.length === 0) return null;
  const boxes = jobs
    .filter(({ name }) => arrows.some(({ from, to }) => name === from || name === to))
    .map((job) => ({
      id: job.name,
      content: (
        <a class={`box ${needsAttention(job) ? 'failed' : ''}`} href={linkTo(['jobs', job.name])} title={job.name}>
          <strong class="clip">{job.name}</strong>
          <span class="clip muted">{lastRun(job)?.status ?? 'not run yet'}</span>
        </a>
      ),
    }));
  return (
    <Panel title="Order of jobs">
      <Diagram boxes={boxes} arrows={arrows} size={{ width: 200, height: 54 }} labelWidth={2} />
    </Panel>
  );
}

export function JobsPage({ query }: Pick<Place, 'query'>): VNode {
  const [text, setText] = useAddressedText(query.q, (q) => linkTo(['jobs'], { q }));
  const answer = useApi<{ jobs: readonly JobLine[] }>('jobs', {
    every: ({ jobs }) => paceFor(jobs.flatMap(({ runs }) => runs)),
    on: useActivity(),
  });
  const served = useTriggers();
  const jobs = answer.data?.jobs.map((job) => ({ ...job, ...served.of(job.name) })) ?? [];
  const matches = ({ name }: JobLine): boolean => name.toLowerCase().includes(text.trim().toLowerCase());
  return (
    <>
      <Heading title="Jobs" />
      <FileProblems problems={served.problems} />
      <Loaded answer={answer}>
        {() => (
          <>
            <dl class="tiles">
              <Tile name="Need attention" count={jobs.filter(needsAttention).length} tone="bad" />
              <Tile name="Running" count={jobs.filter(isRunning).length} tone="live" />
              <Tile
                name="Last run succeeded"
                count={jobs.filter((job) => lastRun(job)?.status === 'succeeded').length}
                tone="good"
              />
              <Tile name="Dead letters" count={jobs.reduce((sum, job) => sum + job.dead_letters, 0)} tone="warn" />
            </dl>
            <Panel title="All jobs" aside={<SearchBox label="Filter jobs" text={text} onText={setText} />}>
              {jobs.some(matches) ? (
                <JobTable jobs={jobs.filter(matches)} />
              ) : jobs.length > 0 ? (
                <Empty>No job's name holds that text.</Empty>
              ) : (
                <Empty>
                  No jobs yet. Put one in conf/jobs, or run one: <Command args={['submit', 'job.yaml']} />
                </Empty>
              )}
            </Panel>
            <JobGraph jobs={jobs} />
          </>
        )}
      </Loaded>
    </>
  );
}
