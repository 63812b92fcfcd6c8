// Who should vote. Any choice is safe, since a change needs a majority of the old voters and of the
// new; this one aims to survive as many failures as it can.

import { includes, isMajority, type MemberId, type Voter } from '../../../raft/configuration.js'

export const MAX_VOTERS = 5

export interface Field {
  readonly voters: readonly Voter[]
  /** The visible members that the leader reaches and that have caught up, as they are now. */
  readonly present: ReadonlyMap<MemberId, Voter>
  /** Those that are giving up their vote, are provably gone, or are to be forgotten. */
  readonly excused: (voter: Voter) => boolean
}

/** A disk counts for most. A node that does not listen votes only in a cluster that it founded. */
function fitness({ disk, address }: Voter): number {
  return (disk ? 2 : 0) + (address === null ? 0 : 1)
}

/** Empty if nobody is left to vote. */
export function chooseVoters({ voters, present, excused }: Field): Voter[] {
  const staying = voters
    .filter((voter) => !excused(voter))
    .map((voter) => present.get(voter.id) ?? voter)
  const applicants = [...present.values()].filter(
    (member) => member.address !== null && !includes(voters, member.id) && !excused(member),
  )
  const isPresent = (id: MemberId): boolean => present.has(id)
  const best = Math.max(...[...staying, ...applicants].map(fitness))
  const kept = staying.filter((voter) => fitness(voter) === best)
  const promoted = applicants.filter((voter) => fitness(voter) === best)
  // One that is down keeps its seat until another can take it: it may be back for the next failure.
  if (promoted.length === 0 && isMajority({ voters: kept }, isPresent)) return kept
  return [...kept.filter(({ id }) => isPresent(id)), ...promoted].slice(0, MAX_VOTERS)
}

export function sameVoters(a: readonly Voter[], b: readonly Voter[]): boolean {
  return JSON.stringify(a) === JSON.stringify(b)
}
