/**
 * Returns a function that has `work` run through `schedule`, once for all the calls that are made
 * before it begins.
 */
export function coalesce(schedule: (task: () => void) => void, work: () => void): () => void {
  let scheduled = false
  const task = (): void => {
    scheduled = false
    work()
  }
  return () => {
    if (scheduled) return
    scheduled = true
    schedule(task)
  }
}
