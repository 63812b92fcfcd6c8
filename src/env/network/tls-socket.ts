// A WebSocket over TLS 1.3, on which both ends have proved that they hold the secret.

import { createRequire } from 'node:module'
import type { Socket as TcpSocket } from 'node:net'
import type { WebSocket } from 'ws'
import type { Socket, SocketHandlers } from '../env.js'
import { formatAddress } from './address.js'
import { BusyPoll } from './busy-poll.js'

// As CommonJS, ws loads in half the time.
export const ws: typeof import('ws') = createRequire(import.meta.url)('ws')

/** OpenSSL uses SHA-256 for a pre-shared key from a callback, so the cipher suite must too. */
export const TLS_OPTIONS = { minVersion: 'TLSv1.3', ciphers: 'TLS_AES_128_GCM_SHA256' } as const
/** A node sends no WebSocket pings, and no message that is larger than this or in fragments. */
export const WEBSOCKET_OPTIONS = {
  perMessageDeflate: false,
  autoPong: false,
  maxPayload: 1024 * 1024,
  maxFragments: 1,
  maxBufferedChunks: 1024,
}

export function remoteOf({ remoteAddress = 'unknown', remotePort = 0 }: TcpSocket): string {
  return formatAddress({ host: remoteAddress.replace(/^::ffff:(?=\d+\.)/, ''), port: remotePort })
}

export class TlsSocket implements Socket {
  readonly remote: string
  readonly #webSocket: WebSocket
  readonly #busyPoll = new BusyPoll()
  #handlers: SocketHandlers | undefined
  #failure: NodeJS.ErrnoException | undefined
  #closed = false

  constructor(webSocket: WebSocket, stream: TcpSocket) {
    this.#webSocket = webSocket
    this.remote = remoteOf(stream)
    const fail = (error: Error): void => {
      this.#failure ??= error
      // Left alone, ws gives the other end 30 s to close its side.
      webSocket.terminate()
    }
    webSocket.pause()
    webSocket.on('message', (bytes) => {
      this.#busyPoll.received()
      this.#handlers?.message(bytes as Buffer)
    })
    webSocket.on('error', fail)
    webSocket.on('close', () => {
      this.#closed = true
      this.#notifyClosed()
    })
    stream.on('error', fail)
    stream.on('drain', () => this.#handlers?.drained())
  }

  get unsent(): number {
    return this.#webSocket.bufferedAmount
  }

  attach(handlers: SocketHandlers): void {
    const first = this.#handlers === undefined
    this.#handlers = handlers
    if (!first) return
    if (this.#closed) setImmediate(() => this.#notifyClosed())
    else this.#webSocket.resume()
  }

  send(bytes: Uint8Array): void {
    this.#webSocket.send(bytes)
    this.#busyPoll.sent()
  }

  end(): void {
    this.#webSocket.close()
  }

  destroy(): void {
    this.#webSocket.terminate()
  }

  #notifyClosed(): void {
    const { message = 'the other end closed the connection', code = '' } = this.#failure ?? {}
    // A TLS error is reported by its code, since OpenSSL's message only names its source files.
    const ofTls = code.startsWith('ERR_SSL')
    this.#handlers?.closed(ofTls ? code : message, ofTls || code.startsWith('WS_ERR'))
  }
}
