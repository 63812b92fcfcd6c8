// What a leader does, on either store.

import { defer, defineLeader, fail, groups, leaderOf, RookeryError } from 'rookery'
import * as assert from 'uvu/assert'
import { rejection } from '../on-node.js'
import { throughout, until, untilEqual } from '../until.js'

/** A leader of a list, which notes in `events` when it is elected and when it surrenders. */
export function listLeader(events = [], more = {}) {
  return defineLeader({
    name: 'list',
    initial: { items: [] },
    elected(_draft, self) {
      events.push({ type: 'elected', node: self.node.name, token: self.term.token })
    },
    surrendered(_state, self) {
      events.push({ type: 'surrendered', node: self.node.name })
    },
    ...more,
    leaderHandlers: {
      add: (draft, item) => draft.items.push(item),
      all: (draft) => draft.items,
      ...more.leaderHandlers,
    },
    handlers: { copy: (state) => state, ...more.handlers },
  })
}

/** Fails unless the terms in `events` follow one another, with rising tokens. */
export function assertTermsAlternate(events) {
  const tokens = events.filter(({ type }) => type === 'elected').map(({ token }) => token)
  assert.ok(
    tokens.every((token, index) => index === 0 || token > tokens[index - 1]),
    `tokens rise: ${tokens}`,
  )
  for (const [index, { type, node }] of events.entries()) {
    assert.is(type, index % 2 === 0 ? 'elected' : 'surrendered')
    if (index % 2 === 1) assert.is(node, events[index - 1].node)
  }
}

/** Starts an instance on each node, and resolves once all know the same leader. */
export async function startInstances(time, nodes, behaviour) {
  const instances = await Promise.all(nodes.map((node) => node.start(behaviour)))
  const members = nodes.map((node, index) => ({
    node,
    pid: instances[index],
    call: (method, arg, options) => node.call(instances[index], method, arg, options),
  }))
  await Promise.all(members.map(({ call }) => call('all')))
  const leaders = () => new Set(nodes.map((node) => leaderOf(node, 'list')))
  await until(time, () => leaders().size === 1)
  const leader = members.find(({ node }) => leaders().has(node.name))
  return { members, leader, others: members.filter((member) => member !== leader) }
}

function mailbox(node, group) {
  const messages = []
  const pid = node.spawn(async (self) => {
    if (group) groups.join(self, group)
    for await (const message of self) messages.push(message)
  })
  return { pid, messages }
}

