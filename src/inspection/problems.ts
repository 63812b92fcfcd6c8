// Finds the problems in a survey of the cluster, each with a remedy.

import { CLOCK_TOLERANCE_MS } from '../cluster/cluster-time.js'
import { quote } from '../env/errors.js'
import { describeUsage, fullness, NEARLY_FULL, remedyFor } from '../store/budget.js'
import { FLOODED, type NodeReport, type Problem, type Survey } from './report.js'

/** An error in a node's log is a problem for this long. */
const RECENT_MS = 5 * 60_000
/** How long a new node gets to connect to the others and to hear from the store's leader. */
const JOINING_MS = 5000
/** From this fraction of the memory budget on, most growth is refused. */
const FULL = 0.99
const WAITING = {
  embedded: 'An election takes about a second. A new cluster waits for a majority of its seeds.',
  etcd: 'Check that etcd is up, has a majority, and can be reached from the nodes.',
}

type Report = NodeReport<unknown>

/** How an application's section of the reports is checked. `Section` has that one field. */
export interface Diagnostics<Section> {
  readonly section: string
  problems(survey: Survey<unknown, Section>): Iterable<Problem>
  /** Names the data that the application keeps on a node, as in "take its data away". */
  dataOn?(survey: Section, node: string): string | undefined
  /** If so, forgetting the node takes --force, and one of `problems` must say what that loses. */
  lacksQuorumWithout?(survey: Section, node: string): boolean
}

// These make their formatters on use, since the first one loads ICU data, which slows start-up.
const list = (names: readonly string[]): string => new Intl.ListFormat('en').format(names)
const number = (value: number): string => value.toLocaleString('en')

/** Errors come before warnings. */
export function findProblems<Sections>(
  survey: Survey<unknown, Sections>,
  applications: readonly Diagnostics<Sections>[],
): Problem[] {
  const reports = survey.nodes.flatMap(({ report }) => report ?? [])
  const joining = reports.filter((report) => isJoining(report, reports))
  const settled = reports.filter((report) => !joining.includes(report))
  const problems = [
    ...ofStore(survey, settled),
    ...ofJoining(joining),
    ...ofMembers(survey, applications),
    ...ofLinks(settled),
    ...reports.flatMap((report) => [...ofMailboxes(report)]),
    ...ofBudget(reports),
    ...ofClocks(reports),
    ...applications.flatMap((application) => [...application.problems(survey)]),
    ...reports.flatMap((report) => [...ofLog(report, survey.time)]),
  ]
  return problems.sort((a, b) => a.severity.localeCompare(b.severity))
}

function isJoining(report: Report, reports: readonly Report[]): boolean {
  if (report.uptimeMs >= JOINING_MS) return false
  const own = report.store
  // Whether a node reaches etcd does not depend on its peers.
  const lags = ({ store }: Report): boolean =>
    own.kind === 'embedded' && (store.cluster !== own.cluster || (store.majority && !own.majority))
  return reports.some((other) => other !== report && (!areLinked(report, other) || lags(other)))
}

function areLinked(one: Report, other: Report): boolean {
  return one.links.includes(other.name) && other.links.includes(one.name)
}

function* ofJoining(joining: readonly Report[]): Iterable<Problem> {
  if (joining.length === 0) return
  const nodes = joining.map(({ name }) => name)
  yield {
    kind: 'joining',
    severity: 'warning',
    nodes,
    what: `${list(nodes)} ${nodes.length === 1 ? 'has' : 'have'} only just started, and not all nodes have met yet.`,
    advice: 'Look again in a few seconds.',
  }
}

/** A remedy that loses data. It is withheld while the missing nodes may be starting, or only cut off. */
export function lastResort(
  { nodes }: Survey<unknown>,
  advice: string,
  command: string,
): Pick<Problem, 'advice' | 'command'> {
  const reports = nodes.flatMap(({ report }) => report ?? [])
  const starting = reports.some(({ uptimeMs }) => uptimeMs < JOINING_MS)
  if (starting) return { advice: 'Nodes are starting. Look again in a few seconds.' }
  const [linkDown] = ofLinks(reports)
  if (linkDown) return { advice: 'Repair the links between the nodes that are up first.' }
  return { advice, command }
}

