// The secret that a user's nodes share when none is given: a file in the user's home folder.

import { randomBytes } from 'node:crypto'
import { link, readFile, rm } from 'node:fs/promises'
import { homedir } from 'node:os'
import { join } from 'node:path'
import { systemCode, writeSynced } from '../disk/synced-files.js'
import { printable, quote, RookeryError } from '../errors.js'

const FILE_NAME = '.rookery-secret'
const MIN_SECRET_LENGTH = 16

export async function userSecret(): Promise<string> {
  const path = join(homedir(), FILE_NAME)
  const text = await readOrMake(path).catch((error: Error) => {
    const problem = `cannot use the secret file ${quote(path)}: ${printable(error.message)}`
    const message = `${problem}; pass a secret, or set ROOKERY_SECRET`
    throw new RookeryError('refused', message, { cause: error })
  })
  const secret = text.trim()
  if (secret.length >= MIN_SECRET_LENGTH) return secret
  const problem = `the secret in ${quote(path)} has fewer than ${MIN_SECRET_LENGTH} characters`
  throw new RookeryError('badArgument', `${problem}; delete the file to have a new one made`)
}

/**
 * Creates the file by a hard link, which is atomic and fails if the file exists. So nodes that
 * start together all read the same secret.
 */
async function readOrMake(path: string): Promise<string> {
  try {
    return await readFile(path, 'utf8')
  } catch (error) {
    if (systemCode(error) !== 'ENOENT') throw error
  }
  const temp = `${path}.${randomBytes(8).toString('hex')}`
  try {
    await writeSynced(temp, `${randomBytes(32).toString('hex')}\n`)
    await link(temp, path)
  } catch (error) {
    if (systemCode(error) !== 'EEXIST') throw error
  } finally {
    await rm(temp, { force: true })
  }
  return readFile(path, 'utf8')
}
