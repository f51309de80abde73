"""``deepcross inspect``."""

from deepcross._cli import options
from deepcross._cli.flags import ROLES, Flags, read_settings, with_flags
from deepcross._cli.output import roles_table, show, show_json


@with_flags(*ROLES)
def inspect(
    data: options.Data,
    label: options.LabelColumn,
    config: options.Config = None,
    as_json: options.Json = False,
    *,
    flags: Flags,
    delimiter: options.Delimiter = None,
    header: options.Header = None,
    encoding: options.Encoding = None,
) -> None:
    """Show the role that each column would have in training, and why."""
    from deepcross._cli.inputs import open_labelled, read_dialect
    from deepcross._data import Label

    settings = read_settings(config, flags)
    dialect = read_dialect(delimiter, header, encoding)
    _, columns = open_labelled(data, Label(label, settings.positive), settings, dialect)
    if as_json:
        show_json(
            {"columns": [{"name": c.name, "role": c.role, "reason": c.reason} for c in columns]}
        )
    else:
        show(roles_table(columns))
