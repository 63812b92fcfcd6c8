// Global properties, counters and groups. A node shows nothing of a node that it does not reach, nor
// of a process whose DOWN it got; and in the end every node shows what the holders did, exactly.

import assert from 'node:assert/strict'
import { groups, nodeOf, registry } from 'rookery'
import { untilEqual } from '../../support/until.js'

const TERMS = ['a', ['b', 1], { c: 2n }]
/** Enough for several pieces of a resynchronisation. */
const FILLER = 12

export default {
  create(chaos) {
    /** The truth: what each process holds, as a Map from `${kind} ${index of the term}`. */
    const holders = new Set()
    const watchers = new WeakMap()

    async function step(self, held) {
      const index = chaos.between(0, TERMS.length - 1)
      const kind = chaos.pick(['p', 'c', 'group'])
      const id = `${kind} ${index}`
      const key = [kind, 'g', TERMS[index]]
      const old = held.get(id)
      const shrinks = old !== undefined && chaos.chance(0.4)
      let value = shrinks ? undefined : chaos.between(-80, 80) / 8
      if (kind === 'group') {
        groups[shrinks ? 'leave' : 'join'](self, key[2])
        value = (old ?? 0) + (shrinks ? -1 : 1) || undefined
      } else await registry[shrinks ? 'unreg' : 'ensureReg'](self, key, value)
      if (value === undefined) held.delete(id)
      else held.set(id, value)
      chaos.count('directory: changes')
    }

    function startHolder(node) {
      const held = new Map()
      const pid = chaos.loop(node, 'holder', 150, async (self) => {
        await step(self, held)
        if (!chaos.chance(0.03)) return
        // A node that is stopping starts nothing new.
        await chaos.outcome(Promise.resolve(node).then(startHolder), 'stopped')
        self.stop()
      })
      holders.add({ node, pid, held })
    }

    /** Keeps count of one group's members from its events alone, and monitors them. */
    async function watch(self) {
      const joins = new Map()
      watchers.set(self.node, joins)
      for (const term of TERMS) await registry.reg(self, ['a', 'g', term])
      for (let index = 0; index < FILLER; index++) {
        await registry.reg(self, ['r', 'g', index], new Uint8Array(8000))
      }
      groups.watch(self, TERMS[0])
      for await (const { type, pid, pids = [], reason } of self) {
        if (type === 'DOWN' && reason !== 'noconnection') {
          if (registry.select(self, { pid }).length > 0)
            chaos.fail(`${pid} has keys after its DOWN`)
          chaos.count('directory: DOWNs')
        }
        for (const member of pids) {
          if (!joins.has(member)) self.monitor(member)
          joins.set(member, (joins.get(member) ?? 0) + (type === 'JOINED' ? 1 : -1))
          if (joins.get(member) < 0) chaos.fail(`${member} left more often than it joined`)
        }
      }
    }

    function viewOf(node) {
      const rows = TERMS.flatMap((term, index) => [
        ...['p', 'c'].flatMap((kind) =>
          registry
            .lookupValues(node, [kind, 'g', term])
            .map(({ pid, value }) => `${kind} ${index} ${pid} ${value}`),
        ),
        ...groups.members(node, term).map((pid) => `group ${index} ${pid}`),
      ])
      const sums = TERMS.map((term) => registry.getValue(node, ['a', 'g', term]))
      const watched = [...watchers.get(node)].reduce((sum, [, joins]) => sum + joins, 0)
      return {
        rows: rows.sort(),
        sums,
        watched,
        filler: registry.select(node, { type: 'r' }).length,
      }
    }

    function truth() {
      const living = [...holders].filter(({ node, pid }) => node.isAlive(pid))
      const total = (id) => living.reduce((sum, { held }) => sum + (held.get(id) ?? 0), 0)
      const rows = living.flatMap(({ pid, held }) =>
        [...held].flatMap(([id, value]) =>
          id.startsWith('group') ? Array(value).fill(`${id} ${pid}`) : `${id} ${pid} ${value}`,
        ),
      )
      const sums = TERMS.map((_, index) => total(`c ${index}`))
      const filler = FILLER * chaos.names.length
      return { rows: rows.sort(), sums, watched: total('group 0'), filler }
    }

    return {
      started(node) {
        node.spawn(watch, { label: 'directory watcher' })
        startHolder(node)
        startHolder(node)
      },
      check() {
        for (const node of chaos.nodes()) {
          const reached = [node.name, ...node.nodes()]
          for (const pid of groups.members(node, TERMS[0])) {
            assert.ok(reached.includes(nodeOf(pid)), `${node.name} lists ${pid}, out of its reach`)
          }
        }
      },
      async settle() {
        for (const node of chaos.nodes()) {
          await untilEqual(chaos.sim, () => viewOf(node), truth(), { within: 2000, every: 100 })
        }
      },
    }
  },
}
