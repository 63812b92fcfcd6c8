import { once } from 'node:events'
import { asTool, TOOL_FLAGS, TOOL_USAGE } from '../cluster-flags.js'
import { type Command, parse, wholeNumber } from '../command.js'
import { startObserver } from './server.js'

const HIGHEST_PORT = 65_535

export const command: Command = {
  usage: `usage: rookery observe [--seeds A,B | --config FILE] [--port PORT]

Serves a live page of the cluster on 127.0.0.1, and prints its URL, which holds the token that the
page needs. The page can change nothing. Ctrl-C ends it.

${TOOL_USAGE}
  --port PORT    default: a free one`,

  async run(args) {
    const { values } = parse(args, { ...TOOL_FLAGS, port: { type: 'string', default: '0' } })
    const port = wholeNumber('--port', values.port, 0, HIGHEST_PORT)
    await asTool(values, async (_node, runtime) => {
      const observer = await startObserver(runtime, port)
      const stopped = Promise.race([once(process, 'SIGINT'), once(process, 'SIGTERM')])
      console.error('Open this in a browser. Ctrl-C ends it.')
      console.log(observer.url)
      await stopped
      await observer.close()
    })
  },
}
