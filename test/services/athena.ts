// Athena's API as its reference describes it, with a real Trino for its engine and an S3 for its results.
import { answer, startHttp } from '../support/http-server.ts';

/** Every value is in quotes, NULL is nothing, and bytes are pairs of digits with blanks between them. */
function field(value, { type }) {
  if (value === null) return '';
  const text =
    type === 'varbinary'
      ? Buffer.from(value, 'base64')
          .toString('hex')
          .replaceAll(/..(?!$)/g, '$& ')
      : String(value.text ?? value);
  return `"${(type.startsWith('timestamp') ? text.replace(/(\.\d{3})\d+/, '$1') : text).replaceAll('"', '""')}"`;
}

function infoOf({ name, type }) {
  const [, Precision, Scale] = /^decimal\((\d+), ?(\d+)/.exec(type) ?? [];
  return {
    Name: name,
    Type: type.replace(/\(.*\)/, '').replace('real', 'float'),
    Precision: Number(Precision ?? 0),
    Scale: Number(Scale ?? 0),
  };
}

export async function startAthena(trino, s3, catalog) {
  const queries = [];
  async function execute(query, { QueryString, QueryExecutionContext: { Database } }) {
    const { rows, columns } = await trino.ask(QueryString, { 'x-trino-catalog': catalog, 'x-trino-schema': Database });
    const lines = [
      columns.map(({ name }) => `"${name}"`),
      ...rows.map((row) => row.map((value, at) => field(value, columns[at]))),
    ];
    await s3.putObject({ Bucket: 'lake', Key: `results/${queries.indexOf(query)}.csv`, Body: `${lines.join('\n')}\n` });
    Object.assign(query, { columns, Status: { State: 'SUCCEEDED' } });
  }
  const actions = {
    StartQueryExecution(request) {
      if (!(request.ClientRequestToken?.length >= 32)) return answer(400, { __type: 'InvalidRequestException' });
      const query = { Status: { State: 'QUEUED' } };
      const QueryExecutionId = String(queries.push(query) - 1);
      execute(query, request).catch(
        ({ message }) =>
          (query.Status = { State: 'FAILED', StateChangeReason: message, AthenaError: { ErrorCategory: 2 } }),
      );
      return { QueryExecutionId };
    },
    GetQueryExecution: ({ QueryExecutionId: id }) => ({
      QueryExecution: {
        QueryExecutionId: id,
        Status: queries[id].Status,
        ResultConfiguration: { OutputLocation: `s3://lake/results/${id}.csv` },
      },
    }),
    GetQueryResults: ({ QueryExecutionId: id }) => ({
      ResultSet: { Rows: [], ResultSetMetadata: { ColumnInfo: queries[id].columns.map(infoOf) } },
    }),
    StopQueryExecution: () => ({}),
  };
  return startHttp(({ headers, text }) => actions[headers['x-amz-target'].split('.')[1]](JSON.parse(text)));
}
