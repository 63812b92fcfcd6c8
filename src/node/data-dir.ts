// A node's `dataDir` as a whole. `node.json` says which format the folder has, and is read before
// anything else. Each layer keeps its own files beside it.

import { join } from 'node:path'
import { isNodeName } from '../actor/pid.js'
import type { Env, Folder } from '../env/env.js'
import { printable, RookeryError } from '../env/errors.js'
import { damagedFile, isStoreFile, type ReadableFolder } from '../store/embedded/wal/reader.js'
import type { NodeOptions } from './options.js'

const LABEL = 'node.json'
/** Rises whenever an earlier release would misread something in the folder. */
const FORMAT = 1

/** Opens the `dataDir`, if there is one, and settles the node's name. */
export async function openDataDir(
  env: Env,
  options: NodeOptions,
): Promise<{ name: string; folder: Folder | undefined }> {
  if (options.dataDir === undefined) {
    return { name: options.name ?? generateName(env), folder: undefined }
  }
  const folder = await env.disk.open(options.dataDir)
  try {
    const label = await readLabel(folder)
    const name = options.name ?? label?.name ?? generateName(env)
    if (label === undefined) {
      await folder.replace(LABEL, Buffer.from(`${JSON.stringify({ format: FORMAT, name })}\n`))
    }
    return { name, folder }
  } catch (error) {
    await folder.close()
    throw error
  }
}

/** Nothing, if no node has used the folder. Throws unless this release can read it. */
export async function readLabel(folder: ReadableFolder): Promise<{ name: string } | undefined> {
  const bytes = await folder.read(LABEL)
  if (bytes === undefined) {
    if ((await folder.list()).some(isStoreFile)) throw damagedFile(folder, LABEL, 'it is missing')
    return undefined
  }
  let label: { format?: unknown; name?: unknown } | null
  try {
    label = JSON.parse(new TextDecoder().decode(bytes))
  } catch {
    throw damagedFile(folder, LABEL, 'it is not JSON')
  }
  if (typeof label?.format === 'number' && label.format > FORMAT) {
    throw new RookeryError(
      'refused',
      `${printable(join(folder.path, LABEL))} has format ${label.format}, which is newer than ` +
        `the format ${FORMAT} that this release reads. Nothing was changed; upgrade rookery`,
    )
  }
  if (label?.format !== FORMAT || !isNodeName(label.name)) {
    throw damagedFile(folder, LABEL, "it lacks the format or the node's name")
  }
  return { name: label.name }
}

function generateName(env: Env): string {
  const letters = env.uniqueId().replace(/[^a-z0-9]/gi, '')
  return `node-${letters.slice(0, 10).toLowerCase()}`
}
