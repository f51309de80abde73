"""Let several flags stand for one parameter of a command."""

import functools
import inspect
from collections.abc import Callable, Mapping
from typing import Any

Command = Callable[..., None]


def expand_parameter(
    command: Command,
    name: str,
    flags: Mapping[str, Any],
    combine: Callable[[dict[str, Any]], object],
) -> Command:
    """Replace the parameter `name` by `flags`, which maps each new parameter to its annotation.

    The command gets what `combine` makes of the flags that were given.
    """

    @functools.wraps(command)
    def run(**arguments: Any) -> None:
        values = {flag: arguments.pop(flag) for flag in flags}
        given = {flag: value for flag, value in values.items() if value is not None}
        command(**arguments, **{name: combine(given)})

    added = [
        inspect.Parameter(flag, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)
        for flag, annotation in flags.items()
    ]
    parameters: list[inspect.Parameter] = []
    for parameter in inspect.signature(command, eval_str=True).parameters.values():
        parameters += added if parameter.name == name else [parameter]
    # Typer makes the command line from the signature and the annotations.
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run
