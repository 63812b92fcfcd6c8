// The one way to look inside a node, this one or another. The shell, the commands, the observer and
// the metrics all ask here. It runs on the control lane and outside any mailbox, so it answers when
// the node is flooded, and it needs no majority.

import type { Actor } from '../actor/actor.js'
import type { Runtime } from '../actor/runtime.js'
import { ignore } from '../actor/scheduling/wait.js'
import { type Channel, type Peer, Peers } from '../cluster/peers.js'
import { portable } from '../codec/codec.js'
import { quote, RookeryError } from '../env/errors.js'
import {
  type AnswerOf,
  type ArgumentOf,
  type Cursor,
  type Cursors,
  cursors,
  type Queries,
  queries,
  type StepOf,
} from './queries.js'

const ANSWER_MS = 5000
/** Longer than a search takes to give up on a slow pattern, and than a trace waits for an event. */
const STEP_MS = 10_000
const MAX_CURSORS = 16

type Request =
  | { readonly type: 'ask'; readonly about: keyof Queries; readonly argument: unknown }
  | { readonly type: 'open'; readonly about: keyof Cursors; readonly argument: unknown }
  /** `feed` is the id of a cursor. */
  | { readonly type: 'next' | 'close'; readonly feed: number }

type Message =
  | { readonly id: number; readonly request: Request }
  | { readonly id: number; readonly answer: unknown }
  | { readonly id: number; readonly error: unknown }

interface Pending {
  readonly node: string
  /** The request, until its node is connected and it has been sent. */
  unsent: Request | undefined
  resolve(answer: unknown): void
  reject(error: unknown): void
}

export class Inspector {
  readonly #runtime: Runtime
  readonly #peers = new Map<string, Peer>()
  readonly #pending = new Map<number, Pending>()
  /** The cursors that are open on this node. One without a `client` is this node's own. */
  readonly #cursors = new Map<number, { client: Peer | undefined; cursor: Promise<Cursor> }>()
  #channel: Channel<Message> | undefined
  #lastId = 0

  constructor(runtime: Runtime) {
    this.#runtime = runtime
  }

