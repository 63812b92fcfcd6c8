// Translates between the Store's keys and entries and etcd's messages.

import type { ICompare, IKeyValue, IRequestOp } from 'etcd3'
import type { Comparison, Entry, StoreOperation } from '../store.js'

export class Keyspace {
  readonly #prefix: string
  readonly #prefixBytes: number

  constructor(prefix: string) {
    this.#prefix = prefix
    this.#prefixBytes = Buffer.byteLength(prefix)
  }

  key(key: string): Buffer {
    return Buffer.from(this.#prefix + key)
  }

  range(prefix: string): { key: Buffer; range_end: Buffer } {
    // UTF-8 never holds the byte 0xff, so this comes after every key with the prefix.
    const key = this.key(prefix)
    return { key, range_end: Buffer.concat([key, Buffer.of(0xff)]) }
  }

  entry(pair: IKeyValue): Entry {
    return {
      key: pair.key.toString('utf8', this.#prefixBytes),
      // A copy, so that a kept entry does not keep the whole response.
      value: new Uint8Array(pair.value),
      created: BigInt(pair.create_revision),
      modified: BigInt(pair.mod_revision),
      lease: pair.lease === '0' ? undefined : BigInt(pair.lease),
    }
  }

  comparison({ key, revision }: Comparison): ICompare {
    return { key: this.key(key), result: 'Equal', target: 'Mod', mod_revision: String(revision) }
  }

  operation(operation: StoreOperation): IRequestOp {
    const key = this.key(operation.key)
    switch (operation.type) {
      case 'get':
        return { request_range: { key } }
      case 'delete':
        return { request_delete_range: { key } }
      case 'put': {
        const { buffer, byteOffset, length } = operation.value
        const value = Buffer.from(buffer, byteOffset, length)
        return { request_put: { key, value, lease: String(operation.lease ?? 0) } }
      }
    }
  }
}
