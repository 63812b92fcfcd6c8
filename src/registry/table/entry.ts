import type { ListNode } from '../../actor/collections/linked-list.js'
import type { ProcessId } from '../../actor/pid.js'
import type { ExitHook } from '../../actor/ports.js'
import type { Key, Term } from '../../actor/types.js'
import { ExactSum } from './exact-sum.js'
import type { KeyIndex } from './key-index.js'
import { PidList } from './pid-list.js'
import { type Path, termOf } from './term.js'

/** One holder's share of a key, or one member's of a group, whose value is how often it joined. */
export class Registration implements ExitHook {
  readonly slot: KeyEntry
  /** A shared key has none. */
  readonly pid: ProcessId | undefined
  value: unknown
  /** Its place among its holder's ties, if that is a process of this node. */
  tie: ListNode<ExitHook> | undefined = undefined
  /** What `resetCounter` goes back to. */
  initial: number | undefined

  constructor(slot: KeyEntry, pid: ProcessId | undefined, value: unknown) {
    this.slot = slot
    this.pid = pid
    this.value = value
    this.initial = typeof value === 'number' ? value : undefined
  }

  /** The same share, for another holder. */
  passTo(pid: ProcessId): Registration {
    const next = new Registration(this.slot, pid, this.value)
    next.initial = this.initial
    return next
  }

  onExit(): void {
    this.slot.shelf.remove(this)
  }
}

/** Hears of a slot's holders, after each change. */
export interface Listener {
  added?(holding: Registration): void
  removed?(holding: Registration): void
  changed?(holding: Registration, before: unknown): void
  /** After every listener has heard of a removal. */
  settled?(): void
}

/** What most slots never need. */
class HolderSet {
  readonly holdings = new Map<ProcessId, Registration>()
  // Each of these is made when it is first asked for, and kept up to date from then on.
  everyone: PidList | undefined = undefined
  locals: PidList | undefined = undefined
  total: ExactSum | undefined = undefined
  shared: Registration | undefined = undefined
}

/** A key or a group, with its holders. It exists while it has a holder or a listener. */
export class KeyEntry {
  readonly shelf: KeyIndex
  readonly path: Path
  /** The term as other nodes get it. Empty for a local key. */
  readonly text: string
  listeners: Set<Listener> | undefined = undefined
  /** The holder, as long as there is no crowd. */
  #sole: Registration | undefined = undefined
  #crowd: HolderSet | undefined = undefined

  constructor(shelf: KeyIndex, path: Path, text: string) {
    this.shelf = shelf
    this.path = path
    this.text = text
  }

  /** A new copy. */
  get term(): Term {
    return termOf(this.shelf.runtime, this.path)
  }

  /** A new copy. */
  get key(): Key {
    return [this.shelf.type as Key[0], this.shelf.scope, this.term]
  }

  /** The holdings, a shared one too. */
  get size(): number {
    const crowd = this.#crowd
    if (crowd === undefined) return this.#sole === undefined ? 0 : 1
    return crowd.holdings.size + (crowd.shared === undefined ? 0 : 1)
  }

  /** Without a pid, the shared holding. */
  heldBy(pid: ProcessId | undefined): Registration | undefined {
    const crowd = this.#crowd
    const sole = this.#sole
    if (crowd === undefined) return sole?.pid === pid ? sole : undefined
    return pid === undefined ? crowd.shared : crowd.holdings.get(pid)
  }

  /** A copy: the shared one, then the others, oldest first. */
  holdings(): Registration[] {
    const crowd = this.#crowd
    const sole = this.#sole
    if (crowd === undefined) return sole === undefined ? [] : [sole]
    const holdings = Array.from(crowd.holdings.values())
    return crowd.shared === undefined ? holdings : [crowd.shared, ...holdings]
  }

  /** Oldest first. Later changes leave the list as it is; it is not for users to keep. */
  pids(): readonly ProcessId[] {
    if (this.#crowd !== undefined) return this.everyone().list()
    return this.#sole?.pid === undefined ? [] : [this.#sole.pid]
  }

  /** The oldest holder on this node, or else the oldest. */
  nearest(): ProcessId | undefined {
    if (this.#crowd === undefined) return this.#sole?.pid
    return this.locals().oldest() ?? this.everyone().oldest()
  }

  everyone(): PidList {
    const crowd = this.#gather()
    crowd.everyone ??= new PidList(crowd.holdings.keys())
    return crowd.everyone
  }

  locals(): PidList {
    const crowd = this.#gather()
    crowd.locals ??= new PidList([...crowd.holdings.keys()].filter((pid) => this.#isLocal(pid)))
    return crowd.locals
  }

  /** The sum of the values, which must be numbers. */
  total(): number {
    const crowd = this.#crowd
    if (crowd === undefined) return (this.#sole?.value as number | undefined) ?? 0
    if (crowd.total === undefined) {
      crowd.total = new ExactSum()
      for (const { value } of this.holdings()) crowd.total.add(value as number)
    }
    return crowd.total.value
  }

  // The shelf alone changes a slot.

  insert(holding: Registration): void {
    if (this.#crowd === undefined && this.#sole === undefined) {
      this.#sole = holding
      return
    }
    const crowd = this.#gather()
    const { pid } = holding
    crowd.total?.add(holding.value as number)
    if (pid === undefined) crowd.shared = holding
    else {
      crowd.holdings.set(pid, holding)
      crowd.everyone?.add(pid)
      if (this.#isLocal(pid)) crowd.locals?.add(pid)
    }
  }

  extract({ pid, value }: Registration): void {
    const crowd = this.#crowd
    this.#sole = undefined
    if (crowd === undefined) return
    crowd.total?.add(-(value as number))
    if (pid === undefined) crowd.shared = undefined
    else {
      crowd.holdings.delete(pid)
      crowd.everyone?.delete(pid)
      if (this.#isLocal(pid)) crowd.locals?.delete(pid)
    }
  }

  revalue(holding: Registration, value: unknown): void {
    this.#crowd?.total?.add(-(holding.value as number))
    this.#crowd?.total?.add(value as number)
    holding.value = value
  }

  #gather(): HolderSet {
    if (this.#crowd === undefined) {
      const sole = this.#sole
      this.#crowd = new HolderSet()
      this.#sole = undefined
      if (sole !== undefined) this.insert(sole)
    }
    return this.#crowd
  }

  #isLocal(pid: ProcessId): boolean {
    return pid.origin === this.shelf.runtime.origin
  }
}
