import type { ProcessId } from '../actor/pid.js'
import type { Runtime } from '../actor/runtime.js'
import { kvDiagnostics } from '../apps/kv/status/problems.js'
import { operationsDiagnostics } from '../apps/operations/status/problems.js'
import { type Diagnostics, findProblems } from '../inspection/problems.js'
import type { Survey } from '../inspection/report.js'
import { survey } from '../inspection/survey.js'
import type { ClusterStatus, Sections } from './sections.js'

const APPLICATIONS: readonly Diagnostics<Sections>[] = [kvDiagnostics, operationsDiagnostics]

/** Surveys the nodes and their applications. With `rates`, they count messages for a few seconds. */
export async function clusterStatus(
  runtime: Runtime,
  rates = false,
): Promise<ClusterStatus<ProcessId>> {
  const sections = APPLICATIONS.map(({ section }) => section)
  const found = (await survey(runtime, sections, rates)) as Survey<ProcessId, Sections>
  return { ...found, problems: findProblems(found, APPLICATIONS) }
}
