// The program that `real-cluster.js` runs in each OS process.

import * as rookery from 'rookery'
import { realNetwork } from '../../../dist/env/network/real-network.js'

const routes = new Map()
const scope = { ...rookery, state: {}, node: undefined }

// The node is an ordinary one, but for taking its own way through the proxy to each other node.
const { listen, dial } = realNetwork
realNetwork.listen = async (...args) => {
  const listener = await listen(...args)
  process.send({ type: 'listening', port: listener.address.port })
  return listener
}
realNetwork.dial = async (address, ...rest) =>
  dial({ ...address, port: await routeTo(address.port) }, ...rest)

function routeTo(port) {
  if (!routes.has(port)) {
    const route = {}
    route.known = new Promise((resolve) => {
      route.resolve = resolve
    })
    routes.set(port, route)
    process.send({ type: 'route', port })
  }
  return routes.get(port).known
}

function write(level) {
  return (fields, message) => process.send({ type: 'log', level, message, fields: plain(fields) })
}

function plain(fields) {
  const text = (value) => (typeof value === 'object' ? String(value?.stack ?? value) : value)
  return Object.fromEntries(Object.entries(fields).map(([name, value]) => [name, text(value)]))
}

const requests = {
  async start({ options, module, etcd }) {
    if (etcd) options.coordinator = (await import('rookery/etcd')).etcd({ hosts: [etcd] })
    if (module !== undefined) Object.assign(scope, await import(module))
    const logger = { debug() {}, info: write('info'), warn: write('warn'), error: write('error') }
    scope.node = await rookery.startNode({ logger, exposes: scope.exposes, ...options })
  },
  evaluate: ({ source, args }) => new Function(`return ${source}`)()(scope, ...args),
  stop: () => scope.node.stop(),
}

process.on('message', async (message) => {
  if (message.type === 'route') return routes.get(message.port).resolve(message.through)
  const { id } = message
  try {
    process.send({ type: 'answer', id, value: await requests[message.type](message) })
  } catch (error) {
    const { message = String(error), code, stack } = error ?? {}
    process.send({ type: 'answer', id, error: { message, code, stack } })
  }
})
