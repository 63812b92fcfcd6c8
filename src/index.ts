export * from './api.js'
export { defineLeader, type LeaderProcess, leaderOf } from './apps/leader/index.js'
