// Who votes, and what a majority is. Voters change by joint consensus, in two log entries: first a
// joint configuration, which needs a majority of both the old and the new voters, and then the new
// voters alone. A member uses the last configuration in its log, committed or not. A member that is
// no voter is a learner: it gets the log, but counts for no majority.

export type MemberId = string

export interface Voter {
  readonly id: MemberId
  readonly name: string
  readonly address: string | null
  readonly disk: boolean
}

export interface Configuration {
  readonly voters: readonly Voter[]
  /** The old voters, while the configuration is joint. */
  readonly outgoing?: readonly Voter[]
  /** Set during bootstrap: the cluster serves nobody until this many seeds have joined it. */
  readonly founders?: number
}

export function includes(voters: readonly Voter[], id: MemberId): boolean {
  return voters.some((voter) => voter.id === id)
}

export function votes({ voters, outgoing = [] }: Configuration, id: MemberId): boolean {
  return includes(voters, id) || includes(outgoing, id)
}

export function allVoters({ voters, outgoing }: Configuration): readonly Voter[] {
  if (outgoing === undefined) return voters
  return [...voters, ...outgoing.filter(({ id }) => !includes(voters, id))]
}

type ByMember<T> = (id: MemberId) => T

/** The highest value that a majority has reached. */
export function quorumValue(configuration: Configuration, reached: ByMember<number>): number {
  const { voters, outgoing } = configuration
  const value = majorityValue(voters, reached)
  return outgoing === undefined ? value : Math.min(value, majorityValue(outgoing, reached))
}

export function isMajority(configuration: Configuration, counts: ByMember<boolean>): boolean {
  return quorumValue(configuration, (id) => (counts(id) ? 1 : 0)) === 1
}

function majorityValue(voters: readonly Voter[], reached: ByMember<number>): number {
  const values = voters.map(({ id }) => reached(id))
  let best = 0
  for (const value of values) {
    if (value <= best) continue
    let count = 0
    for (const other of values) if (other >= value) count++
    if (count * 2 > values.length) best = value
  }
  return best
}
