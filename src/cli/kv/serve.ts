import { once } from 'node:events'
import { KvServer } from '../../apps/kv/index.js'
import { child } from '../../behaviours/child.js'
import { defineSupervisor } from '../../behaviours/supervisor.js'
import type { NodeOptions } from '../../node/options.js'
import { startNode } from '../../node/start-node.js'
import { NODE_FLAGS, NODE_USAGE, nodeOptionsOf, portOrAddress, seedsOf } from '../cluster-flags.js'
import { type Command, parse, UsageError } from '../command.js'
import { nameOfNode } from './config.js'
import { inBackground, runConsole } from './console.js'
import { Output } from './output.js'

const FLAGS = { ...NODE_FLAGS, node: { type: 'string' }, metrics: { type: 'string' } } as const

const GAVE_UP = 'the store kept crashing, and was given up; the causes are above'

type Flags = ReturnType<typeof parse<typeof FLAGS>>['values']

export const command: Command = {
  usage: `usage: rookery kv serve --data DIR (--name N --listen A --seeds A,B | --config FILE --node K)

Runs a node of the KV store until SIGTERM or Ctrl-C. Its console takes the commands of \`rookery kv\`;
there, \`show\` and \`history\` are about this node.

  --config FILE  lines such as node_count = 3, node.1.ip = 127.0.0.1, node.1.port = 7001
  --node K       which of the file's nodes this is
  --metrics A    serves Prometheus metrics at /metrics, on a port of 127.0.0.1 or on host:port
${NODE_USAGE}`,

  async run(args) {
    const flags = parse(args, FLAGS).values
    const options = optionsOf(flags)
    const signalled = Promise.race(['SIGTERM', 'SIGINT'].map((signal) => once(process, signal)))
    // Node would end on a hang-up even under nohup.
    if (!process.stdin.isTTY) process.on('SIGHUP', () => {})
    const node = await startNode(options)
    try {
      if (flags.metrics !== undefined) {
        const { serveMetrics } = await import('../metrics.js')
        const { address } = await serveMetrics(node, portOrAddress(flags.metrics))
        console.error(`Metrics are at http://${address}/metrics.`)
      }
      const store = await node.start(defineSupervisor({ children: [child(KvServer)] }))
      const ended = node.run((self) => {
        self.monitor(store)
        return self.receive()
      })
      console.error(`${node.name} serves the KV store on ${node.address}.`)
      if (!inBackground()) {
        const session = { node, output: new Output(false), defaultNode: node.name }
        void runConsole(session, `${node.name}> `)
      }
      await Promise.race([signalled, ended.then(() => Promise.reject(new Error(GAVE_UP)))])
    } finally {
      await node.stop()
    }
  },
}

function optionsOf(flags: Flags): NodeOptions {
  if (flags.data === undefined) throw new UsageError('--data is missing: where shall the keys go?')
  if (flags.config === undefined) {
    if (flags.node !== undefined) throw new UsageError('--node needs --config')
    if (flags.listen === undefined) throw new UsageError('give --listen, or --config and --node')
    return nodeOptionsOf(flags)
  }
  const seeds = seedsOf(flags) as string[]
  const number = Number(flags.node)
  const address = seeds[number - 1]
  if (address === undefined)
    throw new UsageError(`--node must be a number from 1 to ${seeds.length}`)
  const own = { name: nameOfNode(number), listen: address, advertise: address }
  return nodeOptionsOf({ ...own, ...flags, config: undefined, seeds })
}
