// What one node knows of the KV: the newest ring that it has heard of, and the card of each member
// that it reaches. Members are found through a group, and send their card whenever it changes, so a
// view needs no majority of anything, and causes no traffic while nothing changes.

import { child, defineProcess, groups, type Pid, type Process, type Signal } from '../../../api.js'
import {
  type Actor,
  actorOf,
  appContext,
  forceCast,
  type ProcessId,
  type Runtime,
} from '../../../kit/index.js'
import { Bell, rest } from '../bell.js'
import type { Replica } from '../replica.js'
import { Ring } from './ring.js'
import { Points } from './vnodes.js'

export const REPLICAS_GROUP = 'rookery.kv'
const RETRY_MS = 50

/** What a member says of itself. */
export interface Card {
  readonly type: 'card'
  readonly member: string
  readonly pid: ProcessId
  /** Of the ring that it goes by. */
  readonly ringId: string | undefined
  readonly version: number
  /** Whether it has had a write. Kept up only while members go by different rings. */
  readonly used: boolean
  /** Its `replicas` option. */
  readonly copies: number
  /** The members that it reaches, itself too. */
  readonly reaches: readonly string[]
  /** Whether its disk has lately refused a write, or hangs. */
  readonly ailing: boolean
  /** 'emptied': it is leaving, and has no write at ONE left to hand over. */
  readonly intent: 'staying' | 'leaving' | 'emptied'
  /** The stages of moves for which it has done its part. */
  readonly caughtUp: readonly string[]
  /** Rises when a write of its own did not reach a replica that is up. */
  readonly misses: number
}

export class View {
  ring: Ring | undefined = undefined
  /** This node's member, while one runs. */
  own: Replica | undefined = undefined
  readonly cards = new Map<string, Card>()
  /** When each member last went out of reach, on this node's wall clock. */
  readonly lostAt = new Map<string, number>()
  /** Until when a replica that did not answer at ONE is tried last. */
  readonly silent = new WeakMap<ProcessId, number>()
  readonly points = new Points()
  readonly bell = new Bell()
  readonly #runtime: Runtime
  /** The service that keeps the view up to date. The view outlasts its restarts. */
  #actor: Actor | undefined = undefined
  readonly #listeners = new Set<() => void>()
  /** Also the cards of members that go by another cluster's ring. */
  readonly #allCards = new Map<Pid, Card>()
  readonly #relays = new Map<string, Card | undefined>()
  /** The highest version that is being fetched. */
  #sought = 0

  constructor(runtime: Runtime) {
    this.#runtime = runtime
    const run = (_arg: void, self: Process): Promise<never> => this.#run(actorOf(self))
    appContext(runtime).startService(child(defineProcess({ name: 'kv view', run })))
  }

  /** Sorted. */
  get reached(): string[] {
    return [...this.cards.keys()].sort()
  }

  /** Whether it has the card of each member in reach, and the newest of their rings. */
  get complete(): boolean {
    const members = groups.members(this.#runtime.node, REPLICAS_GROUP)
    return this.cards.size >= members.length && !this.behind
  }

  /** How many members in reach are ready to keep keys, with those whose card is still to come. */
  get willing(): number {
    const members = groups.members(this.#runtime.node, REPLICAS_GROUP)
    const isAloof = (card: Card | undefined): boolean =>
      card !== undefined && (card.intent !== 'staying' || this.#isForeign(card))
    return members.filter((pid) => !isAloof(this.#allCards.get(pid))).length
  }

  /** Whether a member in reach goes by another cluster's ring. */
  get divided(): boolean {
    return [...this.#allCards.values()].some((card) => this.#isForeign(card))
  }

  /** The rings, besides this one, of the members in reach that have had a write. */
  get rivals(): (string | undefined)[] {
    const cards = [...this.#allCards.values()].filter((card) => card.used && this.#isForeign(card))
    return cards.map(({ ringId }) => ringId)
  }

  get behind(): boolean {
    return [...this.cards.values()].some(({ version }) => version > (this.ring?.state.version ?? 0))
  }

  /** The member's card; or, if it is out of reach, that of another member that reaches it. */
  wayTo(member: string): Card | undefined {
    const card = this.cards.get(member)
    if (card !== undefined) return card
    if (!this.#relays.has(member)) {
      const relays = [...this.cards.values()].filter(({ pid }) => pid !== this.own?.actor.pid)
      this.#relays.set(
        member,
        relays.find(({ reaches }) => reaches.includes(member)),
      )
    }
    return this.#relays.get(member)
  }

  /** `listener` is called synchronously with each change, until `owner` ends. */
  listen(owner: Actor, listener: () => void): void {
    this.#listeners.add(listener)
    owner.addExitHook({ onExit: () => this.#listeners.delete(listener) })
  }

  /** Takes a ring that was committed, unless it knows a later one or one of another cluster. */
  offer(text: string): void {
    if (text === this.ring?.text) return
    const ring = new Ring(text, this.points)
    const { id, version } = this.ring?.state ?? { id: ring.state.id, version: 0 }
    if (ring.state.id === id && ring.state.version > version) this.take(ring)
  }

  take(ring: Ring | undefined): void {
    this.ring = ring
    for (const card of this.#allCards.values()) this.#file(card)
    this.#changed()
  }

  async #run(actor: Actor): Promise<never> {
    this.#actor = actor
    this.#sought = 0
    // A member that ended while no process watched it is no longer in the group, but has a card here.
    for (const pid of this.#allCards.keys()) actor.monitor(pid)
    groups.watch(actor.self, REPLICAS_GROUP)
    for (;;) this.#handle(actor, (await actor.receive()) as Signal | Card)
  }

  #handle(actor: Actor, message: Signal | Card): void {
    if (message.type === 'JOINED') {
      for (const pid of message.pids) {
        actor.monitor(pid)
        forceCast(actor, pid as ProcessId, 'subscribe', actor.pid)
      }
    } else if (message.type === 'DOWN') {
      this.#allCards.delete(message.pid as Pid)
      for (const { pid, member } of this.cards.values()) {
        if (pid !== message.pid) continue
        this.cards.delete(member)
        this.lostAt.set(member, this.#runtime.env.clock.now())
      }
      this.#changed()
    } else if (message.type === 'card') {
      this.#allCards.set(message.pid, message)
      this.#file(message)
      // A mere client follows a cluster that was made anew, or has merged into another.
      const orphaned = this.own === undefined && ![...this.cards.values()].some(hasRing)
      if (orphaned && this.#isForeign(message)) this.take(undefined)
      else this.#changed()
    }
  }

  #file(card: Card): void {
    if (this.#isForeign(card)) this.cards.delete(card.member)
    else this.cards.set(card.member, card)
  }

  #isForeign({ ringId }: Card): boolean {
    return ringId !== undefined && this.ring !== undefined && ringId !== this.ring.state.id
  }

  #changed(): void {
    const actor = this.#actor
    this.#relays.clear()
    for (const { version, pid } of this.cards.values()) {
      if (!actor?.isLive()) break
      if (version <= Math.max(this.#sought, this.ring?.state.version ?? 0)) continue
      this.#sought = version
      this.#fetch(actor, pid).catch((error) => actor.crash(error))
    }
    for (const listener of this.#listeners) listener()
    this.bell.ring()
  }

  async #fetch(actor: Actor, pid: ProcessId): Promise<void> {
    const text = await actor.call(pid, 'ring').catch(() => rest(actor, RETRY_MS))
    if (typeof text === 'string') this.offer(text)
    this.#sought = 0
    this.#changed()
  }
}

function hasRing({ ringId }: Card): boolean {
  return ringId !== undefined
}
