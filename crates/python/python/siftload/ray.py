"""Runs a pipeline on a Ray cluster, with the rows, ids, rejects and counts of one machine.

`python -m siftload.ray pipeline.xml` takes the options of `siftload run`, and
`python -m siftload.ray check pipeline.xml` says whether a pipeline can be spread.
"""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING

from siftload import __main__, _native
from siftload._cluster import Cluster
from siftload._pipeline import Params
from siftload._request import Options, Path, Request
from siftload._summary import Summary, parsed

if TYPE_CHECKING:
    from typing_extensions import Unpack

__all__ = ["check", "run"]


def run(
    pipeline: Path,
    *,
    params: Params = None,
    report: Path | None = None,
    task_bytes: int | None = None,
    **options: Unpack[Options],
) -> Summary:
    """Does what `siftload.run` does, with this process as the coordinator.

    It uses the cluster that Ray is connected to, or else the one that `ray.init()` finds or
    starts. `task_bytes` is the input for one task.
    """
    if task_bytes is not None and not 0 < task_bytes < 1 << 63:
        raise ValueError("task_bytes must be a positive number of bytes")
    cluster = Cluster(task_bytes)
    with Request(pipeline, options, params, cluster=cluster) as request:
        cluster.connect()
        done = _native.run(request, report)
    return Summary({"status": "ok", **parsed(done.summary)}, done.page)


def check(pipeline: Path, *, params: Params = None, **options: Unpack[Options]) -> list[str]:
    """Does what `siftload.check` does, and also refuses a pipeline that cannot be spread.

    It needs no cluster.
    """
    with Request(pipeline, options, params, cluster=Cluster()) as request:
        return _native.check(request)


def _main(words: list[str]) -> None:
    cluster = Cluster()
    command = words if words[:1] in (["check"], ["run"]) else ["run", *words]
    if command[0] == "run" and command[1:] and not {"-h", "--help"} & set(command):
        try:
            cluster.connect()
        except (ConnectionError, ImportError, ValueError) as error:
            print(f"error: the cluster has failed: {error}", file=sys.stderr)
            sys.exit(3)
    __main__.main(command, cluster)


if __name__ == "__main__":
    _main(sys.argv[1:])
