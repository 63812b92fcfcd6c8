// An empty file that says that the node keeps data outside the store. The store's own key for that
// may not have been committed when the node went down, and whatever keeps the data starts later.
// Without the file, another cluster could take the node away in between.

import { ignore } from '../../actor/wait.js'
import type { Folder } from '../../env/env.js'

const FILE = 'has-data'

export class DataMark {
  readonly #folder: Folder
  #saved = false
  #saving: Promise<void> | undefined

  constructor(folder: Folder) {
    this.#folder = folder
  }

  async isThere(): Promise<boolean> {
    return (await this.#folder.read(FILE)) !== undefined
  }

  /** Returns nothing once it is on disk. */
  save(): Promise<void> | undefined {
    if (this.#saved) return undefined
    this.#saving ??= this.#write().finally(() => {
      this.#saving = undefined
    })
    return this.#saving
  }

  async close(erase: boolean): Promise<void> {
    await this.#saving?.catch(ignore)
    if (erase) await this.#folder.remove(FILE)
  }

  async #write(): Promise<void> {
    if (!(await this.isThere())) await this.#folder.replace(FILE, new Uint8Array())
    this.#saved = true
  }
}
