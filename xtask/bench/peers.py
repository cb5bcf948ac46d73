"""The peers' side of `cargo xtask bench`: peers.py JOB DIR [ARGUMENT...].

Each job imports only its own library, so that no peer pays for another's start-up.
"""

import glob
import os
import statistics
import sys
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import polars as pl
    from duckdb import DuckDBPyRelation

FEED = """read_csv('feed.csv', header = true, columns = {sku: VARCHAR, title: VARCHAR,
    brand: VARCHAR, category: VARCHAR, colours: VARCHAR, price: 'DECIMAL(12,2)', qty: BIGINT,
    updated: DATE})"""
FIRST_GENERATED_ID = 1_000_000_000
# One row for each key: what its changes come to when they are applied in order.
FOLDED = """
    SELECT sku, coalesce(arg_max(title, n) FILTER (title <> 'N/A'), 'N/A') AS title,
        arg_max(price, n) AS price, arg_max(qty, n) AS qty
    FROM (SELECT *, row_number() OVER () AS n FROM read_csv('changes.csv', header = true,
        columns = {sku: VARCHAR, title: VARCHAR, price: 'DECIMAL(12,2)', qty: BIGINT}))
    GROUP BY sku"""
UPDATES = {
    "title": "CASE WHEN s.title = 'N/A' THEN t.title ELSE s.title END",
    "price": "coalesce(s.price, t.price)",
    "qty": "s.qty",
}


def match_duckdb(out: str) -> None:
    import duckdb

    for name in ("brand", "category", "colour"):
        duckdb.execute(f"""
            CREATE TABLE {name} AS SELECT id, name FROM '{name}.csv'
            UNION ALL SELECT id, synonyms FROM '{name}.csv' WHERE synonyms IS NOT NULL""")
    duckdb.execute("SET preserve_insertion_order = false")
    query = f"""
        COPY (SELECT sku, title, price, qty, updated, b.id AS brand_id, c.id AS category_id,
            list_filter([c1.id, c2.id, c3.id], lambda x: x IS NOT NULL) AS colour_ids,
            CASE WHEN price < 10 THEN 1 WHEN price < 50 THEN 2 WHEN price < 200 THEN 3
                ELSE 4 END::BIGINT AS band_id
        FROM (SELECT *, string_split(colours, '|') AS parts FROM {FEED}) f
        LEFT JOIN brand b ON b.name = f.brand LEFT JOIN category c ON c.name = f.category
        LEFT JOIN colour c1 ON c1.name = parts[1] LEFT JOIN colour c2 ON c2.name = parts[2]
        LEFT JOIN colour c3 ON c3.name = parts[3]
        ) TO '{out}' (FORMAT parquet, COMPRESSION snappy)"""
    duckdb.execute(query)


def spellings(name: str) -> "pl.DataFrame":
    import polars as pl

    frame = pl.read_csv(f"{name}.csv")
    return pl.concat([frame.select("id", "name"), frame.select("id", name="synonyms").drop_nulls()])


def match_polars(out: str, folder: str = ".") -> None:
    import polars as pl

    types = {"sku": pl.String(), "price": pl.Decimal(12, 2), "updated": pl.Date()}
    feed = pl.scan_csv(f"{folder}/feed.csv", schema_overrides=types)
    for name in ("brand", "category"):
        known = spellings(name).lazy().rename({"id": f"{name}_id", "name": name})
        feed = feed.join(known, on=name, how="left")
    colour, price = spellings("colour"), pl.col("price")
    to_id = pl.element().replace_strict(colour["name"], colour["id"], default=None)
    band = pl.when(price < 10).then(1).when(price < 50).then(2).when(price < 200).then(3)
    feed.select(
        *("sku", "title", "price", "qty", "updated", "brand_id", "category_id"),
        colour_ids=pl.col("colours").str.split("|").list.eval(to_id),
        band_id=band.otherwise(4).cast(pl.Int64),
    ).sink_parquet(out, compression="snappy", maintain_order=False)


def seed_duckdb(out: str) -> None:
    import duckdb

    with duckdb.connect(out) as db:
        db.execute(f"CREATE TABLE t AS FROM {FEED}")


def upsert_duckdb(out: str) -> None:
    import duckdb

    sets = ", ".join(f"{column} = {value}" for column, value in UPDATES.items())
    with duckdb.connect(out) as db:
        db.execute(f"""
            MERGE INTO t USING ({FOLDED}) s ON t.sku = s.sku WHEN MATCHED THEN UPDATE SET {sets}
            WHEN NOT MATCHED THEN INSERT (sku, title, price, qty)
                VALUES (s.sku, s.title, s.price, s.qty)""")


def relation(query: str) -> "DuckDBPyRelation":
    import duckdb

    rows = duckdb.sql(query)
    assert rows is not None
    return rows


