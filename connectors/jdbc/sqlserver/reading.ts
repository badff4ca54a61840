import type { ReadSupport } from '../read/support.js';
import type { Survey } from '../read/survey.js';
import { boundText, quoteTable, sql } from '../sql.js';
import type { Sql } from '../sql.js';

/** BINARY_CHECKSUM refuses these. */
const UNCOMPARABLE = /^(?:n?text|image|xml|geography|geometry|json|vector)/;

const objectId = ({ dialect, input }: Survey): Sql =>
  sql`object_id(${boundText(input.table ? quoteTable(dialect, input.table) : '')})`;

export const sqlServerReading: ReadSupport = {
  usesTop: true,
  hash(fields, quote) {
    const names = fields.filter(({ native }) => !UNCOMPARABLE.test(native)).map(({ name }) => quote(name));
    return `cast(binary_checksum(${['1', ...names].join(', ')}) as bigint)`;
  },
  dirtyReads: ['set transaction isolation level read uncommitted', 'set transaction isolation level read committed'],

  async origin(survey) {
    const fork =
      'select cast(recovery_fork_guid as char(36)) from sys.database_recovery_status where database_id = db_id()';
    return { id: String(await survey.ask(sql`select ${objectId(survey)}, (${fork})`)) };
  },

  async securedTable(survey) {
    const [name] = await survey.ask(
      sql`select object_name(target_object_id) from sys.security_predicates d join sys.security_policies p on p.object_id = d.object_id
        where p.is_enabled = 1 and d.predicate_type = 0 and d.target_object_id = ${objectId(survey)}`,
    );
    return name ?? undefined;
  },
};
