// The chat's supervision tree, the same on every node. No node is special: rooms are groups,
// presence is a property and the number of users is an aggregate, and all three span the cluster.

import { createServer } from 'node:net'
import {
  type Child,
  child,
  defineProcess,
  defineServer,
  defineSupervisor,
  type KeyTo,
  registry,
} from 'rookery'
import { type Doorway, open } from '../doorway.js'
import { Session, USER_COUNT } from './session.js'

const Sessions = defineSupervisor({ name: 'chat sessions', children: [] })
const SESSIONS: KeyTo<typeof Sessions> = ['n', 'l', 'chat sessions']

/** Holds this node's aggregate of everyone's counters. */
const Census = defineProcess({
  name: 'chat census',
  async run(_arg: void, self) {
    await registry.reg(self, USER_COUNT)
    for await (const _ of self);
  },
})

/** Listens on the port, and starts a session for each person who connects. */
const Door = defineServer({
  name: 'chat door',
  async init(doorway: Doorway, self) {
    const server = createServer((socket) => {
      socket.on('error', () => socket.destroy())
      const session = child(Session, socket, { restart: 'temporary' })
      self.call(SESSIONS, 'startChild', session).catch(() => socket.destroy())
    })
    await open(server, doorway, self)
  },
  handlers: {},
})

export function chat(doorway: Doorway): Child {
  const children = [
    child(Census),
    child(Sessions, undefined, { name: SESSIONS }),
    child(Door, doorway),
  ]
  return child(defineSupervisor({ name: 'chat', strategy: 'restForOne', children }))
}
