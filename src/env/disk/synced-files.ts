// Changes to files and folders that survive a power cut once they resolve.

import { mkdir, open } from 'node:fs/promises'
import { dirname } from 'node:path'

export const OWNER_ONLY = 0o600

/** Makes a folder's entries durable. Windows cannot sync a folder, and does not need to. */
export async function syncFolder(path: string): Promise<void> {
  if (process.platform === 'win32') return
  const folder = await open(path, 'r')
  try {
    await folder.sync()
  } finally {
    await folder.close()
  }
}

/** Creates the absolute `path` and any missing parents, and fsyncs each new folder's parent. */
export async function makeFolder(path: string): Promise<void> {
  const first = await mkdir(path, { recursive: true, mode: 0o700 })
  if (first === undefined) return
  for (let made = path; made.length >= first.length; made = dirname(made)) {
    await syncFolder(dirname(made))
  }
}

export async function writeSynced(path: string, content: Uint8Array | string): Promise<void> {
  const file = await open(path, 'w', OWNER_ONLY)
  try {
    await file.writeFile(content)
    await file.datasync()
  } finally {
    await file.close()
  }
}

export function systemCode(error: unknown): string | undefined {
  return (error as NodeJS.ErrnoException).code
}
