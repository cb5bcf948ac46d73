"""What a run has to say while it runs: warnings, log lines and progress."""

import sys
import time
import warnings
from collections.abc import Callable
from typing import Any

from siftload._errors import PipelineWarning

Progress = bool | Callable[[int, float | None], object] | None

# A run that is over sooner needs no bar.
_QUIET_SECONDS = 0.5


def _is_in_notebook() -> bool:
    ipython = sys.modules.get("IPython")
    return ipython is not None and hasattr(ipython.get_ipython(), "kernel")


class Monitor:
    """Hears the compiled module, on the thread that has called it."""

    def __init__(self, progress: Progress, *, warns: bool) -> None:
        self._progress = _is_in_notebook() if progress is None else progress
        self._warns = warns
        self._started = time.monotonic()
        self._bar: Any = None
        self._has_line = False

    def warn(self, text: str) -> None:
        if self._warns:
            warnings.warn(text.removeprefix("warning: "), PipelineWarning, stacklevel=3)

    def log(self, line: str) -> None:
        import logging

        logging.getLogger("siftload").warning("%s", line)

    def advance(self, records: int, done: int, total: int) -> None:
        share = min(done / total, 1.0) if total else None
        if callable(self._progress):
            self._progress(records, share)
        elif not self._progress or time.monotonic() - self._started < _QUIET_SECONDS:
            pass
        elif _is_in_notebook():
            value = "" if share is None else f' value="{share:.3f}"'
            self._draw(f"<progress{value}></progress> {records:,} records")
        else:
            percent = "" if share is None else f"{share:4.0%}  "
            print(f"\r{percent}{records:,} records", end="", file=sys.stderr, flush=True)
            self._has_line = True

    def _draw(self, html: str) -> None:
        from IPython.display import HTML, display

        if self._bar is None:
            self._bar = display(HTML(html), display_id=True)
        else:
            self._bar.update(HTML(html))

    def close(self) -> None:
        if self._bar is not None:
            self._draw("")
        if self._has_line:
            print(file=sys.stderr)
