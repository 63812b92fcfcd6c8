// Nodes in OS processes of their own, on loopback, driven much as a simulation is:
//
//   await withRealCluster(async (real) => {
//     const [a, b, c] = await real.cluster(3)
//     await a.evaluate(({ node, groups }, name) => {
//       node.spawn((self) => { groups.join(self, name); return self.receive() })
//     }, 'workers')
//     real.partition([a], [b, c])
//     await untilEqual(real, () => b.evaluate(({ node }) => node.nodes()), ['n3'])
//   })
//
// A node's address is a port of the proxy, so it is known before the start and outlasts a restart.

import { fork, spawn } from 'node:child_process'
import { once } from 'node:events'
import { mkdtemp, rm } from 'node:fs/promises'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { realTime, until } from '../until.js'
import { LinkProxy } from './link-proxy.js'

const PROGRAM = new URL('real-node.js', import.meta.url)
const SECRET = 'the secret of a test cluster'
const SHOWN_LINES = 60
const STOP_MS = 20_000

/** However `body` ends, no process, port or folder is left. A failure shows the nodes' logs. */
export async function withRealCluster(body) {
  const real = new RealCluster(await mkdtemp(join(tmpdir(), 'rookery-')))
  try {
    const result = await body(real)
    if (real.deaths.length > 0) throw new Error(`${real.deaths.join(', ')} ended unasked`)
    return result
  } catch (error) {
    console.error(['The last lines of the nodes:', ...real.lines.slice(-SHOWN_LINES)].join('\n'))
    throw error
  } finally {
    await real.close()
  }
}

class RealCluster {
  /** With an address, it lets a tool or a node of the test's own process join. */
  secret = SECRET
  proxy = new LinkProxy()
  lines = []
  /** What the nodes wrote to stdout and stderr, which their loggers never do. */
  printed = []
  deaths = []
  hasEtcd = false
  #nodes = new Map()
  #namesByPort = new Map()
  #began = realTime.elapsed()

  constructor(folder) {
    this.folder = folder
  }

  elapsed = () => realTime.elapsed() - this.#began
  advance = realTime.advance

  /** The address of the node with this name, which need not have started. */
  async addressOf(name) {
    const port = await this.proxy.entrance('(outside)', name)
    this.#namesByPort.set(port, name)
    return `127.0.0.1:${port}`
  }

  /** Nodes that start from now on use the etcd at `host`. In a cut or partition it is 'etcd'. */
  useEtcd(host) {
    this.hasEtcd = true
    this.proxy.ports.set('etcd', Number(host.split(':')[1]))
  }

