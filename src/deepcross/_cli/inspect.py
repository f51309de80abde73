"""``deepcross inspect``."""

from deepcross._cli import options
from deepcross._cli.dialect_flags import with_dialect_flags
from deepcross._cli.flags import ROLES, Flags, with_flags
from deepcross._cli.output import show, show_json
from deepcross._dialect import Dialect


@with_flags(*ROLES)
@with_dialect_flags
def inspect(
    data: options.Data,
    label: options.Labels = None,
    target: options.Targets = None,
    config: options.Config = None,
    as_json: options.Json = False,
    *,
    flags: Flags,
    dialect: Dialect,
) -> None:
    """Show the role that each column would have in training, and why."""
    from deepcross._cli.sources import source_and_settings
    from deepcross._data.schema.describe import roles_table
    from deepcross._pipeline.inspection import inspect_log

    source, settings = source_and_settings(
        data, labels=label, targets=target, config=config, flags=flags, dialect=dialect
    )
    found = inspect_log(source, settings)
    if as_json:
        show_json(found.as_json())
    else:
        show(roles_table(found.columns))
