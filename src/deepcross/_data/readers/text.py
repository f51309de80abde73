"""A text file, perhaps compressed, as a stream of UTF-8."""

import codecs
import contextlib
import itertools
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from deepcross._data.limits import BATCH_BYTES, BATCH_ROWS, MAX_ROW_BYTES
from deepcross._data.readers.files import File
from deepcross._errors import DeepcrossError

# The compression formats, by the magic bytes that start a file.
_COMPRESSION = {b"\x1f\x8b\x08": "gzip", b"\x28\xb5\x2f": "zstd"}


@dataclass(frozen=True)
class Block:
    """Whole lines of a file as UTF-8 bytes. ``line`` is the line number of the first."""

    data: bytes
    line: int

    def followed_by(self, other: "Block") -> "Block":
        return Block(self.data + other.data, self.line) if self.data else other


@contextlib.contextmanager
def decompressed(file: File) -> Iterator[pa.NativeFile]:
    """Open a file as a stream of bytes, which are decompressed if it is gzip or zstd."""
    compression = _COMPRESSION.get(file.start[:3])
    with file.open() as raw:
        yield pa.input_stream(raw, compression=compression, buffer_size=file.buffer_size)


class TextFile:
    """A text file, read in blocks."""

    def __init__(self, file: File, encoding: str) -> None:
        self.name = file.name
        self._file = file
        self._encoding = encoding
        start = next(self._read_bytes(MAX_ROW_BYTES), b"").removeprefix(codecs.BOM_UTF8)
        self._newline = b"\r" if b"\r" in start and b"\n" not in start else b"\n"
        self.is_longer_than_head = len(start) >= MAX_ROW_BYTES - len(codecs.BOM_UTF8)
        if self.is_longer_than_head:
            start = start[: start.rfind(self._newline) + 1]
            if not start:
                raise self.row_too_long_error(1)
        self._head: str | None = self.decode(Block(start, 1))
        self._head_bytes = len(start)
        if (nul := start.find(b"\0")) >= 0:
            raise DeepcrossError(
                f"{self.name}, line {1 + self.count_lines(start[:nul])}: text has no NUL bytes, "
                "and this does.\nRemove them, or if the file is UTF-16, give --encoding utf-16"
            )
        mean_line_bytes = len(start) // (start.count(self._newline) + 1) + 1
        self._block_bytes = min(BATCH_BYTES, BATCH_ROWS * mean_line_bytes)

    @property
    def head(self) -> str:
        """The first lines, for detecting the format."""
        if self._head is not None:
            return self._head
        start = next(self._read_bytes(MAX_ROW_BYTES), b"").removeprefix(codecs.BOM_UTF8)
        return self.decode(Block(start[: self._head_bytes], 1))

    def forget_head(self) -> None:
        """Free the first lines, since a log may have thousands of files. They can be read again."""
        self._head = None

    def blocks(self) -> Iterator[Block]:
        """Yield the whole file in blocks of about one batch, each ending with a line break."""
        rest = b""  # An unfinished line, carried over to the next block.
        line = 1
        # Each read is paired with the next, so that the last is known by the b"" that follows it.
        reads = itertools.chain(self._read_bytes(self._block_bytes), [b""])
        for count, (data, following) in enumerate(itertools.pairwise(reads)):
            if count == 0:
                data = data.removeprefix(codecs.BOM_UTF8)
            if not following and not data.endswith(self._newline):
                data += self._newline
            if end := data.rfind(self._newline) + 1:
                block = Block(b"".join([rest, memoryview(data)[:end]]), line)
                yield block
                rest = b""
                line += self.count_lines(block.data)
            rest += data[end:]
            if len(rest) > MAX_ROW_BYTES:
                raise self.row_too_long_error(line)

    def split(self, block: Block, position: int) -> tuple[Block, Block]:
        """Cut a block in two, at the start of a line."""
        if position == len(block.data):  # The usual case, in which no lines need to be counted.
            return block, Block(b"", block.line)
        first = Block(block.data[:position], block.line)
        return first, Block(block.data[position:], block.line + self.count_lines(first.data))

    def count_lines(self, data: bytes) -> int:
        return int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord(self._newline)))

    def decode(self, block: Block) -> str:
        try:
            return block.data.decode()
        except UnicodeDecodeError as error:
            line = block.line + self.count_lines(block.data[: error.start])
            raise self._encoding_error(f"{self.name}, line {line}") from None

    def row_too_long_error(self, line: int) -> DeepcrossError:
        return DeepcrossError(
            f"{self.name}, line {line}: the row is longer than the limit of "
            f"{MAX_ROW_BYTES:,} bytes.\nCheck that the file has one row to a line."
        )

    def _read_bytes(self, size: int) -> Iterator[bytes]:
        """Yield the file `size` bytes at a time, decompressed and transcoded to UTF-8."""
        try:
            with decompressed(self._file) as raw:
                stream = pa.transcoding_input_stream(raw, self._encoding, "utf-8")
                while data := stream.read(size):
                    yield data
        except UnicodeError:
            raise self._encoding_error(self.name) from None
        except OSError as error:
            raise DeepcrossError(
                f"{self.name} cannot be read to its end ({error}).\nCopy or export it again."
            ) from None

    def _encoding_error(self, place: str) -> DeepcrossError:
        return DeepcrossError(
            f"{place}: this is not {self._encoding} text.\n"
            "Name its encoding, for example --encoding cp1252 or --encoding utf-16"
        )
