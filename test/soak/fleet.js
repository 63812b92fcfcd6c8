// The five nodes of a soak, and which of them a client can turn to.

const SIZE = 5
/** A restart would hide a leak, so this many are never killed. */
const SPARED = 2

export async function startFleet(real, options) {
  const module = new URL('on-node.js', import.meta.url)
  const nodes = await real.cluster(SIZE, {
    module,
    execArgv: ['--disable-warning=ExperimentalWarning', '--expose-gc'],
    ...options,
  })
  const fleet = new Fleet(nodes)
  await Promise.all(nodes.map((node) => fleet.serve(node)))
  return fleet
}

class Fleet {
  #ports = new Map()
  #suspended = new Set()

  constructor(nodes) {
    this.nodes = nodes
    this.spared = nodes.slice(0, SPARED)
    this.mortal = nodes.slice(SPARED)
  }

  /** Those that are cut off are among them: a client cannot tell. */
  awake() {
    return this.nodes.filter((node) => this.#ports.has(node) && !this.#suspended.has(node))
  }

  /** Of 'chat' or 'shop'. The port of a node that has died may be anybody's by now. */
  portOf(node, service) {
    if (node.pid === undefined) throw new Error(`${node.name} has died`)
    return this.#ports.get(node)[service]
  }

  async serve(node) {
    this.#ports.set(node, await node.evaluate(({ node, serve }) => serve(node)))
  }

  async kill(node, downtime) {
    this.#ports.delete(node)
    await node.kill()
    await downtime()
    await node.restart()
    await this.serve(node)
  }

  async suspend(node, downtime) {
    this.#suspended.add(node)
    node.suspend()
    await downtime()
    node.resume()
    this.#suspended.delete(node)
  }
}
