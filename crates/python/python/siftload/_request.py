"""A pipeline and its settings, as the compiled module takes them."""

from __future__ import annotations

import os
import sys
from collections.abc import Mapping, Sequence
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, Protocol, TypedDict

from siftload import _native
from siftload._monitor import Monitor, Progress
from siftload._xml import spell

if TYPE_CHECKING:
    from typing_extensions import Self

Path = str | os.PathLike[str]


class ArrowStream(Protocol):
    def __arrow_c_stream__(self, requested_schema: object = None) -> object: ...


class ArrowArray(Protocol):
    def __arrow_c_array__(self, requested_schema: object = None) -> object: ...


ColumnLike = ArrowStream | ArrowArray | Sequence[str | float | None]
FrameLike = ArrowStream | ArrowArray | Mapping[str, ColumnLike]


class Options(TypedDict, total=False):
    """The options of `siftload run`, with underscores."""

    dry_run: bool
    threads: int
    batch_size: int
    memory: str
    reload: bool
    force: bool
    new_ids: bool
    input_dir: Path
    output_dir: Path
    state_dir: Path
    progress: Progress


_FLAGS = ("dry_run", "reload", "force", "new_ids")


def exportable(given: Any) -> Any:
    """Returns a frame or a column that loses nothing on its way to Arrow."""
    library = type(given).__module__.partition(".")[0]
    if library == "pandas" and hasattr(given, "columns"):
        # An index of consecutive numbers would not be exported, and one with no name would be.
        named = [name for name in given.index.names if name is not None and name not in given]
        return (given.reset_index(named) if named else given).reset_index(drop=True)
    if library == "polars":
        # Arrow's libraries refuse the form in which Polars exports a column with no type.
        polars = sys.modules["polars"]
        if hasattr(given, "columns"):
            return given.cast({polars.Null: str}) if polars.Null in given.dtypes else given
        return given.cast(str) if given.dtype == polars.Null else given
    return given


def parameter(value: object) -> str:
    if isinstance(value, list | tuple | set | dict):
        raise TypeError("a parameter is one value, and not a collection")
    return spell(value)


def rows(frame: FrameLike) -> object:
    """Returns what the compiled module can read as a table."""
    records = getattr(frame, "_records", None)
    if isinstance(records, _native.Records):
        return records
    if hasattr(frame, "__arrow_c_stream__") or hasattr(frame, "__arrow_c_array__"):
        return exportable(frame)
    if isinstance(frame, Mapping):
        return _native.table_of([(name, exportable(column)) for name, column in frame.items()])
    hint = "; call its collect()" if hasattr(frame, "collect") else ""
    raise TypeError(
        "rows are a frame of Polars, pandas, pyarrow or DuckDB, or a dict of columns, "
        f"and not {type(frame).__name__}{hint}"
    )


class Request:
    """Use it in a `with` block, which takes the progress bar away."""

    def __init__(
        self,
        path: Path,
        options: Options,
        params: Mapping[str, object] | None = None,
        inputs: Mapping[str, FrameLike] | None = None,
        *,
        text: str | None = None,
        cluster: object = None,
    ) -> None:
        for name in options.keys() - Options.__annotations__.keys():
            raise TypeError(f"there is no option {name!r}")
        if options.get("force") and not options.get("reload"):
            raise TypeError("force needs reload")
        self.path = path
        self.text = text
        self.cluster = cluster
        given = (params or {}).items()
        self.params = [(name, parameter(value)) for name, value in given if value is not None]
        self.inputs = [(name, rows(frame)) for name, frame in (inputs or {}).items()]
        unset = {name: False if name in _FLAGS else None for name in Options.__annotations__}
        self.options = SimpleNamespace(**{**unset, **options})
        # Nobody can act on a warning about a pipeline that they have not written.
        self.monitor = Monitor(options.get("progress"), warns=text is None)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.monitor.close()
