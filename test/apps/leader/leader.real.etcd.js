import { test } from 'uvu'
import { onEtcd } from '../../support/real/on-etcd.js'
import { leaderSuite } from '../../support/suites/leader.js'

leaderSuite(test, await onEtcd(test))

test.run()
