"""Reading a file or a table, and loading one."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from typing import Any, cast

from siftload import _native
from siftload._native import Table
from siftload._request import FrameLike, Options, Path, Request
from siftload._summary import Summary, parsed
from siftload._xml import element

Keywords = Mapping[str, object]


def _pipeline(params: Keywords, *elements: str) -> str:
    declared = [element("param", {"name": name}) for name in params]
    return element("pipeline", {}, [*declared, *elements])


class Reader:
    """The records of a file or a table. Each use reads them from the start, a batch at a time.

    `polars.DataFrame`, `pyarrow.table` and DuckDB take it, and turn an error into one of their own.
    """

    def __init__(self, source: str, params: Keywords) -> None:
        self._source = source
        self._params = dict(params)
        self._folder = os.getcwd()
        path = os.path.join(self._folder, "siftload.read")
        with Request(path, {}, params, text=_pipeline(params, source)) as request:
            self._records = _native.Records(request)

    @property
    def columns(self) -> list[str]:
        """The names of its columns."""
        return self._records.columns()

    @property
    def notes(self) -> list[str]:
        """What a run would say of the file, as far as it has been read."""
        return self._records.notes()

    def collect(self) -> Table:
        """Reads all records into memory, and raises siftload's own errors."""
        return _native.collect(self._records)

    def __iter__(self) -> Iterator[Table]:
        return self._records.batches()

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self._records.stream()

    def __arrow_c_schema__(self) -> object:
        return self._records.schema()

    def __repr__(self) -> str:
        return f"<siftload.Reader of {', '.join(self.columns)}>"


def read(
    source: Path,
    /,
    *,
    types: Mapping[str, str] | None = None,
    fields: Mapping[str, Keywords] | None = None,
    params: Keywords | None = None,
    **attributes: object,
) -> Reader:
    """Opens a file, a glob, a Delta table, `FILE.sqlite#table` or `postgres://…#table`.

    `attributes` are those of a `<source>`. `types` gives columns their types, and `fields` gives
    each `<field>` any attributes. `params` has the values of a `query`'s `${name}`s.

    >>> prices = siftload.read("prices.csv", types={"price": "decimal(9,2)"})
    >>> prices.collect().column("price").to_list()[0]
    Decimal('24.90')
    """
    declared: dict[str, dict[str, object]] = {n: {"type": t} for n, t in (types or {}).items()}
    for name, own in (fields or {}).items():
        declared.setdefault(name, {}).update(own)
    children = [element("field", {"name": name, **own}) for name, own in declared.items()]
    # Both databases read 1 as true, and SQLite reads nothing else so.
    values = {n: int(v) if isinstance(v, bool) else v for n, v in (params or {}).items()}
    return Reader(element("source", {"from": source, **attributes}, children), values)


def load(
    rows: FrameLike,
    to: Path,
    *,
    mode: str,
    columns: Mapping[str, Keywords] | None = None,
    **keywords: Any,
) -> Summary:
    """Loads rows into a table, all or none. The summary also has the counts of that load.

    `keywords` are the attributes of a `<load>`, and the options of `run`. `columns` gives each
    `<column>` its attributes.

    >>> stock = {"sku": ["A", "B"], "qty": [5, 7]}
    >>> siftload.load(stock, "out/stock", mode="auto-correct", key="sku")["inserted"]
    2
    """
    of_run = keywords.keys() & Options.__annotations__.keys()
    options = cast(Options, {name: keywords.pop(name) for name in of_run})
    children = [element("column", {"name": name, **own}) for name, own in (columns or {}).items()]
    step = element("load", {"to": to, "mode": mode, **keywords}, children)
    if isinstance(rows, Reader) and not rows._records.is_pipe:
        # Only a source of the pipeline itself tells a member that a record lacks from a null.
        if rows._folder != os.getcwd():
            raise ValueError(f"the rows were opened in {rows._folder}; read them again from here")
        text, params, inputs = _pipeline(rows._params, rows._source, step), rows._params, {}
    else:
        text, params, inputs = _pipeline({}, '<source input="rows"/>', step), {}, {"rows": rows}
    with Request("siftload.load", options, params, inputs, text=text) as request:
        done = _native.run(request, None)
    summary = parsed(done.summary)
    return Summary({"status": "ok", **summary["loads"][0], **summary}, done.page)
