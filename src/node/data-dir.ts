import type { Env, Folder } from '../env/env.js'
import type { NodeOptions } from './options.js'

/** Opens the `dataDir`, if there is one, and settles the node's name. */
export async function openDataDir(
  env: Env,
  options: NodeOptions,
): Promise<{ name: string; folder: Folder | undefined }> {
  const folder = options.dataDir === undefined ? undefined : await env.disk.open(options.dataDir)
  return { name: options.name ?? generateName(env), folder }
}

function generateName(env: Env): string {
  const letters = env.uniqueId().replace(/[^a-z0-9]/gi, '')
  return `node-${letters.slice(0, 10).toLowerCase()}`
}