function* ofStore(survey: Survey<unknown>, reports: readonly Report[]): Iterable<Problem> {
  const { store } = survey
  if (store === undefined) return
  const behind = reports.filter((report) => !report.store.majority)
  const without = behind.map(({ name }) => name)
  if (!store.majority) {
    const missing = store.voters.filter(({ reachable }) => !reachable).map(({ name }) => name)
    const advice = `Bring ${list(missing)} back. If that cannot be done, this makes a new majority, and loses what was stored only there:`
    yield {
      kind: 'noMajority',
      severity: 'error',
      nodes: missing,
      what: 'There is no majority: global names, leaders, ids and operations wait.',
      ...(store.remedy === undefined
        ? { advice: WAITING[store.kind] }
        : lastResort(survey, advice, store.remedy)),
    }
  } else if (without.length > 0) {
    const { leader, kind } = store
    const linked = kind === 'embedded' && behind.every(({ links }) => links.includes(`${leader}`))
    yield {
      kind: 'cutOff',
      severity: 'error',
      nodes: without,
      what: `The cluster has a majority, but not as seen from ${list(without)}.`,
      advice: linked
        ? `The link to ${leader} is up, so an election may just be ending. If this lasts, see:`
        : `Repair the network between there and ${kind === 'etcd' ? kind : leader}.`,
      command: linked ? `rookery grep --node ${without[0]} store` : undefined,
    }
  }
  if (new Set(reports.flatMap((report) => report.store.cluster ?? [])).size > 1) {
    yield {
      kind: 'severalClusters',
      severity: 'error',
      nodes: reports.filter((each) => each.store.cluster !== store.cluster).map(({ name }) => name),
      what: 'The nodes belong to different clusters.',
      advice: 'Clusters merge when they meet, unless both have data. The logs say why not:',
      command: 'rookery grep -i cluster',
    }
  }
}

function* ofMembers<Sections>(
  survey: Survey<unknown, Sections>,
  applications: readonly Diagnostics<Sections>[],
): Iterable<Problem> {
  const { nodes, store } = survey
  for (const { name, address, state, voter } of nodes) {
    const place = address === undefined ? name : `${name} (${address})`
    const history = `rookery grep -F '"peer":"${name}"'`
    if (state === 'silent') {
      yield {
        kind: 'silent',
        severity: 'error',
        nodes: [name],
        what: `${place} does not answer, though it is connected.`,
        advice: 'It is stalled, or cannot be reached from here. What the others saw of it:',
        command: history,
      }
    } else if (state === 'down' || (state === 'stopped' && voter)) {
      const [data] = applications.flatMap((each) => each.dataOn?.(survey, name) ?? [])
      const held = voter ? 'its vote' : data
      const needsForce = applications.some((each) => each.lacksQuorumWithout?.(survey, name))
      const forgettable = held !== undefined && store?.majority && !needsForce
      const otherwise =
        held !== undefined
          ? 'Start it again. What the others saw of it:'
          : 'If it is gone for good, it leaves this list within an hour. What the others saw of it:'
      yield {
        kind: 'down',
        severity: voter ? 'error' : 'warning',
        nodes: [name],
        what: `${place} ${state === 'down' ? 'is down' : 'has been stopped'}.`,
        advice: forgettable
          ? `Start it again. If it is gone for good, take ${held} away:`
          : otherwise,
        command: forgettable ? `rookery cluster forget ${name}` : history,
      }
    }
  }
}

