// Watches Raft on every node, and writes to the store. There is one leader a term, and one vote a
// member; a committed entry never changes; a write is applied at most once, never after 'noQuorum',
// and for good once it is answered. When the faults stop there is one cluster, with the right
// voters, and it commits.

import assert from 'node:assert/strict'
import { inspect } from 'node:util'
import { crc32 } from 'node:zlib'
import { decodeCommands } from '../../../dist/store/embedded/state/commands.js'
import { commonLeader, contents, put, votersOf } from '../../support/embedded-store.js'
import { traceRaft } from '../../support/raft-tracer.js'
import { until, untilEqual } from '../../support/until.js'

const PREFIX = 'consensus/write/'
const FILLER = new Uint8Array(1_200_000)

function digest(entry) {
  const { term, type, from, sequence, commands } = entry
  if (type !== 'batch') return inspect(entry, { depth: 4, sorted: true, breakLength: Infinity })
  return `term ${term}: batch ${sequence} of ${from}, checksum ${crc32(commands)}`
}

export default {
  always: true,
  create(chaos) {
    const leaders = new Map()
    const votes = new Map()
    const committed = new Map()
    /** By key, the index at which the write was committed. */
    const applied = new Map()
    const refused = new Set()
    const answered = []
    const clusters = new Set()
    let writes = 0
    /** Enough to make the logs compact, so that nodes come back by snapshot. */
    let filler = chaos.chance(0.1) ? 20 : 0

    function agree(records, place, value, complaint) {
      const known = records.get(place)
      if (known === undefined) records.set(place, value)
      else if (known !== value) chaos.fail(`${complaint}: ${place} has ${known} and ${value}`)
      return known === undefined
    }

    const tracer = {
      elected(cluster, term, leader) {
        agree(leaders, `term ${term} of ${cluster.id}`, leader, 'two leaders in one term')
        chaos.count('consensus: elections')
      },
      sent(cluster, from, to, { type, term, trial }) {
        if (type !== 'vote' || trial) return
        agree(votes, `${from} in term ${term} of ${cluster.id}`, to, 'two votes in one term')
      },
      applied(cluster, index, entry) {
        const place = `index ${index} of ${cluster.id}`
        if (!agree(committed, place, digest(entry), 'a committed entry has changed')) return
        if (entry.type !== 'batch') chaos.count(`consensus: entries '${entry.type}'`)
        if (entry.type === 'voters' || entry.type === 'batch') clusters.add(cluster.origin)
        for (const [, , steps] of entry.type === 'batch' ? decodeCommands(entry.commands) : []) {
          const key = steps?.[0]?.[1]
          if (!key?.startsWith(PREFIX)) continue
          agree(applied, key, index, 'a write was applied twice')
          if (refused.has(key)) chaos.fail(`${key} was applied after 'noQuorum'`)
        }
      },
    }

    async function write(node) {
      const key = `${PREFIX}${++writes}`
      const attempt = put(node, key, '', { timeout: chaos.pick([100, 1000, 5000]) })
      chaos.reached('write', node)
      const { code } = await chaos.outcome(attempt, 'noQuorum', 'unknownOutcome', 'stopped')
      chaos.count(`consensus: writes ${code ?? 'answered'}`)
      if (code === undefined) {
        answered.push(key)
        chaos.reached('answer', node)
      }
      if (code !== 'noQuorum') return
      refused.add(key)
      assert.ok(!applied.has(key), `${key} was applied, and got 'noQuorum'`)
    }

    return {
      started(node) {
        traceRaft(node, tracer)
        chaos.loop(node, 'writer', 700, async () => {
          await write(node)
          if (filler-- <= 0) return
          const attempt = put(node, 'consensus/filler', FILLER)
          await chaos.outcome(attempt, 'noQuorum', 'unknownOutcome', 'stopped')
        })
      },
      async settle() {
        const { sim, names, disks } = chaos
        const nodes = chaos.nodes()
        await until(sim, () => commonLeader(nodes), { within: 2 * chaos.longestLease + 2000 })
        const counts = () => nodes.map((node) => votersOf(node).length)
        const voters = Math.min(5, (disks ? chaos.withDisk : names).length)
        await untilEqual(sim, counts, Array(names.length).fill(voters), { within: 5000 })
        await Promise.all(nodes.map((node) => put(node, `consensus/last/${node.name}`, '')))
        if (!disks) return
        assert.equal(clusters.size, 1, 'nodes with disks and one seed list founded two clusters')
        for (const node of nodes) {
          const kept = await contents(node, PREFIX)
          const lost = answered.filter((key) => !(key in kept))
          assert.deepEqual(lost, [], `answered writes are missing on ${node.name}`)
        }
      },
    }
  },
}
