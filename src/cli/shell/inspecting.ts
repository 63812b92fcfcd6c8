// The shell's functions that inspect the processes of any node.

import { inspect } from 'node:util'
import { aBoolean, aCount, checkFields, someText } from '../../actor/arguments.js'
import { contextOf } from '../../actor/context.js'
import type { ProcessId } from '../../actor/pid.js'
import type { ActorNode } from '../../actor/types.js'
import { printable } from '../../env/errors.js'
import { Inspector } from '../../inspection/inspector.js'
import { checkMember } from '../../inspection/members.js'
import { locate } from '../../inspection/processes.js'
import type { Cursor } from '../../inspection/queries.js'
import type { ProcessDetails, ProcessTree, TreeNode } from '../../inspection/report.js'
import type { TraceEvent, TraceStep } from '../../inspection/trace.js'
import { count } from '../figures.js'

const PROCESSES_SHOWN = 100
const CHILDREN_SHOWN = 50
const MOST_SHOWN = 100_000
const VERBS = { message: 'got', call: 'got the call', cast: 'got the cast', exit: 'ended with' }

interface Options {
  readonly limit?: number
  readonly label?: string
  readonly system?: boolean
}

export function inspectingFunctions(
  node: ActorNode,
  notify: (text: string) => void,
): Record<string, (...args: never[]) => unknown> {
  const { runtime } = contextOf(node)
  const inspector = runtime.service(Inspector)
  const traces = new Map<string, Cursor<TraceStep>>()

  const member = (name: string): string => {
    someText('node', name)
    return checkMember(runtime, name)
  }
  const find = (pid: unknown): ReturnType<typeof locate> => {
    const place = locate(pid)
    if (typeof pid === 'string') member(place.node)
    return place
  }
  const ask = async <K extends 'info' | 'state'>(about: K, pid: unknown) => {
    const { node: name, which } = find(pid)
    return inspector.ask(name, about, which as never)
  }
  const untrace = (pid?: unknown): void => {
    for (const [traced, cursor] of traces) {
      if (pid !== undefined && traced !== `${pid}`) continue
      traces.delete(traced)
      cursor.close()
    }
  }
  const follow = async (pid: string, cursor: Cursor<TraceStep>): Promise<void> => {
    try {
      while (traces.get(pid) === cursor) {
        const { events, skipped, done } = await cursor.next()
        for (const event of events) notify(describeEvent(pid, event))
        if (skipped > 0) notify(`${pid} got ${count(skipped)} more`)
        if (done) break
      }
    } catch (error) {
      if (traces.get(pid) === cursor)
        notify(printable(`The trace of ${pid} is over: ${(error as Error).message}`))
    }
    // If `cursor.next()` timed out, the node would otherwise go on tracing.
    if (traces.get(pid) === cursor) untrace(pid)
  }

  return {
    async processes(name: string = node.name, options: Options = {}) {
      checkFields('the options', options, { limit: aCount, label: someText, system: aBoolean })
      const { limit = PROCESSES_SHOWN, label: text, system } = options
      const selection = { by: 'mailbox', limit: Math.min(limit, MOST_SHOWN), text, system } as const
      const { rows, total } = await inspector.ask(member(name), 'processes', selection)
      const shown = `the ${count(rows.length)} with the longest mailboxes`
      if (total > rows.length) notify(`These are ${shown}, of ${count(total)}.`)
      return rows.map(summaryOf)
    },
    async tree(root: unknown = node.name, options: Options = {}) {
      checkFields('the options', options, { limit: aCount })
      const limit = Math.min(options.limit ?? CHILDREN_SHOWN, MOST_SHOWN)
      const whole = typeof root === 'string' && !root.startsWith('<')
      const { node: name, which } = whole ? { node: member(root), which: undefined } : find(root)
      const tree = await inspector.ask(name, 'tree', { under: which, limit })
      const drawing = [`${root}`, ...draw(tree, '')].map(printable).join('\n')
      return Object.defineProperty(tree, inspect.custom, { value: () => drawing })
    },
    info: (pid: unknown) => ask('info', pid),
    state: (pid: unknown) => ask('state', pid),
    pid: async (text: unknown) => (await ask('info', text)).pid,
    async trace(pid: unknown) {
      const { node: name, which } = find(pid)
      const cursor = await inspector.open(name, 'trace', which)
      untrace(pid)
      traces.set(`${pid}`, cursor)
      void follow(`${pid}`, cursor)
    },
    untrace,
  }
}

function summaryOf({ pid, label, mailbox, links, keys }: ProcessDetails<ProcessId, unknown>) {
  return { pid, label, mailbox, links, keys }
}

function describeEvent(pid: string, { time, kind, method, value }: TraceEvent): string {
  const shown = inspect(value, { depth: 4, breakLength: Number.POSITIVE_INFINITY, compact: true })
  const clock = new Date(time).toISOString().slice(11, 23)
  const what = method === undefined ? shown : `${method}(${shown})`
  return printable(`${clock} ${pid} ${VERBS[kind]} ${what}`)
}

function draw({ branches, more }: ProcessTree<ProcessId>, indent: string): string[] {
  const lines = branches.flatMap((branch, index) => {
    const last = index === branches.length - 1 && more === 0
    const below = draw(branch.children, indent + (last ? '   ' : '│  '))
    return [`${indent}${last ? '└─' : '├─'} ${describeBranch(branch)}`, ...below]
  })
  return more === 0 ? lines : [...lines, `${indent}└─ ${count(more)} more`]
}

function describeBranch({ child, process }: TreeNode<ProcessId>): string {
  const notes = [
    process === undefined && 'not running',
    process?.kind === 'supervisor' && 'supervisor',
    process?.mailbox && `mailbox ${count(process.mailbox)}`,
    child?.restarts && `restarts ${count(child.restarts)}`,
  ].filter(Boolean)
  const parts = [process?.pid, child?.id ?? process?.label, notes.length && `(${notes.join(', ')})`]
  return parts.filter(Boolean).join(' ')
}
