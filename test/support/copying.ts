/** A job that appends a file's rows to another file, or to a table. */
export const copying = (from, to, job = {}, more = {}) => ({
  job,
  stages: [
    { id: 'read', type: 'source', connector: 'file', options: { path: from } },
    {
      id: 'write',
      type: 'sink',
      inputs: ['read'],
      ...(to.table ? { connector: 'jdbc', options: to } : { connector: 'file', options: { path: to, mode: 'append' } }),
    },
  ],
  ...more,
});
