// A scheduler whose jobs fire on one node of the cluster, and go on when that node dies.
//
// Every node runs an instance, and one leads. The jobs are the leader's replicated state. A job
// fires by a message to the group 'jobs', which leaves only once the run has been committed: so no
// run fires twice, whichever node dies when.

import { defineLeader, fail, groups, type LeaderProcess } from 'rookery'

interface Job {
  everyMs: number
  dueAt: number
  runs: number
}

interface State {
  jobs: Map<string, Job>
}

interface Alarm {
  job: string
  dueAt: number
}

const SHORTEST_MS = 10
/** A longer wait takes several alarms, so that a removed job's alarm is soon gone too. */
const LONGEST_ALARM_MS = 60_000

function setAlarm(self: LeaderProcess, job: string, { dueAt }: Job): void {
  const ms = Math.min(Math.max(0, dueAt - self.now()), LONGEST_ALARM_MS)
  self.sendAfter(ms, self.pid, { job, dueAt })
}

export const Scheduler = defineLeader({
  name: 'scheduler',
  initial: { jobs: new Map() } as State,

  leaderHandlers: {
    add(state, { job, everyMs }: { job: string; everyMs: number }, self) {
      if (typeof job !== 'string' || !Number.isFinite(everyMs) || everyMs < SHORTEST_MS) {
        return fail(new Error(`a job is { job: 'name', everyMs: ${SHORTEST_MS} or more }`))
      }
      const added = { everyMs, dueAt: self.now() + everyMs, runs: 0 }
      state.jobs.set(job, added)
      return setAlarm(self, job, added)
    },
    remove: (state, job: string) => state.jobs.delete(job),
  },

  handlers: {
    list: (state) => state.jobs,
  },

  // Timers end with a term, so each leader sets its own.
  elected(state, self) {
    for (const [name, job] of state.jobs) setAlarm(self, name, job)
    // Any instance takes calls. This lets a node without one, such as a shell, find the leader's.
    groups.join(self, 'scheduler')
  },

  surrendered: (_state, self) => groups.leave(self, 'scheduler'),

  leaderInfo(state, message, self) {
    const alarm = message as Alarm | null
    const job = alarm && state.jobs.get(alarm.job)
    // The job may have been removed or replaced since the alarm was set.
    if (!job || job.dueAt !== alarm.dueAt) return
    if (job.dueAt > self.now()) return setAlarm(self, alarm.job, job)
    job.runs++
    // The runs that were missed while nobody led are not made up for.
    const next = job.dueAt + job.everyMs
    job.dueAt = next > self.now() ? next : self.now() + job.everyMs
    setAlarm(self, alarm.job, job)
    const fired = { type: 'fired', job: alarm.job, run: job.runs, node: self.node.name }
    groups.publish(self, 'jobs', fired)
  },
})
