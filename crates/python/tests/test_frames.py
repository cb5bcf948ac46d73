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


def test_a_reader_passes_through_duckdb_into_a_load():
    for _ in range(30):
        reader = siftload.read("prices.csv")  # noqa: F841
        assert siftload.load(duckdb.sql("FROM reader"), "t.parquet", mode="replace")["rows"] == 3


@pytest.mark.parametrize("ids", [[1, 2, 3], [1, 2, 4]])
def test_a_named_index_is_a_column(ids):
    siftload.load(pd.DataFrame({"id": ids, "n": 0}).set_index("id"), "t", mode="replace")
    assert [row["id"] for row in rows("t")] == ids


@pytest.mark.parametrize("values", [[2**63 + 1], [2**53 + 1, 0.5], [Decimal("0.1")]])
def test_a_list_is_never_rounded(values):
    with pytest.raises(TypeError, match="Arrow column"):
        siftload.load({"n": values}, "t", mode="replace")


@pytest.mark.parametrize("make", [pl.DataFrame, pa.table, dict])
def test_a_column_of_nulls_is_text(make):
    siftload.load(make({"id": [1], "note": [None]}), "t.parquet", mode="auto-correct", key="id")
    siftload.load({"id": [2], "note": ["a"]}, "t.parquet", mode="auto-correct")
    assert [row["note"] for row in rows("t.parquet")] == [None, "a"]


def test_a_database_fills_its_defaults_beside_changes_to():
    with sqlite3.connect("a.db") as database:
        database.execute("CREATE TABLE t (id INT PRIMARY KEY, is_on BOOL NOT NULL DEFAULT 1)")
    siftload.load({"id": [7]}, "a.db#t", mode="auto-correct", changes_to="changes.csv")
    assert Path("changes.csv").read_text() == "operation,id\ninsert,7\n"
    query = "SELECT id FROM t WHERE is_on = ${x}"
    assert rows("a.db", query=query, params={"x": True}) == [{"id": 7}]
    with pytest.raises(TypeError):
        siftload.read("a.db", query=query, params={"x": [1]})
    renamed = rows("a.db#t", fields={"key": {"column": "id"}}, line_into="row")
    assert renamed == [{"key": 7, "is_on": True, "row": 1}]


def test_a_second_arrow_stream_is_not_passed_over():
    Path("two.arrows").write_bytes(pl.DataFrame(TABLE).write_ipc_stream(None).getvalue() * 2)
    with pytest.raises(siftload.DataError, match="another stream"):
        siftload.read("two.arrows").collect()
