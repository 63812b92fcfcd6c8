// etcd3's client for one member of etcd: without etcd3's retries, never through an HTTP proxy, and
// with TLS that works for an IP address.
//
// etcd3 has no option for the channel that it logs in on, nor for the check of a certificate. This
// file replaces two of its private members, so package.json accepts only its 1.1 releases.

import { isIP } from 'node:net'
import { checkServerIdentity, type PeerCertificate } from 'node:tls'
import { Etcd3, type IOptions } from 'etcd3'
import type { EtcdOptions } from './options.js'

const LOGIN_MS = 3000

/**
 * grpc-js always sends a TLS server name, and TLS forbids an IP address there. A member that is
 * listed by its IP address gets this reserved name, and its certificate must still have the address.
 */
const NO_SERVER_NAME = 'etcd.invalid'

/** The part of grpc-js's `ChannelCredentials` that is used here. */
interface ChannelCredentials {
  constructor: {
    createSsl(
      rootCertificate: Buffer | undefined,
      privateKey: Buffer | undefined,
      certChain: Buffer | undefined,
      verify: {
        checkServerIdentity(name: string, certificate: PeerCertificate): Error | undefined
      },
    ): ChannelCredentials
  }
}

/** The private members of etcd3's `ConnectionPool` that are replaced. */
interface Pool {
  hosts: [{ channelCredentials: ChannelCredentials }]
  authenticator: {
    getCredentialsFromHost(
      address: string,
      name: string,
      password: string,
      options: { deadline: number },
    ): Promise<string>
  }
}

export class MemberClient extends Etcd3 {
  /** The client that logs in for this one, if there is a user. */
  readonly #anonymous: MemberClient | undefined

  constructor(host: string, options: EtcdOptions) {
    const secure = options.tls !== undefined || host.startsWith('https:')
    const hostName = host.replace(/^https?:\/\/|:\d+$|[[\]]/g, '')
    const tlsToIp = secure && isIP(hostName) !== 0
    const settings = clientOptions(host, options, tlsToIp ? NO_SERVER_NAME : undefined)
    super(settings)
    const { hosts, authenticator } = this.pool as unknown as Pool
    if (tlsToIp) {
      const { rootCertificate, privateKey, certChain } = settings.credentials ?? {}
      hosts[0].channelCredentials = hosts[0].channelCredentials.constructor.createSsl(
        rootCertificate,
        privateKey,
        certChain,
        { checkServerIdentity: (_name, certificate) => checkServerIdentity(hostName, certificate) },
      )
    }
    if (options.auth === undefined) return
    // etcd3 would log in on a channel without `grpcOptions`, which obeys `https_proxy`.
    const anonymous = new MemberClient(host, { ...options, auth: undefined })
    authenticator.getCredentialsFromHost = async (_address, name, password, callOptions) =>
      (await anonymous.auth.authenticate({ name, password }, callOptions)).token
    this.#anonymous = anonymous
  }

  override close(): void {
    super.close()
    this.#anonymous?.close()
  }
}

function clientOptions(host: string, { tls, auth }: EtcdOptions, serverName?: string): IOptions {
  const direct = { execute: (request: () => unknown) => Promise.resolve().then(request) }
  const pem = Object.entries(tls ?? {}).map(([name, text]) => [name, text && Buffer.from(text)])
  return {
    hosts: host,
    credentials: tls && Object.fromEntries(pem),
    auth: auth && { ...auth, callOptions: () => ({ deadline: Date.now() + LOGIN_MS }) },
    faultHandling: { global: direct, host: () => direct } as unknown as IOptions['faultHandling'],
    grpcOptions: {
      // One revision can delete all the names of a node.
      'grpc.max_receive_message_length': -1,
      'grpc.enable_retries': 0,
      // etcd3 closes a channel whose attempt to connect has failed, but grpc-js makes one more after
      // this wait. If that one succeeds, nothing ever closes it.
      'grpc.initial_reconnect_backoff_ms': 1,
      'grpc.enable_http_proxy': 0,
      'grpc.use_local_subchannel_pool': 1,
      'grpc.ssl_target_name_override': serverName,
    },
  }
}
