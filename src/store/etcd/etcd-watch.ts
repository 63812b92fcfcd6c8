// One watch, on a stream of its own that is opened again whenever it breaks. etcd3's own watcher
// is not used: it resumes from the revision in a response's header, which can skip events.

import type { IWatchResponse } from 'etcd3'
import { pause } from '../../actor/scheduling/deadline.js'
import type { Change, Watcher } from '../store.js'
import type { Endpoints } from './endpoints.js'

const REOPEN_MS = 200

export class EtcdWatch {
  readonly #endpoints: Endpoints
  readonly #prefix: string
  readonly #watcher: Watcher
  #revision: bigint
  /** Identifies the current stream, even before it is open. Events of other streams are ignored. */
  #opening: { cancel?(): void } | undefined = undefined

  constructor(endpoints: Endpoints, prefix: string, revision: bigint, watcher: Watcher) {
    this.#endpoints = endpoints
    this.#prefix = prefix
    this.#revision = revision
    this.#watcher = watcher
  }

  /** Opens a stream to the member in use, in place of any earlier stream. */
  open(): void {
    const { runtime, client, keyspace, watches } = this.#endpoints
    watches.add(this)
    this.#opening?.cancel?.()
    const opening: { cancel?(): void } = {}
    this.#opening = opening
    const reopenLater = async (): Promise<void> => {
      await pause(runtime, REOPEN_MS)
      if (this.#opening === opening) this.open()
    }
    client.watchClient.watch().then((stream) => {
      stream.on('error', reopenLater).on('end', reopenLater)
      opening.cancel = () => cancel(stream)
      if (this.#opening !== opening) return opening.cancel()
      stream.on('data', (response) => {
        if (this.#opening !== opening) return
        if (response.compact_revision !== '0') this.lose()
        else if (response.canceled) void reopenLater()
        else this.#deliver(response, opening)
      })
      // Resumes at the last revision seen, and not the next, because older etcd forgets the
      // deletions of the revision that it compacted to.
      const start_revision = String(this.#revision || 1n)
      stream.write({ create_request: { ...keyspace.range(this.#prefix), start_revision } })
    }, reopenLater)
  }

  close(): void {
    this.#endpoints.watches.delete(this)
    this.#opening?.cancel?.()
    this.#opening = undefined
  }

  lose(): void {
    this.close()
    this.#watcher.lost()
  }

  /** A response holds one or more revisions, each whole. */
  #deliver({ events }: IWatchResponse, opening: object): void {
    let changes: Change[] = []
    for (const [index, { type, kv }] of events.entries()) {
      const entry = this.#endpoints.keyspace.entry(kv)
      if (entry.modified <= this.#revision || this.#opening !== opening) continue
      changes.push(type === 'Put' ? { type: 'put', entry } : { type: 'delete', key: entry.key })
      if (events[index + 1]?.kv.mod_revision === kv.mod_revision) continue
      this.#revision = entry.modified
      this.#watcher.changed(entry.modified, changes)
      changes = []
    }
  }
}

/** Ends the stream first, or etcd3 takes the cancellation for a failure and disconnects. */
export function cancel(stream: { end(): void; cancel(): void }): void {
  stream.end()
  stream.cancel()
}
