import fc from 'fast-check'

const edit = fc.tuple(fc.nat(), fc.nat(3), fc.uint8Array({ maxLength: 4 }))

/** What `sound` gives, with bytes replaced, added and taken out, and sometimes cut short. */
export function damagedBytes(sound) {
  const edits = fc.array(edit, { minLength: 1, maxLength: 3 })
  return fc.tuple(sound, edits, fc.option(fc.nat(), { freq: 2 })).map(([whole, edits, cut]) => {
    const bytes = [...whole]
    for (const [place, gone, added] of edits)
      bytes.splice(place % (bytes.length + 1), gone, ...added)
    return Buffer.from(cut % 2 === 1 ? bytes.slice(0, cut % (bytes.length + 1)) : bytes)
  })
}

export const anyValue = fc.oneof(
  fc.constantFrom(undefined, null, -1, 0, 0.5, 2 ** 31 - 1, 1e300, Number.NaN, '', '\u001b[2J', 1n),
  fc.anything({ maxDepth: 2, withMap: true, withDate: true, withTypedArray: true }),
)

/** One of `samples`, which are arrays or objects, and mostly with one field replaced. */
export function damagedFields(samples, replacement = anyValue) {
  return fc
    .tuple(fc.constantFrom(...samples), fc.nat(), replacement)
    .map(([sample, place, value]) => {
      const copy = Array.isArray(sample) ? [...sample] : { ...sample }
      const keys = Object.keys(copy)
      const key = keys[place % (keys.length + 1)]
      if (key !== undefined) copy[key] = value
      return copy
    })
}
