"""Workers that come, go, die, hang or do not belong, and queries that are stopped on all of them."""

import signal
import subprocess
import sys

import grpc
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import trustme
from adbc_driver_manager import Error

from conftest import on_workers
from harness import stores
from harness.cluster import SECRET, Cluster, address, cluster, until_idle, until_ready, worker
from harness.server import Server, binary, environment
from team import Calls, action, descriptor, field

FAILURE = (Error, OSError, pa.ArrowException)
# A join, a shuffle and an aggregate on every worker, and no row for hours.
SILENT = "SELECT a.n, sum(b.n + c.n + d.n) FROM t a, t b, t c, t d GROUP BY 1"
STREAMING = "SELECT a.n + b.n + c.n FROM t a, t b, t c"
ROWS = 6000


@pytest.fixture(scope="module")
def tables(tmp_path_factory):
    path = tmp_path_factory.mktemp("workers") / "t.parquet"
    pq.write_table(pa.table({"n": range(ROWS)}), path, 500)
    return {"t": path}


def session(server):
    calls = Calls(server, Calls(server).new_token())
    calls.submit("SET alula.distribute = 'always'")
    return calls


def until_busy(workers):
    for each in workers:
        while each.metric("query_memory_bytes") == 0:
            pass


def killed(process):
    process.process.kill()
    process.process.communicate()


@pytest.fixture(scope="module")
def three(tables):
    with cluster("--idle-timeout=1h", tables=tables) as running:
        yield running


@pytest.mark.parametrize("trigger", ["abort", "KILL QUERY", "CancelFlightInfo", "CloseSession"])
def test_a_cancel_stops_every_worker(three, trigger):
    calls = session(three.server)
    info, ticket, query_id = calls.submit(SILENT)
    stream = calls.start("DoGet", ticket)
    until_busy(three.workers)
    {
        "abort": stream.cancel,
        "KILL QUERY": lambda: three.server.rows(f"KILL QUERY '{query_id}'"),
        "CancelFlightInfo": lambda: calls.call("DoAction", action(trigger, field(1, info))),
        "CloseSession": lambda: calls.call("DoAction", action(trigger)),
    }[trigger]()
    with pytest.raises(grpc.RpcError):
        list(stream)
    assert stream.code() == grpc.StatusCode.CANCELLED
    until_idle(three.server, *three.workers)


@pytest.mark.parametrize(("flag", "sql"), [("--query-timeout=3s", SILENT), ("--idle-timeout=3s", STREAMING)])
def test_a_timeout_stops_every_worker(tables, flag, sql):
    with cluster(flag, tables=tables) as running:
        stream = session(running.server).run(sql)
        for each in running.workers:
            each.until_metric('queries_total{state="cancelled"}', 1)
        until_idle(running.server, *running.workers)
        with pytest.raises(grpc.RpcError, match=flag.split("=")[0]):
            list(stream)


def test_a_killed_client_stops_every_worker(three):
    script = (
        "import sys, adbc_driver_flightsql.dbapi as f; c = f.connect(sys.argv[1], autocommit=True).cursor();"
        "c.execute(\"SET alula.distribute = 'always'\"); c.execute(sys.argv[2]).fetchall()"
    )
    with subprocess.Popen([sys.executable, "-c", script, three.server.url, SILENT]) as client:
        until_busy(three.workers)
        client.kill()
    until_idle(three.server, *three.workers)


@pytest.mark.parametrize("signal_number", [signal.SIGKILL, signal.SIGSTOP, signal.SIGINT])
def test_the_coordinators_end_stops_every_worker(tables, signal_number):
    with cluster(tables=tables, worker_flags=["--keep-alive=2s"]) as running:
        stream = session(running.server).run(SILENT)
        until_busy(running.workers)
        running.server.process.send_signal(signal_number)
        until_idle(*running.workers)
        killed(running.server)
        assert stream.code() != grpc.StatusCode.OK


