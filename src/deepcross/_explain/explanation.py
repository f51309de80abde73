"""Everything that `explain` finds, as one object."""

import dataclasses
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from deepcross._checks.leakage import column_strengths, leak_warnings
from deepcross._errors import DeepcrossError
from deepcross._explain import crosses, report
from deepcross._explain.blocks import block_norms
from deepcross._explain.contributions import contributions
from deepcross._explain.dependence import determined_pairs
from deepcross._explain.sample import Sample
from deepcross._files import atomic_write
from deepcross._model.learnt import LearntRows
from deepcross._model.model import Model
from deepcross._progress import progress
from deepcross._stores import PathOrUri, locate

NAMED_PAIRS = 5  # Of those that are left out.


class Explanation:
    """What a model does on some rows. `DCNClassifier.explain` makes one.

    ``crosses`` lists pairs of columns, strongest first. ``importance`` maps each column to the
    spread that it causes in the logit. ``block_norms`` maps column to column to the norm of their
    block in the first cross layer, or is None. ``notes`` holds what to know about the rows.
    """

    def __init__(
        self,
        model: Model,
        batches: Iterable[pa.RecordBatch],
        encode: Callable[[Any], Iterable[pa.RecordBatch]],
        *,
        files: Mapping[str, str] | None = None,
    ) -> None:
        self._sample = sample = Sample.draw(model, batches)
        self._encode = encode
        self._logits = model.logits(sample.rows)[:, 0]
        learnt = LearntRows(model, files or {})
        if sample.labels is not None:
            learnt.add(sample.rows)
        has_training_rows = learnt.found is not None
        evidence_rows = None
        if not has_training_rows and sample.labels is not None:
            evidence_rows = crosses.EvidenceRows.choose(self._logits, sample.labels)
        with progress("Explaining") as advance:
            reporting = dataclasses.replace(sample, on_scored=advance)
            self.importance = crosses.importance(reporting, self._logits)
            paired = list(self.importance)[: crosses.MAX_COLUMNS]
            determined = determined_pairs(sample, paired)
            found = crosses.find_crosses(
                reporting, self._logits, paired, evidence_rows, without=determined
            )
        self.crosses: list[dict[str, Any]] = [dataclasses.asdict(cross) for cross in found]
        self.block_norms = _by_name(block_norms(model), sample.columns)
        self._caveats = _caveats(sample, evidence_rows, has_training_rows=has_training_rows)
        self.notes = [*self._caveats, *_notes(sample, determined)]

    def contributions(self, X: Any) -> list[dict[str, Any]]:
        """For each row, a ``logit``, a ``baseline``, and ``columns`` that sum to the difference."""
        explained = []
        for batch in self._encode(X):
            for number, logit in enumerate(self._sample.model.logits(batch)[:, 0].tolist()):
                baseline, shares = contributions(self._sample, batch[number : number + 1])
                explained.append({"logit": logit, "baseline": baseline, "columns": shares})
        return explained

    def to_dict(self) -> dict[str, Any]:
        """What ``deepcross explain --json`` prints."""
        names = "crosses", "importance", "block_norms", "notes"
        sizes = {"rows": self._sample.total, "sampled_rows": len(self._sample.rows)}
        return sizes | {name: getattr(self, name) for name in names}

    def save_report(self, path: PathOrUri, row: dict[str, Any] | None = None) -> None:
        """Write one HTML file. ``row`` is an item of `contributions` to show in it."""
        check_destination(path)
        if not isinstance(row, dict | None):
            raise DeepcrossError("row takes one item of contributions(X), such as its first.")
        page = self._page(row)
        with atomic_write(locate(path)) as draft:
            draft.write_text(page, "utf-8")

    def _repr_html_(self) -> str:
        return report.framed(self._page(row=None))

    def _page(self, row: dict[str, Any] | None) -> str:
        found = self.to_dict() | {"caveats": self._caveats}
        return report.render(found, self._sample, self._logits, row)


def check_destination(path: PathOrUri) -> None:
    path = locate(path)
    if path.exists() and not (path.is_file() and path.suffix.lower() in (".html", ".htm")):
        raise DeepcrossError(
            f"{path} exists and is not an HTML file, so it will not be replaced.\n"
            "Give a name such as report.html"
        )


def _by_name(matrix: np.ndarray | None, names: list[str]) -> dict[str, dict[str, float]] | None:
    if matrix is None:
        return None
    rows = (dict(zip(names, row, strict=True)) for row in matrix.tolist())
    return dict(zip(names, rows, strict=True))


def _caveats(
    sample: Sample, evidence_rows: crosses.EvidenceRows | None, *, has_training_rows: bool
) -> list[str]:
    """What to know before trusting that crosses were found, or were not."""
    caveats = []
    if has_training_rows:
        caveats.append(
            "The model was trained on rows among these, which flatter it, so no cross was tested "
            "against them. Explain newer rows for that."
        )
    elif not evidence_rows:
        caveats.append("These rows have no labels, so no cross could be tested against clicks.")
    elif evidence_rows.min_detectable_strength > crosses.MIN_UNTESTED_STRENGTH:
        caveats.append(
            "There are too few rows or clicks here to bear out a cross weaker than about "
            f"{min(evidence_rows.min_detectable_strength, 10):.2f}. More rows may show more."
        )
    if len(sample.columns) > crosses.MAX_COLUMNS:
        caveats.append(f"Only the {crosses.MAX_COLUMNS} most important columns were paired.")
    return caveats


def _notes(sample: Sample, determined: list[tuple[str, str]]) -> list[str]:
    notes: list[str] = []
    if determined:
        pairs = [f'"{first}" determines "{second}"' for first, second in determined[:NAMED_PAIRS]]
        more = f", and {len(determined) - len(pairs)} more" if len(determined) > len(pairs) else ""
        notes.append(f"These pairs cannot cross, so they are left out: {', '.join(pairs)}{more}.")
    if sample.labels is not None:
        notes += leak_warnings(
            column_strengths(sample.model.encoder, sample.rows, sample.labels)
        ).values()
    if (history := sample.model.encoder.history_features) and history[0].is_missing(
        sample.rows
    ).all():
        notes.append(
            "None of these rows has history, so its effects are not shown. Explain labelled rows "
            "that follow the training log."
        )
    if sample.model.settings.negative_rate < 1 or sample.model.settings.weight:
        notes.append(
            "The model was trained with weights or on a sampled log, but here each row counts "
            "once. Observed rates match its scores only on unsampled rows."
        )
    if sample.total > crosses.SHORTLIST_ROWS:
        notes.append(
            f"The {sample.total:,} rows were sampled at random: {crosses.SHORTLIST_ROWS:,} for the "
            f"strongest crosses, fewer for the rest, and {len(sample.rows):,} for counts and rates."
        )
    return notes