  /**
   * Takes `startNode`'s options, and: `dataDir: true` for a fresh folder; `module`, the URL of a file
   * whose exports `evaluate` gets and whose `exposes` the node does; `execArgv` for Node itself.
   */
  async startNode({ name = `n${this.#nodes.size + 1}`, dataDir, ...options } = {}) {
    if (this.#nodes.has(name)) throw new Error(`${name} has been started; restart it instead`)
    const node = new RealNode(this, name, dataDir === true ? join(this.folder, name) : dataDir)
    this.#nodes.set(name, node)
    node.address = await this.addressOf(name)
    return node.start(options)
  }

  /** Nodes n1, n2, … that share one seed list, each with a disk, connected and ready. */
  async cluster(size, options) {
    const names = Array.from({ length: size }, (_, index) => `n${this.#nodes.size + index + 1}`)
    const seeds = await Promise.all(names.map((name) => this.addressOf(name)))
    const nodes = await Promise.all(
      names.map((name) => this.startNode({ seeds, dataDir: true, ...options, name })),
    )
    const formed = ({ node }, size, voters) =>
      node.nodes().length >= size - 1 &&
      node.status().members.filter((member) => member.voter).length >= voters
    const voters = this.hasEtcd ? 0 : Math.min(size, 5)
    for (const member of nodes) {
      await until(this, () => member.evaluate(formed, size, voters))
      await member.evaluate(({ node }) => node.ready({ timeout: 30_000 }))
    }
    return nodes
  }

  /** Silently holds traffic between the sides, in place of any earlier partition or cut. */
  partition(...sides) {
    const groups = sides.map((side) => side.map(nameOf))
    const ways = groups.flat().flatMap((from) => groups.flat().map((to) => [from, to]))
    const together = (way) => groups.some((side) => way.every((name) => side.includes(name)))
    this.note('test', `partition ${groups.join(' | ')}`)
    this.proxy.cutOnly(ways.filter((way) => !together(way)))
  }

  /** Silently holds traffic in one direction. */
  cut(from, to) {
    this.note('test', `cut from ${nameOf(from)} to ${nameOf(to)}`)
    this.proxy.cut(nameOf(from), nameOf(to))
  }

  heal() {
    this.note('test', 'heal')
    this.proxy.cutOnly([])
  }

  /** The port that `from` must dial to reach what is at `port`. */
  route(from, port) {
    const to = this.#namesByPort.get(port)
    return to === undefined ? port : this.proxy.entrance(from, to)
  }

  note(who, text) {
    const line = `${(this.elapsed() / 1000).toFixed(3).padStart(9)} s  ${who}  ${text}`
    if (process.env.ROOKERY_TRACE) console.error(line)
    this.lines.push(line)
  }

  async close() {
    this.closed = true
    await Promise.all([...this.#nodes.values()].map((node) => node.kill()))
    await this.proxy.close()
    await rm(this.folder, { recursive: true, force: true })
  }
}

const nameOf = (node) => node.name ?? node

/** One node, through all its restarts. */
class RealNode {
  /** What it has logged from `info` up, as { level, message, fields }. */
  log = []
  #real
  #options
  #child
  #exited
  #expectExit = false
  #answers = new Map()
  #asked = 0

  constructor(real, name, dataDir) {
    this.#real = real
    this.name = name
    this.dataDir = dataDir
  }

  get pid() {
    return this.#child?.pid
  }

  /**
   * Runs `action({ node, state, ...rookery, ...module }, ...args)` in the node's OS process. Only its
   * text goes there, so it can use no variable around it; `state` is an object for keeping things.
   * Arguments and the result are cloned: a pid comes back as { node, id }. An error keeps its `code`.
   */
  evaluate(action, ...args) {
    return this.#ask({ type: 'evaluate', source: String(action), args })
  }

  /** SIGKILL. */
  async kill() {
    this.#expectExit = true
    this.#signal('SIGKILL')
    await this.#exited
  }

  /** SIGSTOP. */
  suspend() {
    this.#signal('SIGSTOP')
  }

  /** SIGCONT. */
  resume() {
    this.#signal('SIGCONT')
  }

  /** `node.stop()`, after which the process must end by itself. */
  async stop() {
    await this.#ask({ type: 'stop' })
    this.#expectExit = true
    this.#child.disconnect()
    await until(this.#real, () => this.#child === undefined, { within: STOP_MS })
  }

  /** With the address, options and disk that it had. It is killed first if it is running. */
  async restart({ wipe = false, ...changes } = {}) {
    await this.kill()
    if (wipe && this.dataDir) await rm(this.dataDir, { recursive: true, force: true })
    return this.start({ ...this.#options, ...changes })
  }

  async start(given) {
    const { module, execArgv = [], ...rest } = given
    const { name, dataDir, address } = this
    const etcd = this.#real.hasEtcd && `127.0.0.1:${await this.#real.proxy.entrance(name, 'etcd')}`
    if (this.#real.closed) throw new Error('the test is over')
    this.#options = given
    this.#launch(execArgv)
    const options = { name, dataDir, listen: 0, advertise: address, secret: SECRET, ...rest }
    await this.#ask({ type: 'start', options, etcd, module: module?.toString() })
    return this
  }

  #launch(execArgv) {
    const real = this.#real
    const stdio = ['ignore', 'pipe', 'pipe', 'ipc']
    const child = fork(PROGRAM, { execArgv, stdio, serialization: 'advanced' })
    // Its input ends when the test's process does, even by SIGKILL; a stopped node would not notice.
    const reaper = spawn('sh', ['-c', `read _; kill -KILL ${child.pid}`], {
      stdio: ['pipe', 'ignore', 'ignore'],
      detached: true,
    })
    this.#child = child
    this.#expectExit = false
    for (const stream of [child.stdout, child.stderr]) {
      stream.setEncoding('utf8').on('data', (text) => {
        real.printed.push(`${this.name}: ${text.trimEnd()}`)
        real.note(this.name, text.trimEnd())
      })
    }
    child.on('message', (message) => this.#hear(child, message))
    this.#exited = once(child, 'exit').then(([code, signal]) => {
      reaper.kill('SIGKILL')
      this.#child = undefined
      real.proxy.ports.delete(this.name)
      if (!this.#expectExit) real.deaths.push(`${this.name} (${signal ?? `exit code ${code}`})`)
      for (const answer of this.#answers.values()) answer({ error: this.#gone() })
    })
  }

  async #hear(child, message) {
    const real = this.#real
    if (child !== this.#child) return
    if (message.type === 'answer') this.#answers.get(message.id)?.(message)
    else if (message.type === 'listening') real.proxy.ports.set(this.name, message.port)
    else if (message.type === 'route') {
      child.send({ ...message, through: await real.route(this.name, message.port) }, () => {})
    } else {
      const { level, message: text, fields } = message
      this.log.push({ level, message: text, fields })
      const details = Object.entries(fields).map(([name, value]) => ` ${name}=${value}`)
      real.note(this.name, `${text}${details.slice(1).join('')}`)
    }
  }

  async #ask(request) {
    const id = this.#asked++
    const { value, error } = await new Promise((answer) => {
      if (this.#child === undefined) return answer({ error: this.#gone() })
      this.#answers.set(id, answer)
      // If it cannot be sent the process is ending, and its exit answers.
      this.#child.send({ ...request, id }, () => {})
    }).finally(() => this.#answers.delete(id))
    if (error !== undefined) throw Object.assign(new Error(), error)
    return value
  }

  #gone() {
    return { message: `the OS process of ${this.name} has ended`, code: 'stopped' }
  }

  #signal(signal) {
    if (this.#child?.kill(signal) && !this.#real.closed)
      this.#real.note('test', `${signal} ${this.name}`)
  }
}
