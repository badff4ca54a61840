import { describe } from 'vitest';
import { useMariaDbLog } from '../../connectors/cdc/servers.ts';
import { lacksMariaDb } from '../../services/mysql.ts';
import { testSchedules } from './schedules.js';

describe.skipIf(lacksMariaDb())('many days on MariaDB', () => {
  testSchedules({ ...useMariaDbLog(), schema: 'database()' }, 1);
});
