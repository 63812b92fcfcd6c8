// The supervision tree of all the examples, the same on every node.

import { child, defineSupervisor } from 'rookery'
import { KvServer } from 'rookery/kv'
import { carts } from './cart/app.js'
import { chat } from './chat/app.js'
import type { Doorway } from './doorway.js'
import { Scheduler } from './scheduler/app.js'
import { Slowpoke } from './slowpoke.js'
import { transfers } from './transfer/app.js'

export function examples(
  chatDoor: Doorway,
  shopDoor: Doorway,
): ReturnType<typeof defineSupervisor> {
  const children = [
    child(KvServer),
    chat(chatDoor),
    carts(shopDoor),
    child(Scheduler),
    child(Slowpoke),
    transfers(),
  ]
  return defineSupervisor({ name: 'examples', children })
}
