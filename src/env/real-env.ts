import { getHeapStatistics } from 'node:v8'
import { nanoid } from 'nanoid'
import type { Clock, Env } from './env.js'
import { realNetwork } from './network/real-network.js'

/** Node fires a longer timeout at once. */
const MAX_TIMEOUT_MS = 2 ** 31 - 1

// The global `performance` is a getter, which costs as much as `now()` itself.
const stopwatch = performance

const realClock: Clock = {
  now: () => Date.now(),
  monotonic: () => stopwatch.now(),
  workTime: () => stopwatch.now(),
  setTimer(ms, fire, keepAlive) {
    const timeout = setTimeout(fire, Math.min(Math.ceil(ms), MAX_TIMEOUT_MS))
    if (!keepAlive) timeout.unref()
    return { cancel: () => clearTimeout(timeout) }
  },
  setImmediate: (task) => void setImmediate(task),
}

export const realEnv: Env = {
  clock: realClock,
  network: realNetwork,
  // These modules are imported on first use, so that a node that needs none starts faster.
  disk: { open: async (path) => (await import('./disk/real-disk.js')).openFolder(path) },
  heapBytes: getHeapStatistics().heap_size_limit,
  random: () => Math.random(),
  uniqueId: () => nanoid(),
  userSecret: async () => (await import('./network/user-secret.js')).userSecret(),
  variable: (name) => process.env[name],
  report: (line) => console.error('%s', line),
  usage() {
    const { user, system } = process.cpuUsage()
    return { memoryBytes: process.memoryUsage.rss(), cpuMs: (user + system) / 1000 }
  },
  search: async (query, parts) =>
    new (await import('./log/real-search.js')).RealSearch(query, parts),
}
