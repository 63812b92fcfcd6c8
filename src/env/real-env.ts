import { nanoid } from 'nanoid'
import type { Env } from './env.js'
import { realClock } from './real-clock.js'
import { realDisk } from './real-disk.js'
import { realNetwork } from './real-network.js'
import { userSecret } from './user-secret.js'

export const realEnv: Env = {
  clock: realClock,
  network: realNetwork,
  disk: realDisk,
  random: () => Math.random(),
  uniqueId: () => nanoid(),
  userSecret,
  variable: (name) => process.env[name],
  report: (line) => console.error('%s', line),
}
