import type { Disk } from './env.js'

export const realDisk: Disk = {
  open: () => Promise.reject(new Error('dataDir is not built yet')),
}
