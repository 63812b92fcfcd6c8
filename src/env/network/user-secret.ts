// The secret that a user's nodes share when none is given: a file in the user's home folder.

import { randomBytes } from 'node:crypto'
import { link, readFile, rm } from 'node:fs/promises'
import { homedir } from 'node:os'
import { join } from 'node:path'
import { systemCode, writeSynced } from '../disk/synced-files.js'
import { printable, quote, RookeryError } from '../errors.js'

const FILE_NAME = '.rookery-secret'
const SHORTEST_SECRET = 16

export async function userSecret(): Promise<string> {
  const path = join(homedir(), FILE_NAME)
  const text = await readOrMake(path).catch((error: Error) => {
    const problem = `cannot use the secret file ${quote(path)}: ${printable(error.message)}`
    const message = `${problem}; pass a secret, or set ROOKERY_SECRET`
    throw new RookeryError('refused', message, { cause: error })
  })
  const secret = text.trim()
  if (secret.length >= SHORTEST_SECRET) return secret
  const problem = `the secret in ${quote(path)} has fewer than ${SHORTEST_SECRET} characters`
  throw new RookeryError('badArgument', `${problem}; delete the file to have a new one made`)
}

/** A link appears whole, and fails if the name is taken: all who start at once read the winner's. */
async function readOrMake(path: string): Promise<string> {
  try {
    return await readFile(path, 'utf8')
  } catch (error) {
    if (systemCode(error) !== 'ENOENT') throw error
  }
  const draft = `${path}.${randomBytes(8).toString('hex')}`
  try {
    await writeSynced(draft, `${randomBytes(32).toString('hex')}\n`)
    await link(draft, path)
  } catch (error) {
    if (systemCode(error) !== 'EEXIST') throw error
  } finally {
    await rm(draft, { force: true })
  }
  return readFile(path, 'utf8')
}
