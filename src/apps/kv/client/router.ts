// Sends a client's request to the right replica, and retries for as long as it is certain that
// nothing has happened. A write that may have arrived is never sent twice.

import { RookeryError } from '../../../api.js'
import { type BaseContext, quote } from '../../../kit/index.js'
import {
  isRefusal,
  type KvAnswer,
  type KvRefusal,
  type KvRequest,
  type Level,
  type RequestKind,
  receiverTimeout,
  refusalFor,
  tryCall,
} from '../requests.js'
import { type KvMemberStatus, KvView } from '../ring/membership.js'
import { rangeOf } from '../ring/vnodes.js'
import { describeReach, replicasInReach, routeOf } from './routing.js'

const RETRY_MS = 50
/** At ONE, a replica that does not answer a ping in this time is skipped. */
const PING_TIMEOUT_MS = 300
const UNRESPONSIVE_FOR_MS = 5000

export interface RequestOptions {
  readonly level: Level
  readonly timeout: number
  readonly signal: AbortSignal | undefined
}

export class KvRouter {
  readonly view: KvView
  readonly context: BaseContext

  constructor(context: BaseContext) {
    this.context = context
    this.view = context.runtime.demand(KvView)
  }

  async send(
    kind: RequestKind,
    key: string,
    { level, timeout, signal }: RequestOptions,
    value?: Buffer,
    expected?: Buffer,
  ): Promise<Exclude<KvAnswer, KvRefusal>> {
    const { context, view } = this
    const { clock } = context.runtime.env
    const range = rangeOf(key)
    const deadline = clock.monotonic() + timeout
    for (let left = timeout; ; ) {
      const seen = view.changeCount
      const to =
        level === 'ONE' ? await this.#firstResponsive(range, left, signal) : routeOf(view, range)
      if (level === 'ONE') left = Math.max(0, deadline - clock.monotonic())
      const ms = receiverTimeout(left)
      const request: KvRequest = { kind, key, range, level, value, expected, ms, hops: 0 }
      let answer: KvAnswer
      if (to === undefined) answer = { code: 'again', detail: describeReach(view, range) }
      else {
        try {
          const options = { timeout: left, signal }
          answer = (await context.call(to.pid, 'serve', request, options)) as KvAnswer
        } catch (error) {
          answer = refusalFor(error, request, to.pid)
        }
      }
      if (!isRefusal(answer)) return answer
      if (answer.code !== 'again') throw failure(request, answer)
      left = deadline - clock.monotonic()
      // Without a route, a retry is useless until the view changes.
      const pause = to === undefined && level !== 'ONE' ? left : Math.min(left, RETRY_MS)
      const hasChanged = (): boolean => view.changeCount !== seen
      await view.changed.waitInCall(context, undefined, hasChanged, Math.max(0, pause), signal)
      left = deadline - clock.monotonic()
      // A write that is sent at the last moment would turn 'noQuorum' into 'unknownOutcome'.
      if (left <= timeout - receiverTimeout(timeout)) throw failure(request, answer)
    }
  }

  /** The first replica that answers a ping. The view still lists a replica that was just cut off. */
  async #firstResponsive(
    range: number,
    ms: number,
    signal: RequestOptions['signal'],
  ): Promise<KvMemberStatus | undefined> {
    const { context, view } = this
    const silent = view.unresponsiveUntil
    const { env, origin } = context.runtime
    const now = env.clock.monotonic()
    const isUnresponsive = ({ pid }: KvMemberStatus): number => Number(now < (silent.get(pid) ?? 0))
    const statuses = replicasInReach(view, range)
    statuses.sort((a, b) => isUnresponsive(a) - isUnresponsive(b))
    const options = { timeout: Math.min(PING_TIMEOUT_MS, ms / (statuses.length + 1)), signal }
    for (const status of statuses) {
      if (status.pid.origin === origin || statuses.length === 1) return status
      if (await tryCall(context, status.pid, 'ping', undefined, options)) return status
      silent.set(status.pid, now + UNRESPONSIVE_FOR_MS)
    }
    return statuses[0]
  }
}

function failure({ kind, key, level }: KvRequest, { code, detail }: KvRefusal): RookeryError {
  const what = `${kind} ${quote(key)} at ${level}`
  if (code !== 'unknownOutcome') {
    return new RookeryError(code === 'again' ? 'noQuorum' : code, `cannot ${what}: ${detail}`)
  }
  return new RookeryError(code, `${what} may or may not have happened: ${detail}`)
}
