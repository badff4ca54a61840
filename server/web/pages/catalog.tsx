import type { VNode } from 'preact';
import type { CatalogConnection, ChangeReport, SearchResult } from '../../api/catalog-types.js';
import { BrokenJobs, Differences } from '../catalog/changes.js';
import { formatCount } from '../format.js';
import { addressOf, linkTo, useAddressedText } from '../location.js';
import type { Place } from '../location.js';
import { Empty, Heading, Loaded, Panel, SearchBox, Segments } from '../parts/page.js';
import { Pager, Table } from '../parts/table.js';
import { Command, Tags, When } from '../parts/values.js';
import { IDLE_MS, useApi } from '../use-api.js';

const TABLES_SHOWN = 50;
const FIELDS_SHOWN = 6;
const CHANGES_SHOWN = 20;

function ConnectionNote({ failure, unreadable = [] }: CatalogConnection): VNode {
  return failure ? (
    <span class="bad">
      failed <When time={failure.at} />: {failure.message}
    </span>
  ) : (
    <span class="warn" title={unreadable.map(({ schema, name, reason }) => `${name ?? schema}: ${reason}`).join('\n')}>
      {unreadable.length > 0 && `${formatCount(unreadable.length)} unreadable`}
    </span>
  );
}

const Connections = ({ connections }: { connections: readonly CatalogConnection[] }): VNode => (
  <Panel title="Connections">
    <Table
      rows={connections}
      keyOf={({ connection }) => connection}
      columns={[
        {
          title: 'Connection',
          cell: ({ connection }) => <a href={linkTo(['catalog'], { connection })}>{connection}</a>,
        },
        { title: 'Connector', cell: ({ connector }) => connector },
        { title: 'Tables', kind: 'number', cell: ({ tables }) => formatCount(tables) },
        { title: 'Collected', cell: ({ collected_at: at }) => (at ? <When time={at} /> : 'never') },
        { title: 'Note', kind: 'wide', cell: (connection) => <ConnectionNote {...connection} /> },
      ]}
    />
  </Panel>
);

function LatestChanges({ offset, on }: { offset: number; on: string }): VNode | null {
  const { data } = useApi<Pick<ChangeReport, 'changes'> & { total: number }>(
    addressOf(['catalog', 'log'], { offset, limit: CHANGES_SHOWN }),
    { on, keepsLast: true },
  );
  if (!data?.total) return null;
  return (
    <Panel title="Latest changes">
      <Table
        rows={data.changes}
        keyOf={(change) => `${change.full_name} ${change.version}`}
        columns={[
          { title: 'Table', cell: ({ full_name: name }) => <a href={linkTo(['catalog', name])}>{name}</a> },
          { title: 'Seen', cell: (change) => <When time={change.collected_at} /> },
          { title: 'Change', kind: 'wide', cell: (change) => <Differences change={change} /> },
        ]}
      />
      <Pager
        back={offset > 0 && ['Newer', linkTo(['catalog'], { changes: Math.max(0, offset - CHANGES_SHOWN) })]}
        on={offset + CHANGES_SHOWN < data.total && ['Older', linkTo(['catalog'], { changes: offset + CHANGES_SHOWN })]}
      />
    </Panel>
  );
}

function Hits({ total, tables }: SearchResult): VNode {
  if (total === 0) return <Empty>No table matches.</Empty>;
  return (
    <>
      <Table
        rows={tables}
        keyOf={(table) => table.full_name}
        columns={[
          {
            title: 'Table',
            cell: ({ full_name: fullName, connection, schema, name }) => (
              <a href={linkTo(['catalog', fullName])}>
                <span class="muted">{`${connection}.${schema}.`}</span>
                <strong>{name}</strong>
              </a>
            ),
          },
          { title: 'Kind', cell: ({ kind }) => kind },
          tables.some(({ fields }) => fields.length > 0) && {
            title: 'Matching fields',
            cell: ({ fields }) => (
              <>
                <Tags texts={fields.slice(0, FIELDS_SHOWN).map(({ name, native }) => `${name} ${native}`)} />
                {fields.length > FIELDS_SHOWN && <span class="muted"> and {fields.length - FIELDS_SHOWN} more</span>}
              </>
            ),
          },
          { title: 'Comment', kind: 'wide', cell: ({ comment }) => <span class="clip muted">{comment}</span> },
        ]}
      />
    </>
  );
}

function Catalog({ connections, query }: { connections: readonly CatalogConnection[] } & Pick<Place, 'query'>): VNode {
  const { q = '', connection } = query;
  const [text, type] = useAddressedText(q, (typed) => linkTo(['catalog'], { q: typed, connection }));
  const offset = Number(query.offset ?? 0);
  const on = connections.map((each) => each.changed_at).join();
  const found = useApi<SearchResult>(addressOf(['catalog', 'search'], { q: q || undefined, connection, offset }), {
    on,
    keepsLast: true,
  });
  const report = useApi<ChangeReport>('catalog/changes', { on });
  const isOverview = q === '' && connection === undefined;
  const choice = (
    <Segments
      all="all"
      choices={connections.map((each) => each.connection)}
      chosen={connection}
      linkOf={(name) => linkTo(['catalog'], { q: q || undefined, connection: name })}
    />
  );
  return (
    <>
      <SearchBox label="Search tables, fields and comments" text={text} onText={type} />
      {isOverview && <BrokenJobs report={report} />}
      {isOverview && <Connections connections={connections} />}
      {isOverview && <LatestChanges offset={Number(query.changes ?? 0)} on={on} />}
      <Panel title="Tables" aside={connections.length > 1 && choice}>
        <Loaded answer={found}>{(result) => <Hits {...result} />}</Loaded>
        <Pager
          back={
            offset > 0 && ['Previous', linkTo(['catalog'], { ...query, offset: Math.max(0, offset - TABLES_SHOWN) })]
          }
          on={
            offset + TABLES_SHOWN < (found.data?.total ?? 0) && [
              'Next',
              linkTo(['catalog'], { ...query, offset: offset + TABLES_SHOWN }),
            ]
          }
        />
      </Panel>
    </>
  );
}

export function CatalogPage({ query }: Pick<Place, 'query'>): VNode {
  const answer = useApi<{ connections: readonly CatalogConnection[] }>('catalog', { every: () => IDLE_MS });
  return (
    <>
      <Heading title="Catalog" />
      <Loaded answer={answer}>
        {({ connections }) =>
          connections.length > 0 ? (
            <Catalog connections={connections} query={query} />
          ) : (
            <Empty>
              The catalog is empty. Fill it with <Command args={['catalog', 'collect']} />
            </Empty>
          )
        }
      </Loaded>
    </>
  );
}
