"""The file that `predict` writes, a batch at a time."""

import json
import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from deepcross._data import Batch
from deepcross._data.readers.partitions import partition_of
from deepcross._data.readers.paths import Listable, list_files
from deepcross._data.values import cells
from deepcross._data.values.categories import LIST_SEPARATOR, to_text
from deepcross._errors import DeepcrossError
from deepcross._files import atomic_write, check_writable
from deepcross._renaming import input_name
from deepcross._stores import Location, Uri

_OTHER_FORMATS = {".gz", ".json", ".jsonl", ".ndjson", ".tsv", ".xls", ".xlsx", ".zip", ".zst"}
_FORMULA = r"^\s*[-+=@]\s*\S"
_NUMBER = r"^\s*[-+]?(\d+([.,]\d*)?|\.\d+)([eE][-+]?\d+)?\s*$"

logger = logging.getLogger("deepcross")

Append = Callable[[list[pa.Array]], None]


def check_destination(out: Location, inputs: Sequence[Listable], feeds: Sequence[str]) -> None:
    """Refuse a place where scores would destroy something, or a name that would mislead."""
    if out.exists() and not out.is_file():
        fault = "is not a regular file"
    elif out.exists() and _is_among(out, inputs, feeds):
        fault = "is one of the inputs, so it will not be replaced"
    elif out.suffix.lower() in _OTHER_FORMATS:
        fault = "is named as a format that predict does not write"
    else:
        if isinstance(out, Uri):
            check_writable(out)
        return
    raise DeepcrossError(f"{out} {fault}.\nGive --out a name such as scores.csv or scores.parquet")


def _is_among(out: Location, inputs: Sequence[Listable], feeds: Sequence[str]) -> bool:
    """Of the partitions, only that of `out` is opened. It may be outside the window of time."""
    own = {**partition_of(out.parent), **partition_of(out.resolve().parent)}.items()
    parts = list_files(inputs, lambda partition: partition.items() <= own)
    files = [part.file.location for part in (*parts, *list_files(feeds, is_feed=True))]
    if isinstance(out, Uri):
        return out in files
    return any(out.samefile(file) for file in files if isinstance(file, Path))


def write(
    scored: Iterable[tuple[Batch, np.ndarray]],
    out: Location,
    *,
    kept: Sequence[str],
    outputs: Sequence[str],
    exact: bool,
) -> int:
    """Write the `kept` columns, and then the scores as `outputs`. Return the number of rows."""
    header = _header(kept, outputs)
    rows = 0
    is_parquet = out.suffix.lower() == ".parquet"
    with (
        atomic_write(out.resolve() if isinstance(out, Path) and out.is_symlink() else out) as draft,
        _parquet(draft, header) if is_parquet else _csv(draft, header, exact) as append,
    ):
        for batch, scores in scored:
            append([*(cells.unwrap(batch.raw(name)) for name in kept), *map(pa.array, scores.T)])
            rows += len(batch)
    return rows


def _header(kept: Sequence[str], outputs: Sequence[str]) -> list[str]:
    """A kept column that has an output's name gets a prefix."""
    header = []
    for column in kept:
        name = input_name(column, taken=outputs, others=kept)
        if name != column:
            logger.info(f'the kept column "{column}" is written as "{name}"')
        header.append(name)
    return [*header, *outputs]


@contextmanager
def _parquet(path: Path, header: list[str]) -> Iterator[Append]:
    with ExitStack() as stack:
        writer = None

        def append(columns: list[pa.Array]) -> None:
            nonlocal writer
            if writer is None:  # The first batch decides the types.
                schema = pa.record_batch(columns, header).schema
                sink = stack.enter_context(path.open("wb"))
                writer = stack.enter_context(pq.ParquetWriter(sink, schema))
            writer.write(pa.record_batch(list(map(_as_field, columns, writer.schema)), header))

        yield append


def _as_field(column: pa.Array, field: pa.Field) -> pa.Array:
    """A column in the type that an earlier file gave it, if that loses nothing."""
    if column.type == field.type:
        return column
    if field.type == pa.string():
        return _text(column)
    try:
        converted = column.cast(field.type)
        if _text(converted).equals(_text(column)):
            return converted
    except pa.ArrowException:
        pass
    raise DeepcrossError(
        f'the kept column "{field.name}" holds {field.type} at first and {column.type} later.\n'
        "Write the scores as CSV, or score each file by itself."
    )


@contextmanager
def _csv(path: Path, header: list[str], exact: bool) -> Iterator[Append]:
    escaped = 0

    def to_cells(column: pa.Array) -> pa.Array:
        nonlocal escaped
        text = _text(column)
        if pa.types.is_integer(column.type) or pa.types.is_floating(column.type):
            return text
        if not exact and (formulas := _are_formulas(text)).true_count:
            escaped += formulas.true_count
            text = pc.if_else(formulas, _join("'", text), text)
        quoted = _join('"', pc.replace_substring(text, '"', '""'), '"')
        return pc.if_else(pc.match_substring_regex(text, r'[",;\t\r\n]'), quoted, text)

    def append(columns: list[pa.Array]) -> None:
        lines = _join(*map(to_cells, columns), between=",")
        file.write(cells.content(_join(lines, "\n")))

    with path.open("wb") as file:
        append([pa.array([name]) for name in header])
        yield append
    if escaped:
        logger.info(
            f"put ' before {escaped:,} {'cell' if escaped == 1 else 'cells'} that a spreadsheet "
            "would run as a formula; --exact copies text as it is"
        )


def _are_formulas(text: pa.Array) -> pa.Array:
    """Which cells a spreadsheet would run.

    >>> _are_formulas(pa.array(["=1+1", "-2+3", " @a", "-2.5", "-", "a=b"])).to_pylist()
    [True, True, True, False, False, False]
    """
    matches = pc.match_substring_regex
    return pc.and_not(matches(text, _FORMULA), matches(text, _NUMBER))


def _join(*pieces: pa.Array | str, between: str = "") -> pa.Array:
    return pc.binary_join_element_wise(*pieces, between, null_handling="replace")


def _text(column: pa.Array) -> pa.Array:
    if pa.types.is_nested(column.type):
        return pa.array(map(_nested_text, column.to_pylist()), pa.string())
    return column.cast(pa.string()) if pa.types.is_floating(column.type) else to_text(column)


def _nested_text(value: object) -> str | None:
    """A plain list as a|b|c, which deepcross reads back, and anything deeper as JSON."""
    if isinstance(value, list) and not any(isinstance(item, list | tuple | dict) for item in value):
        return LIST_SEPARATOR.join("" if item is None else str(item) for item in value)
    return None if value is None else json.dumps(value, default=str, ensure_ascii=False)
