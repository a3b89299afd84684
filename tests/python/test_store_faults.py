"""Stores that are slow, that list oddly, and that refuse: the right rows, or the store's own cause."""

import re
import time
from contextlib import contextmanager
from dataclasses import replace

import pyarrow as pa
import pytest
from adbc_driver_manager import Error

from folders import parquet
from harness.scripted_s3 import Reply, refusal, scripted_s3
from harness.server import Server
from harness.stores import free_port

FAILURE = (Error, OSError, pa.ArrowException)
ONE = parquet(n=[1])
MANY = parquet(n=range(1000))
DIRECTORY_BUCKET = "fast--use1-az4--x-s3"


@contextmanager
def serve(objects, script=lambda request, reply: None, variables=None, **tables):
    with (
        scripted_s3(objects, script) as store,
        Server(tables=tables or {"t": "s3://lake/t/"}, variables=store | (variables or {})) as server,
    ):
        yield server


def listing(names, token=None, is_truncated=None):
    """A page of S3's. A name that ends in a slash is a folder."""
    about = f"<LastModified>2024-01-01T00:00:00Z</LastModified><Size>{len(ONE)}</Size>"
    folder, file = (
        "<CommonPrefixes><Prefix>{}</Prefix></CommonPrefixes>",
        f"<Contents><Key>{{}}</Key>{about}</Contents>",
    )
    parts = [(folder if name.endswith("/") else file).format(name) for name in names]
    parts.append(f"<IsTruncated>{str(bool(token or is_truncated)).lower()}</IsTruncated>")
    parts.append(f"<NextContinuationToken>{token}</NextContinuationToken>" if token else "")
    return Reply(200, f"<ListBucketResult>{''.join(parts)}</ListBucketResult>".encode())


def test_a_reply_may_take_longer_than_the_timeout_while_bytes_come():
    def trickle(body):
        step = len(body) // 8 + 1
        for start in range(0, len(body), step):
            time.sleep(0.05)
            yield body[start : start + step]

    def script(request, reply):
        return replace(reply, pieces=trickle(reply.body))

    with serve({"t/a.parquet": MANY}, script, {"AWS_TIMEOUT": "300ms"}) as server:
        assert server.rows("SELECT sum(n) FROM t") == [(499_500,)]


def test_a_read_that_is_always_cut_goes_on_where_it_broke_off():
    requests = []

    def script(request, reply):
        if request.key:
            requests.append(request.headers)
            return replace(reply, pieces=[reply.body[:500]])

    with serve({"t/a.parquet": MANY}, script) as server:
        assert server.rows("SELECT sum(n) FROM t") == [(499_500,)]
    ranges = [f"bytes={start}-{len(MANY) - 1}" for start in range(0, len(MANY), 500)]
    assert [headers["range"] for headers in requests[: len(ranges)]] == ranges
    assert all("if-match" in headers for headers in requests)


@pytest.mark.parametrize("bucket", ["lake", DIRECTORY_BUCKET])
@pytest.mark.parametrize("order", [sorted, reversed])
def test_what_a_listing_repeats_is_read_once(bucket, order):
    keys = [f"t/k={k}/{n}.parquet" for k in range(3) for n in range(10)] + ["t/top.parquet"]

    def script(request, reply):
        """Each page starts with the last two entries of the one before, and has its last one twice."""
        if request.key:
            return None
        prefix, start = request.query["prefix"], int(request.query.get("continuation-token", 0))
        names = [key for key in keys if key.startswith(prefix) and key > request.query.get("start-after", "")]
        if "delimiter" in request.query:
            names = sorted({prefix + "".join(name.removeprefix(prefix).partition("/")[:2]) for name in names})
        names, size = list(order(names)), 3 if "delimiter" in request.query else 12
        page = names[start : start + size]
        return listing(page + page[-1:], start + size - 2 if start + size < len(names) else None)

    with serve(dict.fromkeys(keys, ONE), script, t=f"s3://{bucket}/t/") as server:
        assert server.rows("SELECT count(*) FROM t") == [(31,)]
        assert server.rows("SELECT sum(n) FROM t WHERE k > 0") == [(20,)]


