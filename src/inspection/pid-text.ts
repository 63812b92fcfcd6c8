import { ProcessId } from '../actor/pid.js'
import { badArgument } from '../env/errors.js'
import type { Which } from './processes.js'

const PID_TEXT = /^<(.+)\.(\d+)>$/

/** Whom to ask about a process, given its pid or the text that a pid prints as. */
export function locate(pid: unknown): { node: string; which: Which } {
  if (pid instanceof ProcessId) return { node: pid.node, which: pid }
  const [, node, id] = (typeof pid === 'string' && PID_TEXT.exec(pid.trim())) || []
  if (node === undefined) throw badArgument('pid', "a pid, or its text, such as '<a.7>'", pid)
  return { node, which: Number(id) }
}
