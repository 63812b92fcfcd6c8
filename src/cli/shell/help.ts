export const HELP = `Each line is JavaScript, and runs as the process \`self\` on \`node\`. Promises are awaited.
A key is [type, scope, term]. Types: n name, p property, c counter, a aggregate, r resource,
rc resource count. Scopes: l this node, g the cluster.

Processes  spawn(body)  start(behaviour, arg, options)  send(to, message)  receive(ms)
           call(to, method, arg)  cast(…)  link(pid)  monitor(pid)  exit(pid, reason)
           flush()  takes and shows the messages that this process has
Registry   reg(key, value)  ensureReg  unreg  setValue  getValue  giveAway(key, pid)
           where(key)  lookupPids  lookupValues  select({ type, scope, term })  tokenOf
           updateCounter(key, by)  resetCounter  regShared  unregShared  updateSharedCounter
           waitFor(key)  watch(key)  standby(name)  whereOrStart(name, behaviour)
Groups     join(group)  leave  members  localMembers  closest  pick(group, by)  which()
           publish(group, message)  watchGroup(group)
Cluster    nodes()  connect(address)  status()  ready()  get_leader()  monitorNodes()
Looking    processes(node)  tree(node)  info(pid)  state(pid)  trace(pid)  untrace()
           for any node; a pid may be given as its text, and pid('<a.7>') makes it a pid

These work in snake_case too (lookup_pids), as do gproc's and pg2's own names: lookup_pid,
add_local_name, lookup_global_counters, get_members, get_closest_pid, which_groups and the like.
Everything that 'rookery' exports is here as well. Tab completes, Ctrl-C stops waiting, Ctrl-D leaves.`
