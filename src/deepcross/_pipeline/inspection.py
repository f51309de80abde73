"""What training would make of a log, without training."""

from typing import TYPE_CHECKING, Any, NamedTuple

from deepcross._data import Column
from deepcross._pipeline.columns import find_columns
from deepcross._pipeline.sources import Source
from deepcross._settings import Settings

if TYPE_CHECKING:
    from deepcross._tables.table import TableSpec


class Inspection(NamedTuple):
    columns: list[Column]
    joins: list["TableSpec"]

    def as_json(self) -> dict[str, Any]:
        columns = [{"name": c.name, "role": str(c.role), "reason": c.reason} for c in self.columns]
        joins = [
            {
                "table": spec.name,
                "on": spec.keys,
                "valid_from": spec.valid_from or None,
                "match_share": spec.match_share,
                "columns": [c.name for c in self.columns if c.table == spec.name],
            }
            for spec in self.joins
        ]
        return {"columns": columns, "joins": joins} if joins else {"columns": columns}


def inspect_log(source: Source, settings: Settings) -> Inspection:
    """For a source that holds its label in a column."""
    columns, tables = find_columns(
        source.selected(settings).open(settings), settings, source.dialect
    )
    return Inspection(columns, [table.spec for table in tables])