@pytest.mark.parametrize(
    ("later_pages", "message"),
    [
        ({"1": listing(["t/b.parquet"], is_truncated=True)}, "truncated, and has no token"),
        ({"1": listing([], token="1")}, "leads back"),
        ({"1": listing(["t/b.parquet"], token="2"), "2": listing(["t/a.parquet"], token="1")}, "leads back"),
        ({"1": listing(["t/more/"])}, "it names folders"),
        ({"1": refusal(200, "InternalError")}, "the reply is an <Error> element"),
    ],
)
def test_a_listing_that_would_lose_files_fails(later_pages, message):
    def script(request, reply):
        if "start-after" in request.query:
            return refusal(501, "NotImplemented")
        if not request.key:
            return later_pages.get(request.query.get("continuation-token"), listing(["t/a.parquet"], token="1"))

    with (
        serve({"t/a.parquet": ONE, "t/b.parquet": ONE}, script) as server,
        pytest.raises(FAILURE, match=f"s3://lake/t.*{message}"),
    ):
        server.rows("SELECT count(*) FROM t")


def test_markers_and_keys_that_are_no_clean_paths():
    litter = ["t/", "t/k=1/", "t/k=1//", "t/_temporary//0/x.parquet", "t/_temporary/../x", "t//README.md", "t/.\x7f"]
    objects = dict.fromkeys(litter, b"not Parquet") | dict.fromkeys(["t/k=1/a.parquet", "odd//a.parquet"], ONE)
    with serve(objects, t="s3://lake/t", odd="s3://lake/odd/") as server:
        assert server.rows("SELECT * FROM t") == [(1, 1)]
        with pytest.raises(FAILURE, match="s3://lake/odd//a.parquet: a key with '//'.*rename it"):
            server.rows("SELECT * FROM odd")


def test_a_policy_need_allow_only_the_file_or_only_the_folder():
    def script(request, reply):
        asked = request.key or request.query["prefix"]
        return None if asked == "bare" or asked.startswith("out.parquet/") else refusal(403, "AccessDenied")

    objects = dict.fromkeys(["out.parquet/part-0.parquet", "bare", "closed.parquet"], ONE)
    tables = {name.split(".")[0]: f"s3://lake/{name}" for name in ["out.parquet", "bare", "closed.parquet"]}
    with serve(objects, script, **tables) as server:
        assert server.rows('SELECT * FROM "out"') == server.rows("SELECT * FROM bare") == [(1,)]
        with pytest.raises(Error, match="closed.parquet: access is denied.*403 AccessDenied"):
            server.rows("SELECT * FROM closed")


@pytest.mark.parametrize(
    ("refused", "message"),
    [
        (refusal(403, "InvalidObjectState", "Not valid for the storage class"), "archived.*storage class"),
        (refusal(403, "RequestTimeTooSkewed"), "the server's clock.*RequestTimeTooSkewed"),
        (refusal(400, "ExpiredToken"), "UNAUTHORIZED.*credentials have expired"),
        (refusal(400, "KMS.DisabledException", "The key is disabled"), "KMS.DisabledException: The key is disabled"),
        (Reply(301, b"", {"x-amz-bucket-region": "eu-north-1"}), "the bucket is in eu-north-1"),
        (Reply(403, b"<html>A proxy says no"), "access is denied; check the server's credentials"),
    ],
)
def test_a_refusal_gives_the_stores_own_cause(refused, message):
    tables = {"folder": "s3://lake/t/", "file": "s3://lake/t/a.parquet"}
    with serve({"t/a.parquet": ONE}, lambda request, _: refused if request.key else None, **tables) as server:
        for table in tables:
            with pytest.raises(Error, match=message):
                server.rows(f"SELECT * FROM {table}")


def test_an_error_repeats_no_secret():
    token, signatures = "a/session+token=", []

    def script(request, reply):
        signatures.append(request.headers["authorization"].rpartition("=")[2])
        said = f"{signatures[-1]} does not go with {request.headers['x-amz-security-token']}"
        return refusal(400, "InvalidArgument", said, f"<CanonicalRequest>{token}</CanonicalRequest>")

    with (
        serve({}, script, {"AWS_SESSION_TOKEN": token}) as server,
        pytest.raises(Error, match="InvalidArgument: … does not go with …") as raised,
    ):
        server.rows("SELECT * FROM t")
    assert not any(secret in str(raised.value) for secret in [token, *signatures])


def test_a_connection_that_fails_says_why():
    with (
        serve({}, variables={"AWS_ENDPOINT_URL": f"http://127.0.0.1:{free_port()}"}) as server,
        pytest.raises(Error, match=re.compile("the connection failed: connection refused", re.IGNORECASE)),
    ):
        server.rows("SELECT * FROM t")


def test_an_ordinary_bucket_is_read_although_s3_express_is_set():
    with serve({"t/a.parquet": ONE}, variables={"AWS_S3_EXPRESS": "true"}) as server:
        assert server.rows("SELECT * FROM t") == [(1,)]
