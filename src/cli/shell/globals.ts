// The names that a shell's lines can use: the whole API, with `self` filled in, under Rookery's
// names and under gproc's and pg2's.

import type { Key, Process, Term } from '../../actor/types.js'
import { quote, RookeryError } from '../../env/errors.js'
import * as rookery from '../../index.js'
import { inspectingFunctions } from './inspecting.js'
import type { ShellProcess } from './shell-process.js'

type ShellFunction = (...args: never[]) => unknown
type ShellFunctions = Record<string, ShellFunction>

const { registry, groups } = rookery

const PROCESS_METHODS = [
  'spawn',
  'start',
  'send',
  'call',
  'cast',
  'drain',
  'exit',
  'isAlive',
  'sleep',
  'receive',
  'link',
  'unlink',
  'monitor',
  'demonitor',
  'monitorNodes',
  'sendAfter',
] as const

const NODE_METHODS = ['connect', 'nodes', 'ready', 'status'] as const

/** gproc's and pg2's names that are not simply Rookery's in snake case. */
const ALIASES: Record<string, string> = {
  whereis_name: 'where',
  lookup_value: 'getValue',
  reg_or_locate: 'whereOrStart',
  get_members: 'members',
  get_local_members: 'localMembers',
  get_closest_pid: 'closest',
  which_groups: 'which',
}

const SCOPES = { local: 'l', global: 'g' } as const

/**
 * For add_local_name, lookup_global_counters and the like: the key's type, its word after `add`,
 * its word after `lookup`, and the registry function that looks it up.
 */
const KINDS = [
  ['n', 'name', 'name', 'where'],
  ['p', 'property', 'properties', 'lookupValues'],
  ['c', 'counter', 'counters', 'lookupValues'],
  ['a', 'aggr_counter', 'aggr_counter', 'getValue'],
] as const

function snakeCase(name: string): string {
  return name.replace(/[A-Z]/g, (letter) => `_${letter.toLowerCase()}`)
}

function withSelf(shell: ShellProcess, functions: object): ShellFunctions {
  const bound = Object.entries(functions)
    .filter(([, value]) => typeof value === 'function')
    .map(([name, value]) => [name, (...args: unknown[]) => value(shell.self, ...args)])
  return Object.fromEntries(bound)
}

function methodsOf<T>(target: () => T, names: readonly (keyof T & string)[]): ShellFunctions {
  const call = (name: keyof T, args: unknown[]): unknown =>
    Reflect.apply(target()[name] as ShellFunction, target(), args)
  return Object.fromEntries(names.map((name) => [name, (...args: unknown[]) => call(name, args)]))
}

function gprocShorthands(shell: ShellProcess): ShellFunctions {
  const functions: ShellFunctions = {}
  for (const [where, scope] of Object.entries(SCOPES)) {
    for (const [type, added, found, lookUp] of KINDS) {
      functions[`add_${where}_${added}`] = (term: Term, value: unknown) =>
        registry.reg(shell.self, [type, scope, term], value)
      functions[`lookup_${where}_${found}`] = (term: Term) =>
        registry[lookUp](shell.self, [type, scope, term])
    }
  }
  return functions
}

async function flush(self: Process): Promise<unknown[]> {
  const messages: unknown[] = []
  for (let next = await self.receive(0); next !== undefined; next = await self.receive(0)) {
    messages.push(next)
  }
  return messages
}

export function shellGlobals(
  shell: ShellProcess,
  notify: (text: string) => void,
): Record<string, unknown> {
  const { node } = shell
  const { watch: watchGroup, ...groupFunctions } = withSelf(shell, groups)
  const functions: ShellFunctions = {
    ...methodsOf(() => shell.self, PROCESS_METHODS),
    ...methodsOf(() => node, NODE_METHODS),
    ...withSelf(shell, registry),
    ...groupFunctions,
    ...inspectingFunctions(node, notify),
    watchGroup: watchGroup as ShellFunction,
    select: (pattern: object = {}) => [...registry.select(shell.self, pattern)],
    flush: () => flush(shell.self),
    getLeader: () => node.status().leader,
    lookupPid(key: Key) {
      const pid = registry.where(shell.self, key)
      if (pid === undefined) throw new RookeryError('notFound', `nobody holds ${quote(key)}`)
      return pid
    },
  }
  const snakeCased = Object.entries(functions).map(([name, value]) => [snakeCase(name), value])
  const aliases = Object.entries(ALIASES).map(([alias, name]) => [alias, functions[name]])
  return {
    ...rookery,
    ...functions,
    ...Object.fromEntries([...snakeCased, ...aliases]),
    ...gprocShorthands(shell),
    ANY: registry.ANY,
    node,
  }
}
