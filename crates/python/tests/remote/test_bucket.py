"""The promises of a run hold in a bucket, whatever its server and the other runs do."""

import gzip
import io
import itertools
import json
import os
import random
import signal
import threading
import zipfile
from pathlib import Path

import deltalake
import polars as pl
import pytest
import siftload
from store import command, start

IMPATIENT = {"SIFTLOAD_TAKEOVER_SECONDS": "1"}


def pipeline(bucket, loads=("table", "copy.parquet"), source="in/*.csv", mode="append"):
    loads = "".join(f'<load to="{bucket.url}/{to}" mode="{mode}"/>' for to in loads)
    Path("p.xml").write_text(f"""<pipeline state="{bucket.url}/state" skip-loaded="true">
        <param name="feed" default="{source}"/><dimension name="Brand" first-id="1"/>
        <source from="{bucket.url}/${{feed}}"/>
        <match field="brand" dimension="Brand" unmatched="generate"/>{loads}</pipeline>""")


def ids(bucket, table):
    lines = command("show", f"{bucket.url}/{table}", "--format", "jsonl").splitlines()
    return sorted((row["brand_id"], row["brand"]) for row in map(json.loads, lines))


def assert_tidy(bucket):
    command("vacuum", f"{bucket.url}/table", "--keep", "0s")
    keys = [key for key in bucket.listing() if not key.endswith("-claim")]
    assert [key for key in keys if ".siftload-" in key] == []
    live = deltalake.DeltaTable(f"{bucket.url}/table").file_uris()
    assert len([key for key in keys if key.startswith("table/part-")]) == len(live)
    assert bucket.open_uploads() == 0


def large_feed(rows):
    noise = random.Random(1)
    lines = (f"b{row % 7},{noise.randbytes(500).hex()}\n" for row in range(rows))
    return "brand,text\n" + "".join(lines)


def test_every_kind_of_file_is_read_and_written_there(bucket):
    frame, packed = pl.DataFrame({"sku": ["1"], "brand": ["Bolt"]}), io.BytesIO()
    frame.write_parquet(parquet := io.BytesIO())
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("x.csv", "sku,brand\n2,Ferrant\n")
    siftload.load({"sku": ["4"], "brand": ["Nova"]}, f"{bucket.url}/in/d/4.xlsx", mode="replace")
    for key, content in {
        "in/a b+ü/1.parquet": parquet.getvalue(),
        "in/b/2.zip": packed.getvalue(),
        "in/c/3.csv.gz": gzip.compress(b"sku,brand\n3,Bolt\n"),
        "in/c/.hidden.csv": "not,read",
        "job/brands.csv": Path("brands.csv").read_text(),
        "job/stock.json": '[{"sku": "3", "qty": "7"}]',
        "job/steps.xml": '<steps><lookup from="stock.json" on="sku"/></steps>',
        "job/p.xml": """<pipeline><dimension name="Brand" from="brands.csv"/>
            <rejects to="../out/rejects.csv"/><log name="misses" to="../out/misses.log"/>
            <source from="../in/*/*" member="*.csv"/><include from="steps.xml"/>
            <match field="brand" dimension="Brand" log="misses"/><assert test="sku != '2'"/>
            <load to="../out/table" mode="replace" partition-by="brand"/></pipeline>""",
    }.items():
        bucket.put(key, content)
    summary = siftload.run(f"{bucket.url}/job/p.xml", report=f"{bucket.url}/out/run.html")
    assert (summary["kept"], summary["rejected"]) == (3, 1)
    read = pl.read_delta(f"{bucket.url}/out/table").sort("sku")
    assert read.rows() == [("1", "Bolt", None, 2), ("3", "Bolt", "7", 2), ("4", "Nova", None, None)]
    assert siftload.read(f"{bucket.url}/out/table").collect().columns == read.columns
    assert b"2.zip#x.csv" in bucket.get("out/rejects.csv") and b"Nova" in bucket.get(
        "out/misses.log"
    )
    assert b"<html" in bucket.get("out/run.html")
    assert sorted(path.name for path in Path().iterdir()) == [
        "brands.csv",
        "pipeline.xml",
        "prices.csv",
    ]


def test_listings_are_paged_and_nothing_loaded_is_asked_for_again(bucket, proxy):
    pipeline(bucket, ["table"])
    for number in range(1100):
        bucket.put(f"in/{number}.csv", f"brand\nb{number}\n")
    assert "1100 records" in command("run", "p.xml").replace(",", "")
    for new in ([], ["in/new.csv"]):
        for key in new:
            bucket.put(key, "brand\nnew\n")
        proxy.requests.clear()
        command("run", "p.xml", AWS_ENDPOINT_URL=proxy.url)
        asked = {request.path.partition(f"/{bucket.name}/")[2] for request in proxy.requests}
        assert [key for key in asked if key.startswith("in/")] == new
    assert ids(bucket, "table")[-2:] == [(1100, "b1099"), (1101, "new")]


