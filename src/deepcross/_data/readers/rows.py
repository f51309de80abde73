"""Regroup a delimited file's lines into blocks of whole rows, refusing quotes that mislead.

A parser would silently let a stray quote swallow the rows after it.
"""

from collections.abc import Iterable, Iterator

from deepcross._data.limits import MAX_ROW_BYTES
from deepcross._data.readers import quotes
from deepcross._data.readers.dialect import FileLayout
from deepcross._data.readers.text import Block, TextFile
from deepcross._errors import DeepcrossError

_NO_QUOTING = "If the file does not quote its cells, give --quoting none."


def whole_rows(blocks: Iterable[Block], text: TextFile, layout: FileLayout) -> Iterator[Block]:
    """Yield the same lines in blocks that are not empty, and do not end inside quotes."""
    rest = Block(b"", 1)  # Text with an open quote, carried over to the next block.
    for block in blocks:
        block = rest.followed_by(block)
        tail = b""
        if layout.quoting != "none" and b'"' in block.data:
            tail = _unclosed_tail(block, text, layout)
        block, rest = text.split(block, len(block.data) - len(tail))
        if block.data:
            yield block
        if len(rest.data) > MAX_ROW_BYTES:
            break
    if rest.data:
        raise _unclosed_quote_error(rest, text, layout)


def quote_advice(line: bytes, layout: FileLayout) -> str:
    """Advice on `--quoting` for a line that cannot be read, or "" if it has no quotes to blame."""
    if layout.quoting == "none" or b'"' not in line:
        return ""
    if layout.quoting != "backslash" and rb"\"" in line:
        return r"If \" is a quote inside a cell, as Spark writes it, give --quoting backslash."
    return _NO_QUOTING


def _unclosed_tail(block: Block, text: TextFile, layout: FileLayout) -> bytes:
    """The end of the block, from the first row with an unclosed quote."""
    # Most files close each quote on its own line, and are done with after this one search.
    spanning = quotes.unclosed_tail(block.data, layout.delimiter, layout.quoting, multiline=False)
    if not spanning:
        return b""
    tail = quotes.unclosed_tail(spanning, layout.delimiter, layout.quoting, multiline=True)
    if layout.quoting == "auto":
        closed = Block(block.data[: len(block.data) - len(tail)], block.line)
        _refuse_swallowed_rows(closed, text, layout)
    return tail


def _refuse_swallowed_rows(block: Block, text: TextFile, layout: FileLayout) -> None:
    """Raise if most of the lines of a quoted cell could be rows of their own."""
    for position, lines in quotes.multiline_rows(block.data, layout.delimiter):
        filled = [line.decode(errors="replace") for line in lines if line]
        if 2 * sum(map(layout.could_be_row, filled)) > len(filled):
            line = block.line + text.count_lines(block.data[:position])
            raise DeepcrossError(
                f"{text.name}, line {line}: a quote opens a cell that closes on line "
                f"{line + len(lines) - 1}, but these lines look like rows of their own.\n"
                f"{quote_advice(lines[0], layout)} If they are one cell, give --quoting double."
            )


def _unclosed_quote_error(rest: Block, text: TextFile, layout: FileLayout) -> DeepcrossError:
    # Spark's escape may be on a later line of the cell.
    start = rest.data[:10_000]
    return DeepcrossError(
        f"{text.name}, line {rest.line}: a quote opens a cell and does not close it.\n"
        f"{quote_advice(start, layout)} Otherwise close it, and inside a quoted cell, write a "
        'quote twice: "5"" screen"'
    )
