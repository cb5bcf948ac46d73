"""The data and the peers of `cargo xtask bench wide`: wide.py COMMAND DIR [ARGUMENT...]."""

import os
import subprocess
import sys
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from wide_jobs import COLUMNS, JOBS, MONTHS, SHIPMENTS, source, types

OFFLINE: dict[str, Any] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
}
ROWS_PER_PART = 750
LATIN, CYRILLIC = "abcdefghiklmnoprstuv", "абцдефгхиклмнопрстув"


def write_data(siftload: str, rows: str) -> None:
    """Make every input from hashes of the row number, so that each run has the same."""
    import duckdb

    count, db = int(rows), duckdb.connect(config=OFFLINE)
    db.execute(f"""
        CREATE MACRO word(n) AS
            translate((hash(n, 7)::VARCHAR)[2:6 + (hash(n, 1) % 6)::INT], '0123456789', 'aeioklmnrs');
        CREATE TABLE towns AS SELECT row_number() OVER (ORDER BY name) AS id, name
            FROM (SELECT DISTINCT word(i) || ' ' || word(-i) AS name FROM range(1, 20001) t(i));
        CREATE TABLE s AS SELECT 5000000 + i * 3 AS id, 'C' || (hash(i, 2) % {count // 3}) AS customer,
            name AS town, DATE '2024-01-01' + (hash(i, 3) % 900)::INT AS shipped,
            (1 + hash(i, 4) % 24)::BIGINT AS pieces, ((hash(i, 5) % 90000) / 100)::DECIMAL(10, 2) AS fee,
            CASE hash(i, 6) % 4 WHEN 0 THEN 'leave at ' || word(i) || ', ring twice'
                WHEN 1 THEN word(i) || 's' END AS remark
            FROM range({count}) t(i) JOIN towns ON towns.id = 1 + hash(i) % 19000 ORDER BY i""")
    cyrillic = f"translate(COLUMN, '{LATIN}', '{CYRILLIC}')"
    months = ", ".join(f"nullif(hash(i, '{month}') % 900, 0)::INT AS {month}" for month in MONTHS)
    floats = ", ".join(f"(hash(i, '{name}') % 1e9 - 5e8) / 7e5 AS {name}" for name in "xyz")
    files = {
        **dict.fromkeys(("shipments.csv", "shipments.csv.gz", "shipments.jsonl"), "FROM s"),
        "shipments.parquet": "FROM s",
        "towns.csv": "FROM towns",
        "cyrillic.csv": f"SELECT * REPLACE ({cyrillic.replace('COLUMN', 'town')} AS town) FROM s",
        "cyrillic-towns.csv": f"SELECT id, {cyrillic.replace('COLUMN', 'name')} AS name FROM towns",
        "customers.csv": f"SELECT 'C' || i AS customer, word(i) AS contact FROM range({count // 3}) t(i)",
        "again.csv": "SELECT * REPLACE (pieces + (hash(id) % 50 = 0)::INT AS pieces) FROM s",
        "fewer.csv": "FROM s WHERE hash(id) % 10 > 0",
        "changes.csv": "SELECT * REPLACE (pieces + 1 AS pieces) FROM s WHERE hash(id) % 10 = 0",
        "months.csv": f"SELECT 'S' || i AS shop, {months} FROM range({count // 3}) t(i)",
        "readings.csv": f"""SELECT make_timestamp((1.7e15 + i * 250137)::BIGINT) AS taken, {floats}
            FROM range({count}) t(i)""",
        "tenth.csv": f"FROM s LIMIT {count // 10}",
    }
    for name, query in files.items():
        db.execute(
            f"COPY ({query}) TO '{name}' {'(FORMAT json)' if name.endswith('jsonl') else ''}"
        )
    db.execute("COPY s TO 'shipments.json' (FORMAT json, ARRAY true)")
    with zipfile.ZipFile("shipments.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.write("shipments.csv")
    header, *lines = Path("shipments.csv").read_text().splitlines(keepends=True)
    os.makedirs("parts", exist_ok=True)
    for start in range(0, count, ROWS_PER_PART):
        Path(f"parts/{start}.csv").write_text(
            "".join([header, *lines[start : start + ROWS_PER_PART]])
        )
    write_with_polars()
    tables = "shipments", "shipments.sqlite#t", "seed.parquet"
    seed = "".join(f'<load to="{table}" mode="replace"/>' for table in tables)
    Path("seed.xml").write_text(f"<pipeline>{source('shipments.csv')}{seed}</pipeline>")
    subprocess.run([siftload, "run", "seed.xml"], check=True, capture_output=True)


def write_with_polars() -> None:
    import polars as pl

    pl.scan_parquet("shipments.parquet").sink_ipc("shipments.arrow", compression="lz4")
    tenth = pl.read_csv("tenth.csv", try_parse_dates=True)
    tenth.write_excel("shipments.xlsx")
    elements = [pl.format(f"<{name}>{{}}</{name}>", name).fill_null("") for name in tenth.columns]
    records = tenth.select(pl.format("<shipment>{}</shipment>\n", pl.concat_str(elements)))
    Path("shipments.xml").write_text(f"<shipments>\n{''.join(records.to_series())}</shipments>")


def list_jobs() -> None:
    """Write each job's pipeline, and print a line of what the race needs to know."""
    for number, (name, job) in enumerate(JOBS.items()):
        pipeline, out = f"job-{number}.xml", f"out-{number}.{job.to}".rstrip(".")
        codec = f'compression="{job.compression}"' if job.to == "parquet" else ""
        table = "#t" if job.to == "sqlite" else ""
        Path(pipeline).write_text(
            f'<pipeline>{job.steps}<load to="{out}{table}" {job.load} {codec}/></pipeline>'
        )
        peers = ",".join(["Polars"] * bool(job.polars) + ["DuckDB"] * bool(job.duckdb))
        command = job.command.format(pipeline=pipeline, out=out)
        print(name, command, out, job.seed or "", peers, int(job.is_headline), sep="\t")


def run_polars(name: str, out: str) -> None:
    import polars as pl

    job = JOBS[name]
    assert job.polars
    frame = job.polars(pl).lazy()
    if job.to == "parquet":
        frame.sink_parquet(out, compression=job.compression)
    elif job.to == "xlsx":
        frame.collect().write_excel(out)
    elif job.to == "sqlite":
        rows = frame.cast({pl.Decimal: pl.Float64}).collect()
        rows.write_database("t", f"sqlite:///{out}", engine="adbc")
    elif job.to == "":
        frame.collect().write_delta(out)
    else:
        (frame.sink_csv if job.to == "csv" else frame.sink_ndjson)(out)


def run_duckdb(name: str, out: str) -> None:
    import duckdb

    job = JOBS[name]
    options = {"parquet": f"parquet, COMPRESSION {job.compression}", "jsonl": "json"}.get(
        job.to, "csv"
    )
    duckdb.connect(config=OFFLINE).execute(f"COPY ({job.duckdb}) TO '{out}' (FORMAT {options})")


def as_parquet(table: str) -> str:
    """Copy a table that DuckDB cannot read by itself."""
    import sqlite3

    import polars as pl

    readers: dict[str, Callable[[], Any]] = {
        "": lambda: pl.read_delta(table),
        ".xlsx": lambda: pl.read_excel(table),
        ".sqlite": lambda: pl.read_database("SELECT * FROM t", sqlite3.connect(table)),
    }
    if read := readers.get(Path(table).suffix):
        copy = f"copy-{Path(table).name[0]}.parquet"
        frame = read()
        dates = pl.col("shipped").cast(pl.String).str.to_date()
        frame.with_columns(dates).cast(types(pl)).write_parquet(copy)
        return copy
    return table


def compare(ours: str, theirs: str) -> None:
    """Compare every row or, for a first pipeline, which columns it takes for more than text."""
    import duckdb

    if ours.endswith(".xml"):
        typed = Path(ours).read_text().count(' type="')
        sniffed = Path(theirs).read_text()
        if typed != sniffed.count("'type'") - sniffed.count("VARCHAR"):
            sys.exit(f"the answers differ: {ours} has {typed} types, and {theirs} has {sniffed}")
        return
    ours, theirs = as_parquet(ours), as_parquet(theirs)
    readers = {
        ".csv": "FROM " + SHIPMENTS.replace("shipments.csv", "FILE"),
        ".jsonl": f"FROM read_ndjson('FILE', columns = {COLUMNS})",
    }
    read = readers.get(Path(ours).suffix, "FROM 'FILE'")
    first, second = read.replace("FILE", ours), read.replace("FILE", theirs)
    query = f"({first} EXCEPT ALL {second}) UNION ALL ({second} EXCEPT ALL {first}) LIMIT 3"
    if rows := duckdb.connect(config=OFFLINE).execute(query).fetchall():
        sys.exit(f"the answers of {ours} and {theirs} differ: {rows}")


COMMANDS: dict[str, Callable[..., None]] = {
    "write-data": write_data,
    "list": list_jobs,
    "Polars": run_polars,
    "DuckDB": run_duckdb,
    "compare": compare,
}

if __name__ == "__main__":
    os.chdir(sys.argv[2])
    COMMANDS[sys.argv[1]](*sys.argv[3:])
