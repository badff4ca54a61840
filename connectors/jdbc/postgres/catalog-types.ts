import type pg from 'pg';
import type { Typed } from '../native-types.js';
import { typeOf } from './types.js';

/** A type with its modifier, and those that it is made of. */
const TYPES = `with recursive found (id, modifier, parent, place) as (
    select id, modifier, '', place::int from unnest($1::oid[], $2::int[]) with ordinality given (id, modifier, place)
    union
    select part.id, part.modifier, found.id || ' ' || found.modifier, part.place
    from found join pg_type t on t.oid = found.id, lateral (
      select t.typbasetype, t.typtypmod, 0 where t.typtype = 'd'
      union all select t.typelem, found.modifier, 0 where t.typtype = 'b' and t.typinput = 'array_in'::regproc
      union all select rngsubtype, -1, 0 from pg_range r
        where t.typtype in ('r', 'm') and t.oid::text in (rngtypid::text, to_jsonb(r) ->> 'rngmultitypid')
      union all select atttypid, atttypmod, attnum from pg_attribute
        where attrelid = t.typrelid and attnum > 0 and not attisdropped
    ) part (id, modifier, place))
  select parent, id || ' ' || modifier, typtype, format_type(id, modifier),
    (select json_agg(enumlabel order by enumsortorder) from pg_enum where enumtypid = id), 12.34::money
  from found join pg_type t on t.oid = id order by place`;

type Found = [parent: string, own: string, kind: string, native: string, labels: string | null, price: string];

const SHAPES = { b: 'elements', m: 'ranges', r: 'fields', c: 'fields' } as const;

/** Types by their ids and modifiers. A domain is its base type, with its own name as `declared`. */
export async function typesOf(
  client: pg.Client,
  ids: readonly number[],
  modifiers: readonly number[],
): Promise<Typed[]> {
  const { rows } = await client.query<Found>({ rowMode: 'array', values: [ids, modifiers], text: TYPES });
  const within = (parent: string): Typed[] => rows.filter((row) => row[0] === parent).map(typed);
  function typed([, own, kind, native, labels, price]: Found): Typed {
    const types = within(own);
    if (kind === 'd') return { ...types[0]!, declared: native };
    if (types.length > 0)
      return { type: 'string', native, inner: { shape: SHAPES[kind as keyof typeof SHAPES], types } };
    // In a locale that writes money another way, it is read and written as that locale's text.
    if (native === 'money' && !/12\.34(?!\d)/.test(price)) return { type: 'string', native };
    return labels === null ? typeOf(native) : { type: 'string', native, labels: JSON.parse(labels) as string[] };
  }
  return within('');
}
