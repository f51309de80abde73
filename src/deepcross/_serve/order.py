"""The "order" of /rank: a weighted sum of products of outputs and of the candidates' fields."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from deepcross._serve.body import RequestError

MAX_NAMES = 32  # In all the terms together.

_NUMBER = re.compile(r"[-+]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?", re.ASCII)
_FORMS = (
    '"order" must be {"sum": {NAME: WEIGHT, ...}}, {"product": {NAME: EXPONENT, ...}} or '
    '{"sum": [{"weight": WEIGHT, "product": {NAME: EXPONENT, ...}}, ...]}.'
)


class Term(NamedTuple):
    """The weight, times each name's value to the power of its exponent."""

    weight: float
    exponents: dict[str, float]

    @property
    def is_linear(self) -> bool:
        return list(self.exponents.values()) == [1]


@dataclass(frozen=True)
class Order:
    """The sum of its `terms`. `fields` are their names that are no output of the model.

    >>> order = Order.parse({"product": {"probability": "1", "bid": "0.5"}}, ["probability"])
    >>> order.scores({"probability": np.array([0.5, 0.25]), "bid": np.array([4.0, 9.0])})
    (array([1.  , 0.75]), {})
    """

    terms: list[Term]
    fields: list[str]

    @classmethod
    def parse(cls, order: object, outputs: Sequence[str]) -> Self:
        match order:
            case {"product": exponents, **others} if not others:
                terms = [Term(1.0, _numbers(exponents, "exponent"))]
            case {"sum": [_, *_] as products, **others} if not others:
                _check_count(len(products))
                terms = list(map(_term, products))
            case {"sum": weights, **others} if not others:
                terms = [Term(w, {name: 1.0}) for name, w in _numbers(weights, "weight").items()]
            case _:
                raise RequestError(_FORMS)
        names = [name for term in terms for name in term.exponents]
        _check_count(len(names))
        return cls(terms, fields=[name for name in dict.fromkeys(names) if name not in outputs])

    def scores(self, values: Mapping[str, np.ndarray]) -> tuple[np.ndarray, dict[int, str]]:
        """Each row's score, and the cause for each row that has none, in the order of the rows."""
        faults: dict[int, str] = {}
        # A negative base would turn the order around, or have no power at all.
        for name in dict.fromkeys(n for t in self.terms if not t.is_linear for n in t.exponents):
            for row in np.flatnonzero(values[name] < 0).tolist():
                faults.setdefault(
                    row,
                    f'"{name:.80}" is {values[name][row]:g}, and a product takes no negative '
                    "value. Correct it, or give it a term of its own in a sum.",
                )
        with np.errstate(all="ignore"):
            products = [
                term.weight * np.prod([values[n] ** e for n, e in term.exponents.items()], axis=0)
                for term in self.terms
            ]
            scores = np.sum(products, axis=0)
        for row in np.flatnonzero(~np.isfinite(scores)).tolist():
            faults.setdefault(
                row,
                "the score is not finite. Look for a 0 with a negative exponent, or a huge number.",
            )
        return scores, dict(sorted(faults.items()))


def finite_number(value: object) -> float | None:
    """The number that a parsed JSON value holds, if it is a finite one."""
    if isinstance(value, str) and _NUMBER.fullmatch(value) and math.isfinite(float(value)):
        return float(value)
    return None


def _term(term: object) -> Term:
    if not isinstance(term, dict) or term.keys() - {"weight"} != {"product"}:
        raise RequestError(_FORMS)
    weight = _number(term.get("weight", "1"), "the weight of a product")
    return Term(weight, _numbers(term["product"], "exponent"))


def _numbers(by_name: object, noun: str) -> dict[str, float]:
    if not isinstance(by_name, dict) or not by_name:
        raise RequestError(_FORMS)
    _check_count(len(by_name))
    return {name: _number(value, f'the {noun} of "{name:.80}"') for name, value in by_name.items()}


def _number(value: object, subject: str) -> float:
    if (number := finite_number(value)) is None:
        raise RequestError(f'"order": {subject} must be a finite number.')
    return number


def _check_count(names: int) -> None:
    if names > MAX_NAMES:
        raise RequestError(f'"order" may have at most {MAX_NAMES} names in all. Use fewer terms.')
