// The server that the cast and call workloads talk to, near or far.

import assert from 'node:assert/strict'
import { type Context, defineServer, type RefTo } from 'rookery'

export interface Order {
  id: number
  user: string
  amount: number
  tags: string[]
}

export const Counter = defineServer({
  name: 'counter',
  init: () => ({ total: 0 }),
  handlers: {
    add(state, amount: number): number {
      state.total += amount
      return state.total
    },
    order(state, order: Order): void {
      state.total += order.amount
    },
  },
})

export type CounterRef = RefTo<typeof Counter>

/** `count` casts that each add one, with a call after each thousand. */
export async function casts(
  ctx: Context,
  counter: CounterRef,
  count: number,
  cast: (index: number) => void,
): Promise<void> {
  for (let sent = 0; sent < count; sent += 1000) {
    for (let index = 0; index < 1000; index++) cast(index)
    await ctx.call(counter, 'add', 0)
  }
  assert.equal(await ctx.call(counter, 'add', 0), count)
}

export async function calls(ctx: Context, counter: CounterRef, count: number): Promise<void> {
  for (let made = 0; made < count; made++) await ctx.call(counter, 'add', 1)
}
