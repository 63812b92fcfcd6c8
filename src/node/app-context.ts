import type { Folder } from '../env/env.js'

/** What an application that keeps data on a node needs of that node. */
export class AppContext {
  /** The open, locked `dataDir`. */
  readonly folder: Folder | undefined
  /** `decommission` awaits each of these first, and fails if one does. */
  readonly handovers = new Set<() => Promise<void>>()

  constructor(folder: Folder | undefined) {
    this.folder = folder
  }
}
