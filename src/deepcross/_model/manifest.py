"""The schema of `manifest.json`, and the upgrades from older format versions.

The names here are the format. To change one, or to add a setting, raise `VERSION` and add an
upgrade. An upgrade writes down the old behaviour for each new setting, since a default may change.
A setting that names columns needs none: its default is always to name no column. Nor does one of a
recipe or a feature that the older version did not have.
"""

from collections.abc import Callable
from typing import Any, Literal

import msgspec
from msgspec import Struct

from deepcross._settings import Recipe, Role
from deepcross._targets.number import Scaling

FORMAT, VERSION = "deepcross", 2

Json = dict[str, Any]


class ColumnEntry(Struct):
    """A column of the training log, whether or not it is a feature."""

    name: str
    role: Role
    reason: str
    form: str
    table: str = ""  # The side table that it comes from. If any has one, there is a tables file.


class FeatureEntry(Struct):
    column: str
    role: Role
    state: Json  # Its schema is the `_State` in that kind's file, in `_features.kinds`.


class FieldEntry(Struct):
    """A field's vocabulary is the next `ids` rows of the vocabularies file."""

    column: str
    part: str
    pooled: bool
    values: Literal["text", "number"]  # The column of that file which holds its values.
    size: int
    ids: int
    ranges: int  # How many of the last values are the starts of bins.


class StatisticEntry(Struct):
    """A statistic's totals are the next `ids` rows of the statistics file."""

    columns: tuple[str, ...]  # The names of the fields that it combines.
    ids: int
    nominal_rows: float
    output: int = 0


class CalibrationEntry(Struct):
    slope: float
    intercept: float


class LabelValidationEntry(Struct):
    rows: int
    auc: float | None
    log_loss: float
    normalized_entropy: float | None
    calibration: float | None


class LabelEntry(Struct, tag_field="kind", tag="label"):
    name: str
    positive: tuple[str, ...]
    classes: tuple[Any, ...]
    calibration: CalibrationEntry
    validation: LabelValidationEntry


class TargetValidationEntry(Struct):
    rows: int
    rmse: float
    mae: float
    calibration: float | None


class TargetEntry(Struct, tag_field="kind", tag="target"):
    name: str
    scaling: Scaling
    calibration: CalibrationEntry
    validation: TargetValidationEntry


class HistoryEntry(Struct):
    epoch: float
    log_loss: float
    auc: float | None


class RunEntry(Struct):
    """The first training, or one update."""

    parent: str | None  # The digest in the name of the initial model's weights file.
    source: str
    files: tuple[str, ...]  # The start of each one's SHA-256.
    content: str  # A hash of the rows, whatever their order and format.
    rows: int
    click_rate: float
    time_range: tuple[float, float] | None  # In days since 1970, or as the log numbered them.


class ExperienceEntry(Struct):
    """The stored form of `TrainingMetadata`, whose names are given beside these."""

    rows: int
    files: tuple[str, ...]  # file_digests
    marks: str  # version_1_hashes
    latest: float | None  # latest_period
    half_life: float
    mean_weight: float  # unit_weight
    click_weight: float | None
    impression_weight: float | None
    usual: dict[str, dict[str, float]]  # drift_baseline


class Manifest(Struct, kw_only=True):
    """A folder adds two keys: `files`, the names of its data files, and `checksum`."""

    format: str = FORMAT
    version: int = VERSION
    outputs: list[LabelEntry | TargetEntry]
    slots: tuple[str, ...]  # Of the position's column, if there is one.
    columns: list[ColumnEntry]
    settings: Json  # The keys are those of a settings file.
    features: list[FeatureEntry]
    fields: list[FieldEntry]
    statistics: list[StatisticEntry]
    # For each measure of history, the lows, highs, means and scales of its numbers. If there are
    # any, there is a counters file.
    history_scalings: list[list[list[float]]]
    members: int
    member_weights: list[float]
    member_recipes: list[Recipe]
    validation_loss: float
    history: list[HistoryEntry]
    experience: ExperienceEntry
    runs: list[RunEntry]  # Oldest first.


def parse(manifest: Json) -> Manifest:
    """Upgrade a manifest of any version up to `VERSION`, and check it against the schema."""
    for version in range(manifest["version"], VERSION):
        manifest = _UPGRADES[version](manifest) | {"version": version + 1}
    return msgspec.convert(manifest, Manifest)


def _upgrade_from_1(manifest: Json) -> Json:
    """Version 1 had no `features`. It had `numbers`, and each field told its column's role."""
    states: dict[str, Json] = {}
    for field in manifest["fields"]:
        states[field["column"]] = {"form": field["form"]} if field["role"] == "time" else {}
    for number in manifest["numbers"]:
        states[number["column"]] = {"edges": number["edges"], "logarithmic": number["logarithmic"]}
    features = [
        {"column": column["name"], "role": column["role"], "state": states[column["name"]]}
        for column in manifest["columns"]
        if column["name"] in states
    ]
    fields = [
        {
            **field,
            "pooled": field["role"] == "multi",
            "values": "text" if field["role"] in ("categorical", "multi") else "number",
        }
        for field in manifest["fields"]
    ]
    added: Json = {"features": [], "list_separator": "|", "allow_seen": False, "recipe": "small"}
    added["listwise"] = 0
    own = {key: manifest[key] for key in ("classes", "calibration", "validation")}
    return manifest | {
        "outputs": [{"kind": "label"} | manifest["label"] | own],
        "slots": [],
        "validation_loss": manifest["validation"]["log_loss"],
        "features": features,
        "fields": fields,
        "settings": manifest["settings"] | added,
        "member_weights": [1.0] * manifest["members"],
        "member_recipes": ["small"] * manifest["members"],
        "experience": manifest["experience"] | {"click_weight": None, "impression_weight": None},
        "runs": [],
        "history_scalings": [],
    }


_UPGRADES: dict[int, Callable[[Json], Json]] = {1: _upgrade_from_1}
