// Whether the operations on one key can be put in an order that respects real time and explains every
// result. An operation is { kind, value, expected, began, ended, result }. One without `ended` has no
// result: it may have taken effect at any time after it began, or never.

/** The result that the operation gives on `state`, and the state after it. */
function apply({ kind, value, expected }, state) {
  if (kind === 'get') return [state, state]
  if (kind === 'delete') return [state !== undefined, undefined]
  if (kind === 'insert' && state !== undefined) return ['taken', state]
  if (kind === 'update' && state === undefined) return ['notFound', state]
  if (kind === 'update' && state !== expected) return ['mismatch', state]
  return [undefined, value]
}

export function isLinearizable(history) {
  const certain = history.filter(({ ended }) => ended !== undefined)
  const doubtful = history.filter(({ ended, kind }) => ended === undefined && kind !== 'get')
  /** For each point that led nowhere, the sets of doubtful operations that had been used up. */
  const deadEnds = new Map()

  const search = (left, used, state) => {
    if (left.length === 0) return true
    const point = `${left.map(({ began }) => began)} ${state}`
    const tried = deadEnds.get(point) ?? []
    if (tried.some((earlier) => (earlier & used) === earlier)) return false
    deadEnds.set(point, [...tried, used])
    const horizon = Math.min(...left.map(({ ended }) => ended))
    for (const operation of left.filter(({ began }) => began < horizon)) {
      const [result, next] = apply(operation, state)
      const rest = left.filter((other) => other !== operation)
      if (result === operation.result && search(rest, used, next)) return true
    }
    return doubtful.some((operation, index) => {
      const bit = 1n << BigInt(index)
      if (operation.began > horizon || (used & bit) !== 0n) return false
      const [, next] = apply(operation, state)
      return next !== state && search(left, used | bit, next)
    })
  }
  return search(certain, 0n, undefined)
}
