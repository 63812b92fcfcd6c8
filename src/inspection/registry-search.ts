// Finds the keys and groups whose terms contain the given words.

import type { ProcessId } from '../actor/pid.js'
import type { Runtime } from '../actor/runtime.js'
import { forEach, inSlices } from '../actor/scheduling/slices.js'
import { quote } from '../env/errors.js'
import { registryOf } from '../registry/registry.js'
import type { KeyEntry } from '../registry/table/key-entry.js'
import type { RegistryRow } from './report.js'

const HOLDERS_SHOWN = 5

/** Every word of `text` must occur in a term, in any case. Brackets, quotes and commas part words. */
export async function searchRegistry(
  runtime: Runtime,
  { text, limit }: { text: string; limit: number },
): Promise<{ rows: RegistryRow<ProcessId>[]; more: boolean }> {
  const { table } = registryOf(runtime)
  const words = text.toLowerCase().split(/[\s,[\]'"]+/)
  const found: KeyEntry[] = []
  for (const index of [...table.global, table.groups, ...table.local]) {
    const search = forEach(index.entries, (entry) => {
      if (found.length > limit) return true
      const term = String(entry.path).toLowerCase()
      if (entry.size > 0 && words.every((word) => term.includes(word))) found.push(entry)
      return false
    })
    await inSlices(runtime, search)
  }
  return { rows: found.slice(0, limit).map(rowOf), more: found.length > limit }
}

function rowOf(entry: KeyEntry): RegistryRow<ProcessId> {
  const { type, scope, runtime } = entry.index
  const holders = [undefined, ...entry.pids().slice(0, HOLDERS_SHOWN)]
  const first = holders.flatMap((pid) => {
    const registration = entry.heldBy(pid)
    if (registration === undefined) return []
    const value = type === 'group' ? undefined : registryOf(runtime).valueOf(registration)
    return [{ pid, value: value === undefined ? undefined : quote(value) }]
  })
  return { type, scope, term: quote(entry.term), holders: entry.size, first }
}
