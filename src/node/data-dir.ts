// A node's `dataDir` as a whole. `node.json` says which format the folder has, and is read before
// anything else. Each layer keeps its own files beside it.

import { join } from 'node:path'
import { isNodeName } from '../actor/pid.js'
import type { Env, Folder } from '../env/env.js'
import { printable, RookeryError } from '../env/errors.js'
import { damagedFile, isStoreFile, type ReadableFolder } from '../store/embedded/wal/reader.js'
import type { NodeOptions } from './options.js'

const NODE_FILE = 'node.json'
/** Rises whenever an earlier release would misread something in the folder. */
const FORMAT = 1

/** Opens the `dataDir`, if there is one, and determines the node's name. */
export async function openDataDir(
  env: Env,
  { name: given, dataDir }: NodeOptions,
): Promise<{ name: string; folder: Folder | undefined }> {
  if (dataDir === undefined) return { name: given ?? generateName(env), folder: undefined }
  const folder = await env.disk.open(dataDir)
  try {
    const stored = await readNodeFile(folder)
    const name = given ?? stored?.name ?? generateName(env)
    if (stored === undefined) {
      await folder.replace(NODE_FILE, Buffer.from(`${JSON.stringify({ format: FORMAT, name })}\n`))
    }
    return { name, folder }
  } catch (error) {
    await folder.close()
    throw error
  }
}

/** Returns `undefined` if no node has used the folder. Throws unless this release can read it. */
export async function readNodeFile(folder: ReadableFolder): Promise<{ name: string } | undefined> {
  const bytes = await folder.read(NODE_FILE)
  if (bytes === undefined) {
    if (!(await folder.list()).some(isStoreFile)) return undefined
    throw damagedFile(folder, NODE_FILE, 'it is missing')
  }
  let stored: { format?: unknown; name?: unknown } | null
  try {
    stored = JSON.parse(new TextDecoder().decode(bytes))
  } catch {
    throw damagedFile(folder, NODE_FILE, 'it is not JSON')
  }
  if (typeof stored?.format === 'number' && stored.format > FORMAT) {
    const file = printable(join(folder.path, NODE_FILE))
    const cause = `${file} has format ${stored.format}, which is newer than the format ${FORMAT} that this release reads`
    throw new RookeryError('refused', `${cause}. Nothing was changed; upgrade rookery`)
  }
  if (stored?.format !== FORMAT || !isNodeName(stored.name)) {
    throw damagedFile(folder, NODE_FILE, "it lacks the format or the node's name")
  }
  return { name: stored.name }
}

function generateName(env: Env): string {
  const letters = env.uniqueId().replace(/[^a-z0-9]/gi, '')
  return `node-${letters.slice(0, 10).toLowerCase()}`
}
