"""What a run did."""

from collections.abc import Callable, Mapping
from typing import Any


class Summary(dict[str, Any]):
    """The keys of `siftload run --json`. A notebook shows it as the run's report."""

    def __init__(self, counts: Mapping[str, Any], page: Callable[[], str]) -> None:
        super().__init__(counts)
        self._page = page

    def report(self) -> str:
        """Returns the report, as one HTML page."""
        return self._page()

    def _repr_html_(self) -> str:
        import html

        style = "width: 100%; height: 36em; border: 0"
        return f'<iframe sandbox style="{style}" srcdoc="{html.escape(self.report())}"></iframe>'

    def __reduce__(self) -> tuple[type[dict[str, Any]], tuple[dict[str, Any]]]:
        # The report stays in this process, and a scheduler gets the counts.
        return dict, (dict(self),)


def parsed(text: str) -> Any:
    """Reads JSON. The module for that is slow to import, so it waits until it is needed."""
    import json

    return json.loads(text)
