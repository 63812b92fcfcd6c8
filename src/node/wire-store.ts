import type { Assembly } from './assembly.js'

/** Provides `Store`. */
export async function wireStore(_assembly: Assembly): Promise<void> {}