def seed_deltars(out: str) -> None:
    import deltalake

    deltalake.write_deltalake(out, relation(f"FROM {FEED}").to_arrow_reader())


def upsert_deltars(out: str) -> None:
    import deltalake

    changes = relation(FOLDED).to_arrow_table()
    merge = deltalake.DeltaTable(out).merge(changes, "t.sku = s.sku", "s", "t")
    inserts = {column: f"s.{column}" for column in ("sku", *UPDATES)}
    merge.when_matched_update(UPDATES).when_not_matched_insert(inserts).execute()


def write_snapshots(rows: str) -> None:
    """Each day lacks another hundredth of the products, and changes a twentieth of the prices."""
    import duckdb

    duckdb.execute(f"CREATE TABLE base AS FROM {FEED} LIMIT {int(rows)}")
    os.makedirs("draft-snapshots", exist_ok=True)
    for day in range(1, 8):
        duckdb.execute(f"""
            COPY (SELECT * REPLACE (price + (hash(sku) % 20 + {day}) // 20 AS price) FROM base
                WHERE hash(sku, {day}) % 100 > 0) TO 'draft-snapshots/2026-03-0{day}.csv'""")
    os.rename("draft-snapshots", "snapshots")


def history_duckdb(out: str, days: str) -> None:
    """Close the versions that a snapshot lacks or changes, and add those that it brings."""
    import duckdb

    values = ("title", "brand", "category", "colours", "price", "qty", "updated")
    same = " AND ".join(f"t.{column} IS NOT DISTINCT FROM s.{column}" for column in values)
    with duckdb.connect(out) as db:
        db.execute("SET TimeZone = 'UTC'; BEGIN")
        for path in sorted(glob.glob(f"snapshots/2026-03-0{days}.csv")):
            day = f"TIMESTAMPTZ '{os.path.basename(path)[:10]}'"
            opened = f"*, {day} AS valid_from, NULL::TIMESTAMPTZ AS valid_to, true AS is_current"
            db.execute(f"""
                CREATE OR REPLACE TEMP TABLE s AS FROM {FEED.replace("feed.csv", path)};
                CREATE TABLE IF NOT EXISTS t AS SELECT {opened} FROM s LIMIT 0;
                UPDATE t SET valid_to = {day}, is_current = false
                WHERE is_current AND NOT EXISTS (FROM s WHERE t.sku = s.sku AND {same});
                INSERT INTO t SELECT {opened} FROM s
                ANTI JOIN (FROM t WHERE is_current) USING (sku)""")
        db.execute("COMMIT")


def core(count: str) -> None:
    """Print each peer's nanoseconds for one value, and the sum of the ids that it found."""
    os.environ["POLARS_MAX_THREADS"] = "1"
    import duckdb
    import polars as pl
    import pyarrow.compute as pc

    feed = pl.read_csv("feed.csv", columns=["brand"], n_rows=int(count))
    brand = spellings("brand")
    texts, names = feed.to_arrow()["brand"], brand.to_arrow()["name"].combine_chunks()
    db = duckdb.connect(config={"threads": 1})
    db.execute("CREATE TABLE f AS FROM feed; CREATE TABLE b AS FROM brand")
    enum = pl.Enum(brand["name"])
    joined = feed.lazy().join(brand.lazy(), left_on="brand", right_on="name", how="left")
    # Only the first of each pair is timed, so two of the peers are spared the step to an id.
    jobs: dict[str, tuple[Callable[[], Any], Callable[[Any], object]]] = {
        "DuckDB join": (
            lambda: db.sql("SELECT sum(id) FROM f LEFT JOIN b ON name = brand").fetchall(),
            lambda rows: rows[0][0],
        ),
        "Polars join": (lambda: joined.select("id").collect(), lambda frame: frame["id"].sum()),
        "Polars enum": (
            lambda: feed["brand"].cast(enum, strict=False),
            lambda codes: brand["id"].gather(codes.to_physical()).sum(),
        ),
        "pyarrow index_in": (
            lambda: pc.index_in(texts, names),
            lambda places: brand["id"].gather(pl.Series(places)).sum(),
        ),
    }
    for name, (job, total) in jobs.items():
        times = []
        for _ in range(5):
            start = time.perf_counter()
            result = job()
            times.append(time.perf_counter() - start)
        print(name, statistics.median(times) / len(feed) * 1e9, total(result), sep="\t")


def require_none(what: str, query: str) -> None:
    import duckdb

    if rows := duckdb.execute(f"FROM ({query}) LIMIT 3").fetchall():
        sys.exit(f"the answers differ: {what}: {rows}")


