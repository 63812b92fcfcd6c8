import { once } from 'node:events'
import { connect } from 'node:tls'
import type { Address, Socket } from '../env.js'
import { RookeryError } from '../errors.js'
import { formatAddress } from './address.js'
import { TLS_OPTIONS, TlsSocket, WEBSOCKET_OPTIONS, ws } from './tls-socket.js'

export async function dial(address: Address, key: string, signal: AbortSignal): Promise<Socket> {
  const stream = connect({
    ...address,
    ...TLS_OPTIONS,
    pskCallback: () => ({ identity: 'rookery', psk: Buffer.from(key, 'hex') }),
    // These three refuse a server that ignores the pre-shared key and presents a certificate.
    ca: [],
    rejectUnauthorized: true,
    checkServerIdentity: () => new Error('it showed a certificate'),
  })
  stream.on('error', () => stream.destroy())
  try {
    await once(stream, 'secureConnect', { signal })
    const webSocket = new ws.WebSocket('ws://rookery/', {
      ...WEBSOCKET_OPTIONS,
      createConnection: () => stream,
      // Masking protects proxies, which cannot see into TLS. ws skips it if the mask stays zero.
      generateMask() {},
    })
    webSocket.on('error', () => stream.destroy())
    return await new Promise((resolve, reject) => {
      // Wraps the socket synchronously: a message that came with the upgrade is emitted before a
      // promise would settle.
      webSocket.once('open', () => resolve(new TlsSocket(webSocket, stream)))
      once(webSocket, 'open', { signal }).catch(reject)
    })
  } catch (error) {
    const certified = Boolean(stream.authorizationError)
    stream.destroy()
    throw explain(formatAddress(address), error as NodeJS.ErrnoException, certified)
  }
}

function explain(remote: string, cause: NodeJS.ErrnoException, certified: boolean): RookeryError {
  const code = String(cause.code ?? cause.message)
  if (/ALERT_(ILLEGAL_PARAMETER|DECRYPT_ERROR)/.test(code)) {
    const advice = 'give every node the same `secret` or ROOKERY_SECRET'
    return new RookeryError('refused', `${remote} has another secret; ${advice}`, { cause })
  }
  if (certified || /^(ERR_SSL|HPE_)/.test(code)) {
    const message = `what answers at ${remote} is not a Rookery node (${code}); check the address`
    return new RookeryError('refused', message, { cause })
  }
  const advice = 'check that a node listens there, and that no firewall is in the way'
  return new RookeryError('noconnection', `cannot reach ${remote} (${code}); ${advice}`, { cause })
}
