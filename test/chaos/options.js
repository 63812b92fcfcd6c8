// The options of one seed's nodes. Each node draws its own at every start, since no promise may rest
// on nodes having the same options, or on a node having those of its previous run.

const LEASES = [100, 1000, 2000, 5000, 5000, 12_000]
const MIB = 1024 * 1024

/** Draws what stays fixed for a seed: the seed list, the values to draw from, and who has a disk. */
export function drawCluster(chaos, workloads) {
  const { names } = chaos
  const seeds = names.slice(0, chaos.pick([1, 3, names.length, names.length]))
  chaos.seeds = seeds.map(addressOf)
  chaos.leases = chaos.shuffled(LEASES).slice(0, chaos.pick([1, 2, 2, 3]))
  // With fewer than three copies, a wiped disk leaves ranges without a quorum until an operator
  // forgets the node. Only the KV workload plays that operator.
  const fewCopies = chaos.workloads.includes('kv')
    ? [
        [2, 3],
        [1, 3],
        [1, 2, 3, 4],
      ]
    : []
  chaos.replicaCounts = chaos.pick([[3], [3], [3, 5], ...fewCopies])
  // Only seeds found a cluster, so with a disk on every seed the cluster is durable from its start.
  const mixed = !workloads.some(({ needsDisk }) => needsDisk) && chaos.chance(0.5)
  const hasDisk = (name) => chaos.disks && (!mixed || seeds.includes(name) || chaos.chance(0.5))
  chaos.withDisk = names.filter(hasDisk)
}

export function drawNodeOptions(chaos, name, workloads) {
  const address = addressOf(name)
  const seeds = chaos.shuffled(chaos.seeds)
  return {
    ...chaos.pick([{ listen: address }, { listen: '0.0.0.0:7000', advertise: address }]),
    // The seeds must share one list, or they may found two clusters. Other nodes need only a part.
    seeds: seeds.includes(address) ? seeds : seeds.slice(0, chaos.between(1, seeds.length)),
    dataDir: chaos.withDisk.includes(name) ? '/data' : undefined,
    lease: chaos.pick(chaos.leases),
    logBytes: chaos.pick([undefined, MIB, 16 * MIB]),
    exposes: chaos.shuffled(workloads.flatMap(({ exposes = [] }) => exposes)),
  }
}

export function drawKvOptions(chaos) {
  return {
    replicas: chaos.pick(chaos.replicaCounts),
    replaceAfter: chaos.pick([1000, 5000, 30_000]),
  }
}

function addressOf(name) {
  return `${name}:7000`
}
