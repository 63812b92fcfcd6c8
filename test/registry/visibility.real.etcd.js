import { test } from 'uvu'
import { onEtcd } from '../support/real/on-etcd.js'
import { visibilitySuite } from '../support/suites/visibility.js'

visibilitySuite(test, await onEtcd(test))

test.run()
