// This node's writes, on their way into the log. Each is applied at most once and in the order of
// the calls. A write that is in flight during an election just takes longer.
//
// A proposal gets no response: the node finds it in its own copy of the log. A batch is sent once,
// for one term. If the node applies an entry of a later term, or a later batch of its own, without
// having seen the batch, the batch is lost for good and its commands are sent again. After a
// reconnect within a term, the node sends an empty batch to find out which batches were lost.

import type { Runtime } from '../../../actor/runtime.js'
import type { Deadline } from '../../../actor/scheduling/deadline.js'
import { RookeryError } from '../../../env/errors.js'
import { type MemberMessage, StoreMsg } from '../messages.js'
import { bytesOf, encodeCommands, type LogEntry, type StoreCommand } from '../state/commands.js'
import type { CommandResult } from '../state/state.js'
import { StoreRequest } from './request.js'

const BATCH_BYTES = 128 * 1024
/** How many bytes may be sent and not yet applied. */
const WINDOW_BYTES = 4 * 1024 * 1024
const QUEUE_BYTES = 256 * 1024 * 1024
/** What a waiting request costs in memory, apart from its command. */
const REQUEST_BYTES = 512

/** Sends to one leader, in one term, over one connection. A change of any makes a new route. */
export interface LeaderRoute {
  readonly term: number
  send(message: MemberMessage): void
}

interface Write {
  readonly command: StoreCommand
  readonly bytes: number
  readonly request: StoreRequest<CommandResult>
}

interface InFlightBatch {
  readonly route: LeaderRoute
  readonly sequence: number
  readonly writes: readonly Write[]
  readonly bytes: number
}

export class Proposals {
  readonly #runtime: Runtime
  #queue = new Set<Write>()
  #inFlight: InFlightBatch[] = []
  #sequence = 0
  #waitingBytes = 0

  constructor(runtime: Runtime) {
    this.#runtime = runtime
  }

  get waiting(): boolean {
    return this.#queue.size > 0
  }

  add(command: StoreCommand, deadline: Deadline): Promise<CommandResult> {
    const bytes = bytesOf(command)
    if (this.#waitingBytes + bytes > QUEUE_BYTES) {
      const message = `${QUEUE_BYTES >> 20} MiB of changes wait for the store; try again later`
      throw new RookeryError('overloaded', message)
    }
    const request = new StoreRequest<CommandResult>(this.#runtime, deadline, () => {
      this.#waitingBytes -= bytes + REQUEST_BYTES
      if (!request.sent) this.#queue.delete(write)
    })
    const write: Write = { command, bytes, request }
    this.#waitingBytes += bytes + REQUEST_BYTES
    this.#queue.add(write)
    return request.promise
  }

  /** The node must have applied an entry of the route's term. */
  send(route: LeaderRoute): void {
    const [first] = this.#inFlight
    if (first !== undefined && first.route !== route) {
      if (this.#inFlight.at(-1)?.route !== route) this.#sendBatch(route, [], 0)
      return
    }
    let room = WINDOW_BYTES
    for (const { bytes } of this.#inFlight) room -= bytes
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
      this.#sendBatch(route, writes, bytes)
    }
  }

  applied(entry: LogEntry, results: readonly CommandResult[]): void {
    const inFlight = this.#inFlight
    const first = inFlight[0]
    if (first === undefined) return
    if (entry.term > first.route.term) this.#retry(inFlight.splice(0))
    if (entry.type !== 'batch' || entry.from !== this.#runtime.origin.incarnation) return
    const position = inFlight.findIndex(({ sequence }) => sequence === entry.sequence)
    if (position < 0) return
    this.#retry(inFlight.splice(0, position))
    const { writes } = inFlight.shift() as InFlightBatch
    for (const [index, { request }] of writes.entries()) request.resolve(results[index])
  }

  /** Fails the sent writes with 'unknownOutcome': the node skips the log that may hold them. */
  failInFlight(): void {
    for (const { writes } of this.#inFlight.splice(0)) {
      for (const { request } of writes) request.fire()
    }
  }

  close(): void {
    this.failInFlight()
    for (const { request } of this.#queue) request.fire()
  }

  #sendBatch(route: LeaderRoute, writes: Write[], bytes: number): void {
    const sequence = ++this.#sequence
    this.#inFlight.push({ route, sequence, writes, bytes })
    const commands = encodeCommands(writes.map(({ command }) => command))
    const from = this.#runtime.origin.incarnation
    const batch = { type: 'batch', from, sequence, commands } as const
    route.send({ type: StoreMsg.Propose, term: route.term, batch })
  }

  #retry(lost: readonly InFlightBatch[]): void {
    if (lost.length === 0) return
    const writes = lost.flatMap((batch) => batch.writes).filter(({ request }) => !request.settled)
    for (const { request } of writes) request.sent = false
    this.#queue = new Set([...writes, ...this.#queue])
  }
}
