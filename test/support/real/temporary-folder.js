import { mkdtemp, rm } from 'node:fs/promises'
import { tmpdir } from 'node:os'
import { join } from 'node:path'

/** Runs `body(path)` with an empty folder, which is removed afterwards. */
export async function withTemporaryFolder(body) {
  const path = await mkdtemp(join(tmpdir(), 'rookery-'))
  try {
    return await body(path)
  } finally {
    await rm(path, { recursive: true, force: true })
  }
}
