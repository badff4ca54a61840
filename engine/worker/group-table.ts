import { KeyTable } from '../../sdk/index.js';
import type { Columns } from '../../sdk/index.js';
import type { GroupKeys, Key } from './group-key.js';
import { objectList } from './object-list.js';
import { sortKeys } from './sort-keys.js';

/** A lane's groups of one aggregate, numbered in the order of their first rows. */
export class GroupTable {
  readonly keys = objectList<Key>();
  readonly #groupKeys: GroupKeys;
  readonly #numbers = new KeyTable();
  #sorted: number[] = [];

  constructor(groupKeys: GroupKeys) {
    this.#groupKeys = groupKeys;
  }

  /** Its memory, but for `keys`. */
  get bytes(): number {
    return this.#numbers.bytes;
  }

  /** The number of each row's group. A new group gets the next one. */
  groupsOf(columns: Columns): Int32Array {
    const [{ keys }, { names, keyAt }] = [this, this.#groupKeys];
    const vectors = names.map((name) => columns.column(name));
    const groups = this.#numbers.add(vectors, columns.length);
    for (let index = 0; keys.length < this.#numbers.size; index++)
      keys.push(keyAt(vectors, (index = groups.indexOf(keys.length, index))));
    return groups;
  }

  /** The groups' numbers by key. The order is kept, so sorting again after a few new groups costs little. */
  sorted(): readonly number[] {
    const { keys } = this;
    if (this.#sorted.length === keys.length) return this.#sorted;
    const { compare } = this.#groupKeys;
    if (this.#sorted.length < keys.length * 0.9) return (this.#sorted = sortKeys(keys, compare));
    for (let group = this.#sorted.length; group < keys.length; group++) this.#sorted.push(group);
    return this.#sorted.sort((a, b) => compare(keys[a]!, keys[b]!));
  }
}
