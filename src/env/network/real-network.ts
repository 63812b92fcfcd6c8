import type { Network } from '../env.js'

/** Loads TLS and ws on first use: they take longer to load than a node may take to start. */
export const realNetwork: Network = {
  async deriveKey(secret) {
    const { deriveKey } = await import('./tls-key.js')
    // ws loads while scrypt runs in the thread pool.
    const [key] = await Promise.all([deriveKey(secret), import('./tls-socket.js')])
    return key
  },
  resolve: async (host) => (await import('./host-names.js')).resolve(host),
  listen: async (...args) => (await import('./tls-listener.js')).listen(...args),
  dial: async (...args) => (await import('./tls-dialer.js')).dial(...args),
}
