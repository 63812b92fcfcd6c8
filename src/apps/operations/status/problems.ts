// What `rookery status` finds wrong with the operations.

import type { Diagnostics, Problem } from '../../../kit/index.js'
import type { OperationsReport } from './operations-report.js'

type Section = { readonly operations?: OperationsReport | undefined }

export const operationsDiagnostics: Diagnostics<Section> = { section: 'operations', problems }

function* problems({ operations }: Section): Iterable<Problem> {
  if (operations?.full) {
    yield {
      kind: 'operationsFull',
      severity: 'error',
      nodes: [],
      what: 'The store has no room for more operations, and refuses them.',
      advice: "Raise the managers' option capacity, or shorten keep. What takes the room:",
      command: 'rookery ops list',
    }
  }
  const { unknown, undoing } = operations?.stuck ?? {}
  if (unknown !== undefined) {
    yield {
      kind: 'operationUnknown',
      severity: 'warning',
      nodes: [],
      what: `Operation ${unknown.id} waits, and maybe others: ${unknown.why}.`,
      advice: 'Start a manager that knows it. One that has not started can be cancelled instead.',
      command: `rookery ops show ${unknown.id}`,
    }
  }
  if (undoing !== undefined) {
    yield {
      kind: 'undoFails',
      severity: 'warning',
      nodes: [],
      what: `Operation ${undoing.id} cannot end, and maybe others: ${undoing.why}.`,
      advice: 'It is tried for ever, so fix what it fails on. Its last error:',
      command: `rookery ops show ${undoing.id}`,
    }
  }
}
