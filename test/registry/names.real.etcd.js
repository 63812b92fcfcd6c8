import { test } from 'uvu'
import { namesSuite } from '../support/names-suite.js'
import { onEtcd } from '../support/on-etcd.js'

namesSuite(test, await onEtcd(test))

test.run()
