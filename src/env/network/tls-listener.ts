import { once } from 'node:events'
import { createServer } from 'node:https'
import type { AddressInfo, Socket as TcpSocket } from 'node:net'
import type { Address, Listener, ListenHandlers } from '../env.js'
import { RookeryError } from '../errors.js'
import { formatAddress } from './address.js'
import { remoteOf, TLS_OPTIONS, TlsSocket, WEBSOCKET_OPTIONS, ws } from './tls-socket.js'

const HANDSHAKE_TIMEOUT_MS = 5000
const MAX_PENDING_HANDSHAKES = 1024

const CAUSES: Record<string, string> = {
  ERR_SSL_BINDER_DOES_NOT_VERIFY: 'it has another secret',
  ERR_SSL_HTTP_REQUEST: 'it sent a plain HTTP request',
  ERR_SSL_NO_SUITABLE_SIGNATURE_ALGORITHM: 'it speaks TLS, but has no secret',
  ERR_SSL_NO_SHARED_CIPHER: 'it speaks TLS, but has no secret',
}

/** The connections that have not yet become WebSockets, oldest first. */
class PendingHandshakes {
  readonly #waiting = new Map<string, { socket: TcpSocket; timer: NodeJS.Timeout }>()
  readonly #handlers: ListenHandlers

  constructor(handlers: ListenHandlers) {
    this.#handlers = handlers
  }

  add(socket: TcpSocket): void {
    const remote = remoteOf(socket)
    const silent = `it did not finish a handshake within ${HANDSHAKE_TIMEOUT_MS} ms`
    const timer = setTimeout(() => this.refuse(remote, silent), HANDSHAKE_TIMEOUT_MS)
    this.remove(remote)?.destroy()
    this.#waiting.set(remote, { socket, timer })
    // Health checks and abandoned dials hang up by themselves, which is not worth a warning.
    socket.once('close', () => {
      if (this.#waiting.get(remote)?.socket === socket) this.remove(remote)
    })
    if (this.#waiting.size > MAX_PENDING_HANDSHAKES) {
      const [oldest] = this.#waiting.keys()
      this.refuse(oldest as string, 'too many connections wait for a handshake')
    }
  }

  remove(remote: string): TcpSocket | undefined {
    const handshake = this.#waiting.get(remote)
    this.#waiting.delete(remote)
    clearTimeout(handshake?.timer)
    return handshake?.socket
  }

  refuse(remote: string, cause: string): void {
    this.remove(remote)?.destroy()
    this.#handlers.refused(remote, cause)
  }

  destroyAll(): void {
    for (const remote of this.#waiting.keys()) this.remove(remote)?.destroy()
  }
}

export async function listen(
  address: Address,
  key: string,
  handlers: ListenHandlers,
): Promise<Listener> {
  const pending = new PendingHandshakes(handlers)
  const options = { ...WEBSOCKET_OPTIONS, noServer: true, clientTracking: false }
  const upgrader = new ws.WebSocketServer(options)
  // The server has no certificate and asks for none, so only the key can complete a handshake.
  const server = createServer({ ...TLS_OPTIONS, pskCallback: () => Buffer.from(key, 'hex') })
  server.on('connection', (socket) => pending.add(socket as TcpSocket))
  server.prependListener('tlsClientError', ({ code = '' }: NodeJS.ErrnoException, socket) => {
    if (!code.startsWith('ERR_SSL')) return
    handlers.refused(remoteOf(socket), CAUSES[code] ?? `it does not speak TLS 1.3 (${code})`)
  })
  const refuse = (socket: TcpSocket): void =>
    pending.refuse(remoteOf(socket), 'it did not ask for a WebSocket')
  server.on('clientError', ({ code = '' }: NodeJS.ErrnoException, socket) => {
    if (code.startsWith('HPE_')) refuse(socket as TcpSocket)
    socket.destroy()
  })
  for (const event of ['request', 'connect', 'checkExpectation']) {
    server.on(event, ({ socket }) => refuse(socket))
  }
  upgrader.on('wsClientError', (_error, _stream, { socket }) => refuse(socket))
  server.on('upgrade', (request, stream, head) => {
    const remote = remoteOf(request.socket)
    upgrader.handleUpgrade(request, stream, head, (webSocket) => {
      pending.remove(remote)
      handlers.accepted(new TlsSocket(webSocket, request.socket))
    })
  })
  try {
    await once(server.listen(address), 'listening')
  } catch (error) {
    throw explain(formatAddress(address), error as NodeJS.ErrnoException)
  }
  server.on('error', (error) => handlers.refused('a new connection', error.message))
  return {
    address: { host: address.host, port: (server.address() as AddressInfo).port },
    async close() {
      // `close` frees the port at once. Its callback would also wait for the accepted sockets.
      server.close()
      pending.destroyAll()
    },
  }
}

function explain(address: string, cause: NodeJS.ErrnoException): RookeryError {
  if (cause.code === 'EADDRINUSE') {
    const advice =
      'stop the program that has it, or give `listen` another port (0 picks a free one)'
    return new RookeryError('taken', `${address} is in use; ${advice}`, { cause })
  }
  const advice = '`listen` needs an address of this machine, and a port that this user may open'
  const message = `cannot listen on ${address} (${cause.code}); ${advice}`
  return new RookeryError('badArgument', message, { cause })
}
