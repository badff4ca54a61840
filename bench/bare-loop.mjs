// Usage: bare-loop.mjs mongodb|trino URL NAME. Reads every row with the plain client, and prints their number.
const [system, url, name] = process.argv.slice(2);
let count = 0;
if (system === 'mongodb') {
  const client = new (await import('mongodb')).MongoClient(url);
  for await (const _ of client.db().collection(name).find({}, { batchSize: 10_000 })) count++;
  await client.close();
} else {
  const headers = { 'x-trino-user': 'bench', 'x-trino-client-capabilities': 'PARAMETRIC_DATETIME' };
  let page = await (await fetch(`${url}/v1/statement`, { method: 'POST', headers, body: `table ${name}` })).json();
  while (page.nextUri) {
    page = await (await fetch(page.nextUri, { headers })).json();
    count += page.data?.length ?? 0;
  }
}
console.log(count);
