"""One suite over every store: which files a table's paths mean, and what goes wrong with them."""

import os
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pytest
from adbc_driver_manager import Error

from folders import Folder, parquet
from harness.server import Server
from harness.slow_s3 import Behaviour, slow_s3


@pytest.fixture(params=["disk", "s3", "gcs", "azure"])
def folder(request):
    return Folder(request.getfixturevalue(request.param))


def test_files_folders_and_globs(folder):
    names = ["events/a.parquet", "events/b.parquet", "events/2024/c d.parquet", "events_old/d.parquet", "bare"]
    folder.put({name: parquet(n=[n]) for n, name in enumerate(names + ["spark.parquet/part-0.parquet"])})
    cases = {
        "events/a.parquet": [0],
        "bare": [4],
        "events": [0, 1, 2],
        "events/": [0, 1, 2],
        "spark.parquet": [5],
        "events/*.parquet": [0, 1],
        "events/**/*.parquet": [0, 1, 2],
        "events*/{a,d}.parquet": [0, 3],
        "events/20??": [2],
        "events_old events/b.parquet": [1, 3],
        "events events/a.parquet events/*.parquet": [0, 1, 2],
    }
    with folder.serve(**{f"t{n}": paths for n, paths in enumerate(cases)}) as server:
        found = {
            paths: server.table(f"SELECT n FROM t{n} ORDER BY n")["n"].to_pylist() for n, paths in enumerate(cases)
        }
    assert found == cases


def test_a_glob_matches_the_file_that_is_named_like_its_start(folder):
    folder.put({"t/a.parquet": parquet(n=[1]), "t/a.parquet.1.parquet": parquet(n=[2])})
    with folder.serve(t="t/a.parquet*") as server:
        assert server.rows("SELECT sum(n) FROM t") == [(3,)]


def test_what_writers_leave_beside_the_data_is_skipped(folder):
    data = ["part-0.snappy.parquet", "UPPER.PARQUET", "no_extension", "_id=3/x.parq"]
    litter = ["_SUCCESS", ".part-0.crc", "_temporary/0/x.parquet", ".staging/x.parquet", "README.md", "x_$folder$"]
    folder.put({f"_t/{name}": parquet(n=[1]) for name in data})
    folder.put({f"_t/{name}": b"not Parquet" for name in litter} | {"_t/empty.parquet": b""})
    with folder.serve(t="_t") as server:
        assert server.rows("SELECT sum(n) FROM t") == [(len(data),)]


def test_columns_are_united_by_name(folder):
    old = parquet(id=pa.array([1], pa.int32()), gone=["x"], point=[{"x": 1}])
    new = parquet(point=[{"y": 3, "x": 2}], added=[0.5], id=pa.array([2**40], pa.int64()))
    folder.put({"t/1.parquet": old, "t/2.parquet": new})
    with folder.serve(t="t") as server:
        assert server.table("SELECT * FROM t ORDER BY id").to_pylist() == [
            {"id": 1, "gone": "x", "point": {"x": 1, "y": None}, "added": None},
            {"id": 2**40, "gone": None, "point": {"x": 2, "y": 3}, "added": 0.5},
        ]
        assert server.rows("SELECT id FROM t WHERE added IS NULL") == [(1,)]


def test_a_replaced_file_is_never_read_with_its_old_footer(folder):
    folder.put({"t/a.parquet": parquet(n=[1, 2])})
    with folder.serve(t="t") as server:
        assert server.rows("SELECT sum(n) FROM t") == [(3,)]
        folder.put({"t/a.parquet": parquet(m=["x"] * 3, n=[10, 20, 30]), "t/b.parquet": parquet(n=[40])})
        assert server.rows("SELECT sum(n) FROM t") == [(100,)]
        assert server.rows("SELECT sum(n), count(m) FROM t") == [(100, 3)]


def test_each_problem_has_its_own_message(folder):
    good = parquet(n=list(range(1000)))
    folder.put(
        {
            "good/a.parquet": good,
            "empty/_SUCCESS": b"",
            "cut/a.parquet": good[:-100],
            "garbled/a.parquet": good[:4] + b"\xff" * 200 + good[204:],
            "mixed/a.parquet": good,
            "mixed/b.parquet": parquet(n=["text"]),
            "iceberg/data/a.parquet": good,
            "iceberg/metadata/00001-a.metadata.json": b"{}",
            "delta/a.parquet": good,
            "delta/_delta_log/0.json": b"{}",
        }
    )
    problems = {
        "missing": r"NOT_FOUND.*/missing: no such file or folder",
        "good missing": r"NOT_FOUND.*/missing: no such file or folder",
        "empty": r"NOT_FOUND.*there are no Parquet files in .*/empty",
        "cut": r"/cut/a.parquet: not a readable Parquet file: it has no footer",
        "garbled": r"/garbled/a.parquet: not a readable Parquet file",
        "mixed": r"column 'n' is Int64 in .*/a.parquet but Utf8View in .*/b.parquet",
        "delta": r"Delta Lake",
        "iceberg": r"Iceberg",
        "missing/part-*": r"NOT_FOUND.*no such file or folder",
        "good/part-*": r"NOT_FOUND.*there are no Parquet files in",
    }
    with folder.serve(good="good", **{f"t{n}": paths for n, paths in enumerate(problems)}) as server:
        for n, message in enumerate(problems.values()):
            with pytest.raises((Error, OSError, pa.ArrowException), match=message):
                server.table(f"SELECT sum(n) FROM t{n}")
        assert server.rows("SELECT count(*) FROM good") == [(1000,)]


