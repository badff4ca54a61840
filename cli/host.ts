import * as api from '../index.js';
import { createRequire } from 'node:module';
import type { RunHost, ValidationHost } from '../engine/index.js';
import { builtins } from './builtins.js';
import { hideSecrets } from './known-secrets.js';
import { startTelemetry } from './telemetry.js';
import * as testing from '../testing/index.js';

export const host: RunHost & ValidationHost = {
  builtins,
  api,
  onSecrets: hideSecrets,
  startTelemetry,
  testing,
  // By the package's own name, since the build narrows a relative import of an index to the names that the importer uses.
  loadKit: () => import('jdf/kit'),
  laneFile: createRequire(import.meta.url).resolve('#threads/lane.thread'),
  formatFile: createRequire(import.meta.url).resolve('#threads/format.thread'),
  runSql: async (...hook) => (await import('./sql-hook.js')).runSql(...hook),
  localStorage: 'file',
  storages: {
    file: async () => (await import('../connectors/file/index.js')).localStorage,
    sftp: async () => (await import('../connectors/sftp/index.js')).sftpStorage,
    s3: async () => (await import('../kit/storage/s3/storage.js')).s3Storage,
  },
  startLineage: async (...run) => (await import('../catalog/openlineage.js')).startRunEvents(...run),
  checkAgainstCatalog: async (...job) =>
    (await import('../catalog/validate-offline.js')).checkAgainstCatalog(host, ...job),
  checkTriggerForm: async (...job) => (await import('../server/triggers/load-triggers.js')).checkTriggerForm(...job),
  checkTriggers: async (job, ...rest) =>
    (await import('../server/triggers/check-triggers.js')).checkTriggers(job, host, ...rest),
  sampleParams: async (...job) => (await import('../server/triggers/check-triggers.js')).sampleParams(...job),
  openStateSession: async (url, root) =>
    (await import('../connectors/postgres/state-session.js')).openStateSession(url, root),
};
