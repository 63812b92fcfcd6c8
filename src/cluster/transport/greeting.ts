// The messages of the handshake. They are JSON, so that any two versions can tell that they differ.

import { isIncarnation, isNodeName } from '../../actor/pid.js'
import { printable, quote, RookeryError } from '../../env/errors.js'
import { formatAddress, isWildcard, parseAddress } from '../../env/network/address.js'
import { PROTOCOL_VERSION } from './wire.js'

const LARGEST_GREETING_BYTES = 16 * 1024

export interface Hello {
  type: 'hello'
  version: number
  name: string
  incarnation: string
  hidden: boolean
  address: string | undefined
  /** The other end of the socket, as the sender sees it. */
  sees: string
}

export interface Accept {
  type: 'accept'
  /** Whether the sender still has another connection to the receiver. */
  connected: boolean
  /** The sender's open channels, by name and number. */
  channels: [string, number][]
}

export type Greeting = Hello | Accept | { type: 'duplicate' } | { type: 'refuse'; reason: string }

export function refusal(reason: string): RookeryError {
  return new RookeryError('refused', reason)
}

export function encodeGreeting(greeting: Greeting): Uint8Array {
  return Buffer.from(JSON.stringify(greeting))
}

/** `remote` is where it came from. Throws 'refused' unless it is a greeting of this version. */
export function decodeGreeting(bytes: Uint8Array, remote: string): Greeting {
  try {
    if (bytes.length <= LARGEST_GREETING_BYTES) {
      const greeting = checked(JSON.parse(Buffer.from(bytes).toString()), remote)
      if (greeting !== undefined) return greeting
    }
  } catch (error) {
    if (error instanceof RookeryError && error.code === 'refused') throw error
  }
  throw refusal('what it sent is not the handshake of a Rookery node')
}

function checked(greeting: Greeting, remote: string): Greeting | undefined {
  switch (greeting.type) {
    case 'hello':
      return checkedHello(greeting, remote)
    case 'accept': {
      const sound = ([name, id]: [string, number]): boolean =>
        typeof name === 'string' && Number.isSafeInteger(id) && id > 0
      return greeting.channels.every(sound) ? greeting : undefined
    }
    case 'duplicate':
      return greeting
    case 'refuse':
      return { type: 'refuse', reason: printable(greeting.reason.slice(0, 1000)) }
    default:
      return undefined
  }
}

function checkedHello(hello: Hello, remote: string): Hello | undefined {
  if (hello.version !== PROTOCOL_VERSION) {
    const versions = `${quote(hello.version)} and ${PROTOCOL_VERSION}`
    throw refusal(`the protocol versions ${versions} differ; run one release of Rookery on both`)
  }
  if (!isNodeName(hello.name) || !isIncarnation(hello.incarnation)) return undefined
  if (typeof hello.hidden !== 'boolean') return undefined
  parseAddress('sees', hello.sees, 0)
  if (hello.address === undefined) return hello
  return { ...hello, address: dialledAt(hello.address, remote) }
}

/** A node that listens on every interface is dialled at the host where it was `seen`. */
export function dialledAt(listening: string, seen: string): string {
  const address = parseAddress('address', listening)
  const { host } = isWildcard(address) ? parseAddress('seen', seen, 0) : address
  return formatAddress({ host, port: address.port })
}
