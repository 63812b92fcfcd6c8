import type { Workload } from './workload.js'
import { gossip } from './workloads/gossip.js'
import { grep } from './workloads/grep.js'
import { kv } from './workloads/kv.js'
import { kvWidth } from './workloads/kv-width.js'
import { leaders } from './workloads/leaders.js'
import { local } from './workloads/local.js'
import { messages } from './workloads/messages.js'
import { observing } from './workloads/observing.js'
import { operations } from './workloads/operations.js'
import { processWidth } from './workloads/process-width.js'
import { recovery } from './workloads/recovery.js'
import { registryRates } from './workloads/registry.js'
import { registryWidth } from './workloads/registry-width.js'
import { remote } from './workloads/remote.js'
import { stalls } from './workloads/stalls.js'

/** The workloads, under the names of their sets. */
export const catalog: Record<string, readonly Workload[]> = {
  local,
  remote,
  messages,
  gossip,
  kv,
  'kv-width': kvWidth,
  leaders,
  recovery,
  operations,
  'process-width': processWidth,
  registry: registryRates,
  'registry-width': registryWidth,
  grep,
  observing,
  stalls,
}
