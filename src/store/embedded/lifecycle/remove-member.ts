// `rookery cluster forget`: reports the voters, and removes those that will not come back. With a
// majority, that is an ordinary configuration change. Without one, it takes `force` and a rebuild.

import { quote } from '../../../env/errors.js'
import { allVoters, isMajority } from '../../../raft/configuration.js'
import type { RaftMember } from '../member.js'
import type { ForgetRequest, Refusal } from '../messages.js'
import type { PeerTable, StorePeer } from '../peer-table.js'
import type { LifecycleController } from './controller.js'
import { bestSurvivor } from './unsafe-recovery.js'

export interface Diagnosis {
  /** Whether a leader that has a majority is in reach. */
  readonly majority: boolean
  readonly leader: string | undefined
  readonly voters: readonly { name: string; address: string | undefined; reachable: boolean }[]
  /** The command that makes a new majority, if the voters that are missing will not be back. */
  readonly remedy: string | undefined
}

/** The node that a request to forget goes to: the leader, or else the one that would rebuild. */
export function forgetTarget(peerTable: PeerTable): StorePeer | undefined {
  const { cluster } = peerTable.own.status
  const nodes = [peerTable.own, ...peerTable.nodes.values()].filter(
    ({ peer, status }) => !peer.hidden && (cluster === null || status.cluster?.id === cluster.id),
  )
  const leader = nodes.find(({ status }) => status.standing === 'leading')
  return leader ?? bestSurvivor(nodes.filter(({ status }) => status.standing === 'leaderless'))
}

/** Uses only statuses, so it works without a majority and on a node that has no log. */
export function diagnose(peerTable: PeerTable): Diagnosis {
  const source = forgetTarget(peerTable)
  const majority = source?.status.standing === 'leading'
  const reached = [peerTable.own, ...peerTable.visible()].map(({ status }) => status.member)
  const configuration = source?.status.configuration ?? { voters: [] }
  const voters = allVoters(configuration).map(({ id, name, address }) => ({
    name,
    address: address ?? undefined,
    reachable: reached.includes(id),
  }))
  voters.sort((a, b) => (a.name < b.name ? -1 : 1))
  const missing = voters.filter(({ reachable }) => !reachable).map(({ name }) => name)
  const canElect = majority || isMajority(configuration, (id) => reached.includes(id))
  const remedy = canElect || missing.length === 0 ? undefined : forceCommand(missing)
  return { majority, leader: majority ? source.peer.name : undefined, voters, remedy }
}

function forceCommand(names: readonly string[]): string {
  return `rookery cluster forget ${[...new Set(names)].join(' ')} --force`
}

/** One request to forget, on the node that carries it out. */
export class MemberRemoval {
  readonly #request: ForgetRequest
  #begun = false

  constructor(request: ForgetRequest) {
    this.#request = request
  }

  /** Returns undefined while the removal is in progress. */
  advance(member: RaftMember | undefined, lifecycle: LifecycleController): Refusal | undefined {
    const { names, force } = this.#request
    const { recovery } = lifecycle
    if (member === undefined || forgetTarget(member.host.peerTable) !== member.host.peerTable.own) {
      return 'the cluster changed meanwhile; look at `rookery status` and try again'
    }
    const { copy, leadership } = member
    const { peerTable } = member.host
    const voters = [copy.applied.configuration, copy.raft.log.configuration].flatMap(allVoters)
    const named = voters.filter(({ name }) => names.includes(name))
    const absent = named.filter(({ id }) => peerTable.find(id) === undefined)
    for (const name of this.#begun ? [] : names) {
      if (!named.some((voter) => voter.name === name)) {
        const known = [...new Set(voters.map((voter) => voter.name))].join(', ')
        return `${quote(name)} is no voter; the voters are ${known}`
      }
      if (!absent.some((voter) => voter.name === name)) {
        return `${name} is up; stop it first, or let it call decommission()`
      }
    }
    this.#begun = true
    if (peerTable.own.status.standing === 'leading') {
      for (const { id } of absent) leadership?.voters.forget(id)
      return absent.length === 0 ? null : undefined
    }
    if (recovery === undefined || copy.raft.reachesMajority()) return undefined
    const unreached = peerTable.missing(copy.raft.log.configuration)
    const missing = unreached.filter((voter) => !peerTable.provesGone(voter))
    if (!force || missing.some(({ name }) => !names.includes(name))) {
      const lost = missing.map(({ name }) => name).sort()
      return (
        `there is no majority without ${lost.join(' and ')}. Bring the missing voters back if you ` +
        `can. If they are gone for good, run \`${forceCommand(lost)}\`; whatever only they had ` +
        'stored is then lost'
      )
    }
    if (recovery.declared !== names) lifecycle.declareLost(names)
    return undefined
  }
}
