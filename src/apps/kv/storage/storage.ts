// A member's table, `kv.mdb` in the dataDir. docs/kv.md describes its rows.
//
// A change takes effect in memory at once, and counts only when `flushed` says so. Changes reach
// the disk in order. After a failed commit, memory is again what the disk has.

import { join } from 'node:path'
import { RookeryError } from '../../../api.js'
import { appContext, type Folder, printable, type Runtime, type Table } from '../../../kit/index.js'
import { involves, type Placement, Ring } from '../ring/ring.js'
import { EVERY_RANGE, type Points } from '../ring/vnodes.js'
import { GroupCommit } from './group-commit.js'
import { HybridClock } from './hybrid-clock.js'
import { TALLY_BYTES, Tally, UNSHARED } from './range-digest.js'
import {
  FLOOR,
  HORIZON,
  MARKS_BYTES,
  type Mark,
  OBSOLETE,
  PROMISED,
  readMark,
  writeMark,
} from './range-metadata.js'
import {
  epochOf,
  isTombstone,
  makeRecord,
  NO_VALUE,
  prevails,
  supersedes,
  timeOf,
} from './record.js'

const FILE = 'kv.mdb'
/** Rises whenever an earlier release would misread the table. */
const FORMAT = 1

const prefixes = (tag: string): string[] =>
  EVERY_RANGE.map((range) => tag + String.fromCharCode(range))
// Capitals, so that no such row has the name of one of the others.
const SHELVES = { records: prefixes('R'), tombstones: prefixes('T'), outbox: prefixes('O') }
export type Shelf = keyof typeof SHELVES

const PRESENT = Buffer.of(1)

export class Storage {
  readonly member: string
  ring: Ring | undefined = undefined
  tally!: Tally
  /** Whether it has had a user's write. Until then, it can go over to another cluster's ring. */
  used = false
  /** While its ring may be that of a cluster that the node has left, it holds nothing. */
  suspended: boolean
  readonly #runtime: Runtime
  readonly #table: Table
  readonly #points: Points
  readonly #rows: GroupCommit
  readonly #clock: HybridClock
  #marks!: Buffer

  static async open(
    runtime: Runtime,
    folder: Folder,
    points: Points,
    failed: (error: Error) => void,
  ): Promise<Storage> {
    const table = await folder.openTable(FILE)
    try {
      if (table.get('label') === undefined) await table.commit(firstRows(runtime))
      const { format, member } = JSON.parse(String(table.get('label')))
      if (format === FORMAT) return new Storage(runtime, table, member, points, failed)
      throw new RookeryError(
        'refused',
        `${printable(join(folder.path, FILE))} has format ${format}, which is newer than the ` +
          `format ${FORMAT} that this release reads. Nothing was changed; upgrade rookery`,
      )
    } catch (error) {
      await table.close()
      throw error
    }
  }

