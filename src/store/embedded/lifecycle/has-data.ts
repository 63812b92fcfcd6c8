// A file that says that the node keeps data of a cluster outside the store. The store's own key for
// that may not have been committed when the node went down, and whatever keeps the data starts
// later. Without the file, another cluster could take the node away in between.

import type { Folder } from '../../../env/env.js'
import type { Cluster } from '../member-status.js'
import { readTextFrame, textFrame } from '../wal/frame.js'

const FILE = 'has-data'

export class DataMark {
  /** While it is being written. */
  saving: Promise<void> | undefined
  readonly #folder: Folder
  /** What the file names. Unlike a cluster's id, it outlasts a rebuild that keeps the data. */
  #origin: string | undefined

  constructor(folder: Folder) {
    this.#folder = folder
  }

  async load(): Promise<void> {
    this.#origin ??= readTextFrame(await this.#folder.read(FILE))
  }

  names(cluster: Cluster | undefined): boolean {
    return cluster !== undefined && cluster.origin === this.#origin
  }

  /** Returns nothing once it is on disk. */
  save(cluster: Cluster): Promise<void> | undefined {
    if (this.names(cluster)) return undefined
    this.saving ??= this.#write(cluster).finally(() => {
      this.saving = undefined
    })
    return this.saving
  }

  async #write({ origin }: Cluster): Promise<void> {
    await this.#folder.replace(FILE, textFrame(origin))
    this.#origin = origin
  }
}
