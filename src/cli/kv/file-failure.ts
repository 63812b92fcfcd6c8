import { getSystemErrorMap } from 'node:util'
import { quote, RookeryError } from '../../env/errors.js'

/** Names the user's own file in place of a failed system call. Any other error stays as it is. */
export function fileFailure(action: string, file: string, cause: unknown): unknown {
  const [, reason] = getSystemErrorMap().get((cause as NodeJS.ErrnoException).errno ?? 0) ?? []
  if (reason === undefined) return cause
  return new RookeryError('refused', `cannot ${action} ${quote(file)}: ${reason}`, { cause })
}
