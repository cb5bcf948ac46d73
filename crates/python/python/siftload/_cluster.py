"""Gives the tasks of a run to Ray, which schedules them, retries them and moves their data."""

from __future__ import annotations

import contextlib
import itertools
import os
import uuid
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from siftload import _native
from siftload._errors import Error

# The run looks for an interruption this often.
_POLL_SECONDS = 0.2
# Results are taken in order, so this many may wait in the cluster behind a slow task.
_TASKS_AHEAD_PER_SLOT = 4


@dataclass
class _Shared:
    """Bytes in Ray's store that a process fetches once. Ray would fetch a bare reference each time."""

    name: str
    reference: Any


@dataclass
class _Opened:
    job: str
    worker: _native.Worker
    round: str = ""
    briefing: bytes = b""


class _Process:
    """What a process of the cluster keeps of the last run that it has worked for."""

    opened: _Opened | None = None


def _work(
    folder: str, job: _Shared, parameters: bytes, briefing: _Shared, task: bytes, *kept: bytes
) -> bytes | tuple[bytes, ...]:
    import ray

    own_folder = os.getcwd()
    # A run whose files are all in buckets needs no such folder.
    with contextlib.suppress(OSError):
        os.chdir(folder)
    try:
        if _Process.opened is None or _Process.opened.job != job.name:
            _Process.opened = None
            _Process.opened = _Opened(job.name, _native.Worker(ray.get(job.reference), parameters))
        opened = _Process.opened
        if opened.round != briefing.name:
            opened.briefing, opened.round = ray.get(briefing.reference), briefing.name
        outputs = opened.worker.run(opened.briefing, task, kept)
    except Error as error:
        raise RuntimeError(str(error).removeprefix("the cluster has failed: ")) from None
    finally:
        os.chdir(own_folder)
    return outputs[0] if len(outputs) == 1 else tuple(outputs)


class Cluster:
    """The compiled module calls `slots` and `run`, on threads of its own."""

    def __init__(self, task_bytes: int | None = None) -> None:
        self.task_bytes = task_bytes
        self._job: tuple[bytes, _Shared] | None = None
        self._kept: list[list[Any]] = []

    def connect(self) -> None:
        try:
            import ray
        except ImportError as error:
            raise ImportError("Ray is not installed; pip install 'siftload[ray]'") from error
        if not ray.is_initialized():
            # Ray would otherwise report on its use, and mix its own lines into standard output.
            os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
            ray.init(log_to_driver=False)
        self._remote = ray.remote(num_cpus=1)(_work)

    def slots(self) -> int:
        import ray

        return max(1, int(ray.cluster_resources().get("CPU", 0)))

    def run(
        self,
        job: bytes,
        parameters: bytes,
        briefing: bytes,
        tasks: list[bytes],
        kept: int,
        takes_kept: bool,
    ) -> Iterator[bytes | None]:
        """Yields the result of each task in turn, and `None` now and then while it waits."""
        import ray

        if self._job is None or self._job[0] != job:
            self._job = job, _Shared(uuid.uuid4().hex, ray.put(job))
        # The parameters go with each task, since Ray may write what is in its store to a disk.
        shared = os.getcwd(), self._job[1], parameters, _Shared(uuid.uuid4().hex, ray.put(briefing))
        earlier, self._kept = self._kept, []
        remote = self._remote.options(num_returns=1 + kept, name="siftload")

        def submit(number: int, task: bytes) -> Any:
            taken = [outputs[number] for outputs in earlier] if takes_kept else []
            outputs = remote.remote(*shared, task, *taken)
            if not kept:
                return outputs
            self._kept.append(outputs[1:])
            return outputs[0]

        submitted = itertools.starmap(submit, enumerate(tasks))
        pending: deque[Any] = deque()
        try:
            for _ in tasks:
                room = self.slots() * _TASKS_AHEAD_PER_SLOT - len(pending)
                pending.extend(itertools.islice(submitted, max(room, 0)))
                while not ray.wait([pending[0]], timeout=_POLL_SECONDS)[0]:
                    yield None
                yield ray.get(pending.popleft())
        except ray.exceptions.RayTaskError as error:
            raise RuntimeError(str(error.cause)) from None
        finally:
            for reference in pending:
                ray.cancel(reference, force=True)
