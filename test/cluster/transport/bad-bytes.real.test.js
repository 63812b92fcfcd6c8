import { test } from 'uvu'
import { runCapped } from '../../support/real/capped.js'

const capped = (file, name) => () => runCapped(new URL(`bad-bytes/${file}`, import.meta.url), name)
const fromPeer = (name) => capped('from-a-peer.js', name)

test(
  'damaged TLS, HTTP and WebSocket frames are dropped at once, and logged',
  capped('in-the-transport.js', 'streams'),
)
test('a damaged greeting is refused with its cause', fromPeer('greetings'))
test('damaged frames, records and values cost only their connection', fromPeer('records'))
test('so do damaged gossip and registry deltas', fromPeer('channelMessages'))
test('bytes that ask for much memory or time are refused first', fromPeer('amplifiers'))
test('a peer that sends without end, or never reads, takes bounded memory', fromPeer('endless'))

test.run()
