"""An evaluation as the plain data that `evaluate --json` prints. Users rely on these keys."""

import json
from dataclasses import asdict
from typing import Any

from deepcross._evaluation.difference import Difference
from deepcross._evaluation.evaluation import Evaluation
from deepcross._evaluation.gate import Check
from deepcross._evaluation.groups import Ranking
from deepcross._evaluation.kinds import LABEL
from deepcross._evaluation.output import OutputEvaluation
from deepcross._evaluation.slices import Slice


def as_json(evaluation: Evaluation) -> dict[str, Any]:
    result = _output_json(evaluation.first)
    if evaluation.has_several_outputs:
        result["outputs"] = {name: _output_json(own) for name, own in evaluation.outputs.items()}
    if evaluation.checks:
        result["checks"] = list(map(_check_json, evaluation.checks))
        result["failed"] = evaluation.failed
    return dict(json.loads(json.dumps(result)))  # Tuples, enums and NumPy's numbers become plain.


def _output_json(output: OutputEvaluation) -> dict[str, Any]:
    result = asdict(output.metrics)
    if output.kind is LABEL:
        result["auc_interval"] = output.auc_interval
    if output.ranking:
        result |= _ranking_json(output.ranking)
    if output.slices:
        result["slices"] = [_slice_json(one, output.kind.loss_name) for one in output.slices]
    if comparison := output.against:
        against = {"figures": asdict(comparison.baseline)}
        against |= _difference_json(output.kind.loss_name, comparison.loss)
        if output.kind is LABEL:
            against |= _difference_json("auc", comparison.auc)
        for name, mean in output.ranking.means.items() if output.ranking else ():
            against |= _difference_json(name, mean.difference)
        result["against"] = against | {"verdict": comparison.loss.verdict}
    return result


def _ranking_json(ranking: Ranking) -> dict[str, Any]:
    result: dict[str, Any] = {}
    for name, mean in ranking.means.items():
        result[name] = mean.value
        if name == "group_auc":
            result["groups"] = mean.groups
    return result | {"top": ranking.top, "ranked_groups": ranking.means["ndcg"].groups}


def _slice_json(one: Slice, loss_name: str) -> dict[str, Any]:
    result = {"column": one.column, "value": one.value} | asdict(one.metrics)
    if difference := one.loss_difference:
        against = _difference_json(loss_name, difference) | {"verdict": difference.verdict}
        return result | {"against": against}
    return result


def _difference_json(metric: str, difference: Difference | None) -> dict[str, Any]:
    return {
        f"{metric}_difference": difference.value if difference else None,
        f"{metric}_interval": difference.interval if difference else None,
    }


def _check_json(check: Check) -> dict[str, Any]:
    result = {"name": check.full_name, "passed": check.passed, "detail": check.detail}
    return result | {"output": check.output} if check.output else result
