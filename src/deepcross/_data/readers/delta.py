"""The files of a Delta table's current version. `deltalake` reads its log, and we read them."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, NamedTuple
from urllib.parse import unquote

import pyarrow as pa

from deepcross._data.readers.partitions import Partition
from deepcross._errors import DeepcrossError
from deepcross._stores import Location, Uri

if TYPE_CHECKING:
    from deltalake import DeltaTable

LOG_FOLDER = "_delta_log"
# With these features of the protocol, a data file still means what it means as plain Parquet.
_HARMLESS_FEATURES = {"timestampNtz", "typeWidening", "v2Checkpoint", "vacuumProtocolCheck"}


class DataFile(NamedTuple):
    path: str  # From the table's folder.
    size: int
    partition: Partition


def current_version(folder: Location) -> tuple[pa.Schema, list[DataFile]]:
    """The table's columns, and its files: by folder, and then from the oldest to the newest."""
    try:
        from deltalake import DeltaTable
        from deltalake.exceptions import DeltaError
    except ModuleNotFoundError:
        raise DeepcrossError(
            f"{folder} is a Delta table, which needs deltalake, and that is not installed.\n"
            'Install the "delta" extra. In a clone of deepcross: pip install ".[delta]"'
        ) from None
    try:
        table = DeltaTable(str(folder.resolve()), storage_options=_storage_options(folder))
        _refuse_features(table, folder)
        schema = pa.schema(table.schema().to_arrow())
        if not table.file_uris():
            return schema, []
        actions = pa.table(table.get_add_actions(flatten=True))
    except (DeltaError, OSError) as error:
        cause = " ".join(str(error).split()).partition(" 0: ")[0]  # Rust may add a backtrace.
        raise DeepcrossError(
            f"cannot read the Delta table {folder}: {cause}.\n"
            f"Check that its {LOG_FOLDER} is whole, and that you may read it."
        ) from None
    keys = {key: f"partition.{key}" for key in table.metadata().partition_columns}
    rows = actions.select(["path", "size_bytes", "modification_time", *keys.values()]).to_pylist()
    if any(":/" in row["path"] or row["path"].startswith("/") for row in rows):
        raise _not_read(folder, "files outside its folder, as a shallow clone has")
    rows.sort(
        key=lambda row: (row["path"].rpartition("/")[0], row["modification_time"], row["path"])
    )
    return schema, [
        DataFile(unquote(row["path"]), row["size_bytes"], {k: row[c] for k, c in keys.items()})
        for row in rows
    ]


def _storage_options(folder: Location) -> dict[str, str] | None:
    """Send deltalake to the endpoint that Arrow uses, which may be plain HTTP."""
    endpoint = os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL")
    if endpoint and isinstance(folder, Uri) and str(folder).startswith("s3:"):
        return {"AWS_ENDPOINT_URL": endpoint, "AWS_ALLOW_HTTP": "true"}
    return None


def _refuse_features(table: DeltaTable, folder: Location) -> None:
    if table.metadata().configuration.get("delta.columnMapping.mode", "none").lower() != "none":
        raise _not_read(folder, "column mapping")
    features = set(table.protocol().reader_features or ()) - {"columnMapping"}
    if "deletionVectors" in features:
        raise _not_read(folder, "deletion vectors")
    if unknown := features - _HARMLESS_FEATURES:
        raise _not_read(folder, f"the feature {min(unknown)}")


def _not_read(folder: Location, feature: str) -> DeepcrossError:
    return DeepcrossError(
        f"{folder} is a Delta table with {feature}, which deepcross cannot read.\n"
        "Export its current version to another folder, as plain Parquet."
    )
