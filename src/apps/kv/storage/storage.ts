// A member's table, `kv.mdb` in the dataDir. docs/internals/kv.md describes its rows, whose names
// are part of the disk format.
//
// A change takes effect in memory at once, and is durable only once `flushed` resolves with true.
// Changes reach the disk in order. After a failed commit, the state is reloaded from the disk.

import { join } from 'node:path'
import { RookeryError } from '../../../api.js'
import { appContext, type Folder, printable, type Runtime, type Table } from '../../../kit/index.js'
import { involves, type Placement, Ring } from '../ring/ring.js'
import { EVERY_RANGE, type Vnodes } from '../ring/vnodes.js'
import { GroupCommit } from './group-commit.js'
import { HybridClock } from './hybrid-clock.js'
import { DIGESTS_BYTES, HINTS, RangeDigests } from './range-digest.js'
import {
  FIELD_BYTES,
  FLOOR,
  METADATA_BYTES,
  type MetadataField,
  OBSOLETE,
  offsetOf,
  PROMISED,
  WATERMARK,
} from './range-metadata.js'
import {
  epochOf,
  hintWins,
  isTombstone,
  makeRecord,
  NO_VALUE,
  supersedes,
  timeOf,
} from './record.js'

const FILE = 'kv.mdb'
/** Rises whenever an earlier release would misread the table. */
const FORMAT = 1

const prefixes = (tag: string): string[] =>
  EVERY_RANGE.map((range) => tag + String.fromCharCode(range))
// The prefixes are capitals, so that they cannot collide with the named rows, such as 'ring'.
const ROW_PREFIXES = { records: prefixes('R'), tombstones: prefixes('T'), hints: prefixes('O') }
export type RowKind = keyof typeof ROW_PREFIXES

const PRESENT = Buffer.of(1)

export class Storage {
  readonly member: string
  ring: Ring | undefined = undefined
  digests!: RangeDigests
  /** Whether the member has stored a user's write. Until then, it may switch to another ring. */
  used = false
  /** While this is set, the member holds no range, because the store may have another ring. */
  suspended: boolean
  readonly #runtime: Runtime
  readonly #table: Table
  readonly #vnodes: Vnodes
  readonly #rows: GroupCommit
  readonly #clock: HybridClock
  #metadata!: Buffer

  static async open(
    runtime: Runtime,
    folder: Folder,
    vnodes: Vnodes,
    failed: (error: Error) => void,
  ): Promise<Storage> {
    const table = await folder.openTable(FILE)
    try {
      if (table.get('label') === undefined) await table.commit(firstRows(runtime))
      const { format, member } = JSON.parse(String(table.get('label')))
      if (format !== FORMAT) {
        throw new RookeryError(
          'refused',
          `${printable(join(folder.path, FILE))} has format ${format}, which is newer than the ` +
            `format ${FORMAT} that this release reads. Nothing was changed; upgrade rookery`,
        )
      }
      await migrate(table)
      return new Storage(runtime, table, member, vnodes, failed)
    } catch (error) {
      await table.close()
      throw error
    }
  }

