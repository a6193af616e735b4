"""Targets as kernels want them: checked, of one array type, and with what is derived from them kept."""

import weakref
from collections.abc import Callable, Hashable
from functools import wraps
from typing import Any, NamedTuple, TypeVar, cast

import numpy as np

from engine.arrays import Bools, Float32s, read_only
from engine.data.matrix import Targets
from engine.errors import LabelError
from engine.peers import Peers
from engine.sums import steady_sum

Derivation = TypeVar("Derivation", bound=Callable[..., Any])


def readable(values: Float32s) -> Float32s:
    return read_only(values, np.float32)


NO_WEIGHTS = readable(np.empty(0, np.float32))
"""To a kernel, every row then weighs 1."""


def per_targets(derive: Derivation) -> Derivation:
    """Keep `derive(targets, *settings)` for as long as those targets live, so that only the first round pays."""
    kept: dict[int, dict[Hashable, Any]] = {}

    @wraps(derive)
    def recall(targets: Targets, *settings: Hashable) -> Any:
        results = kept.get(id(targets))
        if results is None:
            results = kept[id(targets)] = {}
            weakref.finalize(targets, kept.pop, id(targets), None)
        if settings not in results:
            results[settings] = derive(targets, *settings)
        return results[settings]

    return cast(Derivation, recall)


class Rows(NamedTuple):
    labels: Float32s
    weights: Float32s  # or NO_WEIGHTS
    total_weight: float  # of all peers' rows
    peers: Peers

    def mean(self, values: Any) -> float:
        return steady_sum(values, self.peers, self.weights if len(self.weights) else None) / self.total_weight


@per_targets
def place_of(targets: Targets) -> tuple[int, int]:
    """The number of the first of these rows among all peers', and the count of all."""
    return targets.peers.place(len(targets.labels))


@per_targets
def rows_of(targets: Targets, positive_weight: float = 1.0) -> Rows:
    """`positive_weight` multiplies the weight of rows whose label is 1."""
    weights = targets.weights
    if positive_weight != 1:
        factors = np.where(targets.labels == 1, np.float32(positive_weight), np.float32(1))
        weights = factors if weights is None else factors * weights
    total = place_of(targets)[1] if weights is None else steady_sum(weights, targets.peers)
    if not total > 0:
        raise LabelError("No row has any weight. Give at least one row, with a weight above 0.")
    return Rows(readable(targets.labels), NO_WEIGHTS if weights is None else readable(weights), total, targets.peers)


class Domain(NamedTuple):
    """The labels for which a loss or metric is defined."""

    description: str
    contains: Callable[[Float32s], Bools]


def whole_numbers_below(limit: int) -> Domain:
    return Domain(f"whole numbers from 0 to {limit - 1}", lambda y: (y >= 0) & (y < limit) & (y == np.floor(y)))


FINITE = Domain("finite", np.isfinite)
ABOVE_MINUS_ONE = Domain("above -1", lambda y: y > -1)
NOT_NEGATIVE = Domain("0 or more", lambda y: y >= 0)
NOT_ZERO = Domain("other than 0", lambda y: y != 0)
POSITIVE = Domain("above 0", lambda y: y > 0)
ZERO_TO_ONE = Domain("from 0 to 1", lambda y: (y >= 0) & (y <= 1))
ZERO_OR_ONE = Domain("0 or 1", lambda y: (y == 0) | (y == 1))


def check_labels(targets: Targets, domain: Domain, name: str) -> None:
    """Raise LabelError unless the objective or metric `name` can use these targets."""
    first_row, _ = place_of(targets)
    for required in (FINITE, domain):
        suits = required.contains(targets.labels)
        if not suits.all():
            row = int(suits.argmin())
            raise LabelError(
                f"`{name}` needs labels that are {required.description}, but row {first_row + row + 1} has "
                f"{targets.labels[row]:g}. Correct the label, or use something other than `{name}`."
            )
    rows_of(targets)
