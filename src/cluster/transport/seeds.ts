// One entry of the seed list. A host name is resolved repeatedly, and each address is dialled.
//
// For bootstrapping, such a seed counts only once all of its addresses have answered. A DNS name
// that lists the running nodes grows as they start. So a majority of one DNS answer need not
// overlap a majority of a later one, and each could found a cluster. Complete answers always
// overlap, however stale they are.

import type { Runtime } from '../../actor/runtime.js'
import type { Timer } from '../../actor/scheduling/timers.js'
import { formatAddress, parseAddress } from '../../env/network/address.js'
import type { Peer, SeedNodes } from '../peers.js'
import type { Dialer } from './dialer.js'

const MIN_BACKOFF_MS = 50
const MAX_BACKOFF_MS = 1000
/** The time between look-ups while every address is connected. */
const REFRESH_MS = 10_000
/** How long an address stays listed, since some DNS servers return only a few at a time. */
const ADDRESS_TTL_MS = 5000

export class Seed {
  readonly #runtime: Runtime
  readonly #dialer: Dialer
  readonly #address: string
  readonly #listedAt = new Map<string, number>()
  readonly #dialling = new Map<string, () => void>()
  #timer: Timer | undefined = undefined
  #backoffMs = MIN_BACKOFF_MS
  #resolvedAt = 0
  #warned = false
  #stopped = false

  constructor(runtime: Runtime, dialer: Dialer, address: string) {
    this.#runtime = runtime
    this.#dialer = dialer
    this.#address = address
  }

  nodes(): SeedNodes {
    const answers = this.#addresses().map((address) => this.#dialer.status(address)?.answer)
    if (answers.includes(undefined)) return undefined
    const visible = (answers as Peer[]).filter(({ hidden }) => !hidden)
    return visible.length > 0 ? visible : undefined
  }

  stop(): void {
    this.#stopped = true
    if (this.#timer !== undefined) this.#runtime.timers.cancel(this.#timer)
  }

  /** One IP family only: a dual-stack name lists each node twice, but it may listen on just one. */
  #addresses(): string[] {
    const all = [...this.#listedAt.keys()]
    const families = [all.filter((address) => !isIpv6(address)), all.filter(isIpv6)]
    const hasAnswered = (address: string) => this.#dialer.status(address)?.answer !== undefined
    return families.find((family) => family.some(hasAnswered)) ?? all
  }

  async lookUp(): Promise<void> {
    const { env, log } = this.#runtime
    const { host, port } = parseAddress('seed', this.#address)
    const hosts = await env.network.resolve(host).catch((error: Error) => {
      // DNS names often appear late when nodes start together, so early failures are not logged.
      if (this.#warned || this.#stopped || this.#backoffMs < MAX_BACKOFF_MS) return undefined
      this.#warned = true
      log.warn({ address: this.#address }, `${error.message}. This node keeps trying`)
      return undefined
    })
    if (this.#stopped) return
    this.#resolvedAt = env.clock.monotonic()
    if (hosts !== undefined) this.#list(hosts.map((one) => formatAddress({ host: one, port })))
    if (!hosts?.includes(host)) this.#scheduleLookUp()
  }

  /** Lists the addresses of a DNS answer, drops the expired ones, and dials those that remain. */
  #list(addresses: string[]): void {
    this.#warned = false
    for (const address of addresses) this.#listedAt.set(address, this.#resolvedAt)
    for (const [address, at] of this.#listedAt)
      if (this.#resolvedAt - at >= ADDRESS_TTL_MS) this.#listedAt.delete(address)
    const wanted = this.#addresses()
    for (const [address, stopDialling] of this.#dialling) {
      if (wanted.includes(address)) continue
      this.#dialling.delete(address)
      stopDialling()
    }
    for (const address of wanted) {
      if (!this.#dialling.has(address))
        this.#dialling.set(address, this.#dialer.keepDialling(address, this.#address))
    }
  }

  #scheduleLookUp(): void {
    const { timers, env } = this.#runtime
    const fire = (): void => {
      const addresses = this.#addresses()
      const backedOff = this.#backoffMs === MAX_BACKOFF_MS && addresses.length > 0
      const allConnected = addresses.every((address) => this.#dialer.status(address)?.reached)
      const isFresh = env.clock.monotonic() - this.#resolvedAt < REFRESH_MS
      if (backedOff && allConnected && isFresh) this.#scheduleLookUp()
      else void this.lookUp()
    }
    this.#timer = timers.after(this.#backoffMs, { fire }, true)
    this.#backoffMs = Math.min(2 * this.#backoffMs, MAX_BACKOFF_MS)
  }
}

function isIpv6(address: string): boolean {
  return address.startsWith('[')
}
