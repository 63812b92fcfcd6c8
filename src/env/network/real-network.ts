import type { Network } from '../env.js'

/** Loads TLS and ws on first use: they take longer to load than a node may take to start. */
export const realNetwork: Network = {
  async deriveKey(secret) {
    const { deriveKey } = await import('./tls-key.js')
    // ws loads while another thread works.
    const [key] = await Promise.all([deriveKey(secret), import('./tls-socket.js')])
    return key
  },
  async resolve(host) {
    const { resolve } = await import('./host-names.js')
    return resolve(host)
  },
  async listen(address, key, handlers) {
    const { listen } = await import('./tls-listener.js')
    return listen(address, key, handlers)
  },
  async dial(address, key, signal) {
    const { dial } = await import('./tls-dialer.js')
    return dial(address, key, signal)
  },
}
