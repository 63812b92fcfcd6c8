// The seed list. A host name stands for every address that it resolves to, and each is dialled.
//
// Such a seed has answered only once all of its addresses have. A name that lists the running nodes
// grows as they start, so a majority of one answer need share no node with a majority of a later
// one, and each could found a cluster. Whole answers always share a node, however stale they are.

import type { Runtime } from '../../actor/runtime.js'
import type { Timer } from '../../actor/scheduling/timers.js'
import { formatAddress, parseAddress } from '../../env/network/address.js'
import type { Peer, SeedNodes } from '../peers.js'
import type { Dialer } from './dialer.js'

const FIRST_PAUSE_MS = 50
const LONGEST_PAUSE_MS = 1000
/** Between two look-ups while every address is connected. */
const CALM_MS = 10_000
/** Some name servers give only a few of the addresses each time. */
const REMEMBER_MS = 5000

export class Seed {
  readonly #runtime: Runtime
  readonly #dialer: Dialer
  readonly #address: string
  readonly #listedAt = new Map<string, number>()
  readonly #sought = new Map<string, () => void>()
  #timer: Timer | undefined = undefined
  #pauseMs = FIRST_PAUSE_MS
  #lookedAt = 0
  #complained = false
  #stopped = false

  constructor(runtime: Runtime, dialer: Dialer, address: string) {
    this.#runtime = runtime
    this.#dialer = dialer
    this.#address = address
  }

  nodes(): SeedNodes {
    const answers = this.#addresses().map((address) => this.#dialer.answerAt(address))
    if (answers.includes(undefined)) return undefined
    const visible = (answers as Peer[]).filter(({ hidden }) => !hidden)
    return visible.length > 0 ? visible : undefined
  }

  begin(): void {
    void this.#lookUp()
  }

  stop(): void {
    this.#stopped = true
    if (this.#timer !== undefined) this.#runtime.timers.cancel(this.#timer)
  }

  /** A name with both kinds of address lists each node twice, and a node may listen on one. */
  #addresses(): string[] {
    const all = [...this.#listedAt.keys()]
    const families = [all.filter((address) => !isIpv6(address)), all.filter(isIpv6)]
    return families.find((family) => family.some((one) => this.#dialer.answerAt(one))) ?? all
  }

  async #lookUp(): Promise<void> {
    const { env, log } = this.#runtime
    const { host, port } = parseAddress('seed', this.#address)
    const hosts = await env.network.resolve(host).catch((error: Error) => {
      // Names of nodes that start together are often not there at first.
      if (this.#complained || this.#stopped || this.#pauseMs < LONGEST_PAUSE_MS) return undefined
      this.#complained = true
      log.warn({ address: this.#address }, `${error.message}. This node keeps trying`)
      return undefined
    })
    if (this.#stopped) return
    this.#lookedAt = env.clock.monotonic()
    if (hosts !== undefined) this.#list(hosts.map((one) => formatAddress({ host: one, port })))
    if (!hosts?.includes(host)) this.#pause()
  }

  #list(addresses: string[]): void {
    const listedAt = this.#listedAt
    const sought = this.#sought
    const lookedAt = this.#lookedAt
    this.#complained = false
    for (const address of addresses) listedAt.set(address, lookedAt)
    for (const [address, at] of listedAt) if (lookedAt - at >= REMEMBER_MS) listedAt.delete(address)
    const wanted = this.#addresses()
    for (const [address, giveUp] of sought) {
      if (wanted.includes(address)) continue
      sought.delete(address)
      giveUp()
    }
    for (const address of wanted) {
      if (!sought.has(address)) sought.set(address, this.#dialer.seek(address, this.#address))
    }
  }

  #pause(): void {
    const { timers, env } = this.#runtime
    const ring = (): void => {
      const addresses = this.#addresses()
      const settled = this.#pauseMs === LONGEST_PAUSE_MS && addresses.length > 0
      const calm = settled && addresses.every((address) => this.#dialer.reaches(address))
      if (calm && env.clock.monotonic() - this.#lookedAt < CALM_MS) this.#pause()
      else void this.#lookUp()
    }
    this.#timer = timers.after(this.#pauseMs, { fire: ring }, true)
    this.#pauseMs = Math.min(2 * this.#pauseMs, LONGEST_PAUSE_MS)
  }
}

function isIpv6(address: string): boolean {
  return address.startsWith('[')
}
