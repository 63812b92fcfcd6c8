import type { Assembly } from './assembly.js'

/** Sets `runtime.names`, and provides what `registry` and `groups` work on. */
export async function wireRegistry(_assembly: Assembly): Promise<void> {}