@pytest.mark.parametrize("signal_number", [signal.SIGKILL, signal.SIGSTOP, signal.SIGINT])
def test_a_query_without_rows_yet_is_tried_again_on_the_others(tables, signal_number):
    with cluster(tables=tables) as running, running.server.connect() as connection:
        victim, *others = running.workers
        # The query cannot end while one worker stands still.
        others[0].process.send_signal(signal.SIGSTOP)
        connection.execute("SET alula.distribute = 'always'").close()
        cursor = connection.execute("SELECT count(*), sum(a.n) FROM t a JOIN t b ON a.n = b.n")
        victim.until_metric("queries_live", 1)
        victim.process.send_signal(signal_number)
        others[0].process.send_signal(signal.SIGCONT)
        assert cursor.fetchall() == [(ROWS, sum(range(ROWS)))]
        cursor.close()
        until_idle(running.server, *others)
        until_ready(running.server, 2)
        killed(victim)
        assert on_workers(Cluster(running.server, others), "SELECT sum(n) FROM t") == [(sum(range(ROWS)),)]


@pytest.mark.parametrize("signal_number", [signal.SIGKILL, signal.SIGSTOP, signal.SIGINT])
def test_a_query_that_has_sent_rows_fails_and_names_the_worker(tables, signal_number):
    with cluster(tables=tables) as running:
        victim, *others = running.workers
        stream = session(running.server).run(STREAMING)
        while len(next(stream)) < 1000:
            pass
        victim.process.send_signal(signal_number)
        with pytest.raises(grpc.RpcError, match=f"the worker {address(victim)} was lost"):
            for _ in stream:
                pass
        assert stream.code() == grpc.StatusCode.UNAVAILABLE
        until_idle(running.server, *others)
        killed(victim)


def test_without_a_worker_the_server_runs_what_it_may(tables):
    absent = f"127.0.0.1:{stores.free_port()}"
    with Server(f"--workers={absent}", "--distribute-above=0", tables=tables, variables=SECRET) as server:
        assert server.rows("SELECT sum(n) FROM t") == [(sum(range(ROWS)),)]
        assert server.rows("SELECT address, state, threads FROM system.workers") == [(absent, "unavailable", None)]
        with pytest.raises(grpc.RpcError, match=f"no worker is ready; {absent}: Connection refused"):
            list(session(server).run("SELECT sum(n) FROM t"))
        with worker(f"--listen={absent}", "--threads=3") as late:
            assert on_workers(Cluster(server, [late]), "SELECT sum(n) FROM t") == [(sum(range(ROWS)),)]
            assert server.rows("SELECT state, threads FROM system.workers") == [("ready", 3)]


def test_a_name_is_resolved_again(tables, tmp_path):
    if subprocess.run(["unshare", "--map-root-user", "--mount", "true"]).returncode:
        pytest.skip("a hosts file of the server's own needs a mount namespace")
    hosts, port = tmp_path / "hosts", stores.free_port()
    hosts.write_text("127.0.0.2 workers\n")
    script = f'mount --bind {hosts} /etc/hosts && exec {binary()} "$@"'
    launcher = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, "alula"]
    with (
        worker(f"--listen=127.0.0.2:{port}") as first,
        worker(f"--listen=127.0.0.3:{port}") as second,
        Server(f"--workers=workers:{port}", tables=tables, variables=SECRET, launcher=launcher) as server,
    ):
        until_ready(server, 1)
        with hosts.open("r+") as file:
            file.write("127.0.0.3")
        while server.rows("SELECT address, state FROM system.workers") != [(address(second), "ready")]:
            pass
        assert on_workers(Cluster(server, [second]), "SELECT count(*) FROM t") == [(ROWS,)]
        assert first.metric('queries_total{state="finished"}') == 0


def reason_of(server):
    while not (found := server.rows("SELECT reason FROM system.workers")):
        pass
    return found[0][0]


