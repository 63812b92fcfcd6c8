// Loopback ports that pass connections on to nodes, and that can fall silent as a cut cable does:
// nothing is lost, closed or refused, and everything goes on after the heal.

import { once } from 'node:events'
import { connect, createServer } from 'node:net'

export class LinkProxy {
  /** Where each node really listens, by name. */
  ports = new Map()
  #entrances = new Map()
  #cuts = new Set()
  #connections = new Set()

  /** The port through which `from` reaches `to`. It is held until `close`, so nobody can take it. */
  async entrance(from, to) {
    const way = `${from} ${to}`
    if (!this.#entrances.has(way)) {
      const server = createServer({ allowHalfOpen: true, noDelay: true }, (socket) =>
        this.#accept(socket, from, to),
      )
      const listening = once(server.listen(0, '127.0.0.1'), 'listening')
      this.#entrances.set(
        way,
        listening.then(() => server),
      )
    }
    return (await this.#entrances.get(way)).address().port
  }

  cut(from, to) {
    this.#cuts.add(`${from} ${to}`)
    this.#review()
  }

  /** Drops traffic on just these ways, each a pair of names. */
  cutOnly(ways) {
    this.#cuts = new Set(ways.map((way) => way.join(' ')))
    this.#review()
  }

  async close() {
    const servers = await Promise.all(this.#entrances.values())
    const closed = servers.map((server) => once(server.close(), 'close'))
    for (const connection of this.#connections) connection.destroy()
    await Promise.all(closed)
  }

  #review() {
    for (const connection of this.#connections) connection.review()
  }

  #accept(near, from, to) {
    const outward = () => !this.#cuts.has(`${from} ${to}`)
    const homeward = () => !this.#cuts.has(`${to} ${from}`)
    let far
    let relays = []
    const connection = {
      destroy: () => {
        this.#connections.delete(connection)
        near.destroy()
        far?.destroy()
      },
      review: () => {
        if (far === undefined && outward() && homeward()) {
          const port = this.ports.get(to)
          if (port === undefined || near.destroyed) return connection.destroy()
          far = connect({ host: '127.0.0.1', port, allowHalfOpen: true, noDelay: true })
          relays = [relay(near, far, outward, finished), relay(far, near, homeward, finished)]
        }
        for (const pump of relays) pump()
      },
    }
    const ended = new Set()
    const finished = (source) => {
      if (ended.add(source).size === 2) this.#connections.delete(connection)
    }
    near.on('error', () => {})
    this.#connections.add(connection)
    connection.review()
  }
}

/** One direction. The end of `source` is held up by a cut just as its data is. */
function relay(source, sink, isOpen, finished) {
  const pump = () => {
    while (isOpen() && !(sink.writable && sink.writableNeedDrain)) {
      const chunk = source.destroyed ? null : source.read()
      if (chunk === null) break
      if (sink.writable) sink.write(chunk)
    }
    if (!isOpen() || !(source.readableEnded || source.destroyed)) return
    sink.destroySoon()
    finished(source)
  }
  source.on('error', () => {})
  for (const event of ['readable', 'end', 'close']) source.on(event, pump)
  for (const event of ['drain', 'close']) sink.on(event, pump)
  return pump
}
