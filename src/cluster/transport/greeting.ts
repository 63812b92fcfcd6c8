// The messages of the handshake. They are JSON, so that any two versions can detect a mismatch.

import { isIncarnation, isNodeName } from '../../actor/pid.js'
import { arrayOf, isBoolean, isCount, isString, objectOf, taggedUnion } from '../../codec/schema.js'
import { hasCode, printable, quote, RookeryError } from '../../env/errors.js'
import { formatAddress, isWildcard, parseAddress } from '../../env/network/address.js'
import { PROTOCOL_VERSION } from './wire.js'

const MAX_GREETING_BYTES = 16 * 1024

export interface HelloGreeting {
  type: 'hello'
  version: number
  name: string
  incarnation: string
  hidden: boolean
  address: string | undefined
  /** The receiver's address, as the sender observes it. */
  sees: string
}

export interface AcceptGreeting {
  type: 'accept'
  /** Whether the sender still has another connection to the receiver. */
  connected: boolean
  /** The name and endpoint id of each channel that the sender has open. */
  channels: [string, number][]
}

export type Greeting =
  HelloGreeting | AcceptGreeting | { type: 'duplicate' } | { type: 'refuse'; reason: string }

const isEndpointId = (id: unknown): boolean => isCount(id) && id !== 0
const isGreeting = taggedUnion('type', {
  hello: objectOf({ name: isNodeName, incarnation: isIncarnation, hidden: isBoolean }),
  accept: objectOf({ channels: arrayOf(objectOf([isString, isEndpointId])) }),
  duplicate: objectOf({}),
  refuse: objectOf({ reason: isString }),
})

export function refusal(reason: string): RookeryError {
  return new RookeryError('refused', reason)
}

export function encodeGreeting(greeting: Greeting): Uint8Array {
  return Buffer.from(JSON.stringify(greeting))
}

/** Throws 'refused' unless `bytes`, sent from `remote`, is a greeting of this version. */
export function decodeGreeting(bytes: Uint8Array, remote: string): Greeting {
  try {
    const greeting: Greeting | undefined =
      bytes.length <= MAX_GREETING_BYTES ? JSON.parse(Buffer.from(bytes).toString()) : undefined
    if (greeting?.type === 'hello' && greeting.version !== PROTOCOL_VERSION) {
      const versions = `${quote(greeting.version)} and ${PROTOCOL_VERSION}`
      throw refusal(`the protocol versions ${versions} differ; run one release of Rookery on both`)
    }
    if (isGreeting(greeting)) return normalized(greeting as Greeting, remote)
  } catch (error) {
    if (hasCode(error, 'refused')) throw error
  }
  throw refusal('what it sent is not the handshake of a Rookery node')
}

/** Makes a reason safe to log and an address fit to dial. Throws if an address is malformed. */
function normalized(greeting: Greeting, remote: string): Greeting {
  if (greeting.type === 'refuse') {
    return { type: 'refuse', reason: printable(greeting.reason.slice(0, 1000)) }
  }
  if (greeting.type !== 'hello') return greeting
  parseAddress('sees', greeting.sees, 0)
  if (greeting.address === undefined) return greeting
  return { ...greeting, address: dialAddress(greeting.address, remote) }
}

/** The address to dial: `listening`, with a wildcard host replaced by the host of `seen`. */
export function dialAddress(listening: string, seen: string): string {
  const address = parseAddress('address', listening)
  const { host } = isWildcard(address) ? parseAddress('seen', seen, 0) : address
  return formatAddress({ host, port: address.port })
}
