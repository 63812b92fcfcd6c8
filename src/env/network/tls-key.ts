import { type ScryptOptions, scrypt } from 'node:crypto'
import { promisify } from 'node:util'

/**
 * A recorded handshake allows offline guessing of the secret, so each guess is made to cost 32 MiB.
 * Every CLI command pays that cost once too. Nodes with different parameters cannot connect.
 */
const COST = { N: 2 ** 15, r: 8, p: 1, maxmem: 64 * 1024 * 1024 }
/** Nodes share nothing but the secret before they meet, so the salt cannot vary. */
const SALT = 'rookery tls pre-shared key'
const KEY_BYTES = 32

/** Returns the key in hexadecimal. */
export async function deriveKey(secret: string): Promise<string> {
  const derive = promisify<string, string, number, ScryptOptions, Buffer>(scrypt)
  return (await derive(secret, SALT, KEY_BYTES, COST)).toString('hex')
}
