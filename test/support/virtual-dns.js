// Host names that stand for several simulated nodes, which `simulate` does not offer.

import { NodeNetwork } from '../../dist/testing/virtual-network.js'

const { resolve } = NodeNetwork.prototype

/** `answer` gives the hosts of 'app', as the node that asks sees them. */
export function serveName(answer) {
  NodeNetwork.prototype.resolve = async function (host) {
    if (host !== 'app') return [host]
    const hosts = answer(this.host.address.split(':')[0])
    if (hosts.length === 0) throw new Error('cannot reach app (ENOTFOUND)')
    return hosts
  }
}

export function stopServingName() {
  NodeNetwork.prototype.resolve = resolve
}
