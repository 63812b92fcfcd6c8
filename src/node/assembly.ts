import type { Actor } from '../actor/actor.js'
import type { Runtime } from '../actor/runtime.js'
import type { Child } from '../behaviours/child.js'
import type { Folder } from '../env/env.js'
import type { NodeOptions } from './options.js'

/** What each layer's wiring gets while a node is put together. */
export interface Assembly {
  readonly runtime: Runtime
  readonly options: NodeOptions
  /** The open, locked `dataDir`. */
  readonly folder: Folder | undefined
  /**
   * Starts a process of the node itself. They stop in reverse order, after the program's processes,
   * also when the node's start fails.
   */
  supervise(child: Child): Promise<Actor>
}
