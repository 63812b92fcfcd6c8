// Bounds on what a simulated node does in one tick of its event loop.

/** Makes the node's code seem slow, so that a slice ends after a few steps and a test can be small. */
export function slowDown({ runtime: { env } }) {
  const { clock } = env
  const workTime = clock.workTime.bind(clock)
  let extra = 0
  clock.workTime = () => {
    extra += 0.5
    return workTime() + extra
  }
}

/** Call `count` for each piece of work. `most` is the highest count of any one tick of the node. */
export function tickCounter({ runtime: { env } }) {
  let inTick = 0
  const counter = {
    total: 0,
    most: 0,
    count(amount = 1) {
      if (inTick === 0) {
        env.clock.setImmediate(() => {
          inTick = 0
        })
      }
      inTick += amount
      counter.total += amount
      counter.most = Math.max(counter.most, inTick)
    },
  }
  return counter
}

/** Calls `see` after each tick of the node, until `promise` settles, and settles as it does. */
export async function eachTickUntil({ runtime: { env } }, promise, see) {
  let settled = false
  const look = () => {
    if (settled) return
    see()
    env.clock.setImmediate(look)
  }
  look()
  try {
    return await promise
  } finally {
    settled = true
  }
}
