// The visible, listening nodes that this one knows of, and so keeps dialling.
//
// A node only passes on the members that it is connected to. So a dead one cannot go round for
// ever, and each node forgets it by itself: soon if it left or its address has a new owner, and
// after an hour if it vanished. The addresses of the last few that vanished are dialled for good,
// so that a split of any length heals.

import { createHash } from 'node:crypto'

const FORGET_LEFT_MS = 60_000
const FORGET_VANISHED_MS = 3_600_000
const REMEMBERED_ADDRESSES = 8
export const MOST_MEMBERS = 10_000

export interface Card {
  readonly name: string
  readonly incarnation: string
  readonly address: string
}

interface Entry {
  readonly card: Card
  /** Infinity while it is connected. */
  forgetAt: number
  left: boolean
  readonly stopDialling: () => void
}

export class Membership {
  readonly #seek: (address: string) => () => void
  readonly #entries = new Map<string, Entry>()
  readonly #remembered = new Map<string, () => void>()

  constructor(seek: (address: string) => () => void) {
    this.#seek = seek
  }

  get size(): number {
    return this.#entries.size
  }

  all(): Card[] {
    return [...this.#entries.values()].map(({ card }) => card)
  }

  hasLeft(name: string): boolean {
    return this.#entries.get(name)?.left ?? false
  }

  vouched(): Card[] {
    return [...this.#entries.values()].filter(isConnected).map(({ card }) => card)
  }

  /** Equal on two nodes that know the same members. `own` has this node's incarnation, if it is one. */
  digest(own: string[]): string {
    const staying = [...this.#entries.values()].filter(({ left }) => !left)
    const incarnations = [...own, ...staying.map(({ card }) => card.incarnation)]
    return createHash('sha256').update(incarnations.sort().join()).digest('base64').slice(0, 12)
  }

  connected(card: Card): void {
    this.#put(card, Number.POSITIVE_INFINITY)
    for (const other of this.#entries.values()) {
      if (other.card.address === card.address && !isConnected(other)) this.forget(other.card.name)
    }
    this.#remembered.get(card.address)?.()
    this.#remembered.delete(card.address)
  }

  lost(name: string, left: boolean, now: number): void {
    const entry = this.#entries.get(name)
    if (entry === undefined) return
    entry.left = left
    entry.forgetAt = now + (left ? FORGET_LEFT_MS : FORGET_VANISHED_MS)
  }

  /** Another node is connected to this member. */
  heardOf(card: Card, now: number): void {
    const known = this.#entries.get(card.name)
    if (known === undefined ? this.#entries.size >= MOST_MEMBERS : isConnected(known)) return
    if (known?.left && known.card.incarnation === card.incarnation) return
    this.#put(card, now + FORGET_VANISHED_MS)
  }

  expire(now: number): void {
    for (const { card, forgetAt, left } of this.#entries.values()) {
      if (now < forgetAt) continue
      if (!left) this.#remember(card.address)
      this.forget(card.name)
    }
  }

  forget(name: string): void {
    this.#entries.get(name)?.stopDialling()
    this.#entries.delete(name)
  }

  #put(card: Card, forgetAt: number): void {
    const stopDialling = this.#seek(card.address)
    this.forget(card.name)
    this.#entries.set(card.name, { card, forgetAt, left: false, stopDialling })
  }

  #remember(address: string): void {
    if (!this.#remembered.has(address)) this.#remembered.set(address, this.#seek(address))
    for (const [oldest, stopDialling] of this.#remembered) {
      if (this.#remembered.size <= REMEMBERED_ADDRESSES) break
      stopDialling()
      this.#remembered.delete(oldest)
    }
  }
}

function isConnected({ forgetAt }: Entry): boolean {
  return forgetAt === Number.POSITIVE_INFINITY
}
