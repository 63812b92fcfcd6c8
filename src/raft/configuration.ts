// Who votes, and what a majority of them is. Voters change in two log entries: a joint
// configuration, in which a majority is one of the old voters and of the new, and then the new
// voters alone. A node goes by the last configuration in its log, committed or not.

export type MemberId = string

export interface Voter {
  readonly id: MemberId
  readonly name: string
  readonly address: string | null
  readonly disk: boolean
}

export interface Configuration {
  readonly voters: readonly Voter[]
  /** The former voters, while the configuration is joint. */
  readonly outgoing?: readonly Voter[]
  /** The cluster is being founded, and serves nobody until this many seeds have joined it. */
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

export function isDurable({ voters }: Configuration): boolean {
  return voters.length > 0 && voters.every(({ disk }) => disk)
}

/** The highest value that a majority has reached. */
export function agreed(configuration: Configuration, reached: (id: MemberId) => number): number {
  const { voters, outgoing } = configuration
  const value = agreedAmong(voters, reached)
  return outgoing === undefined ? value : Math.min(value, agreedAmong(outgoing, reached))
}

export function isMajority(
  configuration: Configuration,
  counts: (id: MemberId) => boolean,
): boolean {
  return agreed(configuration, (id) => (counts(id) ? 1 : 0)) === 1
}

function agreedAmong(voters: readonly Voter[], reached: (id: MemberId) => number): number {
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
