"""Matching texts to the values of a dimension."""

from __future__ import annotations

import os
from _thread import allocate_lock
from collections.abc import Mapping, Sequence
from typing import Any, TypedDict

from siftload import _native
from siftload._native import Table
from siftload._request import ColumnLike, FrameLike, Path, Request, exportable, rows
from siftload._xml import element, spell


class Suggestion(TypedDict):
    id: int
    name: str
    path: str
    confidence: int
    """In percent. Of the first suggestions that have 90 or more, about nine in ten are right."""


class Dimension:
    """Values with ids that never change, which a pipeline with the same `state` shares.

    `values` is a file or a table, a frame with the columns of such a file, a list of names, or
    nothing. `attributes` are those of a `<dimension>`. It knows the values and decisions that
    there were when it was opened, or when it last added a value.

    >>> brands = siftload.Dimension("Brand", "brands.csv", state="state")
    >>> brands.match(["FERRANT tools", "Zeta", None], unmatched="generate").to_list()
    [1, 1000000000, None]
    """

    def __init__(
        self,
        name: str,
        values: Path | FrameLike | Sequence[str] | None = None,
        *,
        state: Path = "state",
        **attributes: object,
    ) -> None:
        self.name = name
        self._path = os.path.abspath("siftload.Dimension")
        self._state = state
        self._inputs: dict[str, FrameLike] = {}
        keywords = {"name": name, **attributes}
        if values is None or isinstance(values, str | os.PathLike):
            self._element = element("dimension", {**keywords, "from": values})
        else:
            frame = {"name": values} if isinstance(values, Sequence) else values
            self._inputs["declared"] = _native.collect(rows(frame))
            self._element = element("dimension", keywords, ['<source input="declared"/>'])
        self._rules: dict[object, tuple[str, _native.MatchRule]] = {}
        self._turn = allocate_lock()
        self._run([], {})

    def _text(self, steps: list[str]) -> str:
        return element("pipeline", {"state": self._state}, [self._element, *steps])

    def _run(self, steps: list[str], inputs: Mapping[str, FrameLike]) -> Table:
        inputs = {**self._inputs, **inputs}
        with self._turn, Request(self._path, {}, None, inputs, text=self._text(steps)) as request:
            done = _native.run(request, None)
            self._values = done.dimension()
        return done.output()

    def match(
        self,
        values: ColumnLike,
        *,
        scope: ColumnLike | None = None,
        within: ColumnLike | None = None,
        **attributes: object,
    ) -> Any:
        """Returns a `Column` with the id of each value. New ids are saved before it returns.

        `attributes` are those of a `<match>`; with one like `name_into`, the result is a `Table`.
        `scope` and `within` are columns as long as `values`.

        >>> brands = siftload.Dimension("Brand", "brands.csv")
        >>> brands.match(["bolt"], name_into="brand").column("brand").to_list()
        ['Bolt']
        """
        columns = [("value", exportable(values))]
        for name, column in ("scope", scope), ("within", within):
            if column is not None:
                columns.append((name, exportable(column)))
                attributes[name] = name
        key = tuple((name, spell(value)) for name, value in attributes.items())
        if key not in self._rules:
            step = element(
                "match", {"into": "id", **attributes, "field": "value", "dimension": self.name}
            )
            self._rules[key] = step, _native.MatchRule(self._path, element("pipeline", {}, [step]))
        step, rule = self._rules[key]
        given = _native.table_of(columns)
        found = self._values.find(rule, given)
        if found is None:
            drop = element("drop", {"fields": given.columns})
            steps = [
                '<source input="values"/>',
                step,
                drop,
                '<load output="python" mode="append"/>',
            ]
            found = self._run(steps, {"values": given})
        names = found.columns
        return found.column(names[0]) if len(names) == 1 else found

    def suggest(self, texts: ColumnLike, limit: int = 3) -> list[list[Suggestion]]:
        """Returns for each text the values that it may mean, the likeliest first.

        >>> siftload.Dimension("Brand", "brands.csv").suggest(["Ferant"])[0][0]["name"]
        'Ferrant'
        """
        return [
            [
                Suggestion(id=id, name=name, path=path, confidence=sure)
                for id, name, path, sure in found
            ]
            for found in self._values.suggest(exportable(texts), limit)
        ]

    def table(self) -> Table:
        """Returns its values, as `<load dimension="…">` writes them.

        >>> siftload.Dimension("Brand", "brands.csv").table().column("name").to_list()
        ['Ferrant', 'Bolt']
        """
        return self._values.export()

    def __len__(self) -> int:
        return len(self._values)

    def __repr__(self) -> str:
        return f"<siftload.Dimension {self.name}: {len(self)} values>"

    def __getstate__(self) -> dict[str, Any]:
        raise TypeError("a Dimension stays in its process; open one with the same state in each")
