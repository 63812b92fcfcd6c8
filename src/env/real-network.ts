import type { Network } from './env.js'

/** Loads TLS and ws on first use: they take longer to load than a node may take to start. */
export const realNetwork: Network = {
  async listen(address, secret, handlers) {
    const { listen } = await import('./tls-listener.js')
    return listen(address, secret, handlers)
  },
  async dial(address, secret, signal) {
    const { dial } = await import('./tls-dialer.js')
    return dial(address, secret, signal)
  },
}
