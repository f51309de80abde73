"""What training would make of a log, without training."""

from deepcross._data import Column, find_roles
from deepcross._pipeline.sources import Source
from deepcross._settings import Settings


def inspect_columns(source: Source, settings: Settings) -> list[Column]:
    """Each column's role, for a source that holds its label in a column."""
    rows = source.open(settings)
    return find_roles(rows.log, rows.target.label, settings)
