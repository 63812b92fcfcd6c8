import type { Origin } from '../../actor/pid.js'
import { decodeValue } from '../../codec/codec.js'
import { damaged, expectCount } from '../../codec/tokens.js'
import { EncodedValue } from '../table/encoded-value.js'
import { Registration } from '../table/key-entry.js'
import type { KeyIndex, KeyIndexType } from '../table/key-index.js'
import type { RegistryTable } from '../table/table.js'
import { type Delta, MAX_JOINS, type WireValue } from './delta.js'

/** One peer's registrations, for as long as one connection lasts. A malformed delta throws. */
export class PeerRegistrations {
  readonly #table: RegistryTable
  readonly #origin: Origin
  readonly #registrations = new Map<number, Registration>()

  constructor(table: RegistryTable, origin: Origin) {
    this.#table = table
    this.#origin = origin
  }

  get size(): number {
    return this.#registrations.size
  }

  apply(delta: Delta): void {
    switch (delta?.[0]) {
      case 'add':
        this.#add(delta)
        return
      case 'set': {
        const registration = this.#registrations.get(delta[1])
        if (registration === undefined) return
        const { index } = registration.entry
        index.setValue(registration, this.#fromWire(index, delta[2]))
        return
      }
      case 'drop': {
        const registration = this.#registrations.get(delta[1])
        this.#registrations.delete(delta[1])
        registration?.onExit()
        return
      }
      case 'ended': {
        const entry = this.#table.index('n', 'g').findText(delta[2])
        entry?.heldBy(this.#origin.pid(expectCount(delta[3])))?.onExit()
        return
      }
      case 'gift':
        this.#receiveGiveAway(delta)
        return
      default:
        delta satisfies never
        throw damaged('a known kind of delta')
    }
  }

  /** Removes all registrations, one per step. */
  *clear(): Generator<void> {
    for (const registration of this.#registrations.values()) yield registration.onExit()
  }

  #add([, id, type, term, number, wireValue]: Delta & { 0: 'add' }): void {
    const index = this.#indexOf(type)
    const value = this.#fromWire(index, wireValue)
    if (this.#registrations.has(expectCount(id))) throw damaged('a new registration')
    const pid = this.#origin.pid(expectCount(number))
    const entry = index.openText(term)
    if (entry.heldBy(pid) !== undefined) throw damaged('a new holder')
    const registration = new Registration(entry, pid, value)
    this.#registrations.set(id, registration)
    index.add(registration)
  }

  #receiveGiveAway([, initial, type, term, number, wireValue]: Delta & { 0: 'gift' }): void {
    const index = this.#indexOf(type)
    const value = this.#fromWire(index, wireValue)
    const start = this.#fromWire(index, initial)
    if (expectCount(number) > index.runtime.actorsMade) throw damaged('a known process')
    const { actor } = index.runtime.origin.pid(number)
    if (!actor?.isLive() || index.findText(term)?.heldBy(actor.pid) !== undefined) return
    const registration = new Registration(index.openText(term), actor.pid, value)
    registration.initial = typeof start === 'number' ? start : undefined
    index.add(registration, actor)
  }

  #indexOf(type: KeyIndexType): KeyIndex {
    const index = this.#table.replicated.find((candidate) => candidate.type === type)
    if (index === undefined) throw damaged('a known type of key')
    return index
  }

  #fromWire({ type, runtime }: KeyIndex, value: WireValue): unknown {
    if (type === 'c' && !Number.isFinite(value)) throw damaged("a counter's value")
    if (type === 'group' && (expectCount(value) === 0 || expectCount(value) > MAX_JOINS)) {
      throw damaged('a number of joins')
    }
    if (value === undefined || typeof value === 'number') return value
    if (!(value instanceof Uint8Array)) throw damaged("a key's value")
    // Damaged bytes must throw here, and not in a process that reads the value.
    decodeValue(value, runtime)
    return new EncodedValue(value)
  }
}
