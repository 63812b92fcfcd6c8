// The member list: the visible, listening nodes that this node knows of and keeps dialling.
//
// A node gossips only the members that it is connected to, so a dead member cannot circulate for
// ever. Each node removes it independently: a minute after it left, an hour after it failed, or as
// soon as another node has its address. The addresses of the last few failed members are dialled
// indefinitely, so that a partition of any length heals.

import { createHash } from 'node:crypto'
import { isMember, type Peer } from '../peers.js'

const FORGET_LEFT_MS = 60_000
const FORGET_FAILED_MS = 3_600_000
const REMEMBERED_ADDRESSES = 8
export const MAX_MEMBERS = 10_000

export interface MemberAddress {
  readonly name: string
  readonly incarnation: string
  readonly address: string
}

interface Entry {
  readonly member: MemberAddress
  /** Infinity while the member is connected. */
  forgetAt: number
  left: boolean
  readonly stopDialling: () => void
}

export class MemberList {
  readonly entries = new Map<string, Entry>()
  readonly #keepDialling: (address: string) => () => void
  readonly #remembered = new Map<string, () => void>()

  constructor(keepDialling: (address: string) => () => void) {
    this.#keepDialling = keepDialling
  }

  connectedMembers(): MemberAddress[] {
    return [...this.entries.values()].filter(isConnected).map(({ member }) => member)
  }

  /** A hash of the members that have not left, which may include this node, `own`. */
  digest(own: Peer): string {
    const staying = [...this.entries.values()].filter(({ left }) => !left)
    const incarnations = staying.map(({ member }) => member.incarnation)
    if (isMember(own)) incarnations.push(own.origin.incarnation)
    return createHash('sha256').update(incarnations.sort().join()).digest('base64').slice(0, 12)
  }

  connected(member: MemberAddress): void {
    this.#put(member, Number.POSITIVE_INFINITY)
    for (const [name, other] of this.entries)
      if (other.member.address === member.address && !isConnected(other)) this.forget(name)
    this.#remembered.get(member.address)?.()
    this.#remembered.delete(member.address)
  }

  lost(name: string, left: boolean, now: number): void {
    const entry = this.entries.get(name)
    if (entry === undefined) return
    entry.left = left
    entry.forgetAt = now + (left ? FORGET_LEFT_MS : FORGET_FAILED_MS)
  }

  /** Records a member learned through gossip. */
  heardOf(member: MemberAddress, now: number): void {
    const known = this.entries.get(member.name)
    if (known === undefined ? this.entries.size >= MAX_MEMBERS : isConnected(known)) return
    if (known?.left && known.member.incarnation === member.incarnation) return
    this.#put(member, now + FORGET_FAILED_MS)
  }

  expire(now: number): void {
    for (const { member, forgetAt, left } of this.entries.values()) {
      if (now < forgetAt) continue
      if (!left) this.#remember(member.address)
      this.forget(member.name)
    }
  }

  forget(name: string): void {
    this.entries.get(name)?.stopDialling()
    this.entries.delete(name)
  }

  #put(member: MemberAddress, forgetAt: number): void {
    const stopDialling = this.#keepDialling(member.address)
    this.forget(member.name)
    this.entries.set(member.name, { member, forgetAt, left: false, stopDialling })
  }

  #remember(address: string): void {
    if (!this.#remembered.has(address)) this.#remembered.set(address, this.#keepDialling(address))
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
