import multiprocessing
import random
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import siftload

TEXTS = ["bolt", None, "Zeta", "Ferrant Tools"]
COLUMNS = [
    TEXTS,
    pl.Series(TEXTS),
    pl.Series(TEXTS, dtype=pl.Categorical),
    pd.Series(TEXTS),
    pa.chunked_array([TEXTS[:1], [], TEXTS[1:]]),
]


@pytest.mark.parametrize("column", COLUMNS, ids=lambda column: type(column).__module__)
def test_any_column_is_matched(column):
    ids = siftload.Dimension("Brand", "brands.csv").match(column)
    assert pl.Series(ids).to_list() == pa.array(ids).to_pylist() == [2, None, None, 1]
    frame = pd.DataFrame(index=[9, 8, 7, 6]).assign(id=pd.Series.from_arrow(ids).values, listed=ids)
    assert list(frame["id"].fillna(0)) == list(frame["listed"].fillna(0)) == [2, 0, 0, 1]
    assert not Path("state").exists()


@pytest.mark.parametrize("rows", [0, 9, 100_000])
@pytest.mark.parametrize(
    "keywords", [{}, {"split": "|"}, {"path_into": "path"}, {"unmatched": "generate"}], ids=str
)
def test_a_match_in_memory_gives_what_a_run_gives(rows, keywords):
    texts = random.Random(rows).choices([*TEXTS, "bolt|ferrant", " "], k=rows)
    column = pl.Series("value", texts, dtype=pl.String)
    attributes = " ".join(f'{name.replace("_", "-")}="{value}"' for name, value in keywords.items())
    Path(
        "run.xml"
    ).write_text(f"""<pipeline state="other"><dimension name="Brand" from="brands.csv"/>
        <source input="rows"/><match field="value" dimension="Brand" into="id" remove="true" {attributes}/>
        <load to="ids.parquet" mode="append"/></pipeline>""")
    siftload.run("run.xml", inputs={"rows": column.to_frame()})
    brands = siftload.Dimension("Brand", "brands.csv")
    for _ in range(2):
        found = brands.match(column, **keywords)
        frame = pl.DataFrame(found) if "path_into" in keywords else pl.Series(found).to_frame()
        assert frame.equals(pl.read_parquet("ids.parquet"))


def test_scope_and_within_are_columns():
    values = {"id": [1, 2, 3, 4], "path": ["Tools", "Tools > Blades", "Fans", "Fans > Blades"]}
    kinds = siftload.Dimension("Kind", values)
    assert kinds.match(["blades"] * 3, within=[1, 3, None]).to_list() == [2, 4, None]
    with pytest.raises(siftload.PipelineError, match="scope has 1 rows"):
        kinds.match(["a", "b"], scope=["north"])


def test_limits_and_wrong_keywords_raise():
    brands = siftload.Dimension("Brand", ["Acme"])
    with pytest.raises(siftload.DataError) as caught:
        brands.match(["acme", "Zeta"], unmatched="reject")
    assert (caught.value.row_code, caught.value.line) == ("unmatched", 2)
    with pytest.raises(siftload.DataError, match="max-generated"):
        brands.match(["Zeta", "Eta"], unmatched="generate", max_generated=1)
    with pytest.raises(siftload.PipelineError, match='did you mean "unmatched"'):
        brands.match(["Zeta"], unmached="generate")
    with pytest.raises(siftload.PipelineError, match="floats"):
        brands.match(pd.Series([1, None]), unmatched="generate")
    with pytest.raises(TypeError):
        brands.match("acme")
    assert len(siftload.Dimension("Brand", ["Acme"])) == 1


def generate(seed):
    names = random.Random(seed).sample([f"name {number}" for number in range(30)], 20)
    brands = siftload.Dimension("Brand")
    ids = brands.match(names * 2000, unmatched="generate").to_list()
    assert brands.suggest(["name"]) and len(siftload.read("prices.csv").collect()) == 3
    return set(zip(names, ids, strict=False))


@pytest.mark.filterwarnings("ignore:.*fork")
def test_threads_and_forked_processes_share_their_ids():
    with ThreadPoolExecutor(3) as threads:
        pairs = set().union(*threads.map(generate, range(3)))
    with multiprocessing.get_context("fork").Pool(2) as processes:
        pairs = pairs.union(*processes.map_async(generate, range(3, 7)).get(120))
    assert len(pairs) == len(dict(pairs)) == len(set(dict(pairs).values())) == 30
