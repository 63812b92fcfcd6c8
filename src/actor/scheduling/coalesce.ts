/** Returns a function that schedules `work`. All calls before `work` begins share one run. */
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
