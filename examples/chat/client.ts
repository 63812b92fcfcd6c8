// `npm run chat PORT`: what `nc 127.0.0.1 PORT` does, for a machine that has only Node.

import { connect } from 'node:net'

const port = Number(process.argv[2])
if (!Number.isInteger(port) || port < 1 || port > 65_535) {
  console.error('usage: npm run chat PORT, with a chat port that `npm start` printed')
  process.exit(2)
}

const socket = connect(port, '127.0.0.1')
process.stdin.pipe(socket).pipe(process.stdout)
socket.on('close', () => process.stdin.destroy())
socket.on('error', (error) => {
  console.error(`${error.message}. Is \`npm start\` running, and is this one of its chat ports?`)
  process.exitCode = 1
})
