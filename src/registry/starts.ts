// `whereOrStart`. The callers on one node share one attempt at a name. Between nodes the name itself
// decides: a process runs nothing until it holds it, so the loser of a race leaves no trace.
//
// An attempt may take as long as the longest timeout among its callers, counted from its own
// beginning, whether or not those callers still wait. Then its process is killed, and the callers
// that have time left begin a new attempt.

import type { Actor } from '../actor/actor.js'
import type { BaseContext } from '../actor/context.js'
import { type BaseBehaviour, launch } from '../actor/launch.js'
import type { ProcessId } from '../actor/pid.js'
import type { Timer } from '../actor/scheduling/timers.js'
import type { Wait } from '../actor/scheduling/wait.js'
import type { CallOptions, Name } from '../actor/types.js'
import { hasCode, quote, RookeryError } from '../env/errors.js'
import { blockedBy, isTransient } from '../store/errors.js'
import type { Registry } from './registry.js'
import { parseTerm, textOf } from './table/term.js'

/** While the holder's node is down. */
export const LOOK_AGAIN_MS = 20

export interface StartRequest {
  readonly context: BaseContext
  readonly behaviour: BaseBehaviour
  readonly arg: unknown
  readonly wait: Wait<ProcessId>
  readonly timeoutMs: number
}

interface Attempt {
  readonly requests: Set<StartRequest>
  actor: Actor | undefined
  /** Whether the process got the name. From then on, a failure is its own. */
  named: boolean
  readonly begunAt: number
  deadline: number
  /** How many of the waiting callers have no timeout. The deadline holds only when none has. */
  unlimited: number
  timer: Timer | undefined
  /** Whether the process was killed at the deadline. */
  expired: boolean
}

export class Starts {
  readonly #registry: Registry
  /** By the name's scope and text. */
  readonly #attempts = new Map<string, Attempt>()

  constructor(registry: Registry) {
    this.#registry = registry
  }

  request(
    name: Name,
    request: Omit<StartRequest, 'timeoutMs'>,
    options: CallOptions | undefined,
  ): void {
    const { context, wait } = request
    const id = name[1] + textOf(context.runtime, name[2])
    const { failoverMs } = this.#registry.stored.coordination
    wait.applyOptions(options, failoverMs, () => wait.reject(this.#verdict(this.#nameOf(id))))
    this.#serve(id, name, { ...request, timeoutMs: options?.timeout ?? failoverMs })
  }

  #serve(id: string, name: Name, request: StartRequest): void {
    const { context, wait } = request
    const { runtime } = context
    const holder = this.#registry.where(name)
    const attempt = this.#attempts.get(id)
    const starting = holder === attempt?.actor?.pid && holder !== context.actor?.pid
    if (wait.settled) return
    if (holder === undefined || starting) this.#follow(id, attempt, request)
    else if (this.#registry.replication.reaches(holder)) wait.scheduleResolve(holder)
    else {
      const ring = (): void => this.#serve(id, this.#nameOf(id), request)
      runtime.timers.after(LOOK_AGAIN_MS, { fire: ring }, false)
    }
  }

  /** Why a caller's time ran out. */
  #verdict(name: Name): Error {
    const holder = this.#registry.where(name)
    if (holder?.actor !== undefined) {
      return new RookeryError('timeout', `the holder of ${quote(name)} is still starting`)
    }
    const { stored, table } = this.#registry
    if (holder !== undefined) {
      return blockedBy(table.runtime, `${holder} holds ${quote(name)}, but its node is down`)
    }
    if (name[1] === 'g') return stored.whyUnclaimed(name)
    return new RookeryError('timeout', `the start of a holder of ${quote(name)} timed out`)
  }

  #follow(id: string, running: Attempt | undefined, request: StartRequest): void {
    const attempt = running ?? this.#begin(id, request)
    const unlimited = request.timeoutMs === Number.POSITIVE_INFINITY
    const allowedMs = unlimited ? this.#registry.stored.coordination.failoverMs : request.timeoutMs
    attempt.deadline = Math.max(attempt.deadline, attempt.begunAt + allowedMs)
    if (unlimited) attempt.unlimited++
    attempt.requests.add(request)
    request.wait.onSettled(() => {
      if (!attempt.requests.delete(request)) return
      if (unlimited) attempt.unlimited--
      if (attempt.requests.size > 0 || attempt.named) this.#enforceDeadline(attempt)
      else {
        // Its callers may have been told that nothing happened.
        this.#attempts.delete(id)
        attempt.actor?.end('normal')
      }
    })
  }

  /** Kills the attempt's process if the deadline has passed, or else looks again at the deadline. */
  #enforceDeadline(attempt: Attempt): void {
    const { env, timers } = this.#registry.table.runtime
    if (attempt.timer !== undefined) timers.cancel(attempt.timer)
    if (attempt.unlimited > 0) return
    if (env.clock.monotonic() < attempt.deadline) {
      attempt.timer = timers.at(
        attempt.deadline,
        { fire: () => this.#enforceDeadline(attempt) },
        false,
      )
    } else {
      attempt.expired = true
      attempt.actor?.end('killed')
    }
  }

  #begin(id: string, { context, behaviour, arg }: StartRequest): Attempt {
    const name = this.#nameOf(id)
    const { env, timers } = context.runtime
    const begunAt = env.clock.monotonic()
    const attempt: Attempt = {
      requests: new Set(),
      actor: undefined,
      named: name[1] === 'l',
      begunAt,
      deadline: begunAt,
      unlimited: 0,
      timer: undefined,
      expired: false,
    }
    const slot = this.#registry.table.open(name)
    const stopListening = slot.shelf.listen(slot, {
      added({ pid }) {
        if (pid === attempt.actor?.pid) attempt.named = true
      },
    })
    const finish = (): StartRequest[] => {
      const requests = [...attempt.requests]
      attempt.requests.clear()
      stopListening()
      if (attempt.timer !== undefined) timers.cancel(attempt.timer)
      if (this.#attempts.get(id) === attempt) this.#attempts.delete(id)
      return requests
    }
    this.#attempts.set(id, attempt)
    attempt.actor = launch(context.runtime, context, behaviour, arg, { name }, undefined, {
      resolve(pid) {
        for (const { wait } of finish()) wait.resolve(pid)
      },
      reject: (error) => {
        const mayRetry = isTransient(error) && !hasCode(error, 'overloaded')
        const unclaimed = !attempt.named && (hasCode(error, 'taken') || mayRetry)
        for (const request of finish()) {
          if (unclaimed || attempt.expired) this.#serve(id, name, request)
          else request.wait.reject(error)
        }
      },
    })
    return attempt
  }

  /** A copy that no caller can change. */
  #nameOf(id: string): Name {
    return ['n', id[0] as Name[1], parseTerm(this.#registry.table.runtime, id.slice(1))]
  }
}
