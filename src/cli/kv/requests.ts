// The commands of `rookery kv`, of its prompt and of a server's console.

import type { ActorNode } from '../../actor/types.js'
import { type KvOptions, kvClient } from '../../apps/kv/index.js'
import { type KvStatus, kvHistory, kvKeysOn, kvStatus } from '../../apps/kv/status/inspection.js'
import { printable, quote, RookeryError } from '../../env/errors.js'
import { UsageError } from '../command.js'
import { formatRecord } from './backup-format.js'
import { nameOfNode } from './config.js'
import { levelOf } from './level.js'
import { type Output, oneLine } from './output.js'

export interface KvSession {
  readonly node: ActorNode
  readonly output: Output
  /** The node that `show` and `history` are about when none is named. */
  readonly defaultNode: string | undefined
}

interface KvCommand {
  /** The command's parameters. LEVEL, if it has one, is last. */
  readonly words: readonly string[]
  readonly summary: string
  run(session: KvSession, words: [string, string, string], options: KvOptions): Promise<unknown>
}

function writing(write: KvCommand['run']): KvCommand['run'] {
  return async (session, words, options) => {
    await write(session, words, options)
    await session.output.line('ok', () => '{"ok":true}')
  }
}

function missing(key: string): RookeryError {
  return new RookeryError('notFound', `there is no key ${quote(key)}`)
}

const COMMANDS: Record<string, KvCommand> = {
  insert: {
    words: ['KEY', 'VALUE', '[LEVEL]'],
    summary: 'sets a key that does not exist',
    run: writing(({ node }, [key, value], options) => kvClient(node).insert(key, value, options)),
  },
  lookup: {
    words: ['KEY', '[LEVEL]'],
    summary: 'prints its value',
    async run({ node, output }, [key], options) {
      const value = await kvClient(node).get(key, options)
      if (value === undefined) throw missing(key)
      await output.line(oneLine(value), () => formatRecord(key, value))
    },
  },
  update: {
    words: ['KEY', 'OLD', 'NEW', '[LEVEL]'],
    summary: 'sets it to NEW if it is OLD',
    run: writing(({ node }, [key, expected, value], options) =>
      kvClient(node).update(key, expected, value, options),
    ),
  },
  delete: {
    words: ['KEY', '[LEVEL]'],
    summary: 'removes it',
    run: writing(async ({ node }, [key], options) => {
      if (!(await kvClient(node).delete(key, options))) throw missing(key)
    }),
  },
  put: {
    words: ['KEY', 'VALUE', '[LEVEL]'],
    summary: 'sets it, whether or not it exists',
    run: writing(({ node }, [key, value], options) => kvClient(node).put(key, value, options)),
  },
  scan: {
    words: ['[PREFIX]', '[LEVEL]'],
    summary: 'lists keys and values in order; the prefix "" means all',
    async run({ node, output }, [prefix = ''], options) {
      const listed = await output.entries(kvClient(node).scan(prefix, options))
      if (listed === 0) console.error('%s', `No key begins with ${quote(prefix)}.`)
    },
  },
  show: {
    words: ['[NODE]'],
    summary: 'lists the members, and the keys that NODE holds',
    run: (session, [name]) => showNode(session, name),
  },
  history: {
    words: ['[NODE]'],
    summary: 'the last ten reads and writes',
    run: (session, [name]) => showHistory(session, name),
  },
}

function usageOf(name: string): string {
  return [name, ...(COMMANDS[name]?.words ?? [])].join(' ')
}

export const REQUESTS_USAGE = `${Object.entries(COMMANDS)
  .map(([name, { summary }]) => `  ${usageOf(name).padEnd(28)}${summary}`)
  .join('\n')}

LEVEL is ONE, QUORUM (the default) or ALL. Put quotes around a word that holds spaces.`

type ParsedRequest = (session: KvSession) => Promise<unknown>

/** Checks the words, so that wrong ones are refused before any node is started. */
export function parseRequest([verb = '', ...given]: readonly string[]): ParsedRequest {
  const name = verb.toLowerCase()
  const request = Object.hasOwn(COMMANDS, name) ? COMMANDS[name] : undefined
  if (request === undefined) {
    throw new UsageError(`${quote(verb)} is no command: use ${Object.keys(COMMANDS).join(', ')}`)
  }
  const { words } = request
  const needed = words.filter((word) => !word.startsWith('[')).length
  if (given.length < needed || given.length > words.length) {
    throw new UsageError(`wrong number of words; it is: ${usageOf(name)}`)
  }
  const hint = ', or put quotes around words that belong together'
  const level = levelOf(given[words.indexOf('[LEVEL]')], hint)
  return (session) => request.run(session, given as [string, string, string], { level })
}

async function membersOf(node: ActorNode): Promise<KvStatus['members']> {
  const status = await kvStatus(node)
  if (status !== undefined) return status.members
  throw new RookeryError('noproc', 'no node runs the KV store; start one with `rookery kv serve`')
}

/** A node of a cluster file can also be named by its number. */
function memberNamed(members: KvStatus['members'], word: string): string {
  const names = members.map(({ name }) => name)
  const name = [word, nameOfNode(word)].find((candidate) => names.includes(candidate))
  if (name !== undefined) return name
  throw new RookeryError('notFound', `${quote(word)} is no member; there are ${names.join(', ')}`)
}

async function showNode(session: KvSession, word = session.defaultNode): Promise<void> {
  const { node, output } = session
  const members = await membersOf(node)
  const name = word === undefined ? undefined : memberNamed(members, word)
  await output.heading('Members:')
  for (const { name: member, up, state, share, keys } of members) {
    const condition = `${up ? 'up' : 'down'}${state === 'active' ? '' : `, ${state}`}`
    const held = keys === undefined ? '' : `, ${keys} ${keys === 1 ? 'key' : 'keys'}`
    await output.line(printable(`  ${member}: ${condition}${held}`), () =>
      JSON.stringify({ member, up, state, share, keys }),
    )
  }
  if (name === undefined) return
  await output.heading(`Keys on ${name}:`)
  await output.entries(kvKeysOn(node, name), '  ')
}

async function showHistory(session: KvSession, word = session.defaultNode): Promise<void> {
  const { node, output } = session
  const name = word === undefined ? undefined : memberNamed(await membersOf(node), word)
  const records = await kvHistory(node, name)
  if (records.length === 0) {
    console.error('%s has coordinated no read or write yet.', printable(name ?? 'The cluster'))
  }
  for (const record of records) {
    const { time, operation, key, level, outcome } = record
    const cells = [new Date(time).toISOString(), record.node, operation, key, level, outcome]
    await output.line(printable(cells.join('  ')), () => printable(JSON.stringify(record)))
  }
}
