// Adds the last events, the seed and the replay command to a failed test's error.

import { types } from 'node:util'
import { quote } from '../env/errors.js'
import { testCommand } from '../env/test-host.js'

export const REAL_WORK_ADVICE =
  'A simulation does not wait for those, and no seed replays them: ' +
  'use sim.advance or self.sleep, and do I/O and dynamic imports before simulate.'

/** Mutates the error where possible, since test runners print an assertion error's own fields. */
export function explain(thrown: unknown, seed: number, trace: string[], realWork: string[]): Error {
  const error =
    types.isNativeError(thrown) && Object.isExtensible(thrown)
      ? thrown
      : new Error(`the test failed with ${quote(thrown)}`, { cause: thrown })
  const kinds = [...new Set(realWork)].join(', ')
  const report = [
    '',
    ...(kinds ? [`A real timer or real I/O is under way (${kinds}). ${REAL_WORK_ADVICE}`] : []),
    ...(trace.length > 0 ? ['The last events:', ...trace] : []),
    `The simulation failed with seed ${seed}. To replay it:`,
    `  ROOKERY_SEED=${seed} ${testCommand()}`,
  ].join('\n')
  const { message, stack = '' } = error
  const frames = stack.search(/\n +at /)
  const head = frames < 0 ? stack : stack.slice(0, frames)
  const field = (value: unknown) => ({ value, writable: true, configurable: true })
  return Object.defineProperties(error, {
    message: field(`${message}\n${report}`),
    stack: field(`${head}\n${report}${stack.slice(head.length)}`),
    seed: field(seed),
  })
}
