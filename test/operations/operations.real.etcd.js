import { test } from 'uvu'
import { onEtcd } from '../support/on-etcd.js'
import { operationsSuite } from '../support/operations-suite.js'

operationsSuite(test, await onEtcd(test))

test.run()
