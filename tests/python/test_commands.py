"""The fields of Flight SQL's commands that Apache's drivers do not use, or use in one way only."""

import io
import threading
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pytest

from folders import parquet
from harness.scripted_s3 import scripted_s3
from harness.server import Server
from team import Calls, action, command, descriptor, field, fields

COMMIT, ROLLBACK = b"\x10\x01", b"\x10\x02"
CREATE_OR_APPEND = field(1, b"\x08\x01\x10\x02")


def flight_data(table):
    """The table's messages: each has its header in field 2 and its body in field 1,000."""
    stream = io.BytesIO()
    with pa.ipc.new_stream(stream, table.schema) as writer:
        writer.write_table(table)
    messages = pa.ipc.MessageReader.open_stream(stream.getvalue())
    return [
        field(2, each.metadata.to_pybytes()) + b"\xc2\x3e" + field(0, bytes(each.body or b""))[1:] for each in messages
    ]


def schema_in(message):
    return pa.ipc.read_schema(pa.py_buffer(fields(message)[1]))


def with_id(sql, transaction):
    return field(1, sql) + (field(2, transaction) if transaction else b"")


class Session(Calls):
    def __init__(self, server):
        super().__init__(server, Calls(server).new_token())

    def act(self, name, body=b""):
        """The first field of the action's result."""
        [result] = self.call("DoAction", action(name, command(f"Action{name}Request", body)))
        return fields(fields(fields(result)[1])[2])[1]

    def begin(self):
        return self.act("BeginTransaction")

    def end(self, transaction, how):
        request = command("ActionEndTransactionRequest", field(1, transaction) + how)
        return self.code("DoAction", action("EndTransaction", request))

    def update(self, sql, transaction=None):
        return self.code("DoPut", field(1, descriptor("CommandStatementUpdate", with_id(sql, transaction))))

    def prepare(self, sql, transaction=None):
        return self.act("CreatePreparedStatement", with_id(sql, transaction))

    def bind(self, handle, values):
        first = field(1, descriptor("CommandPreparedStatementQuery", field(1, handle)))
        [result] = self.call("DoPut", first, *flight_data(values))
        return fields(fields(result)[1])[1]

    def upload(self, name, options=CREATE_OR_APPEND, transaction=None):
        body = options + field(2, name) + (field(6, transaction) if transaction else b"")
        first = field(1, descriptor("CommandStatementIngest", body))
        return self.code("DoPut", first, *flight_data(pa.table({"n": [1]})))

    def existing(self, *names):
        def exists(name):
            return (
                self.code("GetSchema", descriptor("CommandStatementQuery", field(1, f"SELECT * FROM {name}"))) == "OK"
            )

        return [name for name in names if exists(name)]


def test_get_schema_gives_the_columns_of_the_bound_statement(tmp_path):
    (tmp_path / "a.parquet").write_bytes(parquet(n=[1], s=["x"]))
    with Server(f"--allow={tmp_path}") as server:
        session = Session(server)
        for sql, value, types in [
            ("SELECT ? AS v", 0.5, [pa.float64()]),
            ("SELECT * FROM read_parquet(?)", str(tmp_path / "a.parquet"), [pa.int64(), pa.string()]),
        ]:
            handle = session.bind(session.prepare(sql), pa.table({"0": [value]}))
            bound = descriptor("CommandPreparedStatementQuery", field(1, handle))
            [announced], [info] = session.call("GetSchema", bound), session.call("GetFlightInfo", bound)
            assert schema_in(announced).types == types
            assert schema_in(announced) == schema_in(info)

        handle = session.bind(session.prepare("CREATE TEMP TABLE t AS SELECT ? AS v"), pa.table({"0": [1]}))
        [announced] = session.call("GetSchema", descriptor("CommandPreparedStatementQuery", field(1, handle)))
        assert (schema_in(announced).names, session.existing("t")) == ([], [])


def test_only_the_sessions_open_transaction_can_be_named(server):
    session, other = Session(server), Session(server)
    ended = session.begin()
    assert session.end(ended, COMMIT) == "OK"
    current = session.begin()
    assert session.update("CREATE TEMP TABLE t (n INT)", current) == "OK"
    for wrong in [ended, other.begin(), b"made up"]:
        query = with_id("SELECT 1", wrong)
        prepare = action("CreatePreparedStatement", command("ActionCreatePreparedStatementRequest", query))
        codes = [
            *(
                session.code(method, descriptor("CommandStatementQuery", query))
                for method in ["GetFlightInfo", "PollFlightInfo", "GetSchema"]
            ),
            session.code("DoAction", prepare),
            session.update("CREATE TEMP TABLE u (n INT)", wrong),
            session.upload("u", transaction=wrong),
            session.end(wrong, COMMIT),
            session.end(wrong, ROLLBACK),
        ]
        assert codes == ["NOT_FOUND"] * 8
    assert session.end(current, ROLLBACK) == "OK"
    assert session.existing("t", "u") == []


def test_a_statement_that_names_no_transaction_is_committed_at_once():
    with Server() as server:
        session = Session(server)
        transaction = session.begin()
        for place, named in [("inside", transaction), ("outside", None)]:
            assert session.update(f"CREATE TEMP TABLE own_{place} (n INT)", named) == "OK"
            assert session.update(f"CREATE VIEW shared_{place} AS SELECT 1", named) == "OK"
            handle = session.prepare(f"CREATE TEMP TABLE prepared_{place} (n INT)", named)
            session.call("DoPut", field(1, descriptor("CommandPreparedStatementUpdate", field(1, handle))))
        assert session.update("INSERT INTO own_inside VALUES (1)") == "ABORTED"
        assert session.end(transaction, ROLLBACK) == "OK"
        names = [f"{kind}_{place}" for place in ["inside", "outside"] for kind in ["own", "shared", "prepared"]]
        assert session.existing(*names) == names[3:]


def test_a_driver_that_is_moved_to_another_server_goes_on(server):
    with Server() as first:
        transaction = Session(first).begin()
    session = Session(server)
    assert session.update("SELECT 1", transaction) == "OK"
    assert [session.end(transaction, how) for how in [ROLLBACK, COMMIT]] == ["NOT_FOUND", "OK"]


def test_a_statement_does_not_outlive_a_rollback():
    has_begun, may_go_on = threading.Event(), threading.Event()

    def hold(request, reply):
        has_begun.set()
        may_go_on.wait()

    with (
        scripted_s3({"t/a.parquet": parquet(n=[1])}, hold) as variables,
        Server(tables={"held": "s3://lake/t/"}, variables=variables) as server,
        ThreadPoolExecutor() as threads,
    ):
        session = Session(server)
        transaction = session.begin()
        statement = threads.submit(session.update, "CREATE TEMP TABLE t AS SELECT * FROM held", transaction)
        has_begun.wait()
        ended = session.end(transaction, ROLLBACK)
        may_go_on.set()
        assert (ended, statement.result(), session.existing("t")) == ("OK", "ABORTED", [])


@pytest.mark.parametrize(
    ("options", "code"),
    [
        (b"", "OK"),
        (CREATE_OR_APPEND, "OK"),
        (field(1, b"\x08\x01"), "INVALID_ARGUMENT"),
        (field(1, b"\x10\x02"), "INVALID_ARGUMENT"),
        (field(1, b"\x08\x01\x10\x09"), "INVALID_ARGUMENT"),
    ],
)
def test_an_uploads_options_are_absent_or_specified(server, options, code):
    assert Session(server).upload("t", options) == code
