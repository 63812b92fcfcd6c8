import assert from 'node:assert/strict'
import { createHash, generateKeyPairSync, scryptSync, sign } from 'node:crypto'
import { once } from 'node:events'
import { connect } from 'node:net'
import { networkInterfaces } from 'node:os'
import { mock } from 'node:test'
import tls from 'node:tls'
import { startNode } from 'rookery'
import { test } from 'uvu'
import { Frame, PROTOCOL_VERSION } from '../../../dist/cluster/transport/wire.js'
import { parseAddress } from '../../../dist/env/network/address.js'
import { realNetwork } from '../../../dist/env/network/real-network.js'
import { recordingLogger } from '../../support/on-node.js'
import { freePorts } from '../../support/real/free-ports.js'
import { withRealCluster } from '../../support/real/real-cluster.js'
import { Probe } from '../../support/two-nodes.js'
import { realTime, until, untilEqual } from '../../support/until.js'

const secret = 'the secret of these tests'
const key = realNetwork.deriveKey(secret)
const json = (value) => Buffer.from(JSON.stringify(value))
const noise = (seed) => createHash('sha512').update(String(seed)).digest()
const started = []

async function start(options) {
  const lines = []
  const logger = recordingLogger(lines)
  const node = await startNode({ listen: 0, secret, logger, exposes: [Probe], ...options })
  started.push(node)
  const warned = (pattern) =>
    until(
      realTime,
      () => lines.some(({ level, message }) => level === 'warn' && pattern.test(message)),
      { within: 10_000 },
    )
  return { node, warned, address: node.address && parseAddress('address', node.address) }
}

/** Sends `frames` as a holder of the secret. `closed` resolves when the node hangs up. */
async function speak(address, frames) {
  const socket = await realNetwork.dial(address, await key, new AbortController().signal)
  const closed = new Promise((closed) => socket.attach({ message() {}, drained() {}, closed }))
  for (const frame of frames) socket.send(frame)
  return { socket, closed }
}

const hello = (fields) =>
  json({
    type: 'hello',
    version: PROTOCOL_VERSION,
    name: 'zz',
    incarnation: 'one',
    hidden: true,
    sees: '127.0.0.1:1',
    ...fields,
  })
const accept = json({ type: 'accept', connected: false, channels: [] })

async function assertServes(node) {
  const { node: client } = await start({ listen: undefined })
  const pid = await client.start(Probe, undefined, { on: await client.connect(node.address) })
  assert.equal(await client.call(pid, 'echo', 'alive'), 'alive')
}

function selfSignedCertificate() {
  const der = (tag, ...parts) => {
    const body = Buffer.concat(parts)
    return Buffer.concat([
      Buffer.from(body.length < 128 ? [tag, body.length] : [tag, 0x81, body.length]),
      body,
    ])
  }
  const { publicKey, privateKey } = generateKeyPairSync('ed25519')
  const ed25519 = Buffer.from('300506032b6570', 'hex')
  const name = der(
    0x30,
    der(0x31, der(0x30, Buffer.from('0603550403', 'hex'), der(0x0c, Buffer.from('localhost')))),
  )
  const validity = der(
    0x30,
    ...['200101000000Z', '490101000000Z'].map((time) => der(0x17, Buffer.from(time))),
  )
  const subject = publicKey.export({ type: 'spki', format: 'der' })
  const signed = der(0x30, der(0x02, Buffer.of(1)), ed25519, name, validity, name, subject)
  const whole = der(0x30, signed, ed25519, der(0x03, Buffer.of(0), sign(null, signed, privateKey)))
  return {
    key: privateKey.export({ type: 'pkcs8', format: 'pem' }),
    cert: `-----BEGIN CERTIFICATE-----\n${whole.toString('base64')}\n-----END CERTIFICATE-----\n`,
  }
}

test.after.each(() => Promise.all(started.splice(0).map((node) => node.stop())))

test('whatever is no node of this cluster is refused and logged, and the node carries on', async () => {
  const { node, address, warned } = await start()
  const raw = (bytes) =>
    connect(address)
      .on('error', () => {})
      .resume()
      .write(bytes)
  raw('')
  raw('GET / HTTP/1.1\r\nHost: x\r\n\r\n')
  raw(noise(1))
  await speak(address, [])
  await speak(address, [hello({ version: 99 })])
  await speak(address, [noise(2)])
  const { node: stranger } = await start({ secret: 'the secret of other tests' })
  await assert.rejects(stranger.connect(node.address), {
    code: 'refused',
    message: /same `secret`/,
  })
  await warned(/127\.0\.0\.1:\d+: it has another secret/)
  await warned(/127\.0\.0\.1:\d+: it sent a plain HTTP request/)
  await warned(/does not speak TLS 1\.3/)
  await warned(/versions 99 and 1 differ/)
  await warned(/not the handshake of a Rookery node/)
  await warned(/did not finish a handshake/)
  await warned(/said nothing/)
  await assertServes(node)
})