  /** Answers other nodes until `owner` ends. */
  serve(owner: Actor): void {
    this.#channel = this.#runtime.service(Peers).open<Message>(owner, 'inspection', 'control', {
      up: (peer) => this.#up(peer),
      down: (peer) => this.#down(peer),
      message: (peer, message) => this.#receive(peer, message),
    })
    const onExit = (): void => {
      for (const peer of this.#peers.values()) this.#down(peer)
      for (const id of this.#cursors.keys()) this.#closeCursor(id)
    }
    owner.addExitHook({ onExit })
  }

  /** If `node` is not connected yet, the query is sent once it is. */
  ask<K extends keyof Queries>(
    node: string,
    about: K,
    argument: ArgumentOf<Queries[K]>,
    timeoutMs = ANSWER_MS,
  ): Promise<AnswerOf<Queries[K]>> {
    return this.#request(node, { type: 'ask', about, argument }, timeoutMs)
  }

  async open<K extends keyof Cursors>(
    node: string,
    about: K,
    argument: ArgumentOf<Cursors[K]>,
    timeoutMs = ANSWER_MS,
  ): Promise<Cursor<StepOf<Cursors[K]>>> {
    const cursor = await this.#request<number>(node, { type: 'open', about, argument }, timeoutMs)
    const peer = this.#peers.get(node)
    // A cursor's id is valid on one connection only: the next may be to another run of the node.
    const step = <T>(type: 'next' | 'close'): Promise<T> =>
      this.#peers.get(node) === peer
        ? this.#request(node, { type, feed: cursor }, STEP_MS)
        : Promise.reject(connectionLost(node))
    return { next: () => step('next'), close: () => void step('close').catch(ignore) }
  }

  #request<T>(node: string, request: Request, timeoutMs: number): Promise<T> {
    const { origin, timers } = this.#runtime
    if (node === origin.name) return this.#answer(undefined, request) as Promise<T>
    const id = ++this.#lastId
    const fire = (): void => {
      const cause = this.#pending.get(id)?.unsent ? 'cannot be reached' : 'did not answer'
      this.#pending.get(id)?.reject(new RookeryError('timeout', `${node} ${cause}`))
    }
    const timer = timers.after(timeoutMs, { fire }, true)
    return new Promise<T>((resolve, reject) => {
      const pending = { node, unsent: request, resolve, reject }
      this.#pending.set(id, pending)
      this.#send(id, pending)
    }).finally(() => {
      this.#pending.delete(id)
      timers.cancel(timer)
    })
  }

  #send(id: number, pending: Pending): void {
    const peer = this.#peers.get(pending.node)
    if (peer === undefined || pending.unsent === undefined) return
    this.#channel?.send(peer, { id, request: pending.unsent })
    pending.unsent = undefined
  }

  #up(peer: Peer): void {
    this.#peers.set(peer.name, peer)
    for (const [id, pending] of this.#pending) this.#send(id, pending)
  }

  #down(peer: Peer): void {
    this.#peers.delete(peer.name)
    for (const pending of this.#pending.values()) {
      if (pending.node === peer.name) pending.reject(connectionLost(peer.name))
    }
    for (const [id, { client }] of this.#cursors) if (client === peer) this.#closeCursor(id)
  }

  #receive(peer: Peer, message: Message): void {
    const { id } = message
    if ('request' in message) {
      void this.#answer(peer, message.request)
        .then((answer) => this.#channel?.send(peer, { id, answer }))
        .catch((error) => this.#channel?.send(peer, { id, error: portable(error) }))
      return
    }
    const pending = this.#pending.get(id)
    if (pending?.node !== peer.name) return
    if ('error' in message) pending.reject(message.error)
    else pending.resolve(message.answer)
  }

  async #answer(client: Peer | undefined, request: Request): Promise<unknown> {
    switch (request.type) {
      case 'ask':
        return lookUp(queries, request.about)(this.#runtime, request.argument as never)
      case 'open':
        return this.#openCursor(request.about, request.argument, client)
      case 'next':
        return this.#step(request.feed)
      case 'close':
        return this.#closeCursor(request.feed)
    }
  }

  async #openCursor(about: keyof Cursors, argument: unknown, client?: Peer): Promise<number> {
    if (this.#cursors.size >= MAX_CURSORS) {
      const message = `${this.#runtime.origin.name} runs ${MAX_CURSORS} searches and traces already`
      throw new RookeryError('overloaded', message)
    }
    const id = ++this.#lastId
    const cursor = lookUp(cursors, about)(this.#runtime, argument as never)
    this.#cursors.set(id, { client, cursor })
    await cursor.catch((error) => {
      this.#cursors.delete(id)
      throw error
    })
    return id
  }

  async #step(id: number): Promise<unknown> {
    const cursor = await this.#cursors.get(id)?.cursor
    if (cursor === undefined) throw new RookeryError('stopped', 'the search or trace is over')
    try {
      const step = await cursor.next()
      if (step.done) this.#closeCursor(id)
      return step
    } catch (error) {
      this.#closeCursor(id)
      throw error
    }
  }

  #closeCursor(id: number): void {
    this.#cursors.get(id)?.cursor.then((cursor) => cursor.close(), ignore)
    this.#cursors.delete(id)
  }
}

/** A client of a later release may name a query that this release lacks. */
function lookUp<T extends object>(table: T, about: keyof T): T[keyof T] {
  if (Object.hasOwn(table, about)) return table[about]
  throw new RookeryError('notFound', `this release of rookery cannot answer ${quote(about)}`)
}

function connectionLost(node: string): RookeryError {
  return new RookeryError('noconnection', `the connection to ${node} was lost`)
}