  private constructor(
    runtime: Runtime,
    table: Table,
    member: string,
    points: Points,
    failed: (error: Error) => void,
  ) {
    this.member = member
    this.#runtime = runtime
    this.#table = table
    this.#points = points
    this.#clock = new HybridClock(runtime.env.clock)
    this.#rows = new GroupCommit(table, runtime.env.clock, {
      sealing: () => {
        this.#clock.keepUpWith(this.tally.time)
        this.#rows.set('tally', Buffer.from(this.tally.bytes))
        return this.used ? appContext(runtime).store.keepDataNote() : undefined
      },
      failed: (error) => {
        // The other replicas may have taken writes with these times, so the clock must not go back.
        const { time } = this.tally
        this.#load()
        this.tally.observe(time)
        failed(error)
      },
    })
    this.#load()
    this.#clock.keepUpWith(this.tally.time)
    if (this.tally.time > 0) this.#use()
    this.suspended = !this.used && this.ring !== undefined
  }

  /** The cluster that its ring was last known to be of. Only kept up until it is used. */
  get cluster(): string | undefined {
    return this.#rows.get('cluster')?.toString()
  }

  noteCluster(cluster: string): void {
    if (cluster !== this.cluster) this.#rows.set('cluster', Buffer.from(cluster))
  }

  get congested(): boolean {
    return this.#rows.congested
  }

  flushed(): Promise<boolean> {
    return this.#rows.flushed()
  }

  close(): void {
    this.#rows.close()
  }

  /** The hybrid logical clock: later than every time that this member has seen, on any run. */
  nextTime(): number {
    this.tally.observe(this.#clock.after(this.tally.time))
    return this.tally.time
  }

  /** Once that is flushed, the clock is past this time on every later run too. */
  passTime(time: number): void {
    this.tally.observe(time)
    this.#rows.set('tally', this.tally.bytes)
  }

  /** What this member has of a range stops counting unless it has been involved throughout. */
  adopt(ring: Ring): void {
    const { member } = this
    const sameRing = ring.state.id === this.ring?.state.id
    for (const before of this.ring?.state.placements ?? []) {
      if (!involves(before, member)) continue
      for (const range of before.ranges) {
        const after = ring.placementOf(range)
        const sameMove = involves(after, member) && after.move?.began === before.move?.began
        const stays = sameRing && (sameMove || after.replicas.includes(member))
        if (!stays) this.setMark(range, OBSOLETE, 1)
      }
    }
    this.ring = ring
    this.#rows.set('ring', Buffer.from(ring.text))
  }

  /** The range's placement, if this member's rows of it count. */
  holding(range: number): Placement | undefined {
    const placement = this.ring?.placementOf(range)
    const holds = placement !== undefined && !this.suspended && involves(placement, this.member)
    return holds && this.mark(range, OBSOLETE) === 0 ? placement : undefined
  }

  mark(range: number, mark: Mark): number {
    return readMark(this.#marks, range, mark)
  }

  setMark(range: number, mark: Mark, value: number): void {
    // A commit that is under way reads its rows on another thread.
    if (!this.#rows.isOpen('marks')) this.#marks = Buffer.from(this.#marks)
    writeMark(this.#marks, range, mark, value)
    this.#rows.set('marks', this.#marks)
  }

  raise(range: number, mark: Mark, value: number): void {
    if (value > this.mark(range, mark)) this.setMark(range, mark, value)
  }

  /** Only for one that has all that a majority took below that epoch. See collector.ts. */
  raiseFloor(range: number, floor: number, horizon: number): void {
    if (floor <= this.mark(range, FLOOR)) return
    this.setMark(range, FLOOR, floor)
    this.raise(range, HORIZON, horizon)
    this.tally.observe(horizon * 1000)
  }

  /** The tombstone that every key without a record counts as having. */
  absence(range: number): Buffer | undefined {
    const floor = this.mark(range, FLOOR)
    return floor === 0 ? undefined : makeRecord(floor, this.mark(range, HORIZON) * 1000, NO_VALUE)
  }

  /** Whether the record says no more than the absence of one would. */
  isImplied(range: number, record: Buffer): boolean {
    return (
      isTombstone(record) &&
      epochOf(record) <= this.mark(range, FLOOR) &&
      timeOf(record) <= this.mark(range, HORIZON) * 1000
    )
  }

  /** Only those that are on disk. */
  keys(shelf: Shelf, range: number, from: string, limit: number, prefix = ''): string[] {
    const rest = from > prefix ? from.slice(prefix.length) : ''
    const keys = this.#table.keys(SHELVES[shelf][range] + prefix, rest, limit)
    return prefix === '' ? keys : keys.map((key) => prefix + key)
  }

  record(range: number, key: string): Buffer | undefined {
    return this.#rows.get(SHELVES.records[range] + key)
  }

  /** The key's record, or the tombstone that stands for none. */
  state(range: number, key: string): Buffer | undefined {
    return this.record(range, key) ?? this.absence(range)
  }

  /** Keeps the record if it is news. */
  merge(range: number, key: string, record: Buffer): boolean {
    const old = this.record(range, key)
    if (!supersedes(record, old ?? this.absence(range))) return false
    if (timeOf(record) > 0) this.#use()
    this.raise(range, PROMISED, epochOf(record))
    this.tally.observe(timeOf(record))
    this.#replace(range, key, old, this.isImplied(range, record) ? undefined : record)
    return true
  }

  /** Returns how many bytes it had. */
  remove(range: number, key: string): number {
    const old = this.record(range, key)
    this.#replace(range, key, old, undefined)
    return old?.length ?? 0
  }

  /** The key as a read at ONE finds it. */
  latest(range: number, key: string): Buffer | undefined {
    const record = this.state(range, key)
    if (this.tally.count(range, UNSHARED) === 0) return record
    const unshared = this.#rows.get(SHELVES.outbox[range] + key)
    return unshared !== undefined && prevails(unshared, record) ? unshared : record
  }

  /** The write at ONE that is on this disk, and may not be on a majority yet. */
  unshared(range: number, key: string): Buffer | undefined {
    if (this.tally.count(range, UNSHARED) === 0) return undefined
    return this.#table.get(SHELVES.outbox[range] + key)
  }

  addUnshared(range: number, key: string, record: Buffer): void {
    const row = SHELVES.outbox[range] + key
    this.#use()
    if (this.#rows.get(row) === undefined) this.tally.add(range, UNSHARED, 1)
    this.#rows.set(row, record)
  }

  /** Unless a later write has taken its place. */
  removeUnshared(range: number, key: string, time: number): void {
    const row = SHELVES.outbox[range] + key
    const record = this.#rows.get(row)
    if (record === undefined || timeOf(record) !== time) return
    this.tally.add(range, UNSHARED, -1)
    this.#rows.set(row, undefined)
  }

  #use(): void {
    if (!this.used) appContext(this.#runtime).store.noteData()
    this.used = true
  }

  #replace(range: number, key: string, old: Buffer | undefined, record: Buffer | undefined): void {
    if (old !== undefined) this.tally.account(range, key, old, -1)
    if (record !== undefined) this.tally.account(range, key, record, 1)
    this.#rows.set(SHELVES.records[range] + key, record)
    const dead = record !== undefined && isTombstone(record)
    if (dead === (old !== undefined && isTombstone(old))) return
    this.#rows.set(SHELVES.tombstones[range] + key, dead ? PRESENT : undefined)
  }

  #load(): void {
    const ring = this.#table.get('ring')
    this.ring = ring && new Ring(String(ring), this.#points)
    this.tally = new Tally(this.#table.get('tally') as Buffer)
    // The horizons are missing from a table that has never had one.
    this.#marks = Buffer.concat([this.#table.get('marks') as Buffer], MARKS_BYTES)
  }
}

/** Rows of a fixed size are there from the start, so that changing them needs no more room. */
function firstRows({ origin, env }: Runtime): Map<string, Buffer> {
  const member = `${origin.name}/${env.uniqueId().replaceAll('/', '').slice(-8)}`
  return new Map([
    ['label', Buffer.from(JSON.stringify({ format: FORMAT, member }))],
    ['tally', Buffer.alloc(TALLY_BYTES)],
    ['marks', Buffer.alloc(MARKS_BYTES)],
  ])
}
