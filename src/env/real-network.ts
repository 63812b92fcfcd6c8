import type { Network } from './env.js'

export const realNetwork: Network = {
  listen: () => Promise.reject(new Error('the network is not built yet')),
  dial: () => Promise.reject(new Error('the network is not built yet')),
}