def test_a_worker_takes_only_its_coordinators_of_its_version(tables):
    with worker() as own, Server(f"--workers={address(own)}", variables={"ALULA_CLUSTER_SECRET": "other"}) as server:
        assert "another ALULA_CLUSTER_SECRET" in reason_of(server)
        methods = ["/alula.cluster.Cluster/" + name for name in ["Status", "Assist", "Finish"]]
        methods += ["/worker.WorkerService/" + name for name in ["CoordinatorChannel", "ExecuteTask", "GetWorkerInfo"]]
        assert {Calls(own).code(method, b"") for method in methods} == {"UNAUTHENTICATED"}
        assert Calls(server).code("/alula.cluster.Cluster/Kill", b"") == "UNAUTHENTICATED"
        select = descriptor("CommandStatementQuery", field(1, "SELECT 1"))
        assert Calls(own).code("GetFlightInfo", select) == "UNIMPLEMENTED"
        with pytest.raises(OSError, match="404"):
            own.get("/")
    with Server("--allow", tables["t"].parent, role="worker") as own:
        calls = Calls(own)
        calls.headers.append(("x-alula-version", "0.0.1"))
        with pytest.raises(grpc.RpcError, match="its caller is '0.0.1'; a cluster needs one version"):
            calls.call("/alula.cluster.Cluster/Status", b"")
    open_to_all = [binary(), "worker", "--listen=127.0.0.1:0", "--http=127.0.0.1:0"]
    assert (
        "ALULA_CLUSTER_SECRET" in subprocess.run(open_to_all, env=environment(), capture_output=True, text=True).stderr
    )


def test_mutual_tls_in_place_of_a_secret(tables, tmp_path):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca")
    authority.issue_cert("alula.example").private_key_and_cert_chain_pem.write_to_path(tmp_path / "own")
    trust = ["--cluster-ca", tmp_path / "ca"]
    own = ["--tls-cert", tmp_path / "own", "--tls-key", tmp_path / "own", *trust]
    flags = [*own, "--tls-client-ca", tmp_path / "ca"]
    with Server(*flags, role="worker") as first, Server(*flags, role="worker") as second:
        named = [f"--workers={first.url}", f"--workers={second.url}", "--cluster-tls-name=alula.example"]
        with Server(*named, *trust) as stranger:
            assert reason_of(stranger)
        option = "adbc.flight.sql.client_option."
        options = {
            option + "tls_root_certs": (tmp_path / "ca").read_text(),
            option + "tls_override_hostname": "alula.example",
        }
        with Server(*named, *own, tables=tables) as server, server.connect(db_kwargs=options) as connection:
            while connection.execute("SELECT 1 FROM system.workers WHERE state = 'ready'").fetchall() != [(1,), (1,)]:
                pass
            connection.execute("SET alula.distribute = 'always'").close()
            assert connection.execute("SELECT sum(a.n) FROM t a JOIN t b USING (n)").fetchall() == [(sum(range(ROWS)),)]
            second.until_metric('queries_total{state="finished"}', 1)


def test_a_worker_reads_with_its_own_credentials_and_within_its_own_roots(s3, tables, tmp_path):
    s3.put("own/t.parquet", tables["t"].read_bytes())
    both = {**tables, "remote": f"{s3.root}/own/"}
    with (
        worker(
            "--allow", tmp_path, "--allow", s3.root, variables=s3.variables | {"AWS_SECRET_ACCESS_KEY": "no"}
        ) as own,
        Server(f"--workers={address(own)}", tables=both, variables=SECRET | s3.variables) as server,
    ):
        for table, message in [("t", "--allow"), ("remote", "access is denied")]:
            with pytest.raises(FAILURE, match=f"on the worker {address(own)}.*{message}"):
                on_workers(Cluster(server, [own]), f"SELECT sum(n) FROM {table}")
