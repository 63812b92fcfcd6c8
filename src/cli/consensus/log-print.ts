import { isUtf8 } from 'node:buffer'
import { once } from 'node:events'
import { parseIdBlock } from '../../apps/ids/block.js'
import { printable } from '../../env/errors.js'
import {
  DELETE,
  decodeCommands,
  type EncodedOp,
  GRANT,
  type LogEntry,
  PUT,
  REVOKE,
  type StoreCommand,
} from '../../store/embedded/state/commands.js'
import type { CommandResult } from '../../store/embedded/state/state.js'
import type { Lease, TransactionResult } from '../../store/store.js'
import type { Command } from '../command.js'
import { DATA_USAGE, openLog, replay } from './replay.js'

export const command: Command = {
  usage: `usage: rookery log print --data DIR

Prints the consensus log as JSON lines, each with an index, a term and its entries. The first line
stands for all that the snapshot has replaced. Ids, revisions and leases are decimal strings.

${DATA_USAGE}`,

  async run(args) {
    const opened = await openLog(args)
    const { cluster, log, state, commit } = opened
    const { configuration, ...base } = log.base
    const contents = { cluster: cluster.id, revision: state.revision, keys: state.entries().length }
    const snapshot = { type: 'snapshot', ...contents, ...configuration }
    await print({ ...base, committed: true, entries: [snapshot] })
    for (const [index, entry, results] of replay(opened)) {
      const entries = describeEntry(entry, results)
      await print({ index, term: entry.term, committed: index <= commit, entries })
    }
  },
}

async function print(line: object): Promise<void> {
  const json = JSON.stringify(line, (_key, value) =>
    typeof value === 'bigint' ? String(value) : value,
  )
  if (!process.stdout.write(`${printable(json)}\n`)) await once(process.stdout, 'drain')
}

function describeEntry({ term: _term, ...entry }: LogEntry, results: CommandResult[]): object[] {
  if (entry.type === 'voters') return [{ type: 'voters', ...entry.configuration }]
  if (entry.type !== 'batch') return [entry]
  return decodeCommands(entry.commands).map((each, at) => describeCommand(each, results[at]))
}

function describeCommand(command: StoreCommand, result: CommandResult): object {
  if (command[0] === GRANT) return { type: 'grant', lease: (result as Lease).id, ms: command[1] }
  if (command[0] === REVOKE) return { type: 'revoke', lease: command[1] }
  const [, when, apply, otherwise] = command
  const { applied, revision } = result as TransactionResult
  return {
    type: 'transaction',
    ...(result === 'leaseGone' ? { applied: false, refused: result } : { applied, revision }),
    when: when.map(([key, , modified]) => ({ key, modified })),
    apply: apply.map(describeOp),
    otherwise: otherwise.map(describeOp),
  }
}

function describeOp(op: EncodedOp): object {
  if (op[0] !== PUT) return { type: op[0] === DELETE ? 'delete' : 'get', key: op[1] }
  const [, key, value, lease] = op
  const bytes = Buffer.from(value)
  const shown = isUtf8(bytes) ? { text: bytes.toString() } : { base64: bytes.toString('base64') }
  return { type: 'put', key, lease: lease ?? undefined, ...shown, ids: parseIdBlock(key, value) }
}
