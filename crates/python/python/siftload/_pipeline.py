"""What the command does with a pipeline's file."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from siftload import _native
from siftload._request import FrameLike, Options, Path, Request
from siftload._summary import Summary, parsed

if TYPE_CHECKING:
    from typing_extensions import Unpack

Params = Mapping[str, object] | None
Inputs = Mapping[str, FrameLike] | None


def run(
    pipeline: Path,
    *,
    params: Params = None,
    inputs: Inputs = None,
    report: Path | None = None,
    **options: Unpack[Options],
) -> Summary:
    """Runs a pipeline, and publishes all that it writes or nothing.

    `inputs` gives each `<source input="…">` its rows. `report` names a page to write, even if
    the run fails. The other options are those of the command.

    >>> summary = siftload.run("pipeline.xml", params={"feed": "prices.csv"})
    >>> summary["read"], summary["loads"][0]["inserted"]
    (3, 3)
    """
    with Request(pipeline, options, params, inputs) as request:
        done = _native.run(request, report)
    return Summary({"status": "ok", **parsed(done.summary)}, done.page)


def check(
    pipeline: Path, *, params: Params = None, inputs: Inputs = None, **options: Unpack[Options]
) -> list[str]:
    """Raises all that is wrong with a pipeline and its files' headers, or returns its notes.

    >>> siftload.check("pipeline.xml")
    []
    """
    with Request(pipeline, options, params, inputs) as request:
        return _native.check(request)


def rematch(
    pipeline: Path,
    *,
    params: Params = None,
    inputs: Inputs = None,
    report: Path | None = None,
    **options: Unpack[Options],
) -> dict[str, Any]:
    """Matches the stored rows again, and returns the keys of `siftload rematch --json`.

    >>> _ = siftload.run("pipeline.xml")
    >>> siftload.rematch("pipeline.xml")["tables"][0]["changed"]
    0
    """
    with Request(pipeline, options, params, inputs) as request:
        return dict(parsed(_native.rematch(request, report)))


def review(
    pipeline: Path,
    *,
    to: Path | None = None,
    show: str | Sequence[str] = (),
    decided: bool = False,
    params: Params = None,
    inputs: Inputs = None,
    **options: Unpack[Options],
) -> list[dict[str, Any]]:
    """Returns the values that a person should decide on, and with `to` writes them as a sheet.

    >>> [row] = siftload.review("pipeline.xml", to="review.xlsx")
    >>> row["value"], row["suggestions"][0]["value"]
    ('Ferant', 'Ferrant')
    """
    shown = [name.strip() for name in show.split(",")] if isinstance(show, str) else list(show)
    with Request(pipeline, options, params, inputs) as request:
        return list(parsed(_native.review(request, to, shown, decided)))


def apply(
    pipeline: Path,
    sheet: Path,
    *,
    encoding: str | None = None,
    params: Params = None,
    inputs: Inputs = None,
    **options: Unpack[Options],
) -> dict[str, int]:
    """Records the decisions of a review sheet, and counts its rows by outcome.

    >>> _ = siftload.review("pipeline.xml", to="review.csv")
    >>> siftload.apply("pipeline.xml", "review.csv")["undecided"]
    1
    """
    with Request(pipeline, options, params, inputs) as request:
        return dict(parsed(_native.apply(request, sheet, encoding)))


def undo(
    pipeline: Path,
    dimension: str,
    text: str,
    *,
    scope: str | None = None,
    params: Params = None,
    inputs: Inputs = None,
    **options: Unpack[Options],
) -> str:
    """Takes back the latest decision on a text, and says what that was.

    >>> _ = siftload.Dimension("Brand", "brands.csv").match(["Ferant"], accept_similar="80%")
    >>> "Ferant" in siftload.undo("pipeline.xml", "Brand", "Ferant")
    True
    """
    with Request(pipeline, options, params, inputs) as request:
        return _native.undo(request, dimension, text, scope)
