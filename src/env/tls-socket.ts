// A WebSocket over TLS 1.3, on which both ends have proved that they hold the secret.

import { hkdfSync } from 'node:crypto'
import { createRequire } from 'node:module'
import type { Socket as TcpSocket } from 'node:net'
import type { WebSocket } from 'ws'
import { formatAddress } from './address.js'
import type { Socket, SocketHandlers } from './env.js'

// As CommonJS, ws loads in half the time.
export const ws: typeof import('ws') = createRequire(import.meta.url)('ws')

/** OpenSSL ties a key that comes from a callback to SHA-256. */
export const TLS_OPTIONS = { minVersion: 'TLSv1.3', ciphers: 'TLS_AES_128_GCM_SHA256' } as const
export const WEBSOCKET_OPTIONS = { perMessageDeflate: false, maxPayload: 1024 * 1024 }

export function keyOf(secret: string): Buffer {
  return Buffer.from(hkdfSync('sha256', secret, 'rookery', 'tls pre-shared key', 32))
}

export function remoteOf({ remoteAddress = 'unknown', remotePort = 0 }: TcpSocket): string {
  return formatAddress({ host: remoteAddress.replace(/^::ffff:(?=\d+\.)/, ''), port: remotePort })
}

export class TlsSocket implements Socket {
  readonly remote: string
  private readonly webSocket: WebSocket
  private handlers: SocketHandlers | undefined
  private cause = 'the other end closed the connection'
  private closed = false

  constructor(webSocket: WebSocket, stream: TcpSocket) {
    this.webSocket = webSocket
    this.remote = remoteOf(stream)
    const blame = (error: Error): void => {
      this.cause = error.message
    }
    webSocket.pause()
    webSocket.on('message', (bytes) => this.handlers?.message(bytes as Buffer))
    webSocket.on('error', blame)
    webSocket.on('close', () => {
      this.closed = true
      this.handlers?.closed(this.cause)
    })
    stream.on('error', blame)
    stream.on('drain', () => this.handlers?.drained())
  }

  get unsent(): number {
    return this.webSocket.bufferedAmount
  }

  attach(handlers: SocketHandlers): void {
    const first = this.handlers === undefined
    this.handlers = handlers
    if (!first) return
    if (this.closed) setImmediate(() => this.handlers?.closed(this.cause))
    else this.webSocket.resume()
  }

  send(bytes: Uint8Array): void {
    this.webSocket.send(bytes)
  }

  end(): void {
    this.webSocket.close()
  }

  destroy(): void {
    this.webSocket.terminate()
  }
}
