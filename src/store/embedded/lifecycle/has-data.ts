// The `has-data` file records that the node keeps data of its cluster outside the store.
// `HAS_DATA_KEY` says the same, but may not have committed before a crash, and the application that
// owns the data starts after the store. Without the file, a merge could move the node in between.

import type { Folder } from '../../../env/env.js'
import type { ClusterInfo } from '../member-status.js'
import { readTextFrame, textFrame } from '../wal/frame.js'

const FILE = 'has-data'

export class HasDataFile {
  /** Present while the file is being written. */
  saving: Promise<void> | undefined
  readonly #folder: Folder
  /** The cluster's `origin` in the file. Unlike its id, that outlasts a rebuild with the data. */
  #origin: string | undefined

  constructor(folder: Folder) {
    this.#folder = folder
  }

  async load(): Promise<void> {
    this.#origin ??= readTextFrame(await this.#folder.read(FILE))
  }

  records(cluster: ClusterInfo | undefined): boolean {
    return cluster !== undefined && cluster.origin === this.#origin
  }

  /** Returns undefined if the file already records the cluster. */
  save(cluster: ClusterInfo): Promise<void> | undefined {
    if (this.records(cluster)) return undefined
    this.saving ??= this.#write(cluster).finally(() => {
      this.saving = undefined
    })
    return this.saving
  }

  async #write({ origin }: ClusterInfo): Promise<void> {
    await this.#folder.replace(FILE, textFrame(origin))
    this.#origin = origin
  }
}
