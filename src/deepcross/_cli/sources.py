"""From the arguments of a command that finds roles to its rows and its settings."""

from collections.abc import Sequence

from deepcross._cli.column_names import is_column_of
from deepcross._cli.flags import Flags, read_settings
from deepcross._dialect import Dialect
from deepcross._pipeline.sources import FileSource
from deepcross._settings import Settings


def source_and_settings(
    data: Sequence[str],
    *,
    labels: Sequence[str] | None,
    targets: Sequence[str] | None,
    config: str | None,
    flags: Flags,
    dialect: Dialect,
) -> tuple[FileSource, Settings]:
    """The first label, or else the first target, is the source's. The settings name the others.

    Outputs that flags name come before those of the config file.
    """
    labels, targets = labels or [], targets or []
    hint = next(iter([*labels, *targets]), None)
    settings = read_settings(config, flags, is_column_of(data, dialect, hint))
    is_number = not labels and bool(targets or (settings.target and not settings.label))
    labels = list(dict.fromkeys([*labels, *settings.label]))
    targets = list(dict.fromkeys([*targets, *settings.target]))
    own = targets if is_number else labels
    first = own.pop(0) if own else None
    settings = settings.updated({"label": labels, "target": targets})
    return FileSource(data, dialect, first, is_number), settings
