import { type OperationState, type OperationStatus, STATES } from '../../apps/operations/types.js'
import { quote } from '../../env/errors.js'
import { TOOL_FLAGS, TOOL_USAGE } from '../cluster-flags.js'
import { type Command, parse, UsageError, wholeNumber } from '../command.js'
import { table } from '../table.js'
import { withOperations } from './access.js'
import { JSON_FLAG, jsonOf, lastErrorOf, printJson } from './fields.js'

const DEFAULT_LIMIT = 1000
const LONGEST_NOTE = 120
const HEADINGS = ['ID', 'OPERATION', 'STATE', 'STEP', 'ATTEMPTS', 'NODE', 'WAITING, LAST ERROR']
const FLAGS = {
  ...TOOL_FLAGS,
  ...JSON_FLAG,
  state: { type: 'string', multiple: true },
  limit: { type: 'string', default: String(DEFAULT_LIMIT) },
} as const

export const command: Command = {
  usage: `usage: rookery ops list [--state S,T] [--limit N] [--json] [--seeds A,B | --config FILE]

Lists operations, oldest first.

  --state S,T    only those in these states: ${STATES.join(', ')}
  --limit N      only the newest N (default ${DEFAULT_LIMIT})
  --json         as a JSON array
${TOOL_USAGE}`,

  async run(args) {
    const { values } = parse(args, FLAGS)
    const states = values.state?.flatMap((list) => list.split(',')).map(parseState)
    const limit = wholeNumber('--limit', values.limit, 1)
    const options = { states, limit: limit + 1 }
    const found = await withOperations(values, (client) => client.list(options))
    const shown = found.slice(-limit)
    const kind = states === undefined ? '' : `${states.join(' or ')} `
    if (values.json) printJson(shown.map(jsonOf))
    else if (shown.length === 0) console.error(`There are no ${kind}operations.`)
    else console.log(table([HEADINGS, ...shown.map(rowOf)]).join('\n'))
    if (found.length > limit) console.error(`These are the newest ${limit}; --limit shows more.`)
  },
}

function parseState(word: string): OperationState {
  const state = STATES.find((state) => state === word.trim().toLowerCase())
  if (state !== undefined) return state
  throw new UsageError(`${quote(word)} is no state; use ${STATES.join(', ')}`)
}

function rowOf(status: OperationStatus): string[] {
  const { id, name, state, step, attempts, node, waiting } = status
  const error = lastErrorOf(status)
  const brief = error && error.length > LONGEST_NOTE ? `${error.slice(0, LONGEST_NOTE)}…` : error
  const note = [waiting, brief].filter(Boolean).join('; ')
  return [String(id), name, state, step ?? '-', String(attempts || '-'), node ?? '-', note]
}
