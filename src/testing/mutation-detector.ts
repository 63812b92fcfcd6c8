// Fails a test that mutates a message after sending it. A local message is passed by reference, so
// its receiver would see the mutation, and a remote receiver would not. The message's contents are
// recorded when it is sent, and compared just before the receiver's code runs.

import { types } from 'node:util'
import type { Actor } from '../actor/actor.js'
import { describeMessage } from '../actor/mailbox.js'
import type { Tap } from '../actor/ports.js'
import { quote } from '../env/errors.js'
import { isTooLargeToPrint } from '../env/inspect-depth.js'
import { nameOf } from './waits.js'
import type { World } from './world.js'

interface Sent {
  readonly contents: unknown[]
  /** How many times it is in the mailbox. */
  copies: number
}

export class MutationDetector implements Tap {
  readonly #world: World
  readonly #queued = new WeakMap<Actor, WeakMap<object, Sent>>()

  constructor(world: World) {
    this.#world = world
  }

  sent(to: Actor, value: unknown): void {
    if (to.system || !isData(value)) return
    const queued = this.#queued.get(to) ?? new WeakMap<object, Sent>()
    this.#queued.set(to, queued)
    const earlier = queued.get(value)
    if (earlier === undefined) queued.set(value, { contents: contentsOf(value), copies: 1 })
    else earlier.copies++
  }

  received(by: Actor, value: unknown): void {
    if (by.system) return
    const world = this.#world
    world.progress()
    world.trace.mix(by.pid.id)
    const isText = typeof value === 'string' && !isTooLargeToPrint(value)
    if (typeof value === 'number' || isText) world.trace.mixText(`${value}`)
    const summary = typeof value === 'object' ? describeMessage : quote
    world.trace.record(by.pid.node, 'message', () => ` to ${nameOf(by)}: ${summary(value)}`)
    const queued = this.#queued.get(by)
    const sent = queued?.get(value as object)
    if (sent === undefined) return
    if (--sent.copies === 0) queued?.delete(value as object)
    const compare = (): void => this.#compare(by, value as object, sent.contents)
    // A pending `receive` gets its message during `send`, but resumes only after the sender yields.
    if (by.dispatcher === undefined) Promise.resolve().then(compare)
    else compare()
  }

  #compare(by: Actor, message: object, before: unknown[]): void {
    const now = contentsOf(message)
    if (now.length === before.length && now.every((item, at) => Object.is(item, before[at]))) return
    const problem = `a message to ${nameOf(by)} was changed after it was sent`
    this.#world.fail(new Error(`${problem}; send a copy instead. It is now ${quote(message)}`))
  }
}

/** Excludes class instances, which may change by themselves, as a socket does. */
function isData(value: unknown): value is object {
  if (typeof value !== 'object' || value === null || types.isProxy(value)) return false
  const prototype = Object.getPrototypeOf(value)
  return (
    prototype === null ||
    Object.getPrototypeOf(prototype) === null ||
    Array.isArray(value) ||
    types.isMap(value) ||
    types.isSet(value) ||
    types.isDate(value) ||
    ArrayBuffer.isView(value)
  )
}

/** Every key and value that the message holds, at any depth, in one list. No getter runs. */
function contentsOf(message: object): unknown[] {
  const contents: unknown[] = [message]
  const seen = new Set<object>()
  for (const value of contents) {
    if (!isData(value) || seen.has(value)) continue
    seen.add(value)
    if (Array.isArray(value)) {
      // `Object.values` skips holes, of which a sparse array may have billions.
      for (const item of Object.values(value)) contents.push(item)
      contents.push(value.length)
    } else if (types.isSet(value)) for (const item of value) contents.push(item)
    else if (types.isMap(value)) for (const [key, item] of value) contents.push(key, item)
    else if (types.isDate(value)) contents.push(value.getTime())
    else if (ArrayBuffer.isView(value)) {
      const bytes = Buffer.from(value.buffer, value.byteOffset, value.byteLength)
      contents.push(bytes.toString('latin1'))
    } else {
      for (const key of Object.keys(value)) {
        contents.push(key, Object.getOwnPropertyDescriptor(value, key)?.value)
      }
    }
    contents.push(seen.size)
  }
  return contents
}
