import { JdfError } from '../../../sdk/index.js';
import type { Schema, SourceSpec } from '../../../sdk/index.js';
import { planRead } from '../../formats/plan.js';
import { fileDecoder, filesSchema } from '../../formats/read.js';
import { Archive, openLanding } from '../archive.js';
import type { StorageSpec } from '../define-storage.js';
import { filesDataset, inFolder, splitGlob } from '../paths.js';
import { s3Connection } from '../s3/storage.js';
import type { S3Connection } from '../s3/storage.js';
import type { Transport } from '../transport.js';
import { cleanUpFiles, concludeFiles } from './clean-up.js';
import type { CleanUp } from './clean-up.js';
import { openFile } from './context.js';
import type { FilesResources } from './context.js';
import { Digests } from './marks.js';
import { isIncremental, mayBeLost, planLifeCycle, removesFiles, sourceOptions } from './options.js';
import type { SourceOptions } from './options.js';
import { discoverSchema, findChange, listSplits, readSplit } from './read.js';
import type { FileData, ReadPosition } from './read.js';
import { deliveries, picked, watchFiles } from './ready.js';

/** How many files of a format that can't be cut into chunks are read at once, each in a thread of its own. */
const FILES_AT_ONCE = 4;

/** The columns of this machine's files, for validation. */
async function offlineSchema(transport: Transport, options: SourceOptions): Promise<Schema | undefined> {
  const context = { options, contract: undefined, resources: { transport } };
  try {
    const ready = (await deliveries(transport, options)).filter(({ waiting }) => !waiting);
    const schema = await filesSchema(
      picked(ready, options).map((file) => openFile(file, context)),
      context,
    );
    return schema.columns.length > 0 ? schema : undefined;
  } catch (error) {
    // A bad file is no mistake in the job: the run reports it, from `discover`.
    if (error instanceof JdfError) return undefined;
    throw error;
  }
}

export function filesSource<ConnectionSpec>(
  storage: StorageSpec<ConnectionSpec>,
): Omit<SourceSpec<typeof sourceOptions, ConnectionSpec, FilesResources, FileData, ReadPosition>, 'name'> {
  return {
    options: sourceOptions,

    plan(context) {
      const { options, connection } = context;
      storage.plan?.(context);
      planLifeCycle(context);
      if (storage.openOffline && options.path !== '-') context.localPath(['path'], options.path);
      if (storage.openOffline && options.archive?.path) context.localPath(['archive', 'path'], options.archive.path);
      const incremental = isIncremental(options) ? { identity: storage.address(connection) } : undefined;
      const dataset = filesDataset(options.path, storage.namespace?.(connection, options.path));
      const [consumes, reloadable] = [removesFiles(options), !mayBeLost(options)];
      const removal = { consumes, reloadable, keepsCopies: consumes && reloadable };
      const { unit, readsWholeFiles } = planRead(options.path, context);
      const concurrency = readsWholeFiles && !storage.openInput ? FILES_AT_ONCE : undefined;
      return { label: options.path, dataset, incremental, ...removal, unit, concurrency };
    },

    schema: storage.openOffline && (({ root, options }) => offlineSchema(storage.openOffline!(root), options)),

    setup(context) {
      const { options } = context;
      const transport = (storage.openInput ?? storage.open)(context);
      const archive = { path: inFolder(splitGlob(options.path).folder, 'archive'), ...options.archive };
      return {
        transport,
        digests: new Digests(),
        firstListed: new Map(),
        readable: new Set(),
        archive: options.after === 'archive' ? new Archive(transport, archive, context) : undefined,
        landing: openLanding(
          context,
          storage.connection === s3Connection ? (context.connection as S3Connection) : undefined,
        ),
      };
    },

    discover: async (context) => (context.resources.schema = await discoverSchema(context)),
    splits: listSplits,
    changed: findChange,

    read(context) {
      if (!context.contract) context.resources.schema = context.schema;
      return readSplit(context);
    },

    decoder: fileDecoder,
    conclude: concludeFiles,
    acknowledge: (cleanUp, context) => cleanUpFiles(cleanUp as CleanUp, context),
    watch: (context) => watchFiles(storage.open(context), context),

    async teardown({ resources }) {
      await Promise.all([resources.transport.close?.(), resources.landing?.transport.close?.()]);
    },
  };
}
