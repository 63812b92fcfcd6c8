// What `rookery status` finds wrong with the KV.

import { type Diagnostics, lastResort, type Problem, type Survey } from '../../../kit/index.js'
import type { KvReport } from './kv-report.js'

type Section = { readonly kv?: KvReport | undefined }

// These make their formatters on use, since the first one loads ICU data, which slows start-up.
const list = (names: readonly string[]): string => new Intl.ListFormat('en').format(names)
const percent = (value: number): string =>
  value.toLocaleString('en', { style: 'percent', maximumSignificantDigits: 2 })

export const kvDiagnostics: Diagnostics<Section> = {
  section: 'kv',
  problems,
  dataOn: ({ kv }, name) =>
    kv?.shares.some(({ node }) => node === name) ? 'its KV ranges' : undefined,
  lacksQuorumWithout: ({ kv }, name) => kv?.stranded.missing.includes(name) === true,
}

function* problems(survey: Survey<unknown, Section>): Iterable<Problem> {
  const { kv, nodes } = survey
  if (kv === undefined) return
  const absent = kv.shares.filter(({ up }) => !up).map(({ node }) => node)
  const { share, missing } = kv.stranded
  if (share > 0) {
    yield {
      kind: 'kvNoQuorum',
      severity: 'error',
      nodes: missing,
      what: `Without ${list(missing)}, ${percent(share)} of the KV keys refuse QUORUM.`,
      ...lastResort(
        survey,
        'Bring one of them back. If that cannot be done, this gives up the copies there:',
        `rookery cluster forget ${missing.join(' ')} --force`,
      ),
    }
  } else if (absent.length > 0) {
    const short = kv.ranges.filter((replicas) => replicas.some((node) => absent.includes(node)))
    const part = percent(short.length / kv.ranges.length)
    yield {
      kind: 'kvShort',
      severity: 'warning',
      nodes: absent,
      what: `Without ${list(absent)}, ${part} of the KV keys are a copy short.`,
      advice: 'They refuse ALL until it is back, or another KV node has taken its place.',
      command: undefined,
    }
  }
  for (const { name } of nodes.filter(({ report }) => report?.kv?.diskFull)) {
    yield {
      kind: 'disk',
      severity: 'error',
      nodes: [name],
      what: `The disk of ${name} takes no KV writes.`,
      advice: 'Free some space in its dataDir.',
      command: undefined,
    }
  }
}
