"""Two servers behind one address: a call about a query may land on either."""

import base64

import grpc
import pytest

from harness.cluster import SECRET, address, until_idle
from team import ENDLESS, Calls, action, basic, command, descriptor, field, fields, team_server


@pytest.fixture(scope="module")
def replicas(tmp_path_factory):
    folder = tmp_path_factory.mktemp("replicas")
    with team_server(folder, variables=SECRET) as home, team_server(folder, variables=SECRET) as other:
        yield home, other


@pytest.fixture
def ann(replicas):
    """Her calls to each, with the token that the first gave."""
    token = Calls(replicas[0], basic("ann")).new_token()
    return [Calls(replica, token) for replica in replicas]


def test_a_ticket_is_good_once_on_any_replica_for_its_user(replicas, ann):
    _, ticket, _ = ann[0].submit("SELECT * FROM range(1000000)")
    assert Calls(replicas[1], basic("bob")).code("DoGet", ticket) == "NOT_FOUND"
    assert sum(map(len, ann[1].call("DoGet", ticket))) > 8_000_000
    assert [calls.code("DoGet", ticket) for calls in ann] == ["NOT_FOUND"] * 2


def test_a_poll_may_move(ann):
    [answer] = ann[0].call("PollFlightInfo", descriptor("CommandStatementQuery", field(1, ENDLESS)))
    [again] = ann[1].call("PollFlightInfo", fields(answer)[2])
    assert fields(again)[2] == fields(answer)[2]
    ann[1].call("DoAction", action("CancelFlightInfo", field(1, fields(again)[1])))


@pytest.mark.parametrize("means", ["CancelFlightInfo", "CancelQuery", "KILL QUERY", "aborted the call"])
def test_a_cancel_reaches_the_replica_that_runs_the_query(replicas, ann, means):
    info, ticket, query_id = ann[0].submit(ENDLESS)
    stream = ann[1].start("DoGet", ticket)
    next(stream)
    call = {
        "CancelFlightInfo": ("DoAction", action(means, field(1, info))),
        "CancelQuery": ("DoAction", action(means, command("ActionCancelQueryRequest", field(1, info)))),
        "KILL QUERY": ("GetFlightInfo", descriptor("CommandStatementQuery", field(1, f"KILL QUERY '{query_id}'"))),
    }.get(means)
    if call:
        assert [calls.code(*call) for calls in (Calls(replicas[1], basic("bob")), ann[1])] == ["NOT_FOUND", "OK"]
        assert means in stream.details()
    stream.cancel()
    assert stream.code() == grpc.StatusCode.CANCELLED
    until_idle(*replicas)


def test_an_id_sends_a_replica_only_where_one_of_them_has_said(replicas, tmp_path):
    home, other = (Calls(replica, basic("ann")) for replica in replicas)
    with team_server(tmp_path, variables=SECRET) as third:
        gone = Calls(third, basic("ann")).submit("SELECT 1")[2]
    with pytest.raises(grpc.RpcError, match=f"on the replica {address(third)}, which cannot be reached"):
        other.submit(f"KILL QUERY '{gone}'")
    assert other.code("DoAction", action("GetProgress", gone)) == "UNAVAILABLE"
    random_part, _, signature = home.submit("SET timezone = 'UTC'")[2].split(".")
    elsewhere = base64.urlsafe_b64encode(address(third).encode()).decode().rstrip("=")
    assert other.code("DoAction", action("GetProgress", f"{random_part}.{elsewhere}.{signature}")) == "NOT_FOUND"
