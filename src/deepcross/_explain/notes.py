"""What a reader should know about the rows that were explained."""

import numpy as np

from deepcross._checks.leakage import column_strengths, leak_warnings
from deepcross._explain import crosses
from deepcross._explain.evidence import EvidenceRows
from deepcross._explain.sample import Sample
from deepcross._explain.scales import LogitScale
from deepcross._explain.wording import words_for

NAMED_PAIRS = 5  # Of those that are left out.


def caveats(
    sample: Sample, evidence_rows: EvidenceRows | None, *, has_training_rows: bool
) -> list[str]:
    """What to know before trusting that crosses were found, or were not."""
    caveats, model = [], sample.model
    truths = words_for(sample.target).truths
    if has_training_rows:
        caveats.append(
            "The model was trained on rows among these, which flatter it, so no cross was tested "
            "against them. Explain newer rows for that."
        )
    elif sample.true_values is None and model.targets.is_one_label:
        caveats.append("These rows have no labels, so no cross could be tested against clicks.")
    elif sample.true_values is None:
        caveats.append(f"These rows have no {truths}, so no cross could be tested against them.")
    elif evidence_rows and evidence_rows.min_detectable_strength > crosses.MIN_UNTESTED_STRENGTH:
        caveats.append(
            f"There are too few rows or {truths} here to bear out a cross weaker than about "
            f"{min(evidence_rows.min_detectable_strength, 10):.2f}. More rows may show more."
        )
    if model.encoder.positions and sample.true_values is not None and not sample.can_be_checked:
        caveats.append(
            f'These rows lack the column "{model.encoder.positions.column}", so neither the '
            f"crosses nor the scores could be checked against the {truths}. Add it for that."
        )
    if evidence_rows and not sample.has_first_output:
        caveats.append(
            f'Without the column "{model.target.column}", training rows are known only by their '
            "file. Any that are among these flatter the test of the crosses."
        )
    if len(sample.columns) > crosses.MAX_COLUMNS:
        caveats.append(f"Only the {crosses.MAX_COLUMNS} most important columns were paired.")
    return caveats


def other_outputs_note(sample: Sample) -> str:
    others = [f'"{t.column}"' for t in sample.model.targets if t is not sample.target]
    return (
        f'This explains "{sample.target.column}". The model also predicts {", ".join(others)}: '
        "give --output to explain another."
    )


def data_notes(sample: Sample, determined: list[tuple[str, str]]) -> list[str]:
    """`determined` are the pairs that were left out, since the first determines the second."""
    notes: list[str] = []
    if determined:
        pairs = [f'"{first}" determines "{second}"' for first, second in determined[:NAMED_PAIRS]]
        more = f", and {len(determined) - len(pairs)} more" if len(determined) > len(pairs) else ""
        notes.append(f"These pairs cannot cross, so they are left out: {', '.join(pairs)}{more}.")
    if sample.true_values is not None:
        notes += _true_value_notes(sample, sample.true_values)
    history = sample.model.encoder.history_features
    if history and history[0].is_missing(sample.rows).all():
        notes.append(
            "None of these rows has history, so its effects are not shown. Explain labelled rows "
            "that follow the training log."
        )
    if sample.model.settings.negative_rate < 1 or sample.model.settings.weight:
        observed = "rates" if isinstance(sample.scale, LogitScale) else "means"
        notes.append(
            "The model was trained with weights or on a sampled log, but here each row counts "
            f"once. Observed {observed} match its scores only on unsampled rows."
        )
    if sample.total > crosses.SHORTLIST_ROWS:
        notes.append(
            f"Of the {sample.total:,} rows, counts and rates use {len(sample.rows):,}, the "
            f"strongest crosses {crosses.SHORTLIST_ROWS:,}, and the rest fewer, chosen at random."
        )
    return notes


def _true_value_notes(sample: Sample, values: np.ndarray) -> list[str]:
    """Any columns that leak the output, and how many of its cells are empty."""
    target, known = sample.target, np.flatnonzero(~np.isnan(values))
    clicks = target.clicks(values[known])
    strengths = column_strengths(sample.model.encoder, sample.rows.take(known), clicks)
    notes = [target.message_prefix + warning for warning in leak_warnings(strengths).values()]
    if len(known) < len(values):
        notes.append(
            f'The column "{target.column}" is empty in {len(values) - len(known):,} of '
            f"{len(values):,} rows. They are explained too, but count in no test and no observed "
            "figure."
        )
    return notes
