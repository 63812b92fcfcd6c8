import { noSuchOperation } from '../../apps/operations/client/result-waiters.js'
import { RookeryError } from '../../env/errors.js'
import { TOOL_FLAGS, TOOL_USAGE } from '../cluster-flags.js'
import { type Command, parse } from '../command.js'
import { withOperations } from './access.js'
import { JSON_FLAG, jsonOf, parseId, printJson } from './fields.js'

export const command: Command = {
  usage: `usage: rookery ops cancel ID [--json] [--seeds A,B | --config FILE]

Cancels an operation whose first step has not started. Exits with 1 if it is too late for that.

  --json         prints the operation as a JSON object
${TOOL_USAGE}`,

  async run(args) {
    const { values, positionals } = parse(args, { ...TOOL_FLAGS, ...JSON_FLAG }, ['ID'])
    const id = parseId(positionals[0] as string)
    const status = await withOperations(values, async (client) => {
      await client.cancel(id)
      return client.status(id)
    })
    if (status === undefined) throw noSuchOperation(String(id))
    if (values.json) printJson(jsonOf(status))
    if (status.state !== 'cancelled') {
      const message = `it is too late: the operation has started, and its state is ${status.state}`
      throw new RookeryError('refused', message)
    }
    if (!values.json) console.log(`cancelled ${id}`)
  },
}
