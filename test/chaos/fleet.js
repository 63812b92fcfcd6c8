// Starts and ends one seed's nodes, and tells the workloads.

export class Fleet {
  #chaos
  #workloads
  #optionsOf

  constructor(chaos, workloads, optionsOf) {
    this.#chaos = chaos
    this.#workloads = workloads
    this.#optionsOf = optionsOf
  }

  async start(name, restartOptions) {
    const { running } = this.#chaos
    this.#chaos.down.delete(name)
    const node = await this.#boot(name, restartOptions)
    running.set(name, node)
    for (const workload of this.#workloads) {
      Promise.resolve(workload.started?.(node)).catch((error) => {
        if (running.get(name) === node) this.#chaos.fail(error)
      })
    }
  }

  /** `how` is 'crash', 'kill' or 'stop'. */
  async takeDown(node, how) {
    this.#chaos.running.delete(node.name)
    if (how === 'stop') await node.stop()
    else this.#chaos.sim[how](node)
    this.#chaos.down.add(node.name)
  }

  /** As a service manager would, tries again for as long as the disk is full. */
  async #boot(name, restartOptions) {
    const { sim } = this.#chaos
    try {
      if (restartOptions !== undefined) return await sim.restart(name, restartOptions)
      return await sim.startNode({ name, logger: this.#logger(name), ...this.#optionsOf(name) })
    } catch (error) {
      if (!/disk is full/.test(error.message)) throw error
      await sim.advance(1000)
      return this.#boot(name)
    }
  }

  /** No fault excuses a crash of a process, be it the node's own or a workload's. */
  #logger(name) {
    const ignore = () => {}
    const error = ({ err, label }, message) => {
      if (!/crashed/.test(message)) return
      this.#chaos.fail(err instanceof Error ? err : `${name}: ${message} (${label}): ${err}`)
    }
    return { debug: ignore, info: ignore, warn: ignore, error }
  }
}
