// This node's writes, on their way into the log. Each is applied at most once and in the order in
// which it was asked for, and one that is under way during an election just takes longer.
//
// Nobody answers a proposal: the node finds it in its own copy of the log. A batch is sent once,
// for one term. If the node applies an entry of a later term, or a later batch of its own, without
// having met it, the batch is lost for good and its commands are sent again. After a reconnect
// within a term, an empty batch is sent to find that out.

import type { Runtime } from '../../../actor/runtime.js'
import type { Deadline } from '../../../actor/scheduling/deadline.js'
import { RookeryError } from '../../../env/errors.js'
import type { LogEntry } from '../../../raft/log.js'
import type { MemberMessage } from '../messages.js'
import { bytesOf, type Command, encodeCommands } from '../state/commands.js'
import type { Result } from '../state/state.js'
import { Request } from './request.js'

const BATCH_BYTES = 128 * 1024
/** What may be sent and not yet applied. */
const WINDOW_BYTES = 4 * 1024 * 1024
const QUEUE_BYTES = 256 * 1024 * 1024
/** What a waiting request costs in memory, apart from its command. */
const REQUEST_BYTES = 512

/** The way to one leader, in one term, over one connection. */
export interface Route {
  readonly term: number
  send(message: MemberMessage): void
}

interface Write {
  readonly command: Command
  readonly bytes: number
  readonly request: Request<Result>
}

interface Flight {
  readonly route: Route
  readonly sequence: number
  readonly writes: readonly Write[]
  readonly bytes: number
}

export class Proposals {
  readonly #runtime: Runtime
  readonly #incarnation: string
  #queue = new Set<Write>()
  #flights: Flight[] = []
  #sequence = 0
  #waitingBytes = 0

  constructor(runtime: Runtime, incarnation: string) {
    this.#runtime = runtime
    this.#incarnation = incarnation
  }

  get waiting(): boolean {
    return this.#queue.size > 0
  }

  add(command: Command, limit: Deadline): Promise<Result> {
    const bytes = bytesOf(command)
    if (this.#waitingBytes + bytes > QUEUE_BYTES) {
      const message = `${QUEUE_BYTES >> 20} MiB of changes wait for the store; try again later`
      throw new RookeryError('overloaded', message)
    }
    const request = new Request<Result>(this.#runtime, limit, () => {
      this.#waitingBytes -= bytes + REQUEST_BYTES
      if (!request.sent) this.#queue.delete(write)
    })
    const write: Write = { command, bytes, request }
    this.#waitingBytes += bytes + REQUEST_BYTES
    this.#queue.add(write)
    return request.promise
  }

  /** The node must have applied an entry of the route's term. */
  send(route: Route): void {
    const [first] = this.#flights
    if (first !== undefined && first.route !== route) {
      if (this.#flights.at(-1)?.route !== route) this.#launch(route, [], 0)
      return
    }
    let room = WINDOW_BYTES
    for (const { bytes } of this.#flights) room -= bytes
    while (this.#queue.size > 0 && room > 0) {
      const writes: Write[] = []
      let bytes = 0
      for (const write of this.#queue) {
        this.#queue.delete(write)
        write.request.sent = true
        writes.push(write)
        bytes += write.bytes
        if (bytes >= BATCH_BYTES) break
      }
      room -= bytes
      this.#launch(route, writes, bytes)
    }
  }

  applied(entry: LogEntry, results: readonly Result[]): void {
    const flights = this.#flights
    const first = flights[0]
    if (first === undefined) return
    if (entry.term > first.route.term) this.#retry(flights.splice(0))
    if (entry.type !== 'batch' || entry.from !== this.#incarnation) return
    const position = flights.findIndex(({ sequence }) => sequence === entry.sequence)
    if (position < 0) return
    this.#retry(flights.splice(0, position))
    const { writes } = flights.shift() as Flight
    for (const [index, { request }] of writes.entries()) request.resolve(results[index])
  }

  /** The node will not see the part of the log that has, or lacks, what it sent. */
  loseTrack(): void {
    for (const { writes } of this.#flights.splice(0)) {
      for (const { request } of writes) request.fire()
    }
  }

  close(): void {
    this.loseTrack()
    for (const { request } of this.#queue) request.fire()
  }

  #launch(route: Route, writes: Write[], bytes: number): void {
    const sequence = ++this.#sequence
    this.#flights.push({ route, sequence, writes, bytes })
    const commands = encodeCommands(writes.map(({ command }) => command))
    const batch = { type: 'batch', from: this.#incarnation, sequence, commands } as const
    route.send({ type: 'propose', term: route.term, batch })
  }

  #retry(lost: readonly Flight[]): void {
    if (lost.length === 0) return
    const writes = lost.flatMap((flight) => flight.writes).filter(({ request }) => !request.settled)
    for (const { request } of writes) request.sent = false
    this.#queue = new Set([...writes, ...this.#queue])
  }
}
