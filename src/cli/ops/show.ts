import { noSuchOperation } from '../../apps/operations/client/result-waiters.js'
import type { OperationStatus } from '../../apps/operations/types.js'
import { TOOL_FLAGS, TOOL_USAGE } from '../cluster-flags.js'
import { type Command, parse } from '../command.js'
import { table } from '../table.js'
import { withOperations } from './access.js'
import { JSON_FLAG, jsonOf, lastErrorOf, parseId, printJson } from './fields.js'

export const command: Command = {
  usage: `usage: rookery ops show ID [--json] [--seeds A,B | --config FILE]

Shows where one operation stands. Exits with 1 if there is none of that id.

  --json         as a JSON object
${TOOL_USAGE}`,

  async run(args) {
    const { values, positionals } = parse(args, { ...TOOL_FLAGS, ...JSON_FLAG }, ['ID'])
    const id = parseId(positionals[0] as string)
    const status = await withOperations(values, (client) => client.status(id))
    if (status === undefined) throw noSuchOperation(String(id))
    if (values.json) printJson(jsonOf(status))
    else console.log(table(rowsOf(status)).join('\n'))
  },
}

function rowsOf(status: OperationStatus): string[][] {
  const { id, name, state, step, attempts, node, waiting, submittedAt, changedAt } = status
  const fields = {
    id,
    operation: name,
    state,
    step,
    attempts: step && attempts,
    node,
    waiting,
    'last error': lastErrorOf(status),
    submitted: new Date(submittedAt).toISOString(),
    changed: new Date(changedAt).toISOString(),
  }
  const present = Object.entries(fields).filter(([, value]) => value !== undefined)
  return present.map(([label, value]) => [label, String(value)])
}
