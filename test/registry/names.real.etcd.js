import { test } from 'uvu'
import { onEtcd } from '../support/real/on-etcd.js'
import { namesSuite } from '../support/suites/names.js'

namesSuite(test, await onEtcd(test))

test.run()
