// Which members should vote. Joint consensus makes any choice safe. This choice aims to survive as
// many failures as it can.

import { includes, isMajority, type MemberId, type Voter } from '../../../raft/configuration.js'

export const MAX_VOTERS = 5

/** Only members of the highest rank vote. A disk counts for more than an address to listen on. */
function rank({ disk, address }: Voter): number {
  return (disk ? 2 : 0) + (address === null ? 0 : 1)
}

/** Returns the voters of the next Raft configuration, or none if no member is left to vote. */
export function chooseVoters(
  voters: readonly Voter[],
  /** The connected, visible members that vote or have caught up, with their current addresses. */
  present: ReadonlyMap<MemberId, Voter>,
  /** Whether a member is giving up its vote, is provably gone, or is to be forgotten. */
  excluded: (voter: Voter) => boolean,
): Voter[] {
  const staying = voters
    .filter((voter) => !excluded(voter))
    .map((voter) => present.get(voter.id) ?? voter)
  const learners = [...present.values()].filter(
    (member) => member.address !== null && !includes(voters, member.id) && !excluded(member),
  )
  const isPresent = (id: MemberId): boolean => present.has(id)
  const best = Math.max(...[...staying, ...learners].map(rank))
  const kept = staying.filter((voter) => rank(voter) === best)
  const promoted = learners.filter((voter) => rank(voter) === best)
  // A voter that is down stays until a learner can replace it: it may be back for the next failure.
  if (promoted.length === 0 && isMajority({ voters: kept }, isPresent)) return kept
  return [...kept.filter(({ id }) => isPresent(id)), ...promoted].slice(0, MAX_VOTERS)
}
