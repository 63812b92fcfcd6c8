import type { ProcessId } from '../../actor/pid.js'

/** Distinct pids, oldest first. Adding, removing and choosing one take constant time. */
export class PidList {
  /** A deleted pid leaves an empty slot. The array is compacted once it is half empty. */
  #slots: (ProcessId | undefined)[] = []
  readonly #positionOf = new Map<ProcessId, number>()
  #front = 0
  #cursor = 0
  #snapshot: readonly ProcessId[] | undefined = undefined

  constructor(pids: Iterable<ProcessId>) {
    for (const pid of pids) this.add(pid)
  }

  get size(): number {
    return this.#positionOf.size
  }

  add(pid: ProcessId): void {
    this.#positionOf.set(pid, this.#slots.length)
    this.#slots.push(pid)
    this.#snapshot = undefined
  }

  delete(pid: ProcessId): void {
    this.#slots[this.#positionOf.get(pid) as number] = undefined
    this.#positionOf.delete(pid)
    this.#snapshot = undefined
    if (this.#slots.length > 2 * this.size) this.#compact()
  }

  /** A cached snapshot, which later changes do not alter. */
  list(): readonly ProcessId[] {
    this.#snapshot ??= this.copy()
    return this.#snapshot
  }

  copy(): ProcessId[] {
    const { size } = this
    const slots = this.#slots
    const snapshot = this.#snapshot
    if (snapshot !== undefined) return snapshot.slice()
    if (slots.length === size) return slots.slice() as ProcessId[]
    const pids = new Array<ProcessId>(size)
    let length = 0
    for (let position = this.#front; position < slots.length; position++) {
      const pid = slots[position]
      if (pid !== undefined) pids[length++] = pid
    }
    return pids
  }

  oldest(): ProcessId | undefined {
    const slots = this.#slots
    while (this.#front < slots.length && slots[this.#front] === undefined) this.#front++
    return slots[this.#front]
  }

  /** Round-robin. No pid is skipped when others are added or deleted. */
  next(): ProcessId | undefined {
    let pid: ProcessId | undefined
    while (pid === undefined && this.size > 0) {
      if (this.#cursor >= this.#slots.length) this.#cursor = 0
      pid = this.#slots[this.#cursor++]
    }
    return pid
  }

  random(source: { random(): number }): ProcessId | undefined {
    let pid: ProcessId | undefined
    while (pid === undefined && this.size > 0) {
      pid = this.#slots[Math.floor(source.random() * this.#slots.length)]
    }
    return pid
  }

  #compact(): void {
    const pids = this.copy()
    this.#cursor = this.#slots.slice(0, this.#cursor).filter((pid) => pid !== undefined).length
    this.#front = 0
    this.#slots = pids
    for (const [position, pid] of pids.entries()) this.#positionOf.set(pid, position)
  }
}
