import type { Origin } from '../../actor/pid.js'
import { decodeValue } from '../../codec/codec.js'
import { damaged, expectCount } from '../../codec/tokens.js'
import { Registration } from '../table/entry.js'
import type { KeyIndex, KeyIndexType } from '../table/key-index.js'
import { Packed } from '../table/packed.js'
import type { RegistryTable } from '../table/table.js'
import { type Delta, MOST_JOINS, type WireValue } from './delta.js'

/** What one peer's processes hold, for as long as one connection lasts. Bad news throws. */
export class PeerRegistrations {
  readonly #table: RegistryTable
  readonly #origin: Origin
  readonly #holdings = new Map<number, Registration>()

  constructor(table: RegistryTable, origin: Origin) {
    this.#table = table
    this.#origin = origin
  }

  get size(): number {
    return this.#holdings.size
  }

  apply(news: Delta): void {
    switch (news?.[0]) {
      case 'add':
        this.#add(news)
        return
      case 'set': {
        const holding = this.#holdings.get(news[1])
        holding?.slot.shelf.setValue(holding, this.#fromWire(holding.slot.shelf, news[2]))
        return
      }
      case 'drop': {
        const holding = this.#holdings.get(news[1])
        this.#holdings.delete(news[1])
        holding?.onExit()
        return
      }
      case 'ended':
        this.#table
          .shelf('n', 'g')
          .findText(news[2])
          ?.heldBy(this.#origin.pid(expectCount(news[3])))
          ?.onExit()
        return
      case 'gift':
        this.#receive(news)
        return
      default:
        news satisfies never
        throw damaged('a known kind of news')
    }
  }

  /** Drops one holding a step. */
  *clear(): Generator<void> {
    for (const holding of this.#holdings.values()) yield holding.onExit()
  }

  #add([, id, type, term, number, wireValue]: Delta & { 0: 'add' }): void {
    const shelf = this.#shelfOf(type)
    const value = this.#fromWire(shelf, wireValue)
    if (this.#holdings.has(expectCount(id))) throw damaged('a new holding')
    const pid = this.#origin.pid(expectCount(number))
    const slot = shelf.openText(term)
    if (slot.heldBy(pid) !== undefined) throw damaged('a new holder')
    const holding = new Registration(slot, pid, value)
    this.#holdings.set(id, holding)
    shelf.add(holding)
  }

  #receive([, initial, type, term, number, wireValue]: Delta & { 0: 'gift' }): void {
    const shelf = this.#shelfOf(type)
    const value = this.#fromWire(shelf, wireValue)
    const start = this.#fromWire(shelf, initial)
    if (expectCount(number) > shelf.runtime.actorsMade) throw damaged('a known process')
    const { actor } = shelf.runtime.origin.pid(number)
    if (!actor?.isLive() || shelf.findText(term)?.heldBy(actor.pid) !== undefined) return
    const holding = new Registration(shelf.openText(term), actor.pid, value)
    holding.initial = typeof start === 'number' ? start : undefined
    shelf.add(holding, actor)
  }

  #shelfOf(type: KeyIndexType): KeyIndex {
    const shelf = this.#table.replicated.find((candidate) => candidate.type === type)
    if (shelf === undefined) throw damaged('a known type of key')
    return shelf
  }

  #fromWire({ type, runtime }: KeyIndex, value: WireValue): unknown {
    if (type === 'c' && !Number.isFinite(value)) throw damaged("a counter's value")
    if (type === 'group' && (expectCount(value) === 0 || expectCount(value) > MOST_JOINS)) {
      throw damaged('a number of joins')
    }
    if (value === undefined || typeof value === 'number') return value
    if (!(value instanceof Uint8Array)) throw damaged("a key's value")
    // Damaged bytes must throw here, and not in a process that reads the value.
    decodeValue(value, runtime)
    return new Packed(value)
  }
}
