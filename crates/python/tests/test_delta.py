"""deltalake and Polars read our partitions, deletion vectors and compactions, and we load theirs."""

import datetime as dt
import subprocess
import sys
from decimal import Decimal

import deltalake
import polars as pl
import pyarrow as pa
import pytest
import siftload

VALUES = {
    "text": pl.Series(["a b/c=%20ü", "x", None]),
    "number": pl.Series([-1, 2**40, None]),
    "day": pl.Series([dt.date(2026, 3, 1), dt.date(1, 1, 1), None]),
    "flag": pl.Series([True, False, None]),
    "price": pl.Series([Decimal("1.50"), Decimal("20.05"), None], dtype=pl.Decimal(9, 2)),
    "seen": pl.Series([dt.datetime(2026, 3, 1, 2, 3, 4, 5), dt.datetime(1999, 1, 1), None]),
}
VALUES["at"] = VALUES["seen"].dt.replace_time_zone("UTC")


def command(*words):
    subprocess.run([sys.executable, "-m", "siftload", *words], check=True)


def assert_all_read(expected):
    query = deltalake.QueryBuilder().register("t", deltalake.DeltaTable("t"))
    by_deltalake = pa.table(query.execute("SELECT * FROM t").read_all())
    by_datafusion = deltalake.DeltaTable("t").to_pyarrow_table(engine="datafusion")
    for read in (by_deltalake, by_datafusion, pl.read_delta("t"), siftload.read("t")):
        assert (
            pl.DataFrame(read).select(expected.columns).sort("k").rows()
            == expected.sort("k").rows()
        )


@pytest.mark.parametrize("has_vectors", [False, True])
@pytest.mark.parametrize("is_theirs", [False, True])
@pytest.mark.parametrize("column", VALUES)
def test_partitions(column, is_theirs, has_vectors):
    values = VALUES[column]
    table = pl.DataFrame({"k": range(30), column: pl.concat([values] * 10), "v": "old"})
    if is_theirs:
        deltalake.write_deltalake("t", table, partition_by=[column])
    else:
        siftload.load(table, "t", mode="replace", partition_by=column)
    assert deltalake.DeltaTable("t").metadata().partition_columns == [column]
    for night in range(11):
        # One row changes its value, one its partition, and one is new.
        keys = [night % 3 * 3, night % 3 * 3 + 1, 100 + night]
        changes = pl.DataFrame(
            {"k": keys, column: values.gather([0, night % 3, 1]), "v": str(night)}
        )
        siftload.load(changes, "t", mode="auto-correct", key="k", deletion_vectors=has_vectors)
        table = pl.concat([table.filter(~pl.col("k").is_in(keys)), changes])
        if night in (0, 10):
            assert_all_read(table)
    assert (
        "deletionVectors" in (deltalake.DeltaTable("t").protocol().reader_features or [])
    ) == has_vectors
    if has_vectors:
        with pytest.raises(deltalake.exceptions.DeltaProtocolError):
            deltalake.DeltaTable("t").to_pyarrow_dataset()
    command("vacuum", "t", "--keep", "0s")
    assert_all_read(table)
    command("optimize", "t")
    command("vacuum", "t", "--keep", "0s")
    assert_all_read(table)
    assert len(deltalake.DeltaTable("t").file_uris()) == 3
