import { describe } from 'vitest';
import { usePostgresLog } from '../../connectors/cdc/servers.ts';
import { lacksPostgres } from '../../services/postgres.ts';
import { testSchedules } from './schedules.js';

describe.skipIf(lacksPostgres())('many days on PostgreSQL', () => {
  testSchedules({ ...usePostgresLog(), schema: 'current_schema()' }, 0);
});