test('a certificate stands in for the secret in neither direction', async () => {
  const { node, address, warned } = await start()
  const certificate = selfSignedCertificate()
  const client = tls.connect({ ...address, ...certificate, rejectUnauthorized: false })
  await assert.rejects(once(client, 'secureConnect'))
  await warned(/has no secret/)
  const server = tls.createServer(certificate, (socket) => socket.on('error', () => {}).resume())
  await once(server.listen(0, '127.0.0.1'), 'listening')
  const refused = { code: 'refused', message: /not a Rookery node \(DEPTH_ZERO_SELF_SIGNED_CERT/ }
  await assert
    .rejects(node.connect(`127.0.0.1:${server.address().port}`), refused)
    .finally(() => server.close())
})

test('a peer that has lost its connection gets a new one while the old socket is open', async () => {
  const { node } = await start({ name: 'aa' })
  const address = parseAddress('address', node.address)
  const greeting = [hello({ hidden: false }), accept, Buffer.of(Frame.pong)]
  await node.run(async (self) => {
    self.monitorNodes()
    const next = async () => (await self.receive(2000))?.type
    const old = await speak(address, greeting)
    assert.equal(await next(), 'NODE_UP')
    const duplicate = json({ type: 'accept', connected: true, channels: [] })
    await (await speak(address, [greeting[0], duplicate])).closed
    const fresh = await speak(address, greeting)
    assert.deepEqual([await next(), await next()], ['NODE_DOWN', 'NODE_UP'])
    await old.closed
    assert.deepEqual([node.nodes(), await self.receive(0)], [['zz'], undefined])
    fresh.socket.destroy()
  })
})

test('a second live node of one name is refused, and its successor at another address is not', async () => {
  for (const name of ['a', 'z']) {
    const { node: hub } = await start({ name: 'hub' })
    const { node: first } = await start({ name })
    const { node: second } = await start({ name })
    await first.connect(hub.address)
    const inUse = { code: 'refused', message: /already has the name/ }
    await assert.rejects(second.connect(hub.address), inUse)
    await assert.rejects(second.connect(first.address), inUse)
    await first.stop()
    assert.equal(await second.connect(hub.address), 'hub')
  }
})

test('a wrong address, a port in use and an exposed port say what to do', async () => {
  const { node, address } = await start()
  await assert.rejects(start({ listen: address.port }), { code: 'taken', message: /another port/ })
  await assert.rejects(start({ listen: 70_000 }), { code: 'badArgument', message: /^listen must/ })
  await assert.rejects(start({ seeds: ['::1:7000'] }), { message: /^seeds\[0\] must/ })
  await assert.rejects(start({ listen: '0.0.0.0:0' }), { message: /off loopback, needs `seeds`/ })
  // Started first, so that it cannot get the port that the other gives up.
  const dialler = await start()
  await node.stop()
  await assert.rejects(dialler.node.connect(node.address), {
    code: 'noconnection',
    message: /check that a node listens/,
  })
  assert.deepEqual(parseAddress('seed', ' [0:0::1]:80 '), { host: '::1', port: 80 })
  assert.deepEqual(parseAddress('seed', 'Db-1.Example:80'), { host: 'db-1.example', port: 80 })
})

test('OS processes notice traffic that is dropped one way, then both, and stop without waiting', () =>
  withRealCluster(async (real) => {
    const [a, b] = await real.cluster(2)
    await a.evaluate(({ node, state }) => {
      state.signals = []
      node.spawn(async (self) => {
        self.monitorNodes()
        for await (const { type } of self) state.signals.push(type)
      })
    })
    const counts = () =>
      Promise.all([a, b].map((one) => one.evaluate(({ node }) => node.nodes().length)))
    for (const drop of [() => real.cut(a, b), () => real.partition([a], [b])]) {
      drop()
      await untilEqual(real, counts, [0, 0], { within: 5000, every: 50 })
      real.heal()
      await untilEqual(real, counts, [1, 1], { within: 2000, every: 50 })
    }
    const signals = await a.evaluate(({ state }) => state.signals)
    assert.deepEqual(signals, ['NODE_UP', 'NODE_DOWN', 'NODE_UP', 'NODE_DOWN', 'NODE_UP'])
    real.partition([a], [b])
    const before = real.elapsed()
    await a.stop()
    assert.ok(real.elapsed() - before < 3000)
  }))

test('nodes listen and meet on the IPv6 loopback', async () => {
  const interfaces = Object.values(networkInterfaces()).flat()
  if (!interfaces.some(({ address }) => address === '::1')) {
    await assert.rejects(start({ listen: '[::1]:0' }), { message: /an address of this machine/ })
    return
  }
  const { node: first } = await start({ name: 'a', listen: '[0:0::1]:0' })
  assert.match(first.address, /^\[::1\]:\d+$/)
  const { node: second } = await start({ name: 'b', listen: '[::1]:0', seeds: [first.address] })
  const { node: third } = await start({ name: 'c', listen: undefined, seeds: [first.address] })
  await untilEqual(realTime, () => third.nodes(), ['a', 'b'])
  assert.equal(third.status().members[1].address, second.address)
})

test('the key is derived once for a node with sockets, from the secret without its line end', async () => {
  const derive = mock.method(realNetwork, 'deriveKey')
  const { node } = await start({ listen: undefined, secret: `${secret}\r\n` })
  assert.equal(derive.mock.callCount(), 0)
  for (const other of [await start(), await start()]) await node.connect(other.node.address)
  assert.equal(derive.mock.callCount(), 3)
  derive.mock.restore()
  const cost = { N: 2 ** 15, maxmem: 2 ** 26 }
  assert.equal(
    await key,
    scryptSync(secret, 'rookery tls pre-shared key', 32, cost).toString('hex'),
  )
})

test('a seed may be a host name', async () => {
  const [port] = await freePorts(1)
  const seeds = [`localhost:${port}`]
  const { node } = await start({ listen: port, seeds })
  await node.ready()
  const { node: second } = await start({ seeds })
  await second.ready()
  assert.deepEqual(second.nodes(), [node.name])
})

test('a dialled socket names the machine that answered, since a host name may stand for many', async () => {
  const { address } = await start()
  const { socket } = await speak({ ...address, host: 'localhost' }, [])
  socket.destroy()
  assert.equal(socket.remote, `127.0.0.1:${address.port}`)
})

test.run()
