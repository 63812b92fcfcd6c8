import type { Network } from '../env.js'
import { RookeryError } from '../errors.js'

/** Loads TLS and ws on first use: they take longer to load than a node may take to start. */
export const realNetwork: Network = {
  async deriveKey(secret) {
    const { deriveKey } = await import('./tls-key.js')
    // ws loads while scrypt runs in the thread pool.
    const [key] = await Promise.all([deriveKey(secret), import('./tls-socket.js')])
    return key
  },
  async resolve(host) {
    const { lookup } = await import('node:dns/promises')
    try {
      return (await lookup(host, { all: true })).map(({ address }) => address)
    } catch (cause) {
      const message = `cannot reach ${host} (${(cause as NodeJS.ErrnoException).code}); check the name`
      throw new RookeryError('noconnection', message, { cause })
    }
  },
  listen: async (...args) => (await import('./tls-listener.js')).listen(...args),
  dial: async (...args) => (await import('./tls-dialer.js')).dial(...args),
}
