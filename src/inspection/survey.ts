// Asks every node for its report, and puts the reports together.

import type { ProcessId } from '../actor/pid.js'
import type { Runtime } from '../actor/runtime.js'
import { ignore } from '../actor/scheduling/wait.js'
import { Peers } from '../cluster/peers.js'
import { Inspector } from './inspector.js'
import { eachMember } from './members.js'
import type { NodeReport, Survey, SurveyedNode } from './report.js'

const REPORT_MS = 2000

/**
 * Each of the applications' `sections` is taken from the best informed node that reports it. With
 * `rates`, the nodes count messages for the next few seconds.
 */
export async function survey(
  runtime: Runtime,
  sections: readonly string[] = [],
  rates = false,
): Promise<Survey<ProcessId>> {
  const inspector = runtime.service(Inspector)
  const peers = runtime.service(Peers)
  const reports: NodeReport<ProcessId>[] = []
  await eachMember(runtime, async (name) => {
    const report = await inspector.ask(name, 'report', { rates }, REPORT_MS).catch(ignore)
    if (report) reports.push(report)
    return report ? report.members : undefined
  })
  reports.sort((a, b) => byName(a.name, b.name))
  // Cluster-wide facts are taken from the store's leader, or else from a node that has a majority.
  const ranked = reports.toSorted((a, b) => rank(b) - rank(a))
  const store = ranked[0]?.store
  const members = [...reports.flatMap((report) => report.members), ...peers.members()]
  const voters = store?.voters.map(({ name }) => name) ?? []
  const names = new Set([...members, ...reports].map(({ name }) => name).concat(voters))
  const linked = [...peers.list().map(({ name }) => name), ...reports.flatMap((one) => one.links)]
  const nodes = [...names].sort(byName).map((name): SurveyedNode<ProcessId> => {
    const report = reports.find((each) => each.name === name)
    const address = members.find((member) => member.name === name)?.address || undefined
    const left = members.some((member) => member.name === name && member.left)
    // A node that does not listen cannot be asked by a tool.
    const present = report !== undefined || address === undefined ? 'up' : 'silent'
    const absent = left ? 'stopped' : 'down'
    const state = report !== undefined || linked.includes(name) ? present : absent
    return { name, address, state, voter: voters.includes(name), report }
  })
  const sectionOf = (name: string): unknown =>
    ranked.map((report) => Reflect.get(report, name)).find((section) => section !== undefined)
  return {
    time: runtime.env.clock.now(),
    store,
    nodes,
    leaders: ranked[0]?.leaders ?? [],
    ...Object.fromEntries(sections.map((name) => [name, sectionOf(name)])),
  }
}

function byName(a: string, b: string): number {
  return a.localeCompare(b, 'en', { numeric: true })
}

function rank({ name, store }: NodeReport<ProcessId>): number {
  return Number(store.voters.length > 0) + Number(store.majority) + Number(store.leader === name)
}
