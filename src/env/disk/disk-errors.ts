// The failures that a real disk and a simulated one have in common.

import { quote, RookeryError } from '../errors.js'

export function folderInUse(path: string): RookeryError {
  const message = `the dataDir ${quote(path)} is in use by another node; give each node its own`
  return new RookeryError('taken', message)
}

export function diskFull(path: string, cause?: unknown): RookeryError {
  const message = `cannot write ${quote(path)}: the disk is full; free some space`
  return new RookeryError('refused', message, { cause })
}

export function alreadyClosed(path: string): RookeryError {
  return new RookeryError('stopped', `${quote(path)} has been closed`)
}

export function logTooShort(path: string, size: number, length: number): RookeryError {
  return new RookeryError('badArgument', `${quote(path)} has ${size} bytes, fewer than ${length}`)
}
