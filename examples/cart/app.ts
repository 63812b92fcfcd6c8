// A shopping cart for each user, behind HTTP. A request to any node reaches the user's one process,
// or starts it. The process keeps its state in the KV store, and ends when it has been idle.
//   GET /carts/USER    POST /carts/USER/ITEM adds one    DELETE /carts/USER/ITEM takes all out

import { createServer, type IncomingMessage } from 'node:http'
import {
  type Child,
  type Context,
  child,
  defineServer,
  type KeyTo,
  type Process,
  RookeryError,
  registry,
} from 'rookery'
import { kvClient } from 'rookery/kv'
import { type Doorway, open } from '../doorway.js'

const IDLE_MS = 30_000
const PATH = /^\/carts\/([\w.@-]{1,64})(?:\/([\w.@-]{1,64}))?$/

type Items = Map<string, number>

interface CartState {
  readonly key: string
  /** Nothing is stored for a user who has never added anything. */
  stored: Items | undefined
  idle: { cancel(): void } | undefined
}

export const Cart = defineServer({
  name: 'cart',
  async init(user: string, self): Promise<CartState> {
    const key = `cart/${user}`
    const state = { key, stored: await kvClient<Items>(self).get(key), idle: undefined }
    touch(state, self)
    return state
  },
  handlers: {
    list: (state, _arg: void, self) => touch(state, self),
    add: (state, item: string, self) =>
      change(state, self, (items) => items.set(item, (items.get(item) ?? 0) + 1)),
    remove: (state, item: string, self) => change(state, self, (items) => items.delete(item)),
  },
  info: (_state, message, self) => message === 'idle' && self.stop(),
})

function touch(state: CartState, self: Process): Items {
  state.idle?.cancel()
  state.idle = self.sendAfter(IDLE_MS, self.pid, 'idle')
  return state.stored ?? new Map()
}

/**
 * `edit` says whether it changed anything. If the write fails the process crashes, and its successor
 * reads what was stored. That write may still arrive, so each is a compare-and-set: a late `put`
 * would undo what the successor has answered.
 */
async function change(
  state: CartState,
  self: Process,
  edit: (items: Items) => unknown,
): Promise<Items> {
  const kv = kvClient<Items>(self)
  for (;;) {
    const { key, stored } = state
    const items = new Map(stored)
    if (!edit(items)) return touch(state, self)
    try {
      await (stored ? kv.update(key, stored, items) : kv.insert(key, items))
      state.stored = items
      return touch(state, self)
    } catch (error) {
      if (!(error instanceof RookeryError && ['taken', 'mismatch'].includes(error.code)))
        throw error
      state.stored = await kv.get(key)
    }
  }
}

/** 'noproc' means that the cart idled out before it saw the call, so trying again is safe. */
async function ask(ctx: Context, user: string, method: string, item: string): Promise<Items> {
  const name: KeyTo<typeof Cart> = ['n', 'g', ['cart', user]]
  for (let attempt = 1; ; attempt++) {
    const cart = await registry.whereOrStart(ctx, name, Cart, user)
    try {
      if (method === 'GET') return await ctx.call(cart, 'list')
      return await ctx.call(cart, method === 'POST' ? 'add' : 'remove', item)
    } catch (error) {
      if (!(error instanceof RookeryError && error.code === 'noproc' && attempt < 10)) throw error
      await ctx.sleep(10 * attempt)
    }
  }
}

async function answer(ctx: Context, request: IncomingMessage): Promise<[number, object]> {
  const { method = '', url = '' } = request
  const [, user, item] = PATH.exec(url) ?? []
  if (user === undefined || !(item ? ['POST', 'DELETE'] : ['GET']).includes(method)) {
    return [404, { error: 'use GET /carts/USER, or POST or DELETE /carts/USER/ITEM' }]
  }
  try {
    return [200, Object.fromEntries(await ask(ctx, user, method, item ?? ''))]
  } catch (error) {
    return [503, { error: (error as Error).message }]
  }
}

const Shop = defineServer({
  name: 'cart shop',
  async init(doorway: Doorway, self) {
    const server = createServer(async (request, response) => {
      const [status, body] = await answer(self, request)
      response.writeHead(status, { 'content-type': 'application/json' })
      response.end(`${JSON.stringify(body)}\n`)
    })
    self.signal.addEventListener('abort', () => server.closeAllConnections())
    await open(server, doorway, self)
  },
  handlers: {},
})

export function carts(doorway: Doorway): Child {
  return child(Shop, doorway)
}
