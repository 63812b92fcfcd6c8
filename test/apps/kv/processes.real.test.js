import assert from 'node:assert/strict'
import { execFileSync } from 'node:child_process'
import { statSync } from 'node:fs'
import { join } from 'node:path'
import { test } from 'uvu'
import { rookery } from '../../support/real/command.js'
import { withRealCluster } from '../../support/real/real-cluster.js'
import { until, untilEqual } from '../../support/until.js'

const module = new URL('../../support/apps/kv-node.js', import.meta.url)
const TIME_LIMIT = { within: 60_000, every: 200 }

const serve = (member, options) =>
  member.evaluate(
    async ({ node, KvServer }, options) => void (await node.start(KvServer, options)),
    options,
  )

/** Until the ranges are on just these nodes, and none moves. */
function untilHeldBy(real, members) {
  const holders = async ({ node, kvStatus }) => {
    const status = await kvStatus(node)
    return status?.moves.length === 0 && [...new Set(status.ranges.flat())].sort()
  }
  return untilEqual(
    real,
    () => members[0].evaluate(holders),
    members.map(({ name }) => name),
    TIME_LIMIT,
  )
}

async function kvCluster(real, size, options) {
  const members = await real.cluster(size, { module, lease: 2000 })
  await Promise.all(members.map((member) => serve(member, options)))
  await untilHeldBy(real, members)
  return members
}

const fill = (member) =>
  member.evaluate(({ node, fill, kvClient }) => fill(kvClient(node), 300, { timeout: 20_000 }))
const keysOf = (member) =>
  member.evaluate(async ({ node, all, kvClient }) =>
    (await all(kvClient(node).scan('', { timeout: 20_000 }))).map(([key]) => key),
  )

async function untilEachKeyIsOnItsReplicas(real, members) {
  await untilHeldBy(real, members)
  const misplaced = async ({ node, kvClient, kvKeysOn }, names) => {
    const holders = new Map()
    for (const name of names) {
      for await (const [key] of kvKeysOn(node, name))
        holders.set(key, [...(holders.get(key) ?? []), name])
    }
    const wrong = []
    for (let index = 0; index < 300; index++) {
      const replicas = (await kvClient(node).replicasOf(`key${index}`)).sort()
      if (replicas.length !== 3 || `${replicas}` !== `${holders.get(`key${index}`)}`)
        wrong.push(index)
    }
    return wrong
  }
  const names = members.map(({ name }) => name)
  await untilEqual(real, () => members[0].evaluate(misplaced, names), [], TIME_LIMIT)
}

test('a killed node is replaced and a new one takes its share', () =>
  withRealCluster(async (real) => {
    const options = { replaceAfter: 500 }
    const [killed, ...members] = await kvCluster(real, 4, options)
    await fill(members[0])
    await killed.kill()
    await untilEachKeyIsOnItsReplicas(real, members)
    const joiner = await real.startNode({ module, seeds: [members[0].address], dataDir: true })
    await serve(joiner, options)
    await untilEachKeyIsOnItsReplicas(real, [...members, joiner])
  }))

test('every answered write is there after SIGKILL of all nodes under load', () =>
  withRealCluster(async (real) => {
    const members = await kvCluster(real, 3)
    const client = await real.startNode({ module, hidden: true, seeds: [members[0].address] })
    await client.evaluate(({ node, kvClient, state }) => {
      state.answered = []
      const write = async (level, writer) => {
        for (let count = 0; ; count++) {
          await kvClient(node).put(`${writer}/${count}`, count, { level, timeout: 3000 })
          state.answered.push(`${writer}/${count}`)
        }
      }
      const levels = ['ONE', 'QUORUM', 'ALL'].flatMap((level) => Array(8).fill(level))
      state.writers = Promise.allSettled(levels.map(write))
    })
    await until(real, () => client.evaluate(({ state }) => state.answered.length > 500))
    await Promise.all(members.map((member) => member.kill()))
    const answered = await client.evaluate(({ state }) => state.writers.then(() => state.answered))
    await Promise.all(members.map(async (member) => serve(await member.restart())))
    const missing = async () => {
      const keys = new Set(await keysOf(members[0]))
      return answered.filter((key) => !keys.has(key))
    }
    await untilEqual(real, missing, [], TIME_LIMIT)
  }))

test('a disk that fills in the middle of a write refuses it, loses nothing and needs no repair', () =>
  withRealCluster(async (real) => {
    const [member] = await kvCluster(real, 1)
    const limit = statSync(join(member.dataDir, 'kv.mdb')).size + 1_000_000
    execFileSync('prlimit', [`--pid=${member.pid}`, `--fsize=${limit}`])
    const { stored, code, message, first } = await member.evaluate(async ({ node, kvClient }) => {
      const kv = kvClient(node)
      for (const stored = []; ; ) {
        const key = `key${100 + stored.length}`
        const error = await kv.put(key, 'x'.repeat(70_001)).catch((error) => error)
        if (error === undefined) stored.push(key)
        else return { stored, ...error, message: error.message, first: await kv.get('key100') }
      }
    })
    assert.deepEqual([code, first.length], ['refused', 70_001])
    assert.match(message, /the disk is full on n1/)
    assert.ok(member.log.some(({ level, fields }) => level === 'error' && /full/.test(fields.err)))
    await serve(await member.restart())
    assert.deepEqual(await keysOf(member), stored)
    await fill(member)
  }))

test('`cluster forget` lets the last of three nodes take writes again, but only by force', () =>
  withRealCluster(async (real) => {
    const [survivor, ...lost] = await kvCluster(real, 3)
    await survivor.evaluate(({ node, kvClient }) => kvClient(node).put('a', 1, { level: 'ALL' }))
    await Promise.all(lost.map((member) => member.kill()))
    const forget = (...flags) =>
      rookery(['cluster', 'forget', 'n2', 'n3', '--seeds', survivor.address, ...flags], '', {
        env: { ROOKERY_SECRET: real.secret },
      })
    assert.match((await forget()).stderr, /256 KV ranges have no majority.*forget n2 n3 --force/)
    assert.equal((await forget('--force')).stdout, 'forgot n2, n3\n')
    await survivor.evaluate(({ node, kvClient }) => kvClient(node).update('a', 1, 2))
  }))

test.run()
