"""The options for reading text files. It imports no heavy library, so `--help` stays quick."""

from dataclasses import dataclass
from typing import Literal, get_args

from deepcross._errors import DeepcrossError

# The first wins a tie, so those least likely inside a cell come first: "1,5;2,5" splits at ";".
DELIMITERS = {
    "\t": "tab",
    "\x01": "Ctrl-A",
    ";": "semicolon",
    ",": "comma",
    "|": "bar",
    " ": "space",
}

# How a quote is written inside a quoted cell, or "none" if no cell is quoted. "auto" is "double",
# but refuses a file that seems to be written in another way.
Quoting = Literal["auto", "double", "backslash", "none"]


@dataclass(frozen=True)
class Dialect:
    r"""The user's options for text files. One left as ``None`` is detected for each file.

    A delimiter may be given by name, since a tab is hard to type.

    >>> Dialect("tab") == Dialect(r"\t") == Dialect("\t")
    True
    """

    delimiter: str | None = None
    header: bool | None = None
    encoding: str = "utf-8"
    quoting: Quoting = "auto"

    def __post_init__(self) -> None:
        if self.delimiter is not None:
            by_name = {name: character for character, name in DELIMITERS.items()} | {r"\t": "\t"}
            delimiter = by_name.get(self.delimiter, self.delimiter)
            if len(delimiter) != 1 or not delimiter.isascii() or delimiter in '"\r\n\0':
                raise DeepcrossError(
                    f"a delimiter is one ASCII character, and this is {self.delimiter!r}.\n"
                    "Give one such as --delimiter ';' or --delimiter tab"
                )
            object.__setattr__(self, "delimiter", delimiter)
        if self.quoting not in get_args(Quoting):
            raise DeepcrossError(
                f'"{self.quoting}" is not a way of quoting.\n'
                "Give --quoting double, --quoting backslash or --quoting none"
            )
        try:
            "a".encode(self.encoding)
        except LookupError:
            raise DeepcrossError(
                f'"{self.encoding}" is not a text encoding.\n'
                "Give one such as --encoding cp1252 or --encoding utf-16"
            ) from None
