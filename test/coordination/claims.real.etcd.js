import { test } from 'uvu'
import { claimsSuite } from '../support/claims-suite.js'
import { onEtcd } from '../support/on-etcd.js'

claimsSuite(test, await onEtcd(test))

test.run()
