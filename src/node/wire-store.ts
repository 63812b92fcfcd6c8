import { ignore } from '../actor/wait.js'
import { Store } from '../coordination/store.js'
import type { Assembly } from './assembly.js'
import { openCoordinator } from './wire-coordination.js'

/** Provides `Store`. */
export async function wireStore(assembly: Assembly): Promise<void> {
  const { runtime, options } = assembly
  if (options.coordinator) {
    runtime.provide(Store, await openCoordinator(assembly))
    return
  }
  // The embedded store is not built yet.
  const absent = { observe: () => ignore, list: () => new Promise(ignore) }
  runtime.provide(Store, absent as unknown as Store)
}
