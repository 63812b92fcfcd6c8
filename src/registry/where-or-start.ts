// `whereOrStart`. The callers on one node share one attempt to start a holder. Between nodes, the
// name's lock decides: a process runs no code until it holds the name, so a loser has no effect.
//
// An attempt may take as long as the longest timeout among its callers, counted from its own
// beginning, whether or not those callers still wait. Then its process is killed, and the callers
// that have time left begin a new attempt.

import type { Actor } from '../actor/actor.js'
import { type BaseContext, contextOf } from '../actor/context.js'
import { type BaseBehaviour, checkBehaviour, checkName, launch } from '../actor/launch.js'
import type { ProcessId } from '../actor/pid.js'
import type { Runtime } from '../actor/runtime.js'
import type { Timer } from '../actor/scheduling/timers.js'
import type { Wait } from '../actor/scheduling/wait.js'
import type { ArgAnd, Behaviour, CallOptions, Context, Name, Ref } from '../actor/types.js'
import { hasCode, quote, RookeryError } from '../env/errors.js'
import { blockedBy, isTransient } from '../store/errors.js'
import { PeerOptions } from '../store/peer-options.js'
import { type Registry, registryOf } from './registry.js'
import { parseTerm, textOf } from './table/term.js'

/** The name's holder; if there is none, starts one here. Racing callers get the same pid. */
export function whereOrStart<A, Api, M>(
  ctx: Context,
  key: Name<NoInfer<Api>>,
  behaviour: Behaviour<A, Api, M>,
  ...[arg, options]: ArgAnd<A, CallOptions>
): Promise<Ref<Api, M>> {
  const context = contextOf(ctx)
  const { runtime } = context
  return context.waitFor<ProcessId>('a holder of', key, (wait) => {
    checkName('key', key)
    const launcher = checkBehaviour('behaviour', behaviour)
    const attempts = runtime.demand(StartAttempts)
    const id = key[1] + textOf(runtime, key[2])
    const { failoverMs } = runtime.service(PeerOptions)
    wait.applyOptions(options, failoverMs, () => wait.reject(attempts.timeoutError(id)))
    const timeoutMs = options?.timeout ?? failoverMs
    attempts.serve(id, key, { context, behaviour: launcher, arg, wait, timeoutMs })
  })
}

interface StartRequest {
  readonly context: BaseContext
  readonly behaviour: BaseBehaviour
  readonly arg: unknown
  readonly wait: Wait<ProcessId>
  readonly timeoutMs: number
}

class Attempt {
  readonly requests = new Set<StartRequest>()
  actor: Actor | undefined
  /** Whether the process got the name. A failure after that is the error of its `init`. */
  named = false
  readonly begunAt: number
  deadline: number
  /** How many of the waiting callers have no timeout. The deadline holds only when none has. */
  unlimited = 0
  timer: Timer | undefined
  /** Whether the process was killed at the deadline. */
  expired = false

  constructor(now: number) {
    this.begunAt = now
    this.deadline = now
  }
}

class StartAttempts {
  readonly #registry: Registry
  /** The running attempts by id, which is the name's scope and canonical text. */
  readonly #attempts = new Map<string, Attempt>()

  constructor(runtime: Runtime) {
    this.#registry = registryOf(runtime)
  }

  serve(id: string, name: Name, request: StartRequest): void {
    const { context, wait } = request
    const holder = this.#registry.where(name)
    const attempt = this.#attempts.get(id)
    const starting = holder === attempt?.actor?.pid && holder !== context.actor?.pid
    if (wait.settled) return
    if (holder === undefined || starting) this.#joinAttempt(id, attempt, request)
    else if (this.#registry.replication.reaches(holder)) wait.scheduleResolve(holder)
    else {
      // The holder's node is down.
      const stopListening = this.#registry.onReachabilityChange(name, () => {
        stopListening()
        context.runtime.scheduler.defer(() => this.serve(id, this.#nameOf(id), request))
      })
      wait.onSettled(stopListening)
    }
  }

  /** The error that says why a caller's time ran out. */
  timeoutError(id: string): Error {
    const name = this.#nameOf(id)
    const holder = this.#registry.where(name)
    if (holder?.actor !== undefined) {
      return new RookeryError('timeout', `the holder of ${quote(name)} is still starting`)
    }
    const { storeKeys, table } = this.#registry
    if (holder !== undefined) {
      return blockedBy(table.runtime, `${holder} holds ${quote(name)}, but its node is down`)
    }
    if (name[1] === 'g') return storeKeys.whyNoHolder(name)
    return new RookeryError('timeout', `the start of a holder of ${quote(name)} timed out`)
  }

  #joinAttempt(id: string, running: Attempt | undefined, request: StartRequest): void {
    const attempt = running ?? this.#begin(id, request)
    const unlimited = request.timeoutMs === Number.POSITIVE_INFINITY
    const { failoverMs } = request.context.runtime.service(PeerOptions)
    const allowedMs = unlimited ? failoverMs : request.timeoutMs
    attempt.deadline = Math.max(attempt.deadline, attempt.begunAt + allowedMs)
    if (unlimited) attempt.unlimited++
    attempt.requests.add(request)
    request.wait.onSettled(() => {
      if (!attempt.requests.delete(request)) return
      if (unlimited) attempt.unlimited--
      if (attempt.requests.size > 0 || attempt.named) this.#enforceDeadline(attempt)
      else {
        // The callers may have been told that nothing happened, so the process must not start later.
        this.#attempts.delete(id)
        attempt.actor?.end('normal')
      }
    })
  }

  /** Kills the attempt's process if the deadline has passed, or else sets a timer for it. */
  #enforceDeadline(attempt: Attempt): void {
    const { env, timers } = this.#registry.table.runtime
    if (attempt.timer !== undefined) timers.cancel(attempt.timer)
    if (attempt.unlimited > 0) return
    if (env.clock.monotonic() < attempt.deadline) {
      const fire = (): void => this.#enforceDeadline(attempt)
      attempt.timer = timers.at(attempt.deadline, { fire }, false)
    } else {
      attempt.expired = true
      attempt.actor?.end('killed')
    }
  }

  #begin(id: string, { context, behaviour, arg }: StartRequest): Attempt {
    const name = this.#nameOf(id)
    const { env, timers } = context.runtime
    const attempt = new Attempt(env.clock.monotonic())
    attempt.named = name[1] === 'l'
    const entry = this.#registry.table.open(name)
    const stopListening = entry.index.listen(entry, {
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
        const lostName = !attempt.named && (hasCode(error, 'taken') || mayRetry)
        for (const request of finish()) {
          if (lostName || attempt.expired) this.serve(id, name, request)
          else request.wait.reject(error)
        }
      },
    })
    return attempt
  }

  /** Rebuilds the name from its id, since a caller may have changed the array that it passed. */
  #nameOf(id: string): Name {
    return ['n', id[0] as Name[1], parseTerm(this.#registry.table.runtime, id.slice(1))]
  }
}
