"""Reading JSON Lines, with every value as text."""

import functools
import json
import logging
from collections.abc import Iterator, Sequence
from typing import Any

from deepcross._data import names
from deepcross._data.limits import MAX_ROW_BYTES
from deepcross._data.readers.part import Chunk
from deepcross._data.readers.text import Block, TextFile
from deepcross._data.values.objects import from_objects
from deepcross._errors import DeepcrossError

KEY_SCAN_BYTES = 32 << 20

# Numbers keep their digits, so that no id passes through a float.
_decode = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=float).decode


class JsonLinesFile:
    """A file with one JSON object to a line. A key that a line lacks is a missing value."""

    def __init__(self, text: TextFile, expected: Sequence[str]) -> None:
        self.name = text.name
        self.is_empty = not (text.has_more or text.head.strip())
        self._text = text
        self._expected = expected
        self._reported: set[str] = set()

    @functools.cached_property
    def columns(self) -> list[str]:
        """The keys near the start. The search goes on for as long as an expected key is unseen."""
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
            self._report_new_keys(rows)
            arrays = [from_objects([row.get(name) for row in rows.values()]) for name in columns]
            yield Chunk(len(rows), arrays, functools.partial(_locate, list(rows)))

    def _rows(self, block: Block) -> dict[int, dict[str, Any]]:
        """The objects of a block, by line number."""
        text = self._text.decode(block)
        rows = {}
        for line, source in enumerate(text.split(text[-1]), block.line):
            if len(source) > MAX_ROW_BYTES:
                raise self._text.too_long(line)
            if source.strip():
                rows[line] = self._row(source, line)
        return rows

    def _row(self, source: str, line: int) -> dict[str, Any]:
        try:
            row = _decode(source)
        except json.JSONDecodeError as error:
            fault = f"this is not JSON ({error.msg}, at character {error.colno})"
        except RecursionError:
            fault = "this is nested too deeply"
        else:
            if isinstance(row, dict):
                return row
            fault = "this is not a JSON object"
        raise DeepcrossError(
            f"{self.name}, line {line}: {fault}.\n"
            'JSON Lines has one whole object to a line, such as {"click": 1, "ad": "a"}'
        )

    def _report_new_keys(self, rows: dict[int, dict[str, Any]]) -> None:
        for key in sorted(set().union(*rows.values()) - {*self.columns, *self._reported}):
            self._reported.add(key)
            logging.getLogger("deepcross").warning(
                '%s: the key "%s" first appears too late to be a column. '
                "To use it, add it to the first line, as null.",
                self.name,
                key,
            )


def _locate(lines: list[int], row: int) -> str:
    return f"line {lines[row]}"
