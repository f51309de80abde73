"""Everything that `explain` finds, as one object."""

import dataclasses
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from deepcross._errors import DeepcrossError
from deepcross._explain import crosses, notes, report
from deepcross._explain.blocks import block_norms
from deepcross._explain.contributions import contributions
from deepcross._explain.dependence import determined_pairs
from deepcross._explain.evidence import EvidenceRows
from deepcross._explain.positions import position_effects
from deepcross._explain.sample import Sample
from deepcross._explain.source import output_index
from deepcross._files import atomic_write
from deepcross._model.learnt import LearntRows
from deepcross._model.model import Model
from deepcross._progress import progress
from deepcross._stores import PathOrUri, locate


class Explanation:
    """What a model does for one output on some rows. An estimator's `explain` makes one.

    ``crosses`` lists pairs of columns, strongest first. ``importance`` maps each column to the
    spread that it causes in the logit. ``block_norms`` maps column to column to the norm of their
    block in the first cross layer, or is None. ``notes`` holds what to know about the rows.
    ``positions`` lists the learnt effect of each slot, or is None. ``output`` is the column that
    is explained, and ``scale`` says whether its effects add up on a "logit", "log" or "linear" one.
    """

    def __init__(
        self,
        model: Model,
        batches: Iterable[pa.RecordBatch],
        encode: Callable[[Any], Iterable[pa.RecordBatch]],
        *,
        output: str | None = None,
        files: Mapping[str, str] | None = None,
    ) -> None:
        self._sample = sample = Sample.draw(model, output_index(model, output), batches)
        self._encode = encode
        self.output, self.scale = sample.target.column, sample.scale.name
        learnt = LearntRows(model, files or {})
        if sample.has_first_output:
            learnt.add(sample.rows)
        has_training_rows = learnt.found is not None
        evidence_rows = None
        if not has_training_rows and sample.can_be_checked and sample.true_values is not None:
            evidence_rows = EvidenceRows.choose(
                sample.scale, sample.logged_logits, sample.true_values
            )
        with progress("Explaining") as advance:
            reporting = dataclasses.replace(sample, on_scored=advance)
            self.importance = crosses.importance(reporting, sample.logits)
            paired = list(self.importance)[: crosses.MAX_COLUMNS]
            determined = determined_pairs(sample, paired)
            found = crosses.find_crosses(
                reporting, sample.logits, paired, evidence_rows, without=determined
            )
        self.crosses: list[dict[str, Any]] = [dataclasses.asdict(cross) for cross in found]
        self.block_norms = _by_name(block_norms(model), sample.columns)
        self.positions = position_effects(model, sample.output)
        self._caveats = notes.caveats(sample, evidence_rows, has_training_rows=has_training_rows)
        self.notes = [*self._caveats, *notes.data_notes(sample, determined)]
        if output is None and len(model.targets) > 1:
            self.notes.append(notes.other_outputs_note(sample))

    def contributions(self, X: Any) -> list[dict[str, Any]]:
        """For each row, a ``logit``, a ``baseline``, and ``columns`` that sum to the difference.

        For a number, ``prediction`` takes the place of ``logit``, or on the "log" scale,
        ``log_prediction``.
        """
        scale, explained = self._sample.scale, []
        intercept, slope = scale.score_line
        for batch in self._encode(X):
            for number, logit in enumerate(self._sample.logits_of(batch).tolist()):
                baseline, shares = contributions(self._sample, batch[number : number + 1])
                explained.append(
                    {
                        scale.score_key: intercept + slope * logit,
                        "baseline": intercept + slope * baseline,
                        "columns": {column: slope * share for column, share in shares.items()},
                    }
                )
        return explained

    def to_dict(self) -> dict[str, Any]:
        """What ``deepcross explain --json`` prints."""
        names = ["crosses", "importance", "block_norms", "notes"]
        if not self._sample.model.targets.is_one_label:
            names += ["output", "scale"]
        if self.positions:
            names.append("positions")
        sizes = {"rows": self._sample.total, "sampled_rows": len(self._sample.rows)}
        return sizes | {name: getattr(self, name) for name in names}

    def save_report(self, path: PathOrUri, row: dict[str, Any] | None = None) -> None:
        """Write one HTML file. ``row`` is an item of `contributions` to show in it."""
        check_destination(path)
        if not isinstance(row, dict | None) or (row and self._sample.scale.score_key not in row):
            raise DeepcrossError("row takes one item of contributions(X), such as its first.")
        page = self._page(row)
        with atomic_write(locate(path)) as draft:
            draft.write_text(page, "utf-8")

    def _repr_html_(self) -> str:
        return report.framed(self._page(row=None))

    def _page(self, row: dict[str, Any] | None) -> str:
        found = self.to_dict() | {"caveats": self._caveats, "positions": self.positions}
        return report.render(found, self._sample, row)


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
