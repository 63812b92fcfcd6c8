import { RookeryError } from '../env/errors.js'
import { ignore } from './scheduling/wait.js'

/** Returns what a user's synchronous callback returned, and throws if that is a promise. */
export function checkSynchronous<T>(callback: string, result: T): T {
  if (!(result instanceof Promise)) return result
  // Nothing awaits the promise, so its rejection would end the OS process.
  result.catch(ignore)
  throw new RookeryError('badArgument', `${callback} must not be async, but returned a promise`)
}
