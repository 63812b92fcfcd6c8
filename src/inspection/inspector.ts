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
  type Feed,
  type Feeds,
  feeds,
  type Questions,
  questions,
  type StepOf,
} from './questions.js'

const ANSWER_MS = 5000
/** Longer than a search takes to give up on its pattern. */
const STEP_MS = 10_000
const MOST_FEEDS = 16

type Request =
  | { readonly type: 'ask'; readonly about: keyof Questions; readonly argument: unknown }
  | { readonly type: 'open'; readonly about: keyof Feeds; readonly argument: unknown }
  | { readonly type: 'next' | 'close'; readonly feed: number }

type Message =
  | { readonly id: number; readonly request: Request }
  | { readonly id: number; readonly answer: unknown }
  | { readonly id: number; readonly error: unknown }

interface Pending {
  readonly node: string
  /** Until the node is connected and it has been sent. */
  unsent: Request | undefined
  resolve(answer: unknown): void
  reject(error: unknown): void
}

export class Inspector {
  readonly #runtime: Runtime
  readonly #peers = new Map<string, Peer>()
  readonly #pending = new Map<number, Pending>()
  /** What is open here, and for whom: a peer, or this node. */
  readonly #feeds = new Map<number, { asker: Peer | undefined; feed: Promise<Feed> }>()
  #channel: Channel<Message> | undefined
  #numbered = 0

  constructor(runtime: Runtime) {
    this.#runtime = runtime
  }

  /** Answers other nodes until `owner` ends. */
  serveAs(owner: Actor): void {
    this.#channel = this.#runtime.service(Peers).open<Message>(owner, 'inspection', 'control', {
      up: (peer) => this.#up(peer),
      down: (peer) => this.#down(peer),
      message: (peer, message) => this.#receive(peer, message),
    })
    owner.addExitHook({
      onExit: () => {
        for (const peer of this.#peers.values()) this.#down(peer)
        for (const id of this.#feeds.keys()) this.#closeFeed(id)
      },
    })
  }

  /** Waits for a node that is not connected yet. */
  ask<K extends keyof Questions>(
    node: string,
    about: K,
    argument: ArgumentOf<Questions[K]>,
    timeoutMs = ANSWER_MS,
  ): Promise<AnswerOf<Questions[K]>> {
    return this.#request(node, { type: 'ask', about, argument }, timeoutMs)
  }

  async open<K extends keyof Feeds>(
    node: string,
    about: K,
    argument: ArgumentOf<Feeds[K]>,
    timeoutMs = ANSWER_MS,
  ): Promise<Feed<StepOf<Feeds[K]>>> {
    const feed = await this.#request<number>(node, { type: 'open', about, argument }, timeoutMs)
    const peer = this.#peers.get(node)
    // A number means nothing on another connection, which may be to another run of the node.
    const step = <T>(type: 'next' | 'close'): Promise<T> =>
      this.#peers.get(node) === peer
        ? this.#request(node, { type, feed }, STEP_MS)
        : Promise.reject(lost(node))
    return { next: () => step('next'), close: () => void step('close').catch(ignore) }
  }

  #request<T>(node: string, request: Request, timeoutMs: number): Promise<T> {
    const { origin, timers } = this.#runtime
    if (node === origin.name) return this.#answer(undefined, request) as Promise<T>
    const id = ++this.#numbered
    const ring = (): void => {
      const cause = this.#pending.get(id)?.unsent ? 'cannot be reached' : 'did not answer'
      this.#pending.get(id)?.reject(new RookeryError('timeout', `${node} ${cause}`))
    }
    const timer = timers.after(timeoutMs, { fire: ring }, true)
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
      if (pending.node === peer.name) pending.reject(lost(peer.name))
    }
    for (const [id, { asker }] of this.#feeds) if (asker === peer) this.#closeFeed(id)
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

  async #answer(asker: Peer | undefined, request: Request): Promise<unknown> {
    switch (request.type) {
      case 'ask':
        return known(questions, request.about)(this.#runtime, request.argument as never)
      case 'open':
        return this.#openFeed(asker, request.about, request.argument)
      case 'next':
        return this.#step(request.feed)
      case 'close':
        return this.#closeFeed(request.feed)
    }
  }

  async #openFeed(asker: Peer | undefined, about: keyof Feeds, argument: unknown): Promise<number> {
    if (this.#feeds.size >= MOST_FEEDS) {
      const { name } = this.#runtime.origin
      throw new RookeryError('overloaded', `${name} runs ${MOST_FEEDS} searches and traces already`)
    }
    const id = ++this.#numbered
    const feed = known(feeds, about)(this.#runtime, argument as never)
    this.#feeds.set(id, { asker, feed })
    await feed.catch((error) => {
      this.#feeds.delete(id)
      throw error
    })
    return id
  }

  async #step(id: number): Promise<unknown> {
    const feed = await this.#feeds.get(id)?.feed
    if (feed === undefined) throw new RookeryError('stopped', 'the search or trace is over')
    try {
      const step = await feed.next()
      if (step.done) this.#closeFeed(id)
      return step
    } catch (error) {
      this.#closeFeed(id)
      throw error
    }
  }

  #closeFeed(id: number): void {
    this.#feeds.get(id)?.feed.then((feed) => feed.close(), ignore)
    this.#feeds.delete(id)
  }
}

/** The asker may be of a later release. */
function known<T extends object>(table: T, about: keyof T): T[keyof T] {
  if (Object.hasOwn(table, about)) return table[about]
  throw new RookeryError('notFound', `this release of rookery cannot answer ${quote(about)}`)
}

function lost(node: string): RookeryError {
  return new RookeryError('noconnection', `the connection to ${node} was lost`)
}
