// Reads the WAL in a `dataDir` and replays it, since only that shows which transactions applied. It
// takes no lock and writes nothing, so the node may be running.

import { readdir } from 'node:fs/promises'
import { join } from 'node:path'
import { atOnce } from '../../actor/scheduling/slices.js'
import { readIfThere } from '../../env/disk/real-disk.js'
import { printable, RookeryError } from '../../env/errors.js'
import { readNodeFile } from '../../node/data-dir.js'
import type { LogEntry } from '../../store/embedded/state/commands.js'
import type { CommandResult } from '../../store/embedded/state/state.js'
import type { StoreContents } from '../../store/embedded/store-copy.js'
import { type ReadableFolder, readWal } from '../../store/embedded/wal/reader.js'
import { parse, UsageError } from '../command.js'

export const DATA_USAGE = `  --data DIR  a node's dataDir; the node may be running`

export interface OpenedLog extends StoreContents {
  readonly tornBytes: number
  readonly json: boolean
}

export async function openLog(args: string[]): Promise<OpenedLog> {
  const { values } = parse(args, { data: { type: 'string' }, json: { type: 'boolean' } })
  if (!values.data) throw new UsageError('say which dataDir to read, with --data')
  const folder = await folderAt(values.data)
  await readNodeFile(folder)
  // A running node may switch to a new snapshot between the reading of two files.
  const stored = await readWal(folder).catch(() => readWal(folder))
  if (stored?.contents === undefined) {
    throw new RookeryError('notFound', `${printable(folder.path)} holds no consensus log`)
  }
  return { ...stored.contents, tornBytes: stored.tornBytes, json: values.json === true }
}

/** Applies each entry to `state`, and yields it with its index and results. */
export function* replay(opened: OpenedLog): Iterable<[number, LogEntry, CommandResult[]]> {
  const { log, state } = opened
  for (let index = log.base.index + 1; index <= log.lastIndex; index++) {
    yield [index, log.at(index), atOnce(state.apply(log.at(index)))]
  }
}

async function folderAt(path: string): Promise<ReadableFolder> {
  const list = (): Promise<string[]> => readdir(path)
  await list().catch(({ code }) => {
    throw new RookeryError('notFound', `${printable(path)} is no folder that can be read (${code})`)
  })
  return { path, list, read: (name) => readIfThere(join(path, name)) }
}
