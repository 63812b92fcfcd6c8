// Damage below the handshake: before TLS, within it, and in the WebSocket.

import assert from 'node:assert/strict'
import { once } from 'node:events'
import net from 'node:net'
import tls from 'node:tls'
import fc from 'fast-check'
import { startNode } from 'rookery'
import { PROTOCOL_VERSION } from '../../../../dist/cluster/transport/wire.js'
import { parseAddress } from '../../../../dist/env/network/address.js'
import { realNetwork } from '../../../../dist/env/network/real-network.js'
import { TLS_OPTIONS } from '../../../../dist/env/network/tls-socket.js'
import { peersOf } from '../../../support/internals.js'
import { recordingLogger } from '../../../support/on-node.js'
import { holdsFor } from '../../../support/real/capped.js'
import { realTime, until } from '../../../support/until.js'
import { damagedBytes } from './damage.js'

const secret = 'the secret of these tests'
const UPGRADE =
  'GET / HTTP/1.1\r\nHost: x\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n' +
  'Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n\r\n'

function webSocketFrame(first, text) {
  const payload = Buffer.from(text)
  return Buffer.concat([Buffer.of(first, 0x80 | payload.length, 0, 0, 0, 0), payload])
}

const hello = { type: 'hello', version: PROTOCOL_VERSION, name: 'zz', incarnation: 'one' }
const GREETINGS = [
  { ...hello, hidden: true, sees: '1' },
  { type: 'accept', channels: [] },
].map((greeting) => webSocketFrame(0x82, JSON.stringify(greeting)))

const closing = (socket) => new Promise((done) => socket.on('error', () => {}).on('close', done))

export async function streams() {
  const lines = []
  const node = await startNode({ name: 'aa', listen: 0, secret, logger: recordingLogger(lines) })
  const address = parseAddress('address', node.address)
  const psk = Buffer.from(await realNetwork.deriveKey(secret), 'hex')
  const options = { ...TLS_OPTIONS, pskCallback: () => ({ identity: 'rookery', psk }) }
  const { mesh } = peersOf(node)
  // A cause is logged once a minute for each host, so each attempt is logged as another host's.
  let attempts = 0
  const logRefusal = mesh.logRefusal.bind(mesh)
  mesh.logRefusal = (remote, cause) => logRefusal(`${attempts}.${remote}`, cause)

  /** The client never closes its side, so the node has to. */
  const refuses = async (cause, parts, throughTcp) => {
    lines.length = 0
    attempts++
    const tcp = net.connect({ ...address, allowHalfOpen: true }).on('error', () => {})
    const socket = tls.connect({ ...options, socket: tcp, checkServerIdentity() {} })
    await once(socket, 'secureConnect')
    socket.on('error', () => {}).write(Buffer.concat(parts.map((part) => Buffer.from(part))))
    if (throughTcp !== undefined) {
      await until(realTime, () => mesh.connections.size > 0)
      tcp.write(throughTcp)
    }
    const warned = () => lines.some(({ level, message }) => level === 'warn' && cause.test(message))
    await until(realTime, () => warned() && mesh.connections.size === 0, { within: 2500 })
    socket.destroy()
  }
  for (const request of [
    'no HTTP\r\n',
    'GET / HTTP/1.1\r\nHost: x\r\n\r\n',
    'CONNECT x:1 HTTP/1.1\r\n\r\n',
    `GET / HTTP/1.1\r\nPadding: ${'x'.repeat(100_000)}`,
    UPGRADE.replace('13', '99'),
  ]) {
    await refuses(/did not ask for a WebSocket/, [request])
  }
  const terabyte = Buffer.of(0x82, 0xff, 0, 0, 1, 0, 0, 0, 0, 0)
  const fragments = Buffer.concat([webSocketFrame(0x02, 'a'), webSocketFrame(0, 'b')])
  for (const greetings of [[], GREETINGS]) {
    await refuses(/Max payload size/, [UPGRADE, ...greetings, terabyte])
    await refuses(/fragments/, [UPGRADE, ...greetings, fragments])
    await refuses(/RSV1/, [UPGRADE, ...greetings, webSocketFrame(0xc2, 'deflated')])
  }
  const badRecord = Buffer.concat([Buffer.of(23, 3, 3, 0, 32), Buffer.alloc(32)])
  await refuses(/ERR_SSL/, [UPGRADE, ...GREETINGS], badRecord)

  const inputs = fc.oneof(
    fc.tuple(fc.constant(false), damagedBytes(fc.constant(await clientHello(options)))),
    fc.tuple(
      fc.constant(true),
      damagedBytes(fc.constant(Buffer.concat([Buffer.from(UPGRADE), ...GREETINGS]))),
    ),
  )
  await holdsFor(inputs, 150, async ([secure, bytes]) => {
    const socket = secure
      ? tls.connect({ ...address, ...options, checkServerIdentity() {} })
      : net.connect(address)
    await closing(socket.resume().end(bytes))
  })

  const other = await startNode({ secret })
  assert.equal(await other.connect(node.address), 'aa')
  await Promise.all([other.stop(), node.stop()])
}

async function clientHello(options) {
  const server = net.createServer().listen(0, '127.0.0.1')
  await once(server, 'listening')
  const client = tls.connect({ host: '127.0.0.1', port: server.address().port, ...options })
  const [socket] = await once(server, 'connection')
  const [bytes] = await once(socket, 'data')
  client.destroy()
  socket.destroy()
  server.close()
  return bytes
}
