// One node of the example cluster.
//   node build/examples/node.js --name a --listen 7001 --seeds 127.0.0.1:7002 --chat 8001

import { parseArgs } from 'node:util'
import { child, defineSupervisor, startNode } from 'rookery'
import { chat } from './chat/app.js'
import { Scheduler } from './scheduler/app.js'
import { Slowpoke } from './slowpoke.js'
import { transfers } from './transfer/app.js'

export interface Started {
  name: string
  address: string
  chatPort: number
}

const { values } = parseArgs({
  options: {
    name: { type: 'string' },
    listen: { type: 'string', default: '0' },
    seeds: { type: 'string' },
    chat: { type: 'string', default: '0' },
  },
})

const node = await startNode({
  name: values.name,
  listen: Number(values.listen),
  seeds: values.seeds?.split(','),
})

// A door that is restarted opens the port that it had.
const door = {
  port: Number(values.chat),
  opened(port: number) {
    door.port = port
  },
}
await node.start(
  defineSupervisor({
    name: 'examples',
    children: [chat(door), child(Scheduler), child(Slowpoke), transfers()],
  }),
)

const started: Started = { name: node.name, address: node.address as string, chatPort: door.port }
if (process.send) process.send(started)
else console.log(`${started.name} is on ${started.address}. Chat: npm run chat ${door.port}`)

for (const event of ['SIGINT', 'SIGTERM', 'disconnect']) {
  process.on(event, () => node.stop().then(() => process.exit()))
}
