// What a simulation needs of the real program that it runs in.

import { randomInt } from 'node:crypto'
import { relative } from 'node:path'
import timers from 'node:timers'

/** Captured at import, so that a test runner's fake timers do not stop a simulation. */
export const realSetImmediate: (task: () => void) => void = timers.setImmediate

export function randomSeed(): number {
  return randomInt(2 ** 31)
}

/** The real timers and I/O that are pending, except immediates and the standard streams. */
export function activeResources(): string[] {
  return process.getActiveResourcesInfo().filter((kind) => !/^(Immediate|Pipe|TTY)/.test(kind))
}

/** The command that reruns this test. In a test runner's worker, that is `npm test`. */
export function testCommand(): string {
  const [, script, ...rest] = process.argv
  if (script === undefined || script.includes('node_modules')) return 'npm test'
  const words = ['node', ...process.execArgv, relative('.', script), ...rest]
  return words.map(shellWord).join(' ')
}

function shellWord(word: string): string {
  return /^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`
}
