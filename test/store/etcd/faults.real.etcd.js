import { once } from 'node:events'
import { createServer } from 'node:net'
import { Etcd3 } from 'etcd3'
import { startNode } from 'rookery'
import { etcd } from 'rookery/etcd'
import { test } from 'uvu'
import * as assert from 'uvu/assert'
import { put } from '../../support/embedded-store.js'
import { rejection } from '../../support/on-node.js'
import { startEtcd } from '../../support/real/etcd-server.js'
import { LinkProxy } from '../../support/real/link-proxy.js'
import { contender, holderOn, increment, startCounting } from '../../support/suites/locks.js'
import { realTime, throughout, until } from '../../support/until.js'

/** `join(proxied)` starts a node, which reaches the first member through `proxy` if `proxied`. */
function withEtcd(size, body) {
  return async () => {
    const server = await startEtcd(size)
    const admin = new Etcd3({ hosts: server.hosts })
    const proxy = new LinkProxy()
    const nodes = []
    proxy.ports.set('etcd', Number(server.hosts[0].split(':')[1]))
    const join = async (proxied, options) => {
      const hosts = proxied ? [`127.0.0.1:${await proxy.entrance('node', 'etcd')}`] : server.hosts
      nodes.push(await startNode({ coordinator: etcd({ hosts, ...options }), logger: false }))
      return nodes.at(-1)
    }
    try {
      await body({ server, admin, proxy, join })
    } finally {
      await Promise.all(nodes.map((node) => node.stop()))
      admin.close()
      await proxy.close()
      server.stop()
    }
  }
}

const write = (node, key, timeout) => put(node, key, [0], { timeout })

test(
  'a write whose answer is lost applies once and is unknown, and one never sent does not apply',
  withEtcd(1, async ({ admin, proxy, join }) => {
    const node = await join(true)
    await node.ready()
    proxy.cut('etcd', 'node')
    assert.is((await rejection(write(node, 'sent', 8000))).code, 'unknownOutcome')
    assert.is((await rejection(write(node, 'unsent', 500))).code, 'noQuorum')
    proxy.cutOnly([])
    await write(node, 'later', 5000)
    const { kvs } = await admin.getAll().prefix('rookery/').exec()
    assert.equal(
      kvs.map(({ key, version }) => `${key} ${version}`),
      ['rookery/later 1', 'rookery/sent 1'],
    )
  }),
)

test(
  'a shared update whose answer is lost counts once',
  withEtcd(1, async ({ proxy, join }) => {
    const [node, other] = [await join(true), await join(false)]
    await startCounting(node)
    await increment(node)
    proxy.cut('etcd', 'node')
    const update = increment(node)
    await realTime.advance(3500)
    assert.is(await increment(other), 3)
    proxy.cutOnly([])
    assert.equal([await update, await increment(node)], [2, 4])
  }),
)

test(
  'a node whose watch fell behind compaction lists again',
  withEtcd(1, async ({ admin, proxy, join }) => {
    const [node, other] = [await join(true), await join(false)]
    const [kept, dropped, added] = ['kept', 'dropped', 'added'].map((key) => contender(other, key))
    await Promise.all([kept.acquire(), dropped.acquire()])
    await until(realTime, () => holderOn(node, 'dropped'))
    proxy.cut('node', 'etcd')
    // Long enough for the node to give up its stream.
    await realTime.advance(2500)
    proxy.cut('etcd', 'node')
    await Promise.all([dropped.release(), added.acquire()])
    const { revision } = await write(other, 'last', 5000)
    await admin.kv.compact({ revision: String(revision), physical: true })
    proxy.cutOnly([])
    await until(realTime, () => {
      assert.ok(holderOn(node, 'kept'))
      return holderOn(node, 'added') && !holderOn(node, 'dropped')
    })
  }),
)

test(
  'names stay held while each member of etcd in turn hangs',
  withEtcd(3, async ({ server, join }) => {
    const [node, other] = [await join(false), await join(false)]
    const holder = contender(node)
    await holder.acquire()
    await until(realTime, () => holderOn(other))
    for (const [index, { child }] of server.members.entries()) {
      child.kill('SIGSTOP')
      await contender(node, `${index}`).acquire()
      await until(realTime, () => holderOn(other, `${index}`))
      child.kill('SIGCONT')
      await throughout(realTime, 1500, () => holderOn(node) && holderOn(other))
    }
  }),
)

test(
  'the one member that answers is found in time, however many others hang',
  withEtcd(1, async ({ server, join }) => {
    const silent = Array.from({ length: 30 }, () => createServer().listen(0, '127.0.0.1').unref())
    await Promise.all(silent.map((listener) => once(listener, 'listening')))
    const hosts = [...silent.map((each) => `127.0.0.1:${each.address().port}`), ...server.hosts]
    for (const listener of silent) listener.on('connection', (socket) => socket.unref())
    for (const key of ['first', 'second', 'third']) {
      assert.ok((await write(await join(false, { hosts }), key, 5000)).applied)
    }
  }),
)

test('wrong options are refused by name, and secrets are not quoted', async () => {
  const hosts = ['127.0.0.1:2379']
  assert.throws(() => etcd({}), /hosts must be/)
  assert.throws(() => etcd({ hosts, prefix: 'p'.repeat(257) }), /prefix must be/)
  assert.throws(() => etcd({ hosts: ['no port'] }), /hosts must be/)
  assert.throws(
    () => etcd({ hosts, tls: { ca: 'hush' } }),
    /^tls must have rootCertificate(?!.*hush)/,
  )
  assert.throws(() => etcd({ hosts, auth: { password: 'hush' } }), /^auth must have(?!.*hush)/)
  assert.match((await rejection(startNode({ coordinator: { hosts } }))).message, 'coordinator must')
})

test.run()
