"""Read the tables of types.xml with each installed reader: read.py FOLDER."""

import os
import shutil
import sys
from datetime import date, datetime, time
from decimal import Decimal

import deltalake
import duckdb
import polars as pl
import pyarrow.parquet as pq

FIRST: dict[str, object] = {
    "key": "a",
    "whole": 7,
    "fraction": 1.5,
    "price": Decimal("9.50"),
    "long": Decimal("12345678901234567890.12"),
    "flag": True,
    "day": date(2026, 3, 1),
    "moment": datetime.fromisoformat("2026-03-01 07:30:00.250"),
    "tags": ["x", "y"],
    "weights": [0.5],
    "clock": time(7, 30),
}


def check(reader: str, rows: object, first: dict[str, object]) -> None:
    if rows != [first, dict.fromkeys(first) | {"key": "b"}]:
        sys.exit(f"{reader} has read {rows}")


def main() -> None:
    os.chdir(sys.argv[1])
    config: dict[str, str | bool | int | float | list[str]] = {
        "autoinstall_known_extensions": False
    }
    for file in ("snappy.parquet", "zstd.parquet"):
        check(f"pyarrow, {file},", pq.read_table(file).to_pylist(), FIRST)
        check(f"Polars, {file},", pl.read_parquet(file).to_dicts(), FIRST)
        rows = duckdb.connect(config=config).execute(f"FROM '{file}'").fetchall()
        check(f"DuckDB, {file},", [dict(zip(FIRST, row, strict=True)) for row in rows], FIRST)
    # Delta Lake has no type for a time of day.
    first = FIRST | {"clock": "07:30:00"}
    table = deltalake.DeltaTable("delta")
    check("deltalake", table.to_pyarrow_table().to_pylist(), first)
    shutil.copytree("delta", "merged")
    table = deltalake.DeltaTable("merged")
    # A merge reads with delta-rs' own Parquet reader, and not with pyarrow's.
    keys = table.to_pyarrow_table(columns=["key"])
    table.merge(keys, "t.key = s.key", "s", "t").when_matched_update({"key": "s.key"}).execute()
    shutil.rmtree("merged")


if __name__ == "__main__":
    main()
