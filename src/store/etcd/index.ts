import { anObject, checkFields, expecting } from '../../actor/arguments.js'
import type { Runtime } from '../../actor/runtime.js'
import { RookeryError } from '../../env/errors.js'
import { type Store, StoreProvider } from '../store.js'
import { EtcdStore } from './etcd-store.js'
import { DEFAULT_PREFIX, type EtcdOptions } from './options.js'

export type { EtcdOptions }

const checkHosts = expecting(
  "a list of etcd's client addresses, such as ['10.0.0.1:2379']",
  (hosts) =>
    Array.isArray(hosts) &&
    hosts.length > 0 &&
    hosts.every((host) => typeof host === 'string' && /^(https?:\/\/)?[^\s/]+:\d+$/.test(host)),
)

/** The prefix counts towards etcd's limit of a request, once for each key in it. */
const MAX_PREFIX_BYTES = 256

const checkPrefix = expecting(
  `a string of 1 to ${MAX_PREFIX_BYTES} bytes`,
  (prefix) =>
    typeof prefix === 'string' && prefix !== '' && Buffer.byteLength(prefix) <= MAX_PREFIX_BYTES,
)

/** Never quotes the value, which may hold a password or a key. */
function checkSecrets(required: string[], optional: string[]) {
  const isText = (value: unknown): boolean => typeof value === 'string' || Buffer.isBuffer(value)
  return (name: string, value: unknown): void => {
    const fields = Object.entries(Object(value)).filter(([, field]) => field !== undefined)
    const known = [...required, ...optional]
    const complete = required.every((wanted) => fields.some(([field]) => field === wanted))
    if (complete && fields.every(([field, text]) => known.includes(field) && isText(text))) return
    const more = optional.length > 0 ? `, and may have ${optional.join(' and ')}` : ''
    throw new RookeryError('badArgument', `${name} must have ${required.join(' and ')}${more}`)
  }
}

class EtcdProvider extends StoreProvider {
  readonly description: string
  readonly #options: EtcdOptions

  constructor(options: EtcdOptions) {
    super()
    this.description = `etcd with the prefix ${JSON.stringify(options.prefix ?? DEFAULT_PREFIX)}`
    this.#options = options
  }

  open(runtime: Runtime): Store & { close(): void } {
    return new EtcdStore(runtime, this.#options)
  }
}

/** For `startNode`'s `coordinator`: keeps names, leaders and ids in etcd. */
export function etcd(options: EtcdOptions): { readonly __coordinator: true } {
  anObject("etcd's options", options)
  checkHosts('hosts', options.hosts)
  checkFields("etcd's options", options, {
    hosts: checkHosts,
    prefix: checkPrefix,
    tls: checkSecrets(['rootCertificate'], ['privateKey', 'certChain']),
    auth: checkSecrets(['username', 'password'], []),
  })
  return new EtcdProvider(options)
}