def agree(ours: str, theirs: str) -> None:
    """Compare every row. The peers generate no ids, and keep a colour that a row repeats."""
    rows = f"""SELECT sku, title, price, qty, updated, category_id, band_id,
        CASE WHEN brand_id < {FIRST_GENERATED_ID} THEN brand_id END AS brand_id,
        list_filter(colour_ids, lambda x, i: list_position(colour_ids, x) = i) AS colours FROM"""
    for first, second in ((ours, theirs), (theirs, ours)):
        require_none(f"only in {first}", f"{rows} '{first}' EXCEPT ALL {rows} '{second}'")


def same_table(ours: str, theirs: str) -> None:
    """Compare every row of a Delta table with those of another, or of a DuckDB file."""
    import deltalake
    import duckdb
    import polars as pl

    def rows(path: str) -> str:
        if path.endswith(".duckdb"):
            duckdb.execute(f"ATTACH '{path}' AS theirs (READ_ONLY)")
            return "FROM theirs.t"
        table = deltalake.DeltaTable(path)
        if path.startswith("s3://") or table.protocol().reader_features:
            copy = f"copy-of-{os.path.basename(path)}.parquet"
            pl.scan_delta(path).sink_parquet(copy)
            return f"FROM '{copy}'"
        return f"FROM read_parquet({table.file_uris()})"

    first, second = rows(ours), rows(theirs)
    require_none(f"only in {ours}", f"{first} EXCEPT ALL {second}")
    require_none(f"only in {theirs}", f"{second} EXCEPT ALL {first}")


def generated_in_order(ours: str, feed: str) -> None:
    """Unknown brands must be numbered in the order of their first row, in any letter case."""
    require_none(
        "generated ids",
        f"""
        WITH known AS (SELECT lower(unnest([name, synonyms])) AS brand FROM 'brand.csv'),
        pairs AS (
            SELECT lower(brand) AS brand, brand_id, file_row_number AS n
            FROM read_csv('{feed}', all_varchar = true)
            POSITIONAL JOIN read_parquet('{ours}', file_row_number = true)),
        unknown AS (
            SELECT brand, min(brand_id) AS low, max(brand_id) AS high, min(n) AS first,
                count(*) - count(brand_id) AS nulls
            FROM pairs ANTI JOIN known USING (brand) GROUP BY brand)
        FROM unknown QUALIFY nulls > 0 OR low <> high
            OR low <> {FIRST_GENERATED_ID} - 1 + row_number() OVER (ORDER BY first)""",
    )


def pdf_pdfplumber(out: str, file: str) -> None:
    import pdfplumber

    with pdfplumber.open(file) as pdf, open(out, "w") as rows:
        for page in pdf.pages:
            title, party, _, *lines, _ = (line.split() for line in page.extract_text().splitlines())
            for item, text, qty, amount in lines:
                cells = (title[-1], party[1], party[3], item, text, qty, amount.replace(",", ""))
                print(*cells, sep=",", file=rows)
            page.close()


def same_lines(ours: str, theirs: str) -> None:
    """Compare every line of every invoice. A peer's CSV has no header and no types."""
    first, second = f"FROM '{ours}'", f"FROM '{theirs}'"
    if theirs.endswith(".csv"):
        second = f"""FROM read_csv('{theirs}', header = false, columns = {{invoice: VARCHAR,
            customer: VARCHAR, date: DATE, item: VARCHAR, description: VARCHAR, qty: BIGINT,
            amount: 'DECIMAL(12,2)'}})"""
    require_none(f"only in {ours}", f"{first} EXCEPT ALL {second}")
    require_none(f"only in {theirs}", f"{second} EXCEPT ALL {first}")


def same_ids(native: str, forge: str) -> None:
    """Compare every row. Forge gives a list of ids where a native match gives one."""
    rest = "sku, title, colours, price, qty, updated"
    first = f"SELECT {rest}, brand_id, category_id FROM '{native}'"
    second = f"SELECT {rest}, Brand_ids[1], Category_ids[1] FROM '{forge}'"
    require_none(f"only in {native}", f"{first} EXCEPT ALL {second}")
    require_none(f"only in {forge}", f"{second} EXCEPT ALL {first}")


JOBS: dict[str, Callable[..., None]] = {
    "match-duckdb": match_duckdb,
    "match-polars": match_polars,
    "seed-duckdb": seed_duckdb,
    "upsert-duckdb": upsert_duckdb,
    "seed-deltars": seed_deltars,
    "upsert-deltars": upsert_deltars,
    "write-snapshots": write_snapshots,
    "history-duckdb": history_duckdb,
    "same-table": same_table,
    "pdf-pdfplumber": pdf_pdfplumber,
    "same-lines": same_lines,
    "same-ids": same_ids,
    "core": core,
    "agree": agree,
    "generated-in-order": generated_in_order,
}

if __name__ == "__main__":
    os.chdir(sys.argv[2])
    JOBS[sys.argv[1]](*sys.argv[3:])
