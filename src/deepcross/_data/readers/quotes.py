"""Finding the quoted cells in the bytes of a delimited file, before a parser reads them."""

import re
from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc

from deepcross._dialect import Quoting


def unclosed_tail(data: bytes, delimiter: str, quoting: Quoting, *, multiline: bool) -> bytes:
    r"""Return the data from the first row with an unclosed quote onwards, or b"" if there is none.

    Unless `multiline`, a quote must close on its own line.

    >>> data = b'1,"a\nb"\n2,5" screen\n3,"c\n4,d\n'
    >>> unclosed_tail(data, ",", "double", multiline=True)
    b'3,"c\n4,d\n'
    >>> unclosed_tail(data, ",", "double", multiline=False) == data
    True
    """
    separator = rf"\x{ord(delimiter):02x}"
    pad = "" if delimiter == " " else " *"
    rest = rf"[^{separator}\r\n]*"
    on_one_line = _quoted_character(quoting, excluded=r"\r\n")
    quoted = rf'"{_quoted_character(quoting) if multiline else on_one_line}*"{pad}'
    # Text may follow the closing quote, as in: "Weird Al" Yankovic. If a backslash is before that
    # quote, it was probably meant not to close the cell.
    last = _quoted_character(quoting, excluded=r"\r\n\\") if quoting == "auto" else on_one_line
    partly_quoted = rf'"(?:{on_one_line}*{last})?"[^"{separator}\r\n]{rest}'
    cell = rf'{pad}(?:{quoted}|{partly_quoted}|[^" {separator}\r\n]{rest}|)'
    rows = rf"\A(?:{cell}(?:{separator}{cell})*[\r\n])*"
    tail: bytes = pc.replace_substring_regex(pa.scalar(data, pa.binary()), rows, "").as_py()
    return tail


def multiline_rows(data: bytes, delimiter: str) -> Iterator[tuple[int, list[bytes]]]:
    r"""For each quoted cell with a line break, yield its position and the lines that it touches.

    >>> list(multiline_rows(b'1,"a"\n2,"b\nc",3\n', ","))
    [(9, [b'2,"b', b'c",3'])]
    """
    newline = b"\n" if b"\n" in data else b"\r"
    for match in _quoted_cells(delimiter, "double").finditer(data):
        if newline in match["text"]:
            start = data.rfind(newline, 0, match.start("text")) + 1
            end = data.find(newline, match.end())
            yield match.start("text"), data[start:end].splitlines()


def backslashes_to_doubled_quotes(data: bytes, delimiter: str) -> bytes:
    r"""Rewrite the escapes in quoted cells as standard CSV.

    The parsers' own escape options would also remove the backslashes from cells without quotes,
    where Spark writes them as they are.

    >>> print(backslashes_to_doubled_quotes(rb'a\b,"5\" \\ 7"', ",").decode())
    a\b,"5"" \ 7"
    """

    def rewrite(cell: re.Match[bytes]) -> bytes:
        pieces = cell[0].split(rb"\\")
        return b"\\".join(piece.replace(rb"\"", b'""') for piece in pieces)

    return _quoted_cells(delimiter, "backslash").sub(rewrite, data) if b"\\" in data else data


def _quoted_cells(delimiter: str, quoting: Quoting) -> re.Pattern[bytes]:
    """The pattern for a quoted cell, with the delimiter or line break before it."""
    start = rf"(?:\A|[\x{ord(delimiter):02x}\r\n]) *"
    return re.compile(rf'{start}"(?P<text>{_quoted_character(quoting)}*+)"'.encode())


def _quoted_character(quoting: Quoting, excluded: str = "") -> str:
    """The pattern for one character inside quotes, other than those in the class `excluded`."""
    if quoting == "backslash":
        return rf'(?:[^"\\{excluded}]|\\(?s:.))'
    return rf'(?:[^"{excluded}]|"")'
