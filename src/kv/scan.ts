// A client's side of a scan. For each page it asks every member in reach, and goes on once enough
// replicas of every range have answered. Where they disagree on a key, it reads that key as `get`
// does. Each page begins after the last, so keys come in order and once, whatever moves meanwhile.

import type { BaseContext } from '../actor/context.js'
import type { CallOptions } from '../actor/types.js'
import { RookeryError } from '../env/errors.js'
import { Bell } from './bell.js'
import { rangeOf } from './points.js'
import { isSameWrite, valueIn } from './record.js'
import { howManyAnswered, type Level } from './requests.js'
import { isQuorum, type Placement, type Ring, votersOf } from './ring.js'
import { callMember, describeReach } from './routing.js'
import type { Listing, ListingRequest } from './scan-page.js'
import type { View } from './view.js'
import { inLanes } from './worker.js'

/** How long the slowest members get, once the others are enough. */
const STRAGGLER_MS = 100
const RETRY_MS = 50
const READS_AT_ONCE = 32

export interface Scan {
  readonly context: BaseContext
  readonly view: View
  readonly prefix: string
  readonly level: Level
  /** For each page. */
  readonly timeout: number
  readonly signal: CallOptions['signal']
  get(key: string): Promise<Buffer | undefined>
}

export type Row = [key: string, value: Buffer | undefined]

/** A row without a value is of a key that does not exist. */
export async function* scanPages(scan: Scan): AsyncGenerator<Row[]> {
  for (let from: string | undefined = ''; from !== undefined; ) {
    const { ring, listings } = await fetchPage(scan, { prefix: scan.prefix, from })
    const ends = [...listings.values()].flatMap(({ next }) => next ?? [])
    from = ends.sort()[0]
    const { rows, disputed } = merge(ring, listings, from)
    await inLanes(READS_AT_ONCE, disputed, async (row) => {
      row[1] = await scan.get(row[0])
      return true
    })
    yield rows
  }
}

function merge(
  ring: Ring,
  listings: ReadonlyMap<string, Listing>,
  until: string | undefined,
): { rows: Row[]; disputed: Row[] } {
  const cursors = [...listings].map(([member, { keys, records }]) => ({
    member,
    keys,
    records,
    at: 0,
  }))
  const rows: Row[] = []
  const disputed: Row[] = []
  for (;;) {
    let key = until
    for (const { keys, at } of cursors) {
      const candidate = keys[at]
      if (candidate !== undefined && (key === undefined || candidate < key)) key = candidate
    }
    if (key === undefined || key === until) return { rows, disputed }
    const replicas = votersOf(ring.placementOf(rangeOf(key)))
    let first: Buffer | undefined
    let agreed = true
    for (const cursor of cursors) {
      const record = cursor.keys[cursor.at] === key ? cursor.records[cursor.at++] : undefined
      first ??= record
      if (record === undefined) agreed &&= !replicas.includes(cursor.member)
      else agreed &&= record === first || isSameWrite(record, first as Buffer)
    }
    const row: Row = [key, valueIn(first)]
    rows.push(row)
    if (!agreed) disputed.push(row)
  }
}

async function fetchPage(
  scan: Scan,
  request: ListingRequest,
): Promise<{ ring: Ring; listings: Map<string, Listing> }> {
  const { context, view, level, signal } = scan
  const { clock } = context.runtime.env
  const deadline = clock.monotonic() + scan.timeout
  for (;;) {
    const { ring } = view
    const heard = view.bell.rings
    const listings = new Map<string, Listing>()
    const short = (): Placement | undefined =>
      ring?.state.placements.find((placement) => !isEnough(level, placement, [...listings.keys()]))
    const arrivals = new Bell()
    const options = { timeout: Math.max(0, deadline - clock.monotonic()), signal }
    const calls = Object.keys(ring?.state.members ?? {}).map(async (member) => {
      const call = callMember(context, view, { member, method: 'list', arg: request }, options)
      const listing = (await call?.catch(() => {})) as Listing | undefined
      if (listing && listing.version === ring?.state.version) listings.set(member, listing)
      arrivals.ring()
    })
    while (arrivals.rings < calls.length && short()) await arrivals.wait(context, arrivals.rings)
    const patience = clock.monotonic() + STRAGGLER_MS
    while (arrivals.rings < calls.length && clock.monotonic() < patience) {
      await arrivals.wait(context, arrivals.rings, patience - clock.monotonic())
    }
    const lacking = short()?.replicas
    if (ring !== undefined && lacking === undefined) return { ring, listings: new Map(listings) }
    const left = deadline - clock.monotonic()
    // A try without time for the answers would only misreport how many there are.
    if (left <= 2 * RETRY_MS) {
      const answered = lacking?.filter((member) => listings.has(member)).length ?? 0
      const detail = lacking ? howManyAnswered(answered, lacking.length) : describeReach(view, 0)
      throw new RookeryError('noQuorum', `cannot scan at ${level}: for some keys, ${detail}`)
    }
    await view.bell.waitAsUser(context, heard, RETRY_MS, signal)
  }
}

function isEnough(level: Level, placement: Placement, answered: string[]): boolean {
  const has = (member: string): boolean => answered.includes(member)
  if (level === 'ONE') return placement.replicas.some(has)
  return level === 'ALL' ? votersOf(placement).every(has) : isQuorum(placement, answered)
}
