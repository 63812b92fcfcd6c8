import { asTool, TOOL_FLAGS, TOOL_USAGE } from '../cluster-flags.js'
import { type Command, parse } from '../command.js'
import { runConsole } from './console.js'
import { Output } from './output.js'
import { parseRequest, REQUESTS_USAGE } from './requests.js'

export const command: Command = {
  usage: `usage: rookery kv [COMMAND] [--seeds A,B | --config FILE] [--json]

Without a command, it takes them from a prompt or from stdin, one a line.

${REQUESTS_USAGE}

${TOOL_USAGE}
  --json         JSON lines; keys and values as in an export

See also: rookery kv serve | export | import`,

  async run(args) {
    const flags = { ...TOOL_FLAGS, json: { type: 'boolean' } } as const
    // An argument such as -5 is a value, not a flag. A NUL hides its dash from the parser, and
    // cannot occur in a real argument.
    const marked = args.map((arg) => arg.replace(/^-(?=[\d.])/, '\0'))
    const { values, positionals } = parse(marked, flags, ['[COMMAND…]'])
    const words = positionals.map((word) => word.replace('\0', '-'))
    const request = words.length > 0 ? parseRequest(words) : undefined
    return asTool(values, async (node) => {
      const session = { node, output: new Output(values.json ?? false), defaultNode: undefined }
      if (request !== undefined) return request(session).then(() => 0)
      // If stdout closes, the process exits with this code and the remaining lines are not run.
      process.exitCode = 1
      return (await runConsole(session, 'kv> ')) ? 1 : 0
    })
  },
}
