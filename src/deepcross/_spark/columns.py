"""On the driver: find the model's inputs among a frame's columns, before any job runs."""

import logging
from collections.abc import Iterable, Sequence

from pyspark.sql import DataFrame, types

from deepcross._data import names
from deepcross._errors import DeepcrossError, did_you_mean
from deepcross._renaming import input_name
from deepcross._runtime import Input

_SCALARS = (
    types.BinaryType,
    types.BooleanType,
    types.DateType,
    types.DayTimeIntervalType,
    types.NullType,
    types.NumericType,
    types.StringType,
    types.TimestampNTZType,
    types.TimestampType,
)
_NAMES_OF_UTC = ("UTC", "Etc/UTC", "GMT", "Etc/GMT", "Z", "+00:00")

logger = logging.getLogger("deepcross")


def find_inputs(
    schema: types.StructType, inputs: Sequence[Input], outputs: Sequence[str]
) -> dict[str, int]:
    """The position of each input's column, by the input's name. A side table's may be absent."""
    present, own = schema.names, [entry.column for entry in inputs]
    # Spark resolves names whatever their case.
    folded_outputs = {name.lower() for name in outputs}
    taken = [name for name in (*present, *own) if name.lower() in folded_outputs]
    if clash := next((name for name in present if name in taken), None):
        raise DeepcrossError(
            f'the data frame has a column "{clash}", which is the name of a score.\nRename it: '
            f'withColumnRenamed("{clash}", "{input_name(clash, taken=taken, others=own)}")'
        )
    wanted = {input_name(entry.column, taken=taken, others=own): entry for entry in inputs}
    found = names.match(wanted, present)
    if lacking := [name for name, entry in wanted.items() if name not in found and not entry.table]:
        raise _missing_columns(lacking, unused=[n for n in present if n not in found.values()])
    names.check([name for name in present if name in found.values()], "the data frame")
    for name, spelling in found.items():
        _check_type(schema[spelling], wanted[name])
    return {wanted[name].name: present.index(spelling) for name, spelling in found.items()}


def check_can_be_copied(schema: types.StructType) -> None:
    """Refuse the types that `mapInArrow` cannot return, since its own error names no column."""
    for field in schema:
        if isinstance(field.dataType, types.CalendarIntervalType | types.YearMonthIntervalType):
            raise DeepcrossError(
                f'column "{field.name}" has the type {field.dataType.simpleString()}, which Spark '
                "cannot pass through Arrow.\nDrop it, or cast it to string."
            )


def warn_of_time_zone(frame: DataFrame, positions: Iterable[int]) -> None:
    """Warn of each timestamp that the session shows on another clock than the model reads."""
    zone = frame.sparkSession.conf.get("spark.sql.session.timeZone")
    for field in (frame.schema[position] for position in positions):
        if zone not in _NAMES_OF_UTC and isinstance(_item_type(field), types.TimestampType):
            logger.warning(
                f'column "{field.name}" is read in UTC, and not in the session\'s zone, {zone}. '
                "If the model was trained on that zone's clock, cast the column to timestamp_ntz."
            )


def _missing_columns(lacking: Sequence[str], unused: Sequence[str]) -> DeepcrossError:
    listed = ", ".join(f'"{name}"' for name in lacking)
    remedy = "Add or rename each one. A column of lit(None) is read as missing values."
    return DeepcrossError(
        f"the data frame has no {'column' if len(lacking) == 1 else 'columns'} {listed}.\n"
        + (f"{remedy} {did_you_mean(lacking[0], unused)}" if unused else remedy)
    )


def _check_type(field: types.StructField, entry: Input) -> None:
    takes_arrays = entry.role in ("multi", "vector")
    if isinstance(_item_type(field) if takes_arrays else field.dataType, _SCALARS):
        return
    if entry.role == "vector":
        remedy = "Make it an array of numbers, for a vector of MLlib with vector_to_array."
    elif takes_arrays:
        remedy = "Make it a flat array, or text."
    else:
        remedy = "Select a single value from it, or cast it to string."
    raise DeepcrossError(
        f'column "{field.name}" has the type {field.dataType.simpleString()}, which the model '
        f"cannot read in the role {entry.role}.\n{remedy}"
    )


def _item_type(field: types.StructField) -> types.DataType:
    """The type of an array's items, or else the column's own."""
    kind = field.dataType
    return kind.elementType if isinstance(kind, types.ArrayType) else kind
