"""The everyday jobs of `cargo xtask bench wide`, each for siftload and for its peers."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

FIELDS = """<field name="id" type="integer"/><field name="shipped" type="date"/>
    <field name="pieces" type="integer"/><field name="fee" type="decimal(10,2)"/>"""
COLUMNS = """{id: BIGINT, customer: VARCHAR, town: VARCHAR, shipped: DATE, pieces: BIGINT,
    fee: 'DECIMAL(10,2)', remark: VARCHAR}"""
SHIPMENTS = f"read_csv('shipments.csv', header = true, columns = {COLUMNS})"
MONTHS = [f"m{month:02}" for month in range(1, 13)]


@dataclass
class Job:
    """`polars` is given that module and returns a frame, and `duckdb` is a query."""

    steps: str
    polars: Callable[[Any], Any] | None = None
    duckdb: str | None = None
    to: str = "parquet"
    load: str = 'mode="replace"'
    compression: str = "snappy"
    # The table that the output starts as.
    seed: str | None = None
    # What siftload's side runs, if it is no pipeline.
    command: str = "siftload run {pipeline}"
    # It counts for the geometric mean.
    is_headline: bool = False


def source(file: str, attributes: str = "", fields: str = FIELDS) -> str:
    return f'<source from="{file}" {attributes}>{fields}</source>'


def types(pl: Any) -> dict[str, Any]:
    texts = {"customer": pl.String, "town": pl.String}
    numbers = {"shipped": pl.Date, "pieces": pl.Int64, "fee": pl.Decimal(10, 2)}
    return {"id": pl.Int64, **texts, **numbers, "remark": pl.String}


def scan(pl: Any, file: Any = "shipments.csv") -> Any:
    return pl.scan_csv(file, schema=types(pl))


def zipped(pl: Any) -> Any:
    import zipfile

    return scan(pl, zipfile.ZipFile("shipments.zip").read("shipments.csv"))


def from_xml(pl: Any) -> Any:
    from lxml import etree

    rows = []
    for _, record in etree.iterparse("shipments.xml", tag="shipment"):
        rows.append({child.tag: child.text for child in record})
        record.clear()
    texts = pl.DataFrame(rows, schema=dict.fromkeys(types(pl), pl.String))
    return texts.with_columns(pl.col("shipped").str.to_date()).cast(types(pl))


def from_sqlite(pl: Any) -> Any:
    rows = pl.read_database_uri("SELECT * FROM t", "sqlite:///shipments.sqlite", engine="adbc")
    return rows.with_columns(pl.col("shipped").str.to_date()).cast(types(pl))


def delimited(file: str, **options: Any) -> Job:
    query = "FROM " + SHIPMENTS.replace("shipments.csv", file)
    return Job(source(file), lambda pl: scan(pl, file), query, **options)


def from_parquet(to: str, **options: Any) -> Job:
    file = "shipments.parquet"
    return Job(
        source(file, fields=""), lambda pl: pl.scan_parquet(file), f"FROM '{file}'", to, **options
    )


def step(steps: str, polars: Callable[[Any], Any], duckdb: str, **options: Any) -> Job:
    return Job(source("shipments.csv") + steps, polars, duckdb, **options)


def matched(file: str, towns: str, **options: Any) -> Job:
    def polars(pl: Any) -> Any:
        known = pl.scan_csv(towns).rename({"id": "town_id", "name": "town"})
        return scan(pl, file).join(known, on="town", how="left")

    steps = f'<dimension name="Town" from="{towns}"/>{source(file)}<match field="town" dimension="Town"/>'
    rows = SHIPMENTS.replace("shipments.csv", file)
    query = f"SELECT s.*, t.id AS town_id FROM {rows} s LEFT JOIN '{towns}' t ON name = town"
    return Job(steps, polars, query, **options)


def upserted(file: str, **options: Any) -> Job:
    def polars(pl: Any) -> Any:
        new = scan(pl, file).unique("id", keep="last").cache()
        return pl.concat([pl.scan_parquet("seed.parquet").join(new, on="id", how="anti"), new])

    rows = SHIPMENTS.replace("shipments.csv", file)
    query = f"""WITH new AS MATERIALIZED (FROM {rows})
        FROM new UNION ALL FROM 'seed.parquet' ANTI JOIN new USING (id)"""
    keyed = 'mode="auto-correct" key="id"'
    return Job(source(file), polars, query, load=keyed, seed="seed.parquet", **options)


LAST_OF_EACH = f"""SELECT * EXCLUDE n FROM (SELECT *, row_number() OVER () AS n FROM {SHIPMENTS})
    QUALIFY row_number() OVER (PARTITION BY id ORDER BY n DESC) = 1"""

JOBS = {
    "plain CSV": delimited("shipments.csv", is_headline=True),
    "CSV with zstd output": delimited("shipments.csv", compression="zstd", is_headline=True),
    "gzip CSV": delimited("shipments.csv.gz", is_headline=True),
    "many small CSV files": delimited("parts/*.csv", is_headline=True),
    "zipped CSV": Job(source("shipments.zip"), zipped),
    "floats and timestamps": Job(
        source(
            "readings.csv",
            fields='<field name="taken" type="timestamp"/>'
            + "".join(f'<field name="{name}" type="float"/>' for name in "xyz"),
        ),
        lambda pl: pl.scan_csv(
            "readings.csv", schema={"taken": pl.Datetime("us"), **dict.fromkeys("xyz", pl.Float64)}
        ),
        "FROM read_csv('readings.csv', columns = {taken: TIMESTAMP, x: DOUBLE, y: DOUBLE, z: DOUBLE})",
        is_headline=True,
    ),
    "JSON Lines": Job(
        source("shipments.jsonl"),
        lambda pl: pl.scan_ndjson("shipments.jsonl", schema=types(pl) | {"fee": pl.Float64}).cast(
            types(pl)
        ),
        f"FROM read_ndjson('shipments.jsonl', columns = {COLUMNS})",
        is_headline=True,
    ),
    "a JSON array": Job(
        source("shipments.json"),
        lambda pl: pl.read_json("shipments.json", schema=types(pl) | {"fee": pl.Float64}).cast(
            types(pl)
        ),
        f"FROM read_json('shipments.json', format = 'array', columns = {COLUMNS})",
        is_headline=True,
    ),
    "xlsx": Job(
        source("shipments.xlsx"),
        lambda pl: pl.read_excel("shipments.xlsx", engine="calamine").cast(types(pl)),
        is_headline=True,
    ),
    "XML": Job(source("shipments.xml"), from_xml),
    "CSV to xlsx": Job(source("tenth.csv"), lambda pl: scan(pl, "tenth.csv"), to="xlsx"),
    "CSV to SQLite": Job(source("shipments.csv"), scan, to="sqlite"),
    "CSV to Delta Lake": Job(source("shipments.csv"), scan, to=""),
    "Delta Lake to Parquet": Job(
        source("shipments", fields=""), lambda pl: pl.scan_delta("shipments")
    ),
    "SQLite to Parquet": Job(source("shipments.sqlite#t", fields=""), from_sqlite),
    "Arrow IPC to Parquet": Job(
        source("shipments.arrow", fields=""), lambda pl: pl.scan_ipc("shipments.arrow")
    ),
    "Parquet to Parquet": from_parquet("parquet"),
    "Parquet to CSV": from_parquet("csv", is_headline=True),
    "Parquet to JSON Lines": from_parquet("jsonl", is_headline=True),
    "init": Job(
        "",
        duckdb="SELECT Columns FROM sniff_csv('shipments.csv', sample_size = -1)",
        to="xml",
        command="siftload init shipments.csv --to {out}",
        is_headline=True,
    ),
    "filter and set": step(
        """<filter where="pieces > 3"/><set field="total" value="fee * pieces"/>
        <set field="town" value="upper(town)"/>""",
        lambda pl: (
            scan(pl)
            .filter(pl.col("pieces") > 3)
            .with_columns(pl.col("town").str.to_uppercase(), total=pl.col("fee") * pl.col("pieces"))
        ),
        f"SELECT * REPLACE (upper(town) AS town), fee * pieces AS total FROM {SHIPMENTS} WHERE pieces > 3",
    ),
    "a lookup in a third as many rows": step(
        '<lookup from="customers.csv" on="customer"/>',
        lambda pl: scan(pl).join(pl.scan_csv("customers.csv"), on="customer", how="left"),
        f"FROM {SHIPMENTS} LEFT JOIN 'customers.csv' USING (customer)",
        is_headline=True,
    ),
    "a match": matched("shipments.csv", "towns.csv"),
    "a match on Cyrillic text": matched("cyrillic.csv", "cyrillic-towns.csv", is_headline=True),
    "fill down": Job(
        source("shipments.csv", fields=FIELDS + '<field name="remark" fill="down"/>'),
        lambda pl: scan(pl).with_columns(pl.col("remark").forward_fill()),
    ),
    "unpivot": Job(
        source("months.csv", fields="")
        + '<unpivot keep="shop" to-detail="d" name-into="variable" value-into="value" type="integer"/>',
        lambda pl: pl.scan_csv("months.csv").unpivot(index="shop").drop_nulls(),
        "UNPIVOT (FROM 'months.csv') ON COLUMNS(* EXCLUDE shop) INTO NAME variable VALUE value",
        load='mode="replace" detail="d" with="shop"',
    ),
    "a first keyed load": Job(
        source("shipments.csv"),
        lambda pl: scan(pl).unique("id", keep="last"),
        LAST_OF_EACH,
        load='mode="auto-correct" key="id"',
        is_headline=True,
    ),
    "a full file again, 2% changed": upserted("again.csv", is_headline=True),
    "a tenth of the rows changed": upserted("changes.csv"),
    "a snapshot that lacks a tenth": Job(
        source("fewer.csv"),
        lambda pl: (
            pl.scan_parquet("seed.parquet")
            .join(new := scan(pl, "fewer.csv").unique("id", keep="last"), on="id", how="semi")
            .update(new, on="id", how="full", include_nulls=True)
        ),
        load='mode="auto-correct" key="id" delete-missing="true" max-deleted="20%"',
        seed="seed.parquet",
    ),
    "an append": Job(
        source("changes.csv"),
        lambda pl: pl.concat([pl.scan_parquet("seed.parquet"), scan(pl, "changes.csv")]),
        f"FROM 'seed.parquet' UNION ALL FROM {SHIPMENTS.replace('shipments', 'changes')}",
        load='mode="append"',
        seed="seed.parquet",
    ),
    "the crates' read and write": delimited(
        "shipments.csv", command="one-call write shipments.csv {out}"
    ),
    "the crates' read and load": upserted("changes.csv", command="one-call load changes.csv {out}"),
}
