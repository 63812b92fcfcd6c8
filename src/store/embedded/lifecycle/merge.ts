// What happens when two clusters meet. Nodes cross over one by one: a node gives up its log and
// its identity, and then joins like a new one. No agreement is needed for that, because of one rule:
// a node whose log has, or may have, data on disk never leaves, unless its cluster was rebuilt
// without it. Such data is in the logs of a majority, so that majority stays.
//
// Where neither side has data, the leader of the lesser cluster leaves, and its followers go after
// it when they have no leader.

import { type Card, type Cluster, isLed } from '../member-status.js'
import type { Contact, Roster } from '../peer-table.js'

export type Verdict =
  | { readonly type: 'stay' }
  /** With `patience`, only if its own cluster stays without a leader for a while. */
  | { readonly type: 'leave'; readonly patience: boolean; readonly other: Contact }
  | { readonly type: 'refuse'; readonly other: Contact }

/** Negative if the cluster of `a` is the one to stay. */
function compareClusters(a: Card, b: Card): number {
  const [first, second] = [a.cluster as Cluster, b.cluster as Cluster]
  return (
    Number(b.lasting) - Number(a.lasting) ||
    Number(a.founding) - Number(b.founding) ||
    Number(b.standing === 'leading') - Number(a.standing === 'leading') ||
    b.size - a.size ||
    first.founded - second.founded ||
    (first.id < second.id ? -1 : 1)
  )
}

/** Whether `b` is what remains of a cluster that has been rebuilt as that of `a`. */
function supersedes(a: Card, b: Card): boolean {
  const [later, earlier] = [a.cluster, b.cluster]
  if (later === null || earlier === null || isLed(b)) return false
  return later.origin === earlier.origin && later.rebuilds > earlier.rebuilds
}

/** Of the leaders and the holders of data among `contacts`, the one whose cluster is to stay. */
export function strongest(contacts: readonly Contact[]): Contact | undefined {
  const leaders = contacts.filter(({ card }) => card.standing === 'leading')
  const holders = contacts.filter(
    ({ card }) =>
      card.lasting &&
      !leaders.some(
        (leader) => leader.card.cluster?.id === card.cluster?.id || supersedes(leader.card, card),
      ),
  )
  return [...leaders, ...holders].sort((a, b) => compareClusters(a.card, b.card))[0]
}

/** For a node that has a log. */
export function judgeMeeting(roster: Roster): Verdict {
  const { peer, card: own } = roster.own
  const strangers = roster
    .visible()
    .filter(({ card }) => card.cluster !== null && card.cluster.id !== own.cluster?.id)
    .filter(({ card }) => !supersedes(own, card))
  const heir = strangers.find(({ card }) => card.standing === 'leading' && supersedes(card, own))
  if (heir !== undefined) return { type: 'leave', patience: false, other: heir }
  if (own.lasting) {
    const other = strangers.find(({ card }) => card.lasting && !supersedes(card, own))
    return other === undefined ? { type: 'stay' } : { type: 'refuse', other }
  }
  const other = strongest(strangers)
  if (other === undefined || own.standing === 'following') return { type: 'stay' }
  if (peer.hidden && other.card.standing !== 'leading') return { type: 'stay' }
  const atItsBest: Card = { ...own, standing: 'leading', size: roster.size() }
  if (compareClusters(other.card, atItsBest) < 0) return { type: 'leave', patience: false, other }
  const hopeless = own.standing === 'leaderless' && (own.founding || !other.card.founding)
  return hopeless ? { type: 'leave', patience: true, other } : { type: 'stay' }
}
