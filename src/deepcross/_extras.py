"""Optional dependencies."""

from collections.abc import Iterator
from contextlib import contextmanager

from deepcross._errors import DeepcrossError


@contextmanager
def needing_extra(name: str) -> Iterator[None]:
    """Turn a failed import into advice to install the optional extra of that name."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise DeepcrossError(
            f"{name} needs {error.name}, which is not installed.\n"
            f'Install the "{name}" extra. In a clone of deepcross: pip install ".[{name}]"'
        ) from None