def test_a_prefix_of_several_pages(folder):
    """Azurite's pages hold 5,000 keys and it is slow to fill, so there this is one page."""
    count, data = 2100 if "az://" not in folder.url else 50, parquet(n=[1])
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda n: folder.put({f"t/day={n % 7}/{n}.parquet": data}), range(count)))
    with folder.serve(t="t", some="t/day=[23]/*5.parquet", flat="t/**/*.parquet") as server:
        assert server.rows("SELECT count(*) FROM t WHERE day > 4") == [(sum(n % 7 > 4 for n in range(count)),)]
        assert server.rows("SELECT count(*) FROM t") == server.rows("SELECT sum(n) FROM flat") == [(count,)]
        assert server.rows("SELECT count(*) FROM some") == [(sum(n % 7 in (2, 3) for n in range(5, count, 10)),)]


def test_links_are_followed_but_not_in_a_circle(tmp_path):
    (tmp_path / "real").mkdir()
    (tmp_path / "real/a.parquet").write_bytes(parquet(n=[1]))
    for link, target in {
        "t/folder": "real",
        "t/b.parquet": "real/a.parquet",
        "t/gone": "no",
        "loop/in": "loop",
    }.items():
        (tmp_path / link).parent.mkdir(exist_ok=True)
        (tmp_path / link).symlink_to(tmp_path / target)
    with Server(tables={"t": tmp_path / "t", "loop": tmp_path / "loop"}) as server:
        assert server.rows("SELECT sum(n) FROM t") == [(2,)]
        with pytest.raises(Error, match="loop/in: the link leads to a folder that holds it"):
            server.rows("SELECT * FROM loop")


@pytest.mark.parametrize("faults", [("503", "429"), ("500", "502"), ("cut", "drop")])
def test_failed_requests_are_retried(faults):
    objects = dict.fromkeys((f"t/{n}.{'parquet' if n % 100 == 0 else 'crc'}" for n in range(2500)), parquet(n=[1, 2]))
    with (
        slow_s3(objects, Behaviour(page_seconds=0, first_byte_seconds=0, faults=faults)) as store,
        Server(tables={"t": "s3://lake/t/"}, variables=store.variables) as server,
    ):
        assert server.rows("SELECT sum(n) FROM t") == [(75,)]
        assert store.take_counts()["GET"] >= 3 * 25


def test_a_store_that_keeps_failing_fails_the_query():
    with (
        slow_s3({"t/a.parquet": parquet(n=[1])}, Behaviour(page_seconds=0, faults=("500",) * 100)) as store,
        Server(tables={"t": "s3://lake/t/"}, variables=store.variables) as server,
    ):
        with pytest.raises(Error, match="s3://lake/t.*500"):
            server.rows("SELECT * FROM t")
        assert store.take_counts() == {"LIST": 8}


def test_a_local_file_is_read_whether_or_not_the_kernel_has_it_cached(tmp_path):
    with (tmp_path / "a.parquet").open("wb") as file:
        file.write(parquet(n=range(500_000)))
        file.flush()
        os.fsync(file.fileno())
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    with Server(tables={"t": tmp_path}) as server:
        assert server.rows("SELECT sum(n) FROM t") == server.rows("SELECT sum(n) FROM t") == [(sum(range(500_000)),)]


def test_a_denied_bucket_and_a_missing_one(s3):
    secret = "a-wrong-secret"
    with Server(tables={"t": f"{s3.root}/t/"}, variables=s3.variables | {"AWS_SECRET_ACCESS_KEY": secret}) as server:
        with pytest.raises(Error, match="UNAUTHORIZED.*access is denied.*SignatureDoesNotMatch") as refusal:
            server.table("SELECT * FROM t")
        assert secret not in str(refusal.value)
    with Server(tables={"t": "s3://nowhere/t/"}, variables=s3.variables) as server:  # noqa: SIM117
        with pytest.raises(Error, match="NOT_FOUND.*the bucket does not exist"):
            server.table("SELECT * FROM t")
