"""A text file, perhaps compressed, as a stream of UTF-8."""

import codecs
import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa

from deepcross._data.limits import BATCH_BYTES, BATCH_ROWS, MAX_ROW_BYTES
from deepcross._errors import DeepcrossError

_COMPRESSION = {b"\x1f\x8b\x08": "gzip", b"\x28\xb5\x2f": "zstd"}


@dataclass(frozen=True)
class Block:
    """Whole lines of a file, and the number of the first."""

    data: bytes
    line: int


class TextFile:
    """A file of lines. ``head`` holds the first of them, from which the format is found."""

    def __init__(self, path: Path, encoding: str) -> None:
        self.name = str(path)
        self._encoding = encoding
        with path.open("rb") as file:
            self._compression = _COMPRESSION.get(file.read(3))
        start = next(self._reads(MAX_ROW_BYTES), b"").removeprefix(codecs.BOM_UTF8)
        self._newline = b"\r" if b"\r" in start and b"\n" not in start else b"\n"
        self.has_more = len(start) >= MAX_ROW_BYTES - len(codecs.BOM_UTF8)  # Than the head.
        if self.has_more:
            start = start[: start.rfind(self._newline) + 1]
            if not start:
                raise self.too_long(1)
        self.head = self.decode(Block(start, 1))
        if (at := start.find(b"\0")) >= 0:
            raise DeepcrossError(
                f"{self.name}, line {1 + self.count_lines(start[:at])}: text has no NUL bytes, "
                "and this does.\nRemove them, or if the file is UTF-16, give --encoding utf-16"
            )
        line_bytes = len(start) // (start.count(self._newline) + 1) + 1
        self._block_bytes = min(BATCH_BYTES, BATCH_ROWS * line_bytes)

    def blocks(self) -> Iterator[Block]:
        """The whole file, in blocks of about a batch. Each ends with a line break."""
        rest, line = b"", 1
        reads = itertools.chain(self._reads(self._block_bytes), [b""])
        for count, (data, following) in enumerate(itertools.pairwise(reads)):
            if count == 0:
                data = data.removeprefix(codecs.BOM_UTF8)
            if not following and not data.endswith(self._newline):
                data += self._newline
            if end := data.rfind(self._newline) + 1:
                block = Block(b"".join([rest, memoryview(data)[:end]]), line)
                yield block
                rest, line = b"", line + self.count_lines(block.data)
            rest += data[end:]
            if len(rest) > MAX_ROW_BYTES:
                raise self.too_long(line)

    def count_lines(self, data: bytes) -> int:
        return int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord(self._newline)))

    def decode(self, block: Block) -> str:
        try:
            return block.data.decode()
        except UnicodeDecodeError as error:
            line = block.line + self.count_lines(block.data[: error.start])
            raise self._undecodable(f"{self.name}, line {line}") from None

    def too_long(self, line: int) -> DeepcrossError:
        return DeepcrossError(
            f"{self.name}, line {line}: the row is longer than the limit of "
            f"{MAX_ROW_BYTES:,} bytes.\nCheck that the file has one row to a line."
        )

    def _reads(self, size: int) -> Iterator[bytes]:
        try:
            with pa.input_stream(pa.OSFile(self.name), compression=self._compression) as raw:
                stream = pa.transcoding_input_stream(raw, self._encoding, "utf-8")
                while data := stream.read(size):
                    yield data
        except UnicodeError:
            raise self._undecodable(self.name) from None
        except OSError as error:
            raise DeepcrossError(
                f"{self.name} cannot be read to its end ({error}).\nCopy or export it again."
            ) from None

    def _undecodable(self, place: str) -> DeepcrossError:
        return DeepcrossError(
            f"{place}: this is not {self._encoding} text.\n"
            "Name its encoding, for example --encoding cp1252 or --encoding utf-16. "
            "If it is a workbook or an archive, save it as CSV."
        )
