"""A model's answers for a bounded sample of rows that it has not seen."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from engine.arrays import Float32s
from engine.data.matrix import Examples, Targets
from engine.learning import Model
from engine.tuning.subsets import batches, take

_MOST_ROWS, _MOST_MARGINS = 50_000, 2_000_000
_ROW_BYTES, _MARGIN_BYTES = 256, 32  # several times what is made of them


class HeldOut(NamedTuple):
    margins: Float32s  # (n_outputs, n_rows)
    targets: Targets  # without groups


def margins_of(model: Model, examples: Examples) -> Float32s:
    offsets, margins = examples.base_margins, np.empty((model.objective.n_outputs, len(examples.targets.labels)), "f4")
    for rows, batch in batches(examples):
        margins[:, rows] = model.margins(batch, None if offsets is None else offsets[..., rows])
    return margins


def predict_sample(model: Model, held: Examples, n_parts: int = 1) -> HeldOut:
    """`held` is one of `n_parts` that share the bound."""
    n_rows, n_outputs = len(held.targets.labels), model.objective.n_outputs
    fitting = held.budget.bytes / (_ROW_BYTES + _MARGIN_BYTES * n_outputs)
    most = max(1, int(min(_MOST_ROWS, _MOST_MARGINS / n_outputs, fitting)) // n_parts)
    if n_rows > most:
        wanted = np.zeros(n_rows, np.bool_)
        wanted[np.random.default_rng(0).choice(n_rows, most, replace=False, shuffle=False)] = True
        held = take(held, wanted)
    return HeldOut(margins_of(model, held), Targets(held.targets.labels, held.targets.weights))


def pool(parts: Sequence[HeldOut]) -> HeldOut:
    weights = [part.targets.weights for part in parts if part.targets.weights is not None]
    labels = np.concatenate([part.targets.labels for part in parts])
    targets = Targets(labels, np.concatenate(weights) if weights else None)
    return HeldOut(np.concatenate([part.margins for part in parts], axis=1), targets)