  private constructor(
    runtime: Runtime,
    table: Table,
    member: string,
    vnodes: Vnodes,
    failed: (error: Error) => void,
  ) {
    this.member = member
    this.#runtime = runtime
    this.#table = table
    this.#vnodes = vnodes
    this.#clock = new HybridClock(runtime.env.clock)
    this.#rows = new GroupCommit(table, runtime.env.clock, {
      beforeCommit: () => {
        this.#clock.keepUpWith(this.digests.time)
        this.#rows.set('tally', Buffer.from(this.digests.bytes))
        return this.used ? appContext(runtime).store.persistHasData() : undefined
      },
      failed: (error) => {
        // Other replicas may have writes with the lost times, so the clock must not go back.
        const { time } = this.digests
        this.#load()
        this.digests.observe(time)
        failed(error)
      },
    })
    this.#load()
    this.#clock.keepUpWith(this.digests.time)
    if (this.digests.time > 0) this.#markUsed()
    this.suspended = !this.used && this.ring !== undefined
  }

  /** The id of the cluster whose store last had this ring. Kept current only until `used` is set. */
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

  /** A time that is later than every time that this member has seen, also before a restart. */
  nextTime(): number {
    this.digests.observe(this.#clock.after(this.digests.time))
    return this.digests.time
  }

  /** Advances the clock to `time`. Once that is flushed, it holds after a restart too. */
  passTime(time: number): void {
    this.digests.observe(time)
    this.#rows.set('tally', this.digests.bytes)
  }

  /** Stores the ring. A range becomes obsolete unless this member was involved throughout. */
  adopt(ring: Ring): void {
    const { member } = this
    const sameRing = ring.state.id === this.ring?.state.id
    for (const before of this.ring?.state.placements ?? []) {
      if (!involves(before, member)) continue
      for (const range of before.ranges) {
        const after = ring.placementOf(range)
        const sameMove = involves(after, member) && after.move?.began === before.move?.began
        const stays = sameRing && (sameMove || after.replicas.includes(member))
        if (!stays) this.setMetadata(range, OBSOLETE, 1)
      }
    }
    this.ring = ring
    this.#rows.set('ring', Buffer.from(ring.text))
  }

  /** The range's placement, if this member has valid records of the range or is copying them. */
  heldPlacement(range: number): Placement | undefined {
    const placement = this.ring?.placementOf(range)
    const holds = placement !== undefined && !this.suspended && involves(placement, this.member)
    return holds && this.metadata(range, OBSOLETE) === 0 ? placement : undefined
  }

  metadata(range: number, field: MetadataField): number {
    return this.#metadata.readUIntLE(offsetOf(range, field), FIELD_BYTES)
  }

  setMetadata(range: number, field: MetadataField, value: number): void {
    // Copy on write: a running commit reads the old buffer on another thread.
    if (!this.#rows.isOpen('marks')) this.#metadata = Buffer.from(this.#metadata)
    this.#metadata.writeUIntLE(value, offsetOf(range, field), FIELD_BYTES)
    this.#rows.set('marks', this.#metadata)
  }

  raise(range: number, field: MetadataField, value: number): void {
    if (value > this.metadata(range, field)) this.setMetadata(range, field, value)
  }

  /** The member must have every write that a quorum accepted below `floor`. See tombstone-gc.ts. */
  raiseFloor(range: number, floor: number, watermark: number): void {
    if (floor <= this.metadata(range, FLOOR)) return
    this.setMetadata(range, FLOOR, floor)
    this.raise(range, WATERMARK, watermark)
    this.digests.observe(watermark * 1000)
  }

  /** The tombstone that every key without a record counts as having. */
  impliedTombstone(range: number): Buffer | undefined {
    const floor = this.metadata(range, FLOOR)
    if (floor === 0) return undefined
    return makeRecord(floor, this.metadata(range, WATERMARK) * 1000, NO_VALUE)
  }

  /** Whether the record is a tombstone that the range's floor and watermark make redundant. */
  isImplied(range: number, record: Buffer): boolean {
    return (
      isTombstone(record) &&
      epochOf(record) <= this.metadata(range, FLOOR) &&
      timeOf(record) <= this.metadata(range, WATERMARK) * 1000
    )
  }

  /** Lists keys in order. It misses the rows that have not been flushed. */
  keys(kind: RowKind, range: number, from: string, limit: number, prefix = ''): string[] {
    const rest = from > prefix ? from.slice(prefix.length) : ''
    const keys = this.#table.keys(ROW_PREFIXES[kind][range] + prefix, rest, limit)
    return prefix === '' ? keys : keys.map((key) => prefix + key)
  }

  record(range: number, key: string): Buffer | undefined {
    return this.#rows.get(ROW_PREFIXES.records[range] + key)
  }

  /** The key's record, or else the implied tombstone. */
  state(range: number, key: string): Buffer | undefined {
    return this.record(range, key) ?? this.impliedTombstone(range)
  }

  /** Stores the record if it supersedes the key's state, and returns whether it did. */
  merge(range: number, key: string, record: Buffer): boolean {
    const old = this.record(range, key)
    if (!supersedes(record, old ?? this.impliedTombstone(range))) return false
    if (timeOf(record) > 0) this.#markUsed()
    this.raise(range, PROMISED, epochOf(record))
    this.digests.observe(timeOf(record))
    this.#replace(range, key, old, this.isImplied(range, record) ? undefined : record)
    return true
  }

  /** Deletes the key's record, and returns its size in bytes. */
  remove(range: number, key: string): number {
    const old = this.record(range, key)
    this.#replace(range, key, old, undefined)
    return old?.length ?? 0
  }

  /** The key's state as a read at ONE sees it, which includes its hint. */
  latest(range: number, key: string): Buffer | undefined {
    const record = this.state(range, key)
    if (this.digests.count(range, HINTS) === 0) return record
    const hint = this.#rows.get(ROW_PREFIXES.hints[range] + key)
    return hint !== undefined && hintWins(hint, record) ? hint : record
  }

  /** The key's hint, if it has been flushed. */
  hint(range: number, key: string): Buffer | undefined {
    if (this.digests.count(range, HINTS) === 0) return undefined
    return this.#table.get(ROW_PREFIXES.hints[range] + key)
  }

  addHint(range: number, key: string, record: Buffer): void {
    const row = ROW_PREFIXES.hints[range] + key
    this.#markUsed()
    if (this.#rows.get(row) === undefined) this.digests.add(range, HINTS, 1)
    this.#rows.set(row, record)
  }

  /** Deletes the key's hint of that time. A later hint stays. */
  removeHint(range: number, key: string, time: number): void {
    const row = ROW_PREFIXES.hints[range] + key
    const record = this.#rows.get(row)
    if (record === undefined || timeOf(record) !== time) return
    this.digests.add(range, HINTS, -1)
    this.#rows.set(row, undefined)
  }

  #markUsed(): void {
    if (!this.used) appContext(this.#runtime).store.markHasData()
    this.used = true
  }

  #replace(range: number, key: string, old: Buffer | undefined, record: Buffer | undefined): void {
    if (old !== undefined) this.digests.account(range, key, old, -1)
    if (record !== undefined) this.digests.account(range, key, record, 1)
    this.#rows.set(ROW_PREFIXES.records[range] + key, record)
    const dead = record !== undefined && isTombstone(record)
    if (dead === (old !== undefined && isTombstone(old))) return
    this.#rows.set(ROW_PREFIXES.tombstones[range] + key, dead ? PRESENT : undefined)
  }

  #load(): void {
    const ring = this.#table.get('ring')
    this.ring = ring && new Ring(String(ring), this.#vnodes)
    this.digests = new RangeDigests(this.#table.get('tally') as Buffer)
    this.#metadata = this.#table.get('marks') as Buffer
  }
}

/** Format 1 allows a metadata row that ends before the watermarks, which then are all 0. */
async function migrate(table: Table): Promise<void> {
  const row = table.get('marks') as Buffer
  if (row.length === METADATA_BYTES) return
  await table.commit(new Map([['marks', Buffer.concat([row], METADATA_BYTES)]]))
}

/** The rows of a fixed size exist from the start, so that changing them needs no more disk space. */
function firstRows({ origin, env }: Runtime): Map<string, Buffer> {
  const member = `${origin.name}/${env.uniqueId().replaceAll('/', '').slice(-8)}`
  return new Map([
    ['label', Buffer.from(JSON.stringify({ format: FORMAT, member }))],
    ['tally', Buffer.alloc(DIGESTS_BYTES)],
    ['marks', Buffer.alloc(METADATA_BYTES)],
  ])
}
