// A process that takes one message a second: something to flood, and to find with `rookery status`.

import { defineProcess, registry } from 'rookery'

export const Slowpoke = defineProcess({
  name: 'slowpoke',
  async run(_arg: void, self) {
    await registry.reg(self, ['p', 'g', ['slowpoke', self.node.name]])
    for await (const _ of self) await self.sleep(1000)
  },
})
