import type { Origin } from '../actor/pid.js'
import { decodeValue } from '../cluster/codec.js'
import { quote } from '../env/errors.js'
import type { News, WireValue } from './news.js'
import { pack } from './packed.js'
import type { Shelf, ShelfType } from './shelf.js'
import { Holding } from './slot.js'
import type { Table } from './table.js'

/** What one peer's processes hold, for as long as one connection lasts. Bad news throws. */
export class Replica {
  private readonly table: Table
  private readonly origin: Origin
  private readonly holdings = new Map<number, Holding>()

  constructor(table: Table, origin: Origin) {
    this.table = table
    this.origin = origin
  }

  get size(): number {
    return this.holdings.size
  }

  apply(news: News): void {
    switch (news[0]) {
      case 'add':
        this.add(news)
        return
      case 'set': {
        const holding = this.holdings.get(news[1])
        holding?.slot.shelf.setValue(holding, this.fromWire(holding.slot.shelf, news[2]))
        return
      }
      case 'drop': {
        const holding = this.holdings.get(news[1])
        this.holdings.delete(news[1])
        holding?.release()
        return
      }
      case 'ended':
        this.table.shelf('n', 'g').findText(news[2])?.heldBy(this.origin.pid(news[3]))?.release()
        return
      case 'gift':
        this.receive(news)
        return
      default:
        throw wrong(news satisfies never)
    }
  }

  clear(): void {
    for (const holding of this.holdings.values()) holding.release()
    this.holdings.clear()
  }

  private add(news: News & { 0: 'add' }): void {
    const [, id, type, term, number, wireValue] = news
    const shelf = this.shelfOf(type)
    const value = this.fromWire(shelf, wireValue)
    if (!Number.isInteger(number) || this.holdings.has(id)) throw wrong(news)
    const pid = this.origin.pid(number)
    const slot = shelf.openText(term)
    if (slot.heldBy(pid) !== undefined) throw wrong(news)
    const holding = new Holding(slot, pid, value)
    this.holdings.set(id, holding)
    shelf.add(holding)
  }

  private receive([, initial, type, term, number, wireValue]: News & { 0: 'gift' }): void {
    const shelf = this.shelfOf(type)
    const value = pack(this.fromWire(shelf, wireValue))
    const { actor } = shelf.runtime.origin.pid(number)
    if (!actor?.acting() || shelf.findText(term)?.heldBy(actor.pid) !== undefined) return
    const holding = new Holding(shelf.openText(term), actor.pid, value)
    holding.initial = this.fromWire(shelf, initial)
    shelf.add(holding, actor)
  }

  private shelfOf(type: ShelfType): Shelf {
    const shelf = this.table.replicated.find((candidate) => candidate.type === type)
    if (shelf === undefined) throw wrong(type)
    return shelf
  }

  private fromWire({ type, runtime }: Shelf, value: WireValue): unknown {
    if (type === 'c' && !Number.isFinite(value)) throw wrong(value)
    if (type === 'group' && !(typeof value === 'number' && value > 0 && value === (value | 0))) {
      throw wrong(value)
    }
    return typeof value === 'object' ? decodeValue(value, runtime) : value
  }
}

function wrong(what: unknown): Error {
  return new Error(`news of the registry makes no sense: ${quote(what)}`)
}