/** `onCluster(body)` makes a test that runs `body({ nodes, time, isolate, heal })` on three nodes. */
export function leaderSuite(test, onCluster) {
  const promise = (title, definition, body) =>
    test(
      title,
      onCluster(async (cluster) => {
        const events = []
        const notes = []
        const List = listLeader(events, definition(notes))
        const started = await startInstances(cluster.time, cluster.nodes, List)
        await body({ ...cluster, ...started, events, notes, List })
      }),
    )
  const plain = () => ({})
  const handlers = (leaderHandlers) => () => ({ leaderHandlers })

  promise(
    'a call to any instance changes the state, which that instance has at once',
    plain,
    async (t) => {
      for (const [index, { call }] of t.members.entries()) {
        assert.is(await call('add', index), index + 1)
        assert.is((await call('copy')).items.length, index + 1)
      }
      for (const { call } of t.members)
        await untilEqual(t.time, () => call('copy'), { items: [0, 1, 2] })
      assert.is(t.events.length, 1)
    },
  )

  promise(
    'casts and calls through one instance keep their order',
    plain,
    async ({ others: [one] }) => {
      for (let item = 0; item < 50; item++) one.node.cast(one.pid, 'add', item)
      assert.equal(await one.call('all'), [...Array(50).keys()])
    },
  )

  promise('calls go on through a stop of the leader, each applied once', plain, async (t) => {
    const add = async ({ call, node }) => {
      for (let count = 0; count < 40; count++) await call('add', `${node.name} ${count}`)
    }
    const adding = Promise.all(t.others.map(add))
    await until(t.time, async () => (await t.leader.call('copy')).items.length > 5, { every: 1 })
    await t.leader.node.stop()
    await adding
    const items = await t.others[0].call('all')
    assert.equal([items.length, new Set(items).size], [80, 80])
    assertTermsAlternate(t.events)
  })

  promise(
    'a leader without a majority commits and sends nothing, and its calls go to the next',
    handlers({
      tell(draft, to, self) {
        self.send(to, `from ${self.node.name}`)
        return draft.items.push('told')
      },
    }),
    async (t) => {
      const { pid, messages } = mailbox(t.leader.node)
      t.isolate(t.leader.node)
      const call = t.leader.call('tell', pid, { timeout: 60_000 })
      await until(t.time, () => t.events.length === 3)
      assert.equal(messages, [])
      assert.is(leaderOf(t.leader.node, 'list'), undefined)
      t.heal()
      assert.is(await call, 1)
      assert.equal(await t.leader.call('all'), ['told'])
      assert.not(messages.includes(`from ${t.leader.node.name}`))
      // The former leader does not displace its successor.
      await throughout(t.time, 500, () => t.events.length === 3)
      assertTermsAlternate(t.events)
    },
  )

  promise(
    'what a handler sends, publishes and broadcasts leaves after its commit',
    (notes) => ({
      leaderHandlers: {
        async announce(draft, to, self) {
          draft.items.push({ news: 1 })
          self.send(to, draft.items)
          groups.publish(self, 'listeners', draft.items[0])
          self.broadcast(draft.items[0])
          await self.sleep(50)
          notes.push('handled')
        },
      },
      fromLeader: (state, message, self) => notes.push([self.node.name, state.items, message]),
    }),
    async (t) => {
      const { pid, messages } = mailbox(t.leader.node, 'listeners')
      const call = t.others[0].call('announce', pid)
      await until(t.time, () => messages.length > 0, { every: 1 })
      assert.is(t.notes[0], 'handled')
      await call
      await until(t.time, () => t.notes.length === 4)
      assert.equal(messages, [[{ news: 1 }], { news: 1 }])
      const heard = t.nodes.map(({ name }) => [name, [{ news: 1 }], { news: 1 }])
      assert.equal(t.notes.slice(1).sort(), heard.sort())
    },
  )

  promise('a state over its limit fails that call alone', plain, async ({ others: [one] }) => {
    const large = 'x'.repeat(600_000)
    const calls = [large, large, 'small'].map((item) => one.call('add', item).catch((e) => e.code))
    assert.equal(await Promise.all(calls), [1, 'tooLarge', 2])
    assert.equal((await one.call('copy')).items, [large, 'small'])
  })

  promise(
    'a value that cannot be stored fails its call, and names the field',
    handlers({ spoil: (draft) => draft.items.push({ callback() {} }) }),
    async ({ leader }) => {
      for (const call of [leader.call('spoil'), leader.call('add', { callback() {} })]) {
        const error = await rejection(call)
        assert.is(error.code, 'badArgument')
        assert.match(error.message, 'callback')
      }
      assert.equal(await leader.call('all'), [])
    },
  )

  promise(
    'a handler may fail its call or answer it later',
    handlers({
      refuse: () => fail(new RookeryError('taken', 'no')),
      later(draft, _, self) {
        draft.items.push('first')
        return defer(self.sleep(100).then(() => 'done'))
      },
    }),
    async ({ others: [one] }) => {
      assert.is((await rejection(one.call('refuse'))).code, 'taken')
      const later = one.call('later')
      assert.is(await Promise.race([later, one.call('add', 'second')]), 2)
      assert.is(await later, 'done')
    },
  )

  promise(
    'a handler that throws ends its instance, and no other',
    (notes) => ({
      leaderHandlers: {
        explode(draft) {
          notes.push(draft.items.push('lost'))
          throw new Error('boom')
        },
      },
    }),
    async (t) => {
      const [one] = t.others
      const before = one.call('add', 'kept')
      const error = await rejection(one.call('explode'))
      assert.equal([error.code, error.cause.message, await before], ['exited', 'boom', 1])
      assert.equal(await one.call('all'), ['kept'])
      assert.equal([t.notes.length, t.leader.node.isAlive(t.leader.pid)], [1, false])
      assertTermsAlternate(t.events)
    },
  )

  promise(
    'timers, waits and the signal of a term end with it',
    (notes) => ({
      leaderHandlers: {
        hang(_draft, _, self) {
          self.term.signal.addEventListener('abort', () => notes.push('aborted'))
          return self.sleep(600_000)
        },
        tick: (_draft, ms, self) => void self.sendAfter(ms, self.pid, 'tick'),
      },
      leaderInfo: (draft, message) => draft.items.push(message),
      info: (_state, message) => notes.push(message),
    }),
    async (t) => {
      const { node, pid, call } = t.leader
      await call('tick', 0)
      await untilEqual(t.time, () => call('all'), ['tick'])
      await call('tick', 500)
      node.call(pid, 'hang', undefined, { timeout: 600 }).catch(() => {})
      await t.time.advance(100)
      t.isolate(node)
      await until(t.time, () => t.events.length === 3)
      node.send(pid, 'plain')
      await untilEqual(t.time, () => t.notes, ['aborted', 'plain'])
    },
  )

  promise(
    'the state hears once of each instance that comes or goes, whoever leads',
    () => ({
      memberUp: (draft, node) => draft.items.push(`+${node}`),
      memberDown: (draft, node) => draft.items.push(`-${node}`),
    }),
    async (t) => {
      const [one, other] = t.others
      const ups = t.others.map(({ node }) => `+${node.name}`).sort()
      assert.equal((await one.call('all')).sort(), ups)
      const news = async () => (await one.call('all')).slice(2)
      await t.leader.node.stop()
      await untilEqual(t.time, news, [`-${t.leader.node.name}`])
      other.node.exit(other.pid, 'kill')
      await untilEqual(t.time, news, [`-${t.leader.node.name}`, `-${other.node.name}`])
    },
  )

  promise('a worker never leads, and the state outlasts every instance', plain, async (t) => {
    const [{ node }] = t.others
    for (let item = 0; item < 130; item++) await t.leader.call('add', item)
    for (const member of t.members) member.node.exit(member.pid, 'kill')
    const worker = await node.start(t.List, { role: 'worker' })
    await until(t.time, () => leaderOf(node, 'list') === undefined)
    const refused = await rejection(node.call(worker, 'add', 'never', { timeout: 300 }))
    assert.equal([refused.code, leaderOf(node, 'list')], ['noQuorum', undefined])
    const waiting = node.call(worker, 'all')
    await t.leader.node.start(t.List)
    assert.equal(await waiting, [...Array(130).keys()])
  })
}
