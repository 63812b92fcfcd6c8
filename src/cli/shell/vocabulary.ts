// The names that a shell's lines can use: the whole API, with `self` filled in, under Rookery's
// names and under gproc's and pg2's.

import type { Key, Process, Term } from '../../actor/types.js'
import { quote, RookeryError } from '../../env/errors.js'
import * as rookery from '../../index.js'
import { inspectingWords } from './inspecting.js'
import type { ShellProcess } from './shell-process.js'

type Word = (...args: never[]) => unknown
type Words = Record<string, Word>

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

/** gproc's and pg2's names that are more than ours in snake case. */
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

/** As in add_local_name and lookup_global_counters: the type, and how it is looked up. */
const KINDS = [
  ['n', 'name', 'name', 'where'],
  ['p', 'property', 'properties', 'lookupValues'],
  ['c', 'counter', 'counters', 'lookupValues'],
  ['a', 'aggr_counter', 'aggr_counter', 'getValue'],
] as const

function snakeCase(name: string): string {
  return name.replace(/[A-Z]/g, (letter) => `_${letter.toLowerCase()}`)
}

function withSelf(shell: ShellProcess, functions: object): Words {
  const bound = Object.entries(functions)
    .filter(([, value]) => typeof value === 'function')
    .map(([name, value]) => [name, (...args: unknown[]) => value(shell.self, ...args)])
  return Object.fromEntries(bound)
}

function methodsOf<T>(target: () => T, names: readonly (keyof T & string)[]): Words {
  const call = (name: keyof T, args: unknown[]): unknown =>
    Reflect.apply(target()[name] as Word, target(), args)
  return Object.fromEntries(names.map((name) => [name, (...args: unknown[]) => call(name, args)]))
}

function gprocShorthands(shell: ShellProcess): Words {
  const words: Words = {}
  for (const [where, scope] of Object.entries(SCOPES)) {
    for (const [type, added, found, lookUp] of KINDS) {
      words[`add_${where}_${added}`] = (term: Term, value: unknown) =>
        registry.reg(shell.self, [type, scope, term], value)
      words[`lookup_${where}_${found}`] = (term: Term) =>
        registry[lookUp](shell.self, [type, scope, term])
    }
  }
  return words
}

async function flush(self: Process): Promise<unknown[]> {
  const messages: unknown[] = []
  for (let next = await self.receive(0); next !== undefined; next = await self.receive(0)) {
    messages.push(next)
  }
  return messages
}

export function vocabulary(
  shell: ShellProcess,
  say: (text: string) => void,
): Record<string, unknown> {
  const { node } = shell
  const { watch: watchGroup, ...groupWords } = withSelf(shell, groups)
  const words: Words = {
    ...methodsOf(() => shell.self, PROCESS_METHODS),
    ...methodsOf(() => node, NODE_METHODS),
    ...withSelf(shell, registry),
    ...groupWords,
    ...inspectingWords(node, say),
    watchGroup: watchGroup as Word,
    select: (pattern: object = {}) => [...registry.select(shell.self, pattern)],
    flush: () => flush(shell.self),
    getLeader: () => node.status().leader,
    lookupPid(key: Key) {
      const pid = registry.where(shell.self, key)
      if (pid === undefined) throw new RookeryError('notFound', `nobody holds ${quote(key)}`)
      return pid
    },
  }
  const snakes = Object.entries(words).map(([name, word]) => [snakeCase(name), word])
  const aliases = Object.entries(ALIASES).map(([alias, name]) => [alias, words[name]])
  return {
    ...rookery,
    ...words,
    ...Object.fromEntries([...snakes, ...aliases]),
    ...gprocShorthands(shell),
    ANY: registry.ANY,
    node,
  }
}