def test_large_objects_go_in_ranges_and_parts(bucket, proxy):
    pipeline(bucket, mode="replace")
    bucket.put("in/1.csv", large_feed(30_000))
    command("run", "p.xml", AWS_ENDPOINT_URL=proxy.url)
    reads = [
        request for request in proxy.requests if request.method == "GET" and "1.csv" in request.path
    ]
    assert len(reads) > 4 and all("range" in request.headers for request in reads)
    for table in ("table/", "copy.parquet"):
        assert len([r for r in proxy.requests if table in r.path and "partNumber" in r.path]) > 1
    copy = pl.read_parquet(bucket.get("copy.parquet"))
    assert copy.height == 30_000 and copy.equals(pl.read_delta(f"{bucket.url}/table"))
    assert_tidy(bucket)


def test_an_object_that_is_replaced_stops_the_run(bucket, proxy):
    pipeline(bucket)
    bucket.put("in/1.csv", "brand\nold\n")

    def judge(request):
        if request.method == "PUT" and request.path.endswith("table/.siftload-claim"):
            bucket.put("in/1.csv", "brand\nnew\n")

    proxy.judge = judge
    assert "changed" in command("run", "p.xml", code=3, AWS_ENDPOINT_URL=proxy.url)
    assert [key for key in bucket.listing() if not key.endswith(("-claim", "-new"))] == ["in/1.csv"]


def test_a_download_that_fails_is_no_damaged_file(bucket, proxy):
    pipeline(bucket, source="in/*")
    Path("p.xml").write_text(
        Path("p.xml").read_text().replace("<source", '<rejects to="r.csv"/><source')
    )
    pl.DataFrame({"sku": ["1"], "brand": ["a"]}).write_parquet(parquet := io.BytesIO())
    bucket.put("in/1.parquet", parquet.getvalue())
    bucket.put("in/2.csv.gz", gzip.compress(b"sku,brand\n2,b\n"))
    for at in itertools.count():
        reads = itertools.count()

        def judge(request, at=at, reads=reads):
            is_read = request.method == "GET" and f"/{bucket.name}/in/" in request.path
            return "refuse" if is_read and next(reads) == at else None

        proxy.judge = judge
        printed = command("run", "p.xml", code=None, AWS_ENDPOINT_URL=proxy.url)
        if next(reads) <= at:
            break
        assert "cannot read" in printed and "AccessDenied" in printed, printed
    assert at > 3 and ids(bucket, "table") == [(1, "a"), (2, "b")]


@pytest.mark.parametrize("fault", ["lose", "refuse", "kill"])
def test_a_fault_at_any_write_loads_each_file_once(bucket, proxy, fault):
    pipeline(bucket)
    for at in itertools.count():
        bucket.put(f"in/{at}.csv", f"brand\nb{at}\n")
        writes, running = itertools.count(), []

        def judge(request, at=at, writes=writes, running=running):
            if request.method in ("GET", "HEAD") or next(writes) != at:
                return None
            if fault == "kill":
                running[0].kill()
            return fault

        proxy.judge = judge
        running.append(start("run", "p.xml", AWS_ENDPOINT_URL=proxy.url, **IMPATIENT))
        printed = running[0].communicate(timeout=120)[1]
        # After an unclear answer it reads back what became of the write, and goes on.
        assert running[0].returncode in {"lose": [0], "refuse": [0, 3], "kill": [0, -9]}[fault], (
            printed
        )
        command("run", "p.xml", **IMPATIENT)
        expected = [(number + 1, f"b{number}") for number in range(at + 1)]
        assert ids(bucket, "table") == ids(bucket, "copy.parquet") == expected, printed
        if next(writes) <= at:
            break
    assert at > 20
    assert_tidy(bucket)


def test_vacuum_clears_what_a_killed_first_run_has_left(bucket, proxy):
    pipeline(bucket, mode="replace")
    bucket.put("in/1.csv", large_feed(30_000))
    running = []

    def judge(request):
        if "copy.parquet" in request.path and "partNumber=3" in request.path:
            running[0].kill()

    proxy.judge = judge
    running.append(start("run", "p.xml", AWS_ENDPOINT_URL=proxy.url, **IMPATIENT))
    running[0].communicate(timeout=120)
    assert bucket.open_uploads() > 0
    for table in ("table", "copy.parquet"):
        command("vacuum", f"{bucket.url}/{table}")
    assert bucket.open_uploads() == 0
    assert [
        key for key in bucket.listing() if not key.endswith("-claim") and "state/" not in key
    ] == ["in/1.csv"]


def test_data_files_without_a_log_are_neither_removed_nor_built_on(bucket):
    siftload.load(
        {"brand": ["a"], "n": [1]}, f"{bucket.url}/table", mode="append", partition_by="brand"
    )
    (data,) = [key for key in bucket.listing() if key.endswith(".parquet")]
    bucket.put(data.replace("table/", "copy/"), bucket.get(data))
    for folder in ("table/brand=a", "copy"):
        assert "not a Delta table" in command("vacuum", f"{bucket.url}/{folder}", code=None)
    assert "no Delta table" in command("vacuum", f"{bucket.url}/none", code=None)
    with pytest.raises(siftload.Error, match="not a Delta table"):
        siftload.load({"brand": ["b"]}, f"{bucket.url}/copy", mode="append")
    assert len([key for key in bucket.listing() if key.endswith(".parquet")]) == 2


