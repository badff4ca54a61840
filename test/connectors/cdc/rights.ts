// Takes away, in turn, each right that the docs list for change capture.
import { expect, test } from 'vitest';
import { ALL_ITEMS, ITEMS } from './common.ts';
import { complaints, mirror } from './mirror.ts';

let users = 0;

/** Each of `rights` is `[the statement that gives it, what the complaint says without it]`. */
export function rightsCases(server, createUser, rights) {
  test.each(rights)('capture needs: %s', async (missing, complaint) => {
    const user = `capturer_${++users}`;
    const job = await mirror(server, ITEMS, {
      read: { tables: ['items'] },
      url: (url) => url.replace(/\/\/.*@/, `//${user}:c-s3cret@`),
    });
    const database = new URL(job.source.url).pathname.slice(1);
    const run = (text) => job.source.run(text.replaceAll('$user', user).replaceAll('$db', database));
    await run([createUser, ...rights.flatMap(([grant]) => (grant === missing ? [] : grant))].join('; '));
    expect(await complaints(job)).toContain(complaint);
    expect(await job.tryToCatchUp()).toMatchObject({ exitCode: 78 });
    expect(await job.target.tables()).toEqual([]);
    await run(missing);
    await job.catchUp();
    await job.source.run('delete from items where id = 1');
    await job.catchUp();
    expect(await job.expectSame(ALL_ITEMS)).toHaveLength(2);
  });
}

export const postgresRights = (server) =>
  rightsCases(server, "create role $user login password 'c-s3cret'; alter table items owner to jdf", [
    ['alter role $user replication', 'replication)'],
    ['alter table items owner to $user', 'must own the tables'],
    ['grant create on database $db to $user', 'CREATE on the database'],
  ]);

export const mysqlRights = (server, more = []) =>
  rightsCases(server, "create user $user identified by 'c-s3cret'; grant insert on items to $user", [
    ['grant select on items to $user', 'grant select on'],
    ['grant replication slave on *.* to $user', 'grant replication slave'],
    ['grant replication client on *.* to $user', 'replication client on *.*'],
    ...more,
  ]);
