// Locks a folder for one node. The lock is a Unix socket in the folder. It accepts connections for
// exactly as long as its OS process exists, even a suspended one, and from any container that
// mounts the folder. So no process id or file age is trusted, and a kill leaves no stale lock.
//
// Each contender listens on its own socket and then connects to all the others, so the later of two
// contenders sees the earlier. If each sees the other, both back off and retry.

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
const BACKOFF_MS = 20
/** Keeps the socket's path within `sun_path`, beyond which it is truncated without an error. */
const MAX_FOLDER_PATH_BYTES = 80

export interface FolderLock {
  /** Removes the sockets of holders that were killed. */
  removeStaleSockets(): Promise<unknown>
  release(): Promise<void>
}

export async function lockFolder(path: string): Promise<FolderLock> {
  if (process.platform === 'win32') return lockByPipe(path)
  if (Buffer.byteLength(path) <= MAX_FOLDER_PATH_BYTES) return contend(path, path)
  const link = join(tmpdir(), `rookery-${nanoid(10)}`)
  await symlink(path, link)
  try {
    return await contend(path, link)
  } finally {
    await rm(link)
  }
}

async function contend(path: string, shortPath: string): Promise<FolderLock> {
  const list = async (): Promise<string[]> =>
    (await readdir(path)).filter((name) => name.startsWith(PREFIX))
  const anyListening = async (names: string[]): Promise<boolean> =>
    (await Promise.all(names.map((name) => isListening(join(shortPath, name))))).includes(true)
  const remove = (name: string): Promise<void> => rm(join(path, name), { force: true })

  for (let attempt = 0; attempt < ATTEMPTS; attempt++) {
    if (!(await anyListening(await list()))) {
      const own = PREFIX + nanoid(10)
      const server = await listen(join(shortPath, own))
      const release = async (): Promise<void> => {
        await remove(own)
        await close(server)
      }
      const others = (await list()).filter((name) => name !== own)
      // An earlier holder may have removed this socket as stale, between its bind and its listen.
      if (!(await anyListening(others)) && (await list()).includes(own)) {
        return { release, removeStaleSockets: () => Promise.all(others.map(remove)) }
      }
      await release()
    }
    await sleep(Math.random() * BACKOFF_MS)
  }
  throw folderInUse(path)
}

/** Windows has no sockets in folders, but a pipe's name is exclusive, and ends with its process. */
async function lockByPipe(path: string): Promise<FolderLock> {
  const name = createHash('sha256').update(await realpath(path))
  const server = await listen(`\\\\.\\pipe\\rookery-${name.digest('hex')}`).catch((error) => {
    throw error.code === 'EADDRINUSE' ? folderInUse(path) : error
  })
  return { removeStaleSockets: async () => {}, release: () => close(server) }
}

async function listen(path: string): Promise<Server> {
  const server = createServer((socket) => socket.destroy()).unref()
  await once(server.listen({ path, exclusive: true, writableAll: true }), 'listening')
  return server
}

async function close(server: Server): Promise<void> {
  await once(server.ref().close(), 'close')
}

/** Any other error, such as the full backlog of a suspended holder, counts as a live holder. */
async function isListening(path: string): Promise<boolean> {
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
