"""Rows pass to and from each library as they are."""

import datetime
import sqlite3
from decimal import Decimal
from pathlib import Path

import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.feather
import pytest
import siftload
from deltalake import DeltaTable, write_deltalake

ROWS = [
    {
        "id": 1,
        "text": " a ",
        "price": Decimal("1.50"),
        "day": datetime.date(2026, 3, 1),
        "tags": ["x"],
    },
    {"id": 2, "text": "", "price": None, "day": None, "tags": []},
]
TABLE = pa.Table.from_pylist(ROWS)


def rows(source, **attributes):
    return sorted(pa.table(siftload.read(source, **attributes)).to_pylist(), key=str)


FRAMES = {
    "pyarrow": lambda: TABLE,
    "batch": lambda: TABLE.to_batches()[0],
    "stream": lambda: pa.RecordBatchReader.from_batches(TABLE.schema, iter(TABLE.to_batches(1))),
    "polars": lambda: pl.DataFrame(TABLE),
    "categorical": lambda: pl.DataFrame(TABLE).cast({"text": pl.Categorical}),
    "pandas": lambda: TABLE.to_pandas().set_axis([7, 3]),
    "duckdb": lambda: duckdb.from_arrow(TABLE),
}


@pytest.mark.parametrize("kind", FRAMES)
@pytest.mark.parametrize("to", ["t", "t.parquet"])
def test_a_frame_is_loaded_as_it_is(kind, to):
    assert (
        siftload.load(FRAMES[kind](), to, mode="auto-correct", key=["id"], memory="1B")["inserted"]
        == 2
    )
    assert rows(to) == ROWS


def test_each_library_reads_a_reader_more_than_once():
    siftload.load(TABLE, "t", mode="replace")
    reader = siftload.read("t")
    assert pl.DataFrame(reader).to_dicts() == ROWS
    assert list(pd.DataFrame.from_arrow(reader)["text"]) == [" a ", ""]
    assert duckdb.sql("SELECT count(*) FROM reader a, reader b").fetchall() == [(4,)]


def test_a_reader_streams():
    Path("long.csv").write_text("n\n" + "1\n" * 200_000 + "x\n")
    batches = iter(siftload.read("long.csv", types={"n": "integer"}))
    assert 0 < len(next(batches)) < 200_000
    with pytest.raises(siftload.DataError, match="line 200002"):
        list(batches)
    reader = siftload.read("long.csv", types={"n": "integer"})
    for consume in pl.DataFrame, pa.table, lambda reader: duckdb.sql("FROM reader").fetchall():
        with pytest.raises(Exception, match="line 200002"):
            consume(reader)


def test_a_member_that_a_record_lacks_clears_nothing():
    siftload.load({"id": ["1", "2"], "qty": ["5", "6"]}, "t", mode="auto-correct", key="id")
    Path("a.jsonl").write_text('{"id": "1"}\n{"id": "2", "qty": "7"}\n')
    with pytest.raises(siftload.DataError, match="absent"):
        siftload.load(siftload.read("a.jsonl"), "t", mode="auto-correct")
    siftload.load(siftload.read("a.jsonl", absent="keep"), "t", mode="auto-correct")
    assert rows("t") == [{"id": "1", "qty": "5"}, {"id": "2", "qty": "7"}]


def test_keywords_are_text_and_not_xml():
    name = 'a${b}&"<\t.csv'
    Path(name).write_text("x<y\tz\n1\t2\n")
    assert rows(Path(name), delimiter="\t", types={"x<y": "integer"}) == [{"x<y": 1, "z": "2"}]
    with pytest.raises(TypeError):
        siftload.read(name, **{'a="" b': 1})


def test_a_query_has_bound_values():
    with sqlite3.connect("a.db") as database:
        database.executescript("CREATE TABLE t (name TEXT); INSERT INTO t VALUES ('a''b'), ('c')")
    query = "SELECT name -- all of them\nFROM t WHERE name = ${name}"
    assert rows("a.db", query=query, params={"name": "a'b"}) == [{"name": "a'b"}]


def test_the_delta_tables_of_other_programs_are_read():
    write_deltalake(
        "t", pa.table({"n": [1, 2, 3], "part": ["a", "b", None]}), partition_by=["part"]
    )
    DeltaTable("t").delete("n = 2")
    assert rows("t") == [{"n": 1, "part": "a"}, {"n": 3, "part": None}]
    assert rows("t", version=0, columns="declared", fields={"part": {}}) == [
        {"part": "a"},
        {"part": "b"},
        {"part": None},
    ]
    with pytest.raises(siftload.PipelineError, match="Delta table t"):
        siftload.read("t/*/*.parquet")


def test_damaged_arrow_files_are_errors():
    pyarrow.feather.write_feather(TABLE, "a.feather")
    assert rows("a.feather") == ROWS
    whole, errors = Path("a.feather").read_bytes(), 0
    for place in range(0, len(whole), 5):
        Path("b.feather").write_bytes(whole[:place] + b"\xf7" + whole[place + 1 :])
        try:
            siftload.read("b.feather").collect()
        except siftload.DataError:
            errors += 1
    assert errors > 50
