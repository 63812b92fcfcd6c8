import type { Disk } from './env.js'

export const realDisk: Disk = {
  // Loaded on first use, so that a node without a dataDir does not pay for it.
  open: async (path) => (await import('./real-folder.js')).openFolder(path),
}
