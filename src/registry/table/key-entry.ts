import type { ListNode } from '../../actor/collections/linked-list.js'
import type { ProcessId } from '../../actor/pid.js'
import type { ExitHook } from '../../actor/ports.js'
import type { Key, Term } from '../../actor/types.js'
import { ExactSum } from './exact-sum.js'
import type { KeyIndex } from './key-index.js'
import { PidList } from './pid-list.js'
import { type Path, termOf } from './term.js'

/** A process's registration of a key, or its membership of a group, whose value counts joins. */
export class Registration implements ExitHook {
  readonly entry: KeyEntry
  /** `undefined` for a shared key. */
  readonly pid: ProcessId | undefined
  value: unknown
  /** The list node among the holder's exit hooks. Set only if the holder is on this node. */
  exitHook: ListNode<ExitHook> | undefined = undefined
  /** The value that `resetCounter` restores. */
  initial: number | undefined

  constructor(entry: KeyEntry, pid: ProcessId | undefined, value: unknown) {
    this.entry = entry
    this.pid = pid
    this.value = value
    this.initial = typeof value === 'number' ? value : undefined
  }

  /** A copy of this registration for another holder. */
  passTo(pid: ProcessId): Registration {
    const next = new Registration(this.entry, pid, this.value)
    next.initial = this.initial
    return next
  }

  onExit(): void {
    this.entry.index.remove(this)
  }
}

/** Is told of changes to a key's holders, after each change is complete. */
export interface KeyListener {
  added?(registration: Registration): void
  removed?(registration: Registration): void
  changed?(registration: Registration, before: unknown): void
  /** Called after every listener has been told of a removal. */
  settled?(): void
}

/** The holders of a key that has had several. Most keys have one holder, and need no such set. */
class HolderSet {
  readonly registrations = new Map<ProcessId, Registration>()
  // The two lists and the sum are built on first use, and kept up to date from then on.
  everyone: PidList | undefined = undefined
  locals: PidList | undefined = undefined
  total: ExactSum | undefined = undefined
  shared: Registration | undefined = undefined
}

/** A key or a group, with its holders. It exists while it has a holder or a listener. */
export class KeyEntry {
  readonly index: KeyIndex
  readonly path: Path
  /** The term's canonical text, which other nodes receive. Empty for a local key. */
  readonly text: string
  listeners: Set<KeyListener> | undefined = undefined
  /** The only registration, until the key needs a `HolderSet`. */
  #sole: Registration | undefined = undefined
  #holders: HolderSet | undefined = undefined

  constructor(index: KeyIndex, path: Path, text: string) {
    this.index = index
    this.path = path
    this.text = text
  }

  /** A new copy of the term, which a user may change. */
  get term(): Term {
    return termOf(this.index.runtime, this.path)
  }

  get key(): Key {
    return [this.index.type as Key[0], this.index.scope, this.term]
  }

  /** The number of registrations, including a shared one. */
  get size(): number {
    const holders = this.#holders
    if (holders === undefined) return this.#sole === undefined ? 0 : 1
    return holders.registrations.size + (holders.shared === undefined ? 0 : 1)
  }

  /** The registration of `pid`, or the shared registration if `pid` is `undefined`. */
  heldBy(pid: ProcessId | undefined): Registration | undefined {
    const holders = this.#holders
    if (holders === undefined) return this.#sole?.pid === pid ? this.#sole : undefined
    return pid === undefined ? holders.shared : holders.registrations.get(pid)
  }

  /** A new array: the shared registration first, then the others from the oldest. */
  registrations(): Registration[] {
    const holders = this.#holders
    if (holders === undefined) return this.#sole === undefined ? [] : [this.#sole]
    const registrations = Array.from(holders.registrations.values())
    return holders.shared === undefined ? registrations : [holders.shared, ...registrations]
  }

  /** The holders, oldest first. The array is cached, so copy it before a user gets it. */
  pids(): readonly ProcessId[] {
    if (this.#holders !== undefined) return this.everyone().list()
    return this.#sole?.pid === undefined ? [] : [this.#sole.pid]
  }

  /** The oldest holder on this node, or else the oldest. */
  nearest(): ProcessId | undefined {
    if (this.#holders === undefined) return this.#sole?.pid
    return this.locals().oldest() ?? this.everyone().oldest()
  }

  everyone(): PidList {
    const holders = this.#holderSet()
    holders.everyone ??= new PidList(holders.registrations.keys())
    return holders.everyone
  }

  locals(): PidList {
    const holders = this.#holderSet()
    holders.locals ??= new PidList([...holders.registrations.keys()].filter(this.#isLocal, this))
    return holders.locals
  }

  /** The sum of the values, which must be numbers. */
  total(): number {
    const holders = this.#holders
    if (holders === undefined) return (this.#sole?.value as number | undefined) ?? 0
    if (holders.total === undefined) {
      holders.total = new ExactSum()
      for (const { value } of this.registrations()) holders.total.add(value as number)
    }
    return holders.total.value
  }

  // Only `KeyIndex` calls the next three methods, so that it can notify the listeners.

  insert(registration: Registration): void {
    if (this.#holders === undefined && this.#sole === undefined) {
      this.#sole = registration
      return
    }
    const holders = this.#holderSet()
    const { pid } = registration
    holders.total?.add(registration.value as number)
    if (pid === undefined) holders.shared = registration
    else {
      holders.registrations.set(pid, registration)
      holders.everyone?.add(pid)
      if (this.#isLocal(pid)) holders.locals?.add(pid)
    }
  }

  delete({ pid, value }: Registration): void {
    const holders = this.#holders
    this.#sole = undefined
    if (holders === undefined) return
    holders.total?.add(-(value as number))
    if (pid === undefined) holders.shared = undefined
    else {
      holders.registrations.delete(pid)
      holders.everyone?.delete(pid)
      if (this.#isLocal(pid)) holders.locals?.delete(pid)
    }
  }

  setValue(registration: Registration, value: unknown): void {
    this.#holders?.total?.add(-(registration.value as number))
    this.#holders?.total?.add(value as number)
    registration.value = value
  }

  #holderSet(): HolderSet {
    if (this.#holders === undefined) {
      this.#holders = new HolderSet()
      if (this.#sole !== undefined) this.insert(this.#sole)
      this.#sole = undefined
    }
    return this.#holders
  }

  #isLocal(pid: ProcessId): boolean {
    return pid.origin === this.index.runtime.origin
  }
}