def test_markers_of_folders_are_no_files_and_odd_keys_are_named(bucket):
    pipeline(bucket, ["table"], source="in/**/*.csv")
    bucket.files.create_dir(f"{bucket.name}/in/export.csv")
    bucket.put("in/export.csv/part-0.csv", "brand\na\n")
    command("run", "p.xml")
    assert ids(bucket, "table") == [(1, "a")]
    bucket.put("in/a\tb.txt", "")
    assert '"in/a\\tb.txt" has a control character' in command("run", "p.xml", code=3)


def test_racing_runs_take_turns(bucket):
    pipeline(bucket)
    for number in range(6):
        bucket.put(f"in/{number}.csv", f"brand\nshared\nb{number}\n")
    for process in [start("run", "p.xml", "--set", f"feed=in/{number}.csv") for number in range(6)]:
        printed = process.communicate(timeout=120)[1]
        assert process.returncode == 0, printed
    rows = ids(bucket, "table")
    assert rows == ids(bucket, "copy.parquet")
    assert [number for number, _ in rows] == [1] * 6 + list(range(2, 8))
    assert_tidy(bucket)


def test_a_run_that_was_taken_for_dead_cannot_commit(bucket, proxy):
    pipeline(bucket)
    bucket.put("in/slow.csv", "brand\nslow\n")
    bucket.put("in/quick.csv", "brand\nquick\n")
    running, is_stopped = [], threading.Event()

    def judge(request):
        if "table/part-" in request.path and not is_stopped.is_set():
            running[0].send_signal(signal.SIGSTOP)
            is_stopped.set()

    proxy.judge = judge
    slow = ("run", "p.xml", "--set", "feed=in/slow.csv")
    running.append(start(*slow, AWS_ENDPOINT_URL=proxy.url, **IMPATIENT))
    assert is_stopped.wait(60)
    assert "waiting" in command("run", "p.xml", "--set", "feed=in/quick.csv")
    running[0].send_signal(signal.SIGCONT)
    assert "another" in running[0].communicate(timeout=120)[1] and running[0].returncode == 3
    command(*slow)
    assert ids(bucket, "table") == ids(bucket, "copy.parquet") == [(1, "quick"), (2, "slow")]
    assert_tidy(bucket)


@pytest.mark.parametrize("condition", ["if-none-match", "if-match"])
def test_a_store_that_ignores_a_condition_is_refused(bucket, proxy, condition):
    pipeline(bucket)
    bucket.put("in/1.csv", "brand\na\n")
    seen = set()

    def judge(request):
        is_repeated = request.path in seen
        if request.method == "PUT":
            seen.add(request.path)
            return "forget" if is_repeated and condition in request.headers else None

    proxy.judge = judge
    assert "conditional writes" in command("run", "p.xml", code=3, AWS_ENDPOINT_URL=proxy.url)
    assert bucket.listing() == ["in/1.csv"]


def test_no_message_has_a_key_or_the_endpoint(bucket):
    pipeline(bucket)
    for variables, cause in [
        ({"AWS_SECRET_ACCESS_KEY": "wrong-secret"}, "SignatureDoesNotMatch"),
        ({"AWS_ACCESS_KEY_ID": "wrong-key"}, "InvalidAccessKeyId"),
        ({"AWS_ENDPOINT_URL": "http://user:wrong-secret@127.0.0.1:9000"}, "AWS_ENDPOINT_URL"),
        ({"AWS_ENDPOINT_URL": "http://127.0.0.1:9"}, "cannot be used"),
    ]:
        printed = command("run", "p.xml", "--json", code=3, **variables)
        assert cause in printed
        assert not any(text in printed for text in ("wrong-", "127.0.0.1", "testkey", "testsecret"))


def test_a_missing_bucket_is_told_from_a_missing_object(bucket):
    assert "no such bucket" in command("show", "s3://never-made/a.parquet", code=3)


def test_the_metadata_address_is_not_asked_once_that_is_turned_off(bucket, proxy):
    pipeline(bucket)
    proxy.judge = lambda request: "refuse"
    variables = {
        "AWS_ACCESS_KEY_ID": "",
        "AWS_SECRET_ACCESS_KEY": "",
        "AWS_METADATA_ENDPOINT": proxy.url,
    }
    assert os.environ["AWS_EC2_METADATA_DISABLED"] == "true"
    assert "no credentials" in command("run", "p.xml", code=3, **variables)
    assert proxy.requests == []
    command("run", "p.xml", code=3, AWS_EC2_METADATA_DISABLED="false", **variables)
    assert proxy.requests
