"""The exceptions: one class for each exit code of the command."""

from typing import Any, ClassVar


class Error(Exception):
    """Why siftload stopped. Nothing has been published, unless the message lists it."""

    exit_code: ClassVar[int]
    code: str = "internal"
    """Its kind, in a word that stays the same in later versions."""
    row_code: str | None = None
    """If a record has stopped the run, the code that it would have among the rejects."""
    file: str | None = None
    line: int | None = None
    """The line, row or page in the file, from 1."""
    field: str | None = None
    table: str | None = None
    summary: dict[str, Any] | None = None
    """The counts as far as the run got, if it started."""


class DataError(Error):
    """The input must be corrected, or a limit raised."""

    exit_code = 1


class PipelineError(Error):
    """The pipeline, a parameter or a keyword is wrong."""

    exit_code = 2


class SurroundingsError(Error):
    """A file, the disk, a lock or a database has failed."""

    exit_code = 3


class PipelineWarning(UserWarning):
    """The pipeline can run, but may not do what was meant."""


def make(exit_code: int, account: str) -> Error:
    """Makes the exception that the compiled module describes in JSON."""
    import json

    parts = json.loads(account)
    failure = parts["error"]
    kind = {1: DataError, 2: PipelineError, 3: SurroundingsError}[exit_code]
    error = kind(failure["message"].removeprefix("error: ").rstrip())
    vars(error).update(
        failure["place"],
        code=failure["code"],
        row_code=failure["row_code"],
        summary=parts["summary"],
    )
    return error
