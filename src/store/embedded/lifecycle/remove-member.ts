// What an operator sees of the voters, and how one that will not come back is dropped. With a
// majority, the leader drops it like any other. Without one, it takes `force`, and a rebuild.

import { quote } from '../../../env/errors.js'
import { allVoters, isMajority } from '../../../raft/configuration.js'
import type { Leadership } from '../leadership.js'
import type { Forget } from '../messages.js'
import type { Contact, Roster } from '../peer-table.js'
import type { Replica } from '../replica.js'
import type { Placement } from './controller.js'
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
export function authority(roster: Roster): Contact | undefined {
  const { cluster } = roster.own.card
  const contacts = [roster.own, ...roster.contacts.values()].filter(
    ({ peer, card }) => !peer.hidden && (cluster === null || card.cluster?.id === cluster.id),
  )
  return (
    contacts.find(({ card }) => card.standing === 'leading') ??
    bestSurvivor(contacts.filter(({ card }) => card.standing === 'leaderless'))
  )
}

/** It goes by cards, so it works without a majority and on a node that has no log. */
export function diagnose(roster: Roster): Diagnosis {
  const source = authority(roster)
  const majority = source?.card.standing === 'leading'
  const reached = new Set([roster.own, ...roster.visible()].map(({ card }) => card.member))
  const configuration = source?.card.configuration ?? { voters: [] }
  const voters = allVoters(configuration).map(({ id, name, address }) => ({
    name,
    address: address ?? undefined,
    reachable: reached.has(id),
  }))
  voters.sort((a, b) => (a.name < b.name ? -1 : 1))
  const missing = voters.filter(({ reachable }) => !reachable).map(({ name }) => name)
  const stuck =
    !majority && missing.length > 0 && !isMajority(configuration, (id) => reached.has(id))
  return {
    majority,
    leader: majority ? source.peer.name : undefined,
    voters,
    remedy: stuck ? forceCommand(missing) : undefined,
  }
}

function forceCommand(names: readonly string[]): string {
  return `rookery cluster forget ${[...new Set(names)].join(' ')} --force`
}

/** One request to forget, on the node that carries it out. */
export class Forgetting {
  readonly #request: Forget
  readonly #roster: Roster
  #begun = false

  constructor(request: Forget, roster: Roster) {
    this.#request = request
    this.#roster = roster
  }

  /** Returns null once it is done, a text if it is refused, and nothing while it takes its course. */
  advance(
    replica: Replica | undefined,
    leadership: Leadership | undefined,
    placement: Placement,
  ): string | null | undefined {
    const { names, force } = this.#request
    const { own } = this.#roster
    const { rebuilding } = placement
    if (replica === undefined || authority(this.#roster) !== own) {
      return 'the cluster changed meanwhile; look at `rookery status` and try again'
    }
    const voters = [replica.applied.configuration, replica.raft.log.configuration].flatMap(
      allVoters,
    )
    const named = voters.filter(({ name }) => names.includes(name))
    const absent = named.filter(({ id }) => this.#roster.find(id) === undefined)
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
    if (own.card.standing === 'leading') {
      for (const { id } of absent) leadership?.voters.forget(id)
      return absent.length === 0 ? null : undefined
    }
    if (rebuilding === undefined || replica.raft.reachesMajority()) return undefined
    const missing = rebuilding.missing().filter((voter) => !this.#roster.provesGone(voter))
    if (!force || missing.some(({ name }) => !names.includes(name))) {
      const lost = missing.map(({ name }) => name).sort()
      return (
        `there is no majority without ${lost.join(' and ')}. Bring the missing voters back if you ` +
        `can. If they are gone for good, run \`${forceCommand(lost)}\`; whatever only they had ` +
        'stored is then lost'
      )
    }
    if (rebuilding.declared !== names) placement.declareLost(names)
    return undefined
  }
}
