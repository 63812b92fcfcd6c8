import { ProcessId } from '../actor/pid.js'
import { badArgument } from '../env/errors.js'
import type { PidOrId } from './processes.js'

const PID_TEXT = /^<(.+)\.(\d+)>$/

/** The node and the id of a process, given its pid or the text that the pid prints as. */
export function locate(pid: unknown): { node: string; which: PidOrId } {
  if (pid instanceof ProcessId) return { node: pid.node, which: pid }
  const [, node, id] = (typeof pid === 'string' && PID_TEXT.exec(pid.trim())) || []
  if (node === undefined) throw badArgument('pid', "a pid, or its text, such as '<a.7>'", pid)
  return { node, which: Number(id) }
}
