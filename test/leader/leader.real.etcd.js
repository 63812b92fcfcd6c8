import { test } from 'uvu'
import { leaderSuite } from '../support/leader-suite.js'
import { onEtcd } from '../support/on-etcd.js'

leaderSuite(test, await onEtcd(test))

test.run()
