%% The Erlang/OTP side of the benchmarks. Runs one workload, and prints its figure as a JSON line.
%%   erlc -o OUT otp_bench.erl
%%   erl -noshell +P 4000000 -pa OUT -run otp_bench local WORKLOAD
%%   ERL_EPMD_ADDRESS=127.0.0.1 erl -noshell -name a@127.0.0.1 -pa OUT -run otp_bench cluster WORKLOAD
-module(otp_bench).
-behaviour(gen_server).
-export([local/1, cluster/1, init/1, handle_call/3, handle_cast/2]).

init(N) -> {ok, N}.
handle_call({add, K}, _From, N) -> {reply, N + K, N + K}.
handle_cast({add, K}, N) -> {noreply, N + K};
handle_cast(#{amount := K}, N) -> {noreply, N + K}.

local([Name]) ->
    {ok, _} = pg:start_link(),
    case Name of
        "ring" -> rate(Name, 2000000, fun ring/1);
        "receive" -> rate(Name, 1000000, fun ping_pong/1);
        "cast" -> rate(Name, 2000000, fun(N) -> casts(counter(node()), N, fun(_) -> {add, 1} end) end);
        "call" -> rate(Name, 500000, fun(N) -> calls(counter(node()), N) end);
        "spawn" -> rate(Name, 300000, fun spawn_down/1);
        "register" -> rate(Name, 200000, fun register_names/1);
        "publish" -> rate(Name, 2000000, fun publish/1);
        "idle_bytes" -> print(Name, idle_bytes(500000))
    end,
    halt().

cluster([Name]) ->
    [B, C] = [peer(Peer) || Peer <- [b, c]],
    true = erpc:call(B, net_kernel, connect_node, [C]),
    global:sync(),
    Order = fun(I) -> #{id => I, user => <<"user-1234">>, amount => 1, tags => [<<"a">>, <<"b">>]} end,
    case Name of
        "remote_cast" -> rate(Name, 300000, fun(N) -> casts(counter(B), N, Order) end);
        "remote_call" -> rate(Name, 10000, fun(N) -> calls(counter(B), N) end);
        "remote_call_64" ->
            rate(Name, 64000, fun(N) -> S = counter(B), together(64, fun(_) -> calls(S, N div 64) end) end);
        "global_register" -> rate(Name, 640, fun global_names/1)
    end,
    halt().

peer(Name) ->
    Path = filename:dirname(code:which(?MODULE)),
    {ok, _, Node} = peer:start(#{name => Name, host => "127.0.0.1", longnames => true,
                                 args => ["-pa", Path, "-kernel", "inet_dist_use_interface", "{127,0,0,1}"]}),
    Node.

%% The median of five runs after a warm-up, in operations a second.
rate(Name, N, Run) ->
    [_ | Times] = [element(1, timer:tc(Run, [N])) || _ <- lists:seq(0, 5)],
    print(Name, round(N * 1000000 / lists:nth(3, lists:sort(Times)))).

print(Name, Value) -> io:format("{\"workload\":\"~s\",\"value\":~p}~n", [Name, Value]).

repeat(0, _) -> ok;
repeat(N, F) -> F(N), repeat(N - 1, F).

together(N, F) ->
    Refs = [element(2, spawn_monitor(fun() -> F(I) end)) || I <- lists:seq(1, N)],
    [receive {'DOWN', R, _, _, Why} -> normal = Why end || R <- Refs].

counter(Node) -> {ok, Pid} = erpc:call(Node, gen_server, start, [?MODULE, 0, []]), Pid.

casts(Server, N, Message) ->
    repeat(N div 1000, fun(_) ->
        repeat(1000, fun(I) -> gen_server:cast(Server, Message(I)) end),
        gen_server:call(Server, {add, 0})
    end),
    N = gen_server:call(Server, {add, 0}).

calls(Server, N) -> repeat(N, fun(_) -> gen_server:call(Server, {add, 1}) end).

ring(Hops) ->
    Main = self(),
    First = spawn(fun() -> receive {next, Next} -> hop(Next, Main) end end),
    Last = lists:foldl(fun(_, Next) -> spawn(fun() -> hop(Next, Main) end) end, First, lists:seq(2, 1000)),
    First ! {next, Last},
    First ! Hops,
    receive done -> First ! stop end.

hop(Next, Main) ->
    receive
        stop -> Next ! stop;
        0 -> Main ! done, hop(Next, Main);
        N -> Next ! N - 1, hop(Next, Main)
    end.

ping_pong(Messages) ->
    Echo = spawn(fun() -> repeat(Messages div 2, fun(_) -> receive {ping, From} -> From ! pong end end) end),
    repeat(Messages div 2, fun(_) -> Echo ! {ping, self()}, receive pong -> ok end end).

spawn_down(N) ->
    repeat(N div 1000, fun(_) ->
        repeat(1000, fun(_) -> spawn_monitor(fun() -> ok end) end),
        repeat(1000, fun(_) -> receive {'DOWN', _, _, _, normal} -> ok end end)
    end).

register_names(N) ->
    Table = ets:new(names, [set, public]),
    repeat(N, fun(I) -> true = ets:insert_new(Table, {{user, I}, self()}) end),
    repeat(N, fun(I) -> [_] = ets:lookup(Table, {user, I}) end),
    repeat(N, fun(I) -> ets:delete(Table, {user, I}) end),
    ets:delete(Table).

publish(Deliveries) ->
    Main = self(), Group = make_ref(), Rounds = Deliveries div 1000,
    Member = fun() -> repeat(Rounds, fun(_) -> receive news -> ok end end), Main ! done end,
    repeat(1000, fun(_) -> pg:join(Group, spawn(Member)) end),
    repeat(Rounds, fun(_) -> [Pid ! news || Pid <- pg:get_members(Group)] end),
    repeat(1000, fun(_) -> receive done -> ok end end).

global_names(N) ->
    Run = make_ref(),
    together(64, fun(W) ->
        repeat(N div 64, fun(I) ->
            yes = global:register_name({Run, W, I}, spawn(fun() -> receive stop -> ok end end))
        end)
    end).

idle_bytes(N) ->
    Before = erlang:memory(total),
    repeat(N, fun(_) -> spawn(fun() -> receive stop -> ok end end) end),
    (erlang:memory(total) - Before) div N.
