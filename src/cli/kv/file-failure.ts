import { getSystemErrorMap } from 'node:util'
import { quote, RookeryError } from '../../env/errors.js'

/** Rewords a failed system call to name the user's file. Other errors are returned unchanged. */
export function fileFailure(action: string, file: string, cause: unknown): unknown {
  const [, reason] = getSystemErrorMap().get((cause as NodeJS.ErrnoException).errno ?? 0) ?? []
  if (reason === undefined) return cause
  return new RookeryError('refused', `cannot ${action} ${quote(file)}: ${reason}`, { cause })
}
