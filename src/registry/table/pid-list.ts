import type { ProcessId } from '../../actor/pid.js'

/** Distinct pids, oldest first. Adding, removing and choosing one take constant time. */
export class PidList {
  /** Where a pid has left there is a gap, until half of the places are gaps. */
  #places: (ProcessId | undefined)[] = []
  readonly #placeOf = new Map<ProcessId, number>()
  #front = 0
  #turn = 0
  #listed: readonly ProcessId[] | undefined = undefined

  constructor(pids: Iterable<ProcessId>) {
    for (const pid of pids) this.add(pid)
  }

  get size(): number {
    return this.#placeOf.size
  }

  add(pid: ProcessId): void {
    this.#placeOf.set(pid, this.#places.length)
    this.#places.push(pid)
    this.#listed = undefined
  }

  delete(pid: ProcessId): void {
    this.#places[this.#placeOf.get(pid) as number] = undefined
    this.#placeOf.delete(pid)
    this.#listed = undefined
    if (this.#places.length > 2 * this.size) this.#closeGaps()
  }

  /** Later changes leave the list as it is. */
  list(): readonly ProcessId[] {
    this.#listed ??= this.copy()
    return this.#listed
  }

  copy(): ProcessId[] {
    const { size } = this
    const places = this.#places
    const listed = this.#listed
    if (listed !== undefined) return listed.slice()
    if (places.length === size) return places.slice() as ProcessId[]
    const pids = new Array<ProcessId>(size)
    let length = 0
    for (let place = this.#front; place < places.length; place++) {
      const pid = places[place]
      if (pid !== undefined) pids[length++] = pid
    }
    return pids
  }

  oldest(): ProcessId | undefined {
    const places = this.#places
    while (this.#front < places.length && places[this.#front] === undefined) this.#front++
    return places[this.#front]
  }

  /** Each in its turn, also while others come and go. */
  next(): ProcessId | undefined {
    let pid: ProcessId | undefined
    while (pid === undefined && this.size > 0) {
      if (this.#turn >= this.#places.length) this.#turn = 0
      pid = this.#places[this.#turn++]
    }
    return pid
  }

  any(dice: { random(): number }): ProcessId | undefined {
    let pid: ProcessId | undefined
    while (pid === undefined && this.size > 0) {
      pid = this.#places[Math.floor(dice.random() * this.#places.length)]
    }
    return pid
  }

  #closeGaps(): void {
    const pids = this.copy()
    this.#turn = this.#places.slice(0, this.#turn).filter((pid) => pid !== undefined).length
    this.#front = 0
    this.#places = pids
    for (const [place, pid] of pids.entries()) this.#placeOf.set(pid, place)
  }
}
