"""Calls of the Python package beside its peers', within one process: calls.py DIR ROWS RUNS."""

import os
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from typing import Any

import polars as pl
import siftload
from deltalake import DeltaTable
from polars.testing import assert_frame_equal, assert_series_equal
from wide_jobs import types

TYPES = {"id": "integer", "shipped": "date", "pieces": "integer", "fee": "decimal(10,2)"}
RUNS = int(sys.argv[3])


def race(
    job: str, peer: str, calls: list[Callable[[], Any]], reset: Callable[[], object] = lambda: None
) -> list[Any]:
    """Time our call and the peer's in turn, print their row, and return their last results."""
    seconds: list[list[float]] = [[], []]
    results: list[Any] = [None, None]
    for _ in range(RUNS + 1):
        reset()
        for place, call in enumerate(calls):
            results[place] = None
            start = time.perf_counter()
            results[place] = call()
            seconds[place].append(time.perf_counter() - start)
            os.sync()
    ours, theirs = (statistics.median(times[1:]) * 1000 for times in seconds)
    print(f"| {job} | {ours:.1f} | {peer} | {theirs:.1f} | {theirs / ours:.2f} |", flush=True)
    return results


def match(shipments: pl.DataFrame, rows: int) -> None:
    towns, dimension = pl.read_csv("towns.csv"), siftload.Dimension("Town", "towns.csv")

    def join(column: pl.Series) -> pl.Series:
        joined = column.to_frame().join(
            towns, left_on="town", right_on="name", how="left", maintain_order="left"
        )
        return joined["id"]

    many = shipments["town"].sample(rows, with_replacement=True, seed=1)
    calls = [lambda: pl.Series(dimension.match(many)), lambda: join(many)]
    assert_series_equal(*race(f"`match`, {rows:,} values", "Polars' join", calls))
    few = shipments["town"].head(100)
    small = [
        lambda: [dimension.match(few) for _ in range(1000)],
        lambda: [join(few) for _ in range(1000)],
    ]
    ours, theirs = race("`match`, 100 values, 1,000 times", "Polars' join", small)
    assert_series_equal(pl.Series(ours[0]), theirs[0])


def load(shipments: pl.DataFrame) -> None:
    changes = pl.read_csv("changes.csv", schema=types(pl))
    shutil.rmtree("seed-delta", ignore_errors=True)
    siftload.load(shipments, "seed-delta", mode="replace")

    def reset() -> None:
        for table in "ours", "theirs":
            shutil.rmtree(table, ignore_errors=True)
            shutil.copytree("seed-delta", table)
        os.sync()

    def merge() -> object:
        merger = DeltaTable("theirs").merge(changes, "s.id = t.id", "s", "t")
        return merger.when_matched_update_all().when_not_matched_insert_all().execute()

    calls = [lambda: siftload.load(changes, "ours", mode="auto-correct", key="id"), merge]
    race("`load`, a tenth of the rows changed", "deltalake's merge", calls, reset)
    assert_frame_equal(pl.read_delta("ours").sort("id"), pl.read_delta("theirs").sort("id"))


def main() -> None:
    os.chdir(sys.argv[1])
    print("\n| Call | Milliseconds | Peer | Its milliseconds | Ratio |\n|---|---|---|---|---|")
    calls: list[Callable[[], Any]] = [
        lambda: pl.DataFrame(siftload.read("shipments.csv", types=TYPES)),
        lambda: pl.read_csv("shipments.csv", schema=types(pl)),
    ]
    shipments, theirs = race("`read`, CSV into Polars", "Polars' `read_csv`", calls)
    assert_frame_equal(shipments, theirs)
    match(shipments, int(sys.argv[2]))
    load(shipments)
    calls = [
        lambda: subprocess.run([sys.executable, "-c", "import siftload"], check=True),
        lambda: subprocess.run([sys.executable, "-c", "import polars"], check=True),
    ]
    race("starting Python, and `import`", "Polars", calls)


if __name__ == "__main__":
    main()
