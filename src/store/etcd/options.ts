export const DEFAULT_PREFIX = 'rookery/'

export interface EtcdOptions {
  /** The client addresses of etcd's members. */
  hosts: readonly string[]
  /** Comes before every key, so that clusters can share one etcd. Default 'rookery/'. */
  prefix?: string
  /** `{ rootCertificate, privateKey?, certChain? }`, each as PEM text. */
  tls?: object
  auth?: { username: string; password: string }
}