function* ofLinks(reports: readonly Report[]): Iterable<Problem> {
  for (const [index, report] of reports.entries()) {
    const { name } = report
    const cut = reports.slice(index + 1).filter((other) => !areLinked(report, other))
    if (cut.length === 0) continue
    const others = cut.map((other) => other.name)
    yield {
      kind: 'linkDown',
      severity: 'error',
      nodes: [name, ...others],
      what: `${name} is not connected to ${list(others)}, though all of them are up.`,
      advice: 'Repair the network between them, or the addresses that they advertise. They redial.',
    }
  }
}

function* ofMailboxes({ name, longestMailboxes }: Report): Iterable<Problem> {
  for (const { pid, label, mailbox } of longestMailboxes) {
    if (mailbox < FLOODED) continue
    const who = label === undefined ? `${pid}` : `${pid} ${quote(label)}`
    yield {
      kind: 'flooded',
      severity: 'error',
      nodes: [name],
      pid: `${pid}`,
      what: `The mailbox of ${who} on ${name} is flooded: ${number(mailbox)} messages wait.`,
      advice: 'Slow its senders down, or end it and drop the messages:',
      command: `echo "exit(await pid('${pid}'), 'kill')" | rookery shell`,
    }
  }
}

function* ofBudget(reports: readonly Report[]): Iterable<Problem> {
  const [usage] = reports
    .flatMap(({ budget }) => budget ?? [])
    .sort((a, b) => fullness(b) - fullness(a))
  if (usage === undefined || fullness(usage) < NEARLY_FULL) return
  const full = fullness(usage) >= FULL
  yield {
    kind: 'memoryBudget',
    severity: full ? 'error' : 'warning',
    nodes: usage.heap === undefined ? [] : [usage.heap.node],
    what: `The memory budget is ${full ? 'used up, and growth is refused' : 'nearly used up'}: ${describeUsage(usage)}.`,
    advice: remedyFor(usage),
  }
}

function* ofClocks(reports: readonly Report[]): Iterable<Problem> {
  const warning = (nodes: string[], what: string, whose: string): Problem => ({
    kind: 'clock',
    severity: 'warning',
    nodes,
    what,
    advice: `Synchronize ${whose} by NTP; with systemd, run \`timedatectl set-ntp true\` there.`,
  })
  const wrong = new Set<string>()
  for (const { name, clock } of reports) {
    if (clock === undefined || Math.abs(clock.aheadMs) <= CLOCK_TOLERANCE_MS) continue
    wrong.add(name)
    const seconds = number(Math.round(Math.abs(clock.aheadMs) / 100) / 10)
    const what = `The clock of ${name} is ${seconds} s ${clock.aheadMs > 0 ? 'ahead of' : 'behind'} cluster time.`
    yield warning([name], what, 'that clock')
  }
  const disagrees = ({ name, clock }: Report): boolean | undefined =>
    !wrong.has(name) && clock?.disagreeing.some((other) => !wrong.has(other))
  const undecided = reports.filter(disagrees).map(({ name }) => name)
  if (undecided.length < 2) return
  const what = `The clocks of ${list(undecided)} disagree, and no majority says which is right.`
  yield warning(undecided, what, 'these clocks')
}

function* ofLog({ name, log }: Report, now: number): Iterable<Problem> {
  if (log.failure !== undefined) {
    yield {
      kind: 'disk',
      severity: 'error',
      nodes: [name],
      what: `${name} cannot write its log: ${log.failure}.`,
      advice: 'Free some space in its dataDir. Until then it keeps the latest lines in memory.',
    }
  }
  const error = log.troubles.findLast(({ level }) => level === 'error')
  if (error !== undefined && now - error.time < RECENT_MS) {
    const seconds = Math.max(0, Math.round((now - error.time) / 1000))
    yield {
      kind: 'errors',
      severity: 'warning',
      nodes: [name],
      what: `${name} logged an error ${seconds} s ago: ${error.text}`,
      advice: 'Its log has the stack:',
      command: `rookery grep --node ${name} -F '"level":"error"'`,
    }
  }
}
