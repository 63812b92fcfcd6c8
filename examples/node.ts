// One node of the example cluster.
//   node build/examples/node.js --name a --listen 7001 --seeds 127.0.0.1:7002 --data a

import { parseArgs } from 'node:util'
import { startNode } from 'rookery'
import { examples } from './tree.js'

export interface Started {
  name: string
  address: string
  chatPort: number
  shopPort: number
}

const { values } = parseArgs({
  options: {
    name: { type: 'string' },
    listen: { type: 'string', default: '0' },
    seeds: { type: 'string' },
    data: { type: 'string' },
    chat: { type: 'string', default: '0' },
    shop: { type: 'string', default: '0' },
  },
})

const node = await startNode({
  name: values.name,
  listen: Number(values.listen),
  seeds: values.seeds?.split(','),
  dataDir: values.data,
})

const chatDoor = { port: Number(values.chat) }
const shopDoor = { port: Number(values.shop) }
const tree = await node.start(examples(chatDoor, shopDoor))

const stop = (code: number): Promise<never> => node.stop().then(() => process.exit(code))
for (const event of ['SIGINT', 'SIGTERM', 'disconnect']) process.on(event, () => stop(0))

// A node whose top supervisor has given up serves nothing. It ends, for whatever runs it to restart.
node.spawn(async (self) => {
  self.monitor(tree)
  await self.receive()
  void stop(1)
})

const started: Started = {
  name: node.name,
  address: node.address as string,
  chatPort: chatDoor.port,
  shopPort: shopDoor.port,
}
if (process.send) process.send(started)
else console.log(started)
