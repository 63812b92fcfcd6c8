// One person's connection. Whatever the session registers or joins goes when it ends, and also
// when its node dies, so there is no code here that cleans up.

import type { Socket } from 'node:net'
import { createInterface } from 'node:readline'
import { defineProcess, groups, nodeOf, type Process, registry, type Term } from 'rookery'

export const USER_COUNT = ['a', 'g', 'users'] as const
const ONE_USER = ['c', 'g', 'users'] as const
const ONLINE = ['p', 'g', 'online'] as const

const LONGEST_LINE = 2000
/** Someone who is this many bytes behind is not reading, and is disconnected. */
const LONGEST_BACKLOG = 1_000_000
const COMMANDS = '/join ROOM, /rooms, /who, /quit'

type Event = { type: 'typed'; line: string } | { type: 'said'; from: string; text: string }

export const Session = defineProcess({
  name: 'chat session',
  async run(socket: Socket, self: Process<Event>) {
    // Other people's text must not reach this terminal as escape codes.
    const write = (line: string): void => {
      socket.write(`${line.replace(/\p{Cc}/gu, ' ')}\r\n`)
      if (socket.writableLength > LONGEST_BACKLOG) socket.destroy()
    }
    readLines(socket, self)
    write(`Welcome to ${self.node.name}. What is your name?`)
    let person: Person | undefined
    for await (const event of self) {
      if (event.type === 'said' && person) write(`[${person.room}] ${event.from}: ${event.text}`)
      else if (event.type !== 'typed' || event.line === '') continue
      else if (person) person.typed(event.line)
      else person = await Person.arrive(self, event.line, write)
    }
  },
})

function isRoom(group: Term): group is ['room', string] {
  return Array.isArray(group) && group[0] === 'room'
}

function readLines(socket: Socket, self: Process<Event>): void {
  const resume = (): Socket => socket.resume()
  let unfinished = 0
  socket.on('data', (bytes: Buffer) => {
    unfinished = bytes.includes('\n') ? 0 : unfinished + bytes.length
    if (unfinished > LONGEST_BACKLOG) socket.destroy()
    // Someone who sends faster than the session reads is made to wait.
    socket.pause()
    self.drain(self.pid).then(resume, resume)
  })
  createInterface({ input: socket, crlfDelay: Number.POSITIVE_INFINITY })
    .on('line', (line) => self.send(self.pid, { type: 'typed', line: line.trim() }))
    .on('error', () => socket.destroy())
  // Behind the lines that came before it.
  socket.on('close', () => self.send(self.pid, { type: 'typed', line: '/quit' }))
  self.signal.addEventListener('abort', () => socket.destroySoon())
  if (socket.destroyed) self.stop()
}

class Person {
  room = 'lobby'
  readonly #self: Process<Event>
  readonly #name: string
  readonly #write: (line: string) => void

  private constructor(self: Process<Event>, name: string, write: (line: string) => void) {
    this.#self = self
    this.#name = name
    this.#write = write
  }

  static async arrive(
    self: Process<Event>,
    name: string,
    write: (line: string) => void,
  ): Promise<Person | undefined> {
    if (name === '/quit') self.stop()
    if (!/^[\p{L}\p{N}][\p{L}\p{M}\p{N} ._'-]{0,31}$/u.test(name)) {
      write('A name is up to 32 letters, digits and spaces. What is your name?')
      return undefined
    }
    await registry.reg(self, ONLINE, name)
    await registry.reg(self, ONE_USER, 1)
    const person = new Person(self, name, write)
    groups.join(self, ['room', person.room])
    write(`Hello, ${name}. You are in the lobby. Commands: ${COMMANDS}`)
    return person
  }

  typed(line: string): void {
    const [, command, rest] = /^(\/\S+)\s*(.*)$/s.exec(line) ?? []
    if (line.length > LONGEST_LINE) this.#write(`A line may have ${LONGEST_LINE} characters.`)
    else if (command !== undefined) this.#obey(command.toLowerCase(), rest ?? '')
    else
      groups.publish(this.#self, ['room', this.room], {
        type: 'said',
        from: this.#name,
        text: line,
      })
  }

  #obey(command: string, rest: string): void {
    const self = this.#self
    if (command === '/join' && rest !== '') {
      groups.leave(self, ['room', this.room])
      this.room = rest.toLowerCase()
      groups.join(self, ['room', this.room])
      this.#write(`You are in ${this.room}.`)
    } else if (command === '/rooms') {
      const rooms = groups.which(self).filter(isRoom)
      const sizes = rooms.map((room) => `${room[1]} (${groups.members(self, room).length})`)
      this.#write(`Rooms: ${sizes.sort().join(', ')}`)
    } else if (command === '/who') {
      const people = registry.lookupValues(self, ONLINE)
      const names = people.map(({ pid, value }) => `${value} on ${nodeOf(pid)}`)
      this.#write(`${registry.getValue(self, USER_COUNT)} online: ${names.sort().join(', ')}`)
    } else if (command === '/quit') self.stop()
    else this.#write(`Commands: ${COMMANDS}`)
  }
}
