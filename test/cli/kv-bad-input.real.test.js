import { test } from 'uvu'
import { runCapped } from '../support/real/capped.js'

const PROPERTIES = new URL('kv-bad-input.js', import.meta.url)

test('a damaged or huge line of the prompt is a request or a usage error', () =>
  runCapped(PROPERTIES, 'words'))

test('a damaged or huge cluster file gives addresses or is refused by name', () =>
  runCapped(PROPERTIES, 'config'))

test('a damaged or huge backup gives entries or is refused by line', () =>
  runCapped(PROPERTIES, 'backup'))

test.run()
