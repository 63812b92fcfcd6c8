import { test } from 'uvu'
import { runCapped } from '../support/real/capped.js'

const HEAP_MIB = 256
const capped = (name) => () =>
  runCapped(
    new URL('oversized-values.js', import.meta.url),
    name,
    { NODE_ENV: 'production' },
    HEAP_MIB,
  )

test(
  'every entry refuses a sparse, shared or concatenated value in a small heap',
  capped('everyEntry'),
)
test('a leader refuses such a change, result or broadcast, and keeps its state', capped('leaders'))
test('such a term or pattern is refused in a small heap', capped('terms'))
test('error messages, log lines and the mutation detector take such a value', capped('printing'))

test.run()
