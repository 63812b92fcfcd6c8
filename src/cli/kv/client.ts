import { asTool, TOOL_FLAGS, TOOL_USAGE } from '../cluster-flags.js'
import { type Command, parse } from '../command.js'
import { converse } from './console.js'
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
    // -5 is a value and no flag. No argument can hold a NUL, so one can mark it for the parser.
    const marked = args.map((arg) => arg.replace(/^-(?=[\d.])/, '\0'))
    const { values, positionals } = parse(marked, flags, ['[COMMAND…]'])
    const words = positionals.map((word) => word.replace('\0', '-'))
    const request = words.length > 0 ? parseRequest(words) : undefined
    return asTool(values, async (node) => {
      const asker = { node, output: new Output(values.json ?? false), home: undefined }
      if (request !== undefined) return request(asker).then(() => 0)
      // A closed stdout ends the command with this code, and leaves the later lines undone.
      process.exitCode = 1
      return (await converse(asker, 'kv> ')) ? 1 : 0
    })
  },
}
