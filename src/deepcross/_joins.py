"""The setting `join`: which side tables there are, and how each meets the log."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

from deepcross._errors import DeepcrossError, did_you_mean

JoinSetting = str | dict[str, Any]  # A path, or the fields of a `Join`. From Python, also a frame.

FRAME = "<a data frame>"  # Stands in a saved model's settings for a table that had no path.

_EXAMPLE = '{table = "ads.csv", on = {ad_id = "id"}, valid_from = "updated"}'


@dataclass(frozen=True, eq=False)
class Join:
    """A side table as the user named it.

    >>> Join.parse({"table": "ads.csv", "on": "ad_id"}).on
    {'ad_id': 'ad_id'}
    """

    table: Any  # The path of a file, folder or glob. From Python, also a data frame.
    on: dict[str, str] = field(default_factory=dict)  # The table's name for each key of the log.
    valid_from: str = ""  # The table's column of the time from which each row holds.

    @classmethod
    def parse(cls, given: Any) -> Self:
        if not isinstance(given, Mapping):
            given = {"table": given}
        for key in given:
            if key not in (known := ("table", "on", "valid_from")):
                raise DeepcrossError(f'a join has no key "{key}". {did_you_mean(str(key), known)}')
        table, on = given.get("table"), given.get("on", {})
        if isinstance(table, os.PathLike):
            table = os.fspath(table)
        if isinstance(on, str | list | tuple):
            on = {str(name): name for name in ([on] if isinstance(on, str) else on)}
        valid_from = given.get("valid_from", "")
        is_table = isinstance(table, str) or hasattr(table, "columns")
        texts = [valid_from, *on, *on.values()] if isinstance(on, Mapping) else [on]
        if not is_table or not all(isinstance(text, str) for text in texts):
            raise DeepcrossError(
                f'each item of setting "join" must be a path, or be like {_EXAMPLE}, '
                f"not {given!r:.100}."
            )
        return cls(table, dict(on), valid_from)

    @property
    def is_file(self) -> bool:
        return isinstance(self.table, str)

    def as_saved(self) -> JoinSetting:
        return (self if self.is_file else replace(self, table=FRAME)).as_setting()

    @property
    def was_frame(self) -> bool:
        return self.is_file and self.table == FRAME

    def as_setting(self) -> JoinSetting:
        options = {"on": self.on, "valid_from": self.valid_from}
        given = {name: value for name, value in options.items() if value}
        return {"table": self.table, **given} if given or not self.is_file else str(self.table)


def parse_joins(given: Any) -> list[Join]:
    if isinstance(given, str | Mapping) or hasattr(given, "columns"):
        given = None
    if not isinstance(given, Iterable):
        raise DeepcrossError('setting "join" must be a list of tables, such as ["users.csv"].')
    return list(map(Join.parse, given))


def united(joins: Sequence[JoinSetting], paths: Sequence[str]) -> list[JoinSetting]:
    """The joins, and then those of the paths that are not yet among them.

    >>> united([{"table": "a.csv", "on": "id"}], ["./a.csv", "b.csv"])
    [{'table': 'a.csv', 'on': 'id'}, 'b.csv']
    """
    known = {Path(join.table).absolute() for join in parse_joins(joins)}
    return [*joins, *(path for path in dict.fromkeys(paths) if Path(path).absolute() not in known)]
