export { defineLeader, defineOwnLeader, leaderOf } from './define-leader.js'
export type { LeaderProcess } from './types.js'
