"""An evaluation as the plain data that `evaluate --json` prints. Users rely on these keys."""

import json
from dataclasses import asdict
from typing import Any

from deepcross._evaluation.difference import Difference
from deepcross._evaluation.evaluation import Evaluation
from deepcross._evaluation.slices import Slice


def as_json(evaluation: Evaluation) -> dict[str, Any]:
    result = asdict(evaluation.metrics) | {"auc_interval": evaluation.auc_interval}
    if grouped := evaluation.group_auc:
        result |= {"group_auc": grouped.auc, "groups": grouped.groups}
    if evaluation.slices:
        result["slices"] = [_slice_json(one) for one in evaluation.slices]
    if comparison := evaluation.against:
        result["against"] = {
            "figures": asdict(comparison.baseline),
            **_difference_json("log_loss", comparison.log_loss),
            **_difference_json("auc", comparison.auc),
            **(_difference_json("group_auc", grouped.difference) if grouped else {}),
            "verdict": comparison.log_loss.verdict,
        }
    if evaluation.checks:
        result["checks"] = [asdict(check) for check in evaluation.checks]
        result["failed"] = evaluation.failed
    return dict(json.loads(json.dumps(result)))  # Tuples, enums and NumPy's numbers become plain.


def _slice_json(one: Slice) -> dict[str, Any]:
    result = {"column": one.column, "value": one.value} | asdict(one.metrics)
    if difference := one.log_loss_difference:
        against = _difference_json("log_loss", difference) | {"verdict": difference.verdict}
        return result | {"against": against}
    return result


def _difference_json(metric: str, difference: Difference | None) -> dict[str, Any]:
    return {
        f"{metric}_difference": difference.value if difference else None,
        f"{metric}_interval": difference.interval if difference else None,
    }
