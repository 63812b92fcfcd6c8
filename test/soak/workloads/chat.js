// People on TCP connections, who talk, change rooms and leave. Each hears another's lines in order
// and at most once. Once all has healed, every node knows who is there, and all hear each other.

import assert from 'node:assert/strict'
import { connect } from 'node:net'
import { createInterface } from 'node:readline'
import { notYet } from '../outage.js'

const ANSWER_MS = 300

class Person {
  said = 0
  /** The number of the last line of each speaker. */
  heard = new Map()
  /** The last answers to /who and /rooms. */
  told = {}

  constructor(run, node, name) {
    this.name = name
    this.socket = connect(run.fleet.portOf(node, 'chat'), '127.0.0.1').unref()
    createInterface({ input: this.socket })
      .on('error', () => {})
      .on('line', (line) => {
        try {
          this.#hear(run, line)
        } catch (error) {
          run.fail('chat', error)
        }
      })
    this.type(name)
  }

  type(line) {
    this.socket.write(`${line}\n`)
  }

  say() {
    this.type(`${++this.said}`)
  }

  #hear(run, line) {
    if (/^\d+ online/.test(line)) this.told.who = line
    if (line.startsWith('Rooms')) this.told.rooms = line
    const [, from, number] = /^\[.*\] (\w+): (\d+)$/.exec(line) ?? []
    if (from === undefined) return
    const last = this.heard.get(from) ?? 0
    this.heard.set(from, Number(number))
    assert.ok(Number(number) > last, `${this.name} heard line ${number} of ${from} after ${last}`)
    run.count('chat: lines checked')
  }
}

export function chat(run) {
  const residents = new Map()
  let visitor
  let people = 0

  function residentOf(node) {
    if (!residents.get(node)?.socket.writable) {
      residents.set(node, new Person(run, node, `resident${people++}`))
    }
    return residents.get(node)
  }

  return {
    clients: 1,
    everyMs: 250,
    step(node) {
      if (run.rng.random() < 0.8) return residentOf(node).say()
      visitor?.socket[run.pick(['end', 'destroy'])]()
      visitor = new Person(run, node, `visitor${people++}`)
      visitor.say()
      visitor.type(`/join room ${people}`)
      visitor.say()
    },
    async audit() {
      visitor?.socket.destroy()
      const everyone = run.fleet.nodes.map(residentOf)
      const names = [...residents].map(([node, { name }]) => `${name} on ${node.name}`)
      const who = `${names.length} online: ${names.sort().join(', ')}`
      const rooms = `Rooms: lobby (${names.length})`
      const before = everyone.map(({ said }) => said)
      for (const person of everyone) {
        person.told = {}
        person.say()
        person.type('/who\n/rooms')
      }
      await run.real.advance(ANSWER_MS)
      for (const { name, told, heard } of everyone) {
        if (told.who !== who) throw notYet(`${name} was told "${told.who}", not "${who}"`)
        if (told.rooms !== rooms) throw notYet(`${name} was told "${told.rooms}", not "${rooms}"`)
        const unheard = everyone.find((other, index) => !(heard.get(other.name) > before[index]))
        if (unheard) throw notYet(`${name} does not hear ${unheard.name}`)
      }
    },
  }
}
