"""The candidates of a /rank request, and what becomes of a malformed one."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from deepcross._data.values.cells import quote
from deepcross._errors import did_you_mean
from deepcross._serve.bad_values import find_bad_values
from deepcross._serve.body import Json, RequestError, check_rows, object_list, parse_object
from deepcross._serve.order import finite_number
from deepcross._serve.rows import Rows
from deepcross._serve.served import Scores, ServedModel


class Candidates:
    """A fault of one candidate refuses the request, unless that asks to skip it.

    A fault of the whole request, such as a name that no candidate has, always refuses it.
    Every index is a place in the request's list.
    """

    def __init__(self, request: Json, context: Json) -> None:
        self._context = context
        self.skips_invalid = request.get("skip_invalid") is True
        if not isinstance(request.get("skip_invalid"), bool | None):
            raise RequestError('"skip_invalid" must be true or false.')
        sent = request.get("candidates")
        if not (self.skips_invalid and isinstance(sent, list)):
            sent = object_list(sent, "candidates")
        check_rows(len(sent))
        self.is_valid = np.array([isinstance(row, dict) for row in sent], bool)
        self.ids: dict[int, Any] = {}  # In the form that `to_json` writes as they were sent.
        self._rows: list[Json] = list(sent)
        self._reasons: dict[int, str] = {}
        for index in np.flatnonzero(~self.is_valid).tolist():
            self._rows[index], self._reasons[index] = {}, "a candidate must be an object."
        self._all = Rows(self._rows, context)
        self._keys = self._all.keys

    def check_keys(self, model: ServedModel, order_fields: Sequence[str]) -> list[str]:
        """Refuse columns and fields that are nowhere. Return warnings of misspelt columns."""
        if not self.is_valid.any():
            return []
        for name in order_fields:
            if name not in self._keys and name not in self._context:
                known = [*model.output_names, *self._some_keys()]
                raise RequestError(
                    f'"order": "{name:.80}" is neither an output of the model nor a field of the '
                    f"candidates. {did_you_mean(name[:80], known)}"
                )
        read = [*(entry.column for entry in model.inputs), *order_fields]
        if self._keys and self._keys.isdisjoint(read):
            raise RequestError(
                f'no key of the candidates, such as "{min(self._keys):.80}", is a column of the '
                "model, so all would score the same. /openapi.json lists the columns."
            )
        return self._all.check_columns(model)

    def read_ids(self, field: object, data: bytes) -> None:
        """Fill `ids`. The body `data` is parsed again, since the first pass made numbers text."""
        if not isinstance(field, str):
            raise RequestError('"id" must be the name of a field of the candidates.')
        if self._keys and field not in self._keys:
            raise RequestError(
                f'"id": no candidate has the field "{field:.80}". '
                f"{did_you_mean(field[:80], self._some_keys())}"
            )
        sent, subject = parse_object(data, verbatim=True)["candidates"], f'field "{field:.80}"'
        for index in self._valid_indices():
            if field not in sent[index]:
                self.reject(index, subject, 'it is absent, and "id" names it. Send it, or null.')
            elif isinstance(value := sent[index][field], list | dict | float):  # A float is NaN.
                self.reject(index, subject, "an id must be a text or a finite number.")
            else:
                self.ids[index] = value

    def numbers(self, field: str) -> np.ndarray:
        """A numeric field of every candidate. The context's value serves those that lack it."""
        numbers, subject = np.zeros(len(self._rows)), f'field "{field:.80}"'
        shared = finite_number(self._context.get(field))
        if shared is None and self._context.get(field) is not None:
            raise RequestError(f"{subject}, the context: {_not_a_number(self._context[field])}")
        for index in self._valid_indices():
            row = self._rows[index]
            if (number := finite_number(row[field]) if field in row else shared) is None:
                self.reject(index, subject, _not_a_number(row.get(field)))
            else:
                numbers[index] = number
        return numbers

    def score(self, model: ServedModel) -> tuple[np.ndarray, Scores]:
        """The indices of the valid candidates, and their scores."""
        try:
            return self._score_valid(model)
        except RequestError:
            if not self.skips_invalid:
                raise
        for entry in [*model.scorer.inputs, *model.history_inputs]:
            column = entry.column
            if column in self._keys:
                indices = [i for i in self._valid_indices() if column in self._rows[i]]
                values = {index: self._rows[index][column] for index in indices}
                for index, cause in find_bad_values(entry, values).items():
                    self.reject(index, f'column "{column}"', cause)
        return self._score_valid(model)

    def reject(self, index: int, subject: str, cause: str) -> None:
        """Skip a candidate, or refuse the request."""
        if not self.skips_invalid:
            raise RequestError(f"{subject}, row {index}: {cause}")
        self.is_valid[index] = False
        self._reasons[index] = f"{subject}: {cause}"

    def skipped(self) -> list[Json]:
        return [
            {
                "index": index,
                **({"id": self.ids[index]} if index in self.ids else {}),
                "reason": why,
            }
            for index, why in sorted(self._reasons.items())
        ]

    def _score_valid(self, model: ServedModel) -> tuple[np.ndarray, Scores]:
        valid = self._all
        if self._reasons:
            valid = Rows([self._rows[i] for i in self._valid_indices()], self._context)
        return np.flatnonzero(self.is_valid), valid.score(model)

    def _valid_indices(self) -> list[int]:
        return list(np.flatnonzero(self.is_valid).tolist())

    def _some_keys(self) -> list[str]:
        """Keys to suggest in a message, few and short enough to compare quickly."""
        return [key[:80] for key in sorted(self._keys)[:200]]


def _not_a_number(value: object) -> str:
    if value is None:
        return 'it is missing, and "order" needs it. Send a number.'
    shown = "a nested value" if isinstance(value, list | dict) else quote(value)
    return f'{shown} is not a finite number, and "order" needs one.'
