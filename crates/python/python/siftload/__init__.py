"""Turns supplier feeds, workbooks, reports and PDFs into clean, keyed Parquet tables.

Keywords are the attributes of a pipeline's elements, with underscores in place of hyphens.
"""

from siftload._dimension import Dimension, Suggestion
from siftload._errors import DataError, Error, PipelineError, PipelineWarning, SurroundingsError
from siftload._native import VERSION as __version__
from siftload._native import Column, Table
from siftload._pipeline import apply, check, rematch, review, run, undo
from siftload._summary import Summary
from siftload._tables import Reader, load, read

__all__ = [
    "Column",
    "DataError",
    "Dimension",
    "Error",
    "PipelineError",
    "PipelineWarning",
    "Reader",
    "Suggestion",
    "Summary",
    "SurroundingsError",
    "Table",
    "__version__",
    "apply",
    "check",
    "load",
    "read",
    "rematch",
    "review",
    "run",
    "undo",
]
