"""Reading JSON Lines, with every value as text."""

import functools
import json
import logging
from collections.abc import Iterator, Sequence
from typing import Any

from deepcross._data import names
from deepcross._data.limits import MAX_ROW_BYTES
from deepcross._data.readers.reader import Chunk
from deepcross._data.readers.text import Block, TextFile
from deepcross._data.values.objects import from_objects
from deepcross._errors import DeepcrossError

KEY_SCAN_BYTES = 32 << 20  # How much of a file is searched for keys.

# Numbers are kept as text, so that a long id is never rounded to a float.
decode_json = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=float).decode


class JsonLinesFile:
    """A file with one JSON object to a line. A key that a line lacks is a missing value."""

    def __init__(self, text: TextFile, expected: Sequence[str]) -> None:
        if text.head.lstrip().startswith("["):
            raise DeepcrossError(
                f"{text.name} starts with a JSON array, and JSON Lines has one object to a line.\n"
                "Convert it, for example with: jq -c '.[]'"
            )
        self.name = text.name
        self.is_empty = not (text.is_longer_than_head or text.head.strip())
        self._text = text
        self._expected = expected
        self._reported: set[str] = set()

    @functools.cached_property
    def columns(self) -> list[str]:
        """The keys in the first `KEY_SCAN_BYTES`, or further until every expected key is found."""
        keys: dict[str, Any] = {}
        scanned = 0
        for block in self._text.blocks():
            for row in self._rows(block).values():
                keys |= row
            names.check(list(keys), self.name)
            scanned += len(block.data)
            found = names.match(self._expected, keys)
            if scanned >= KEY_SCAN_BYTES and found.keys() >= set(self._expected):
                break
        return list(keys)

    def read(self, columns: Sequence[str]) -> Iterator[Chunk]:
        for block in self._text.blocks():
            rows = self._rows(block)
            self._report_new_keys(rows, columns)
            arrays = []
            for name in columns:
                arrays.append(from_objects([row.get(name) for row in rows.values()]))
            locate = functools.partial(_locate, list(rows))
            yield Chunk(rows=len(rows), arrays=arrays, locate=locate)

    def _rows(self, block: Block) -> dict[int, dict[str, Any]]:
        """The objects of a block, by line number."""
        text = self._text.decode(block)
        newline = text[-1]  # Every block ends with the file's line break.
        rows = {}
        for line, source in enumerate(text.split(newline), start=block.line):
            if len(source) > MAX_ROW_BYTES:
                raise self._text.row_too_long_error(line)
            if source.strip():
                rows[line] = self._row(source, line)
        return rows

    def _row(self, source: str, line: int) -> dict[str, Any]:
        try:
            row = decode_json(source)
        except json.JSONDecodeError as error:
            problem = f"this is not JSON ({error.msg}, at character {error.colno})"
        except RecursionError:
            problem = "this is nested too deeply"
        else:
            if isinstance(row, dict):
                return row
            problem = "this is not a JSON object"
        raise DeepcrossError(
            f"{self.name}, line {line}: {problem}.\n"
            'JSON Lines has one whole object to a line, such as {"click": 1, "ad": "a"}'
        )

    def _report_new_keys(self, rows: dict[int, dict[str, Any]], wanted: Sequence[str]) -> None:
        """Warn once about each key that first appears after the search for columns ended."""
        keys: set[str] = set().union(*rows.values())
        for key in sorted(keys - {*self.columns, *wanted} - self._reported):
            self._reported.add(key)
            logging.getLogger("deepcross").warning(
                '%s: the key "%s" first appears too late to be a column. '
                "To use it, add it to the first line, as null.",
                self.name,
                key,
            )


def _locate(lines: list[int], row: int) -> str:
    return f"line {lines[row]}"
