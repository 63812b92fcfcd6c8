// Keeps a folder to one node. The lock is a Unix socket in the folder: it answers for exactly as
// long as its process lives, even a stopped one, and to any container that mounts the folder. So no
// process id or age has to be trusted, and a kill leaves nothing that must be cleaned up.
//
// Each contender listens on a socket of its own and then tries all the others. Of two that overlap,
// the later sees the earlier. If each sees the other, both step back and try again.

import { createHash } from 'node:crypto'
import { once } from 'node:events'
import { readdir, realpath, rm, symlink } from 'node:fs/promises'
import { connect, createServer, type Server } from 'node:net'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'
import { nanoid } from 'nanoid'
import { folderInUse } from './disk-errors.js'

const PREFIX = '.lock-'
const ATTEMPTS = 20
const STEP_BACK_MS = 20
/** With a lock's name it stays within a socket's address, which is cut short without an error. */
const LONGEST_FOLDER_BYTES = 80

export interface FolderLock {
  /** Removes the sockets of holders that were killed. */
  sweep(): Promise<void>
  release(): Promise<void>
}

export async function lockFolder(path: string): Promise<FolderLock> {
  if (process.platform === 'win32') return lockByPipe(path)
  if (Buffer.byteLength(path) <= LONGEST_FOLDER_BYTES) return contend(path, path)
  const shortcut = join(tmpdir(), `rookery-${nanoid(10)}`)
  await symlink(path, shortcut)
  try {
    return await contend(path, shortcut)
  } finally {
    await rm(shortcut)
  }
}

async function contend(path: string, shortPath: string): Promise<FolderLock> {
  const list = async (): Promise<string[]> =>
    (await readdir(path)).filter((name) => name.startsWith(PREFIX))
  const anyAnswers = async (names: string[]): Promise<boolean> =>
    (await Promise.all(names.map((name) => answers(join(shortPath, name))))).includes(true)
  const remove = (name: string): Promise<void> => rm(join(path, name), { force: true })

  for (let attempt = 0; attempt < ATTEMPTS; attempt++) {
    if (!(await anyAnswers(await list()))) {
      const own = PREFIX + nanoid(10)
      const server = await listen(join(shortPath, own))
      const release = async (): Promise<void> => {
        await remove(own)
        await close(server)
      }
      const others = (await list()).filter((name) => name !== own)
      // An earlier holder may have swept this socket away in the instant before it listened.
      if (!(await anyAnswers(others)) && (await list()).includes(own)) {
        return { release, sweep: async () => void (await Promise.all(others.map(remove))) }
      }
      await release()
    }
    await sleep(Math.random() * STEP_BACK_MS)
  }
  throw folderInUse(path)
}

/** Windows has no sockets in folders, but a pipe's name is exclusive, and ends with its process. */
async function lockByPipe(path: string): Promise<FolderLock> {
  const name = createHash('sha256').update(await realpath(path))
  const server = await listen(`\\\\.\\pipe\\rookery-${name.digest('hex')}`).catch((error) => {
    throw error.code === 'EADDRINUSE' ? folderInUse(path) : error
  })
  return { sweep: async () => {}, release: () => close(server) }
}

async function listen(path: string): Promise<Server> {
  const server = createServer((socket) => socket.destroy()).unref()
  await once(server.listen({ path, exclusive: true, writableAll: true }), 'listening')
  return server
}

async function close(server: Server): Promise<void> {
  await once(server.ref().close(), 'close')
}

/** In doubt, as when a stopped holder's backlog is full, the holder is taken to be alive. */
async function answers(path: string): Promise<boolean> {
  const socket = connect(path)
  try {
    await once(socket, 'connect')
    return true
  } catch (error) {
    return !['ECONNREFUSED', 'ENOENT', 'ENOTSOCK'].includes((error as { code: string }).code)
  } finally {
    socket.destroy()
  }
}
