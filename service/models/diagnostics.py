"""What charts need to show how a model does on labelled rows. Its size does not grow with the rows or the classes."""

from typing import Self

import numpy as np
from pydantic import BaseModel, Field, FiniteFloat, model_validator

from engine.arrays import Float32s, Float64s, Int64s
from engine.data.matrix import Targets
from engine.objectives.base import Objective
from engine.objectives.cox import Cox
from service.tables.labels import Class

_ROC_POINTS = 200
_MOST_CURVES = 6
_MOST_CLASSES = 40
_SAMPLED_ROWS = 500


class RocCurve(BaseModel):
    """One class against the rest, as weighted shares of the rows."""

    positive: Class
    auc: FiniteFloat = Field(description="The area under the whole curve, of which about 200 points are listed.")
    points: list[tuple[FiniteFloat, FiniteFloat, FiniteFloat]] = Field(
        description="From (0, 0), which is not listed: the false and the true positive rate, and the lowest "
        "probability that counts as positive there (the margin, for a model without probabilities)."
    )


class Confusion(BaseModel):
    classes: list[Class] = Field(description="All of them, or the 40 that weigh most.")
    counts: list[list[FiniteFloat]] = Field(
        description="Rows, or their weights, by actual and then by predicted class. "
        "Classes that are not listed share one more row and column."
    )

    @model_validator(mode="after")
    def _check_square(self) -> Self:
        if len(self.counts) - len(self.classes) not in (0, 1) or any(len(r) != len(self.counts) for r in self.counts):
            raise ValueError("`counts` needs a row and a column for each class.")
        return self


class Diagnostics(BaseModel):
    rows: int = Field(description="How many rows were scored.")
    roc: list[RocCurve] = Field([], description="Of the positive class; or of the 6 classes that weigh most.")
    confusion: Confusion | None = Field(None, description="Of a classifier.")
    sample: list[tuple[FiniteFloat, FiniteFloat]] = Field(
        [],
        description="Label and prediction of up to 500 rows, for regression and ranking. "
        "Of several quantiles, the one nearest the median.",
    )


def diagnose(objective: Objective, classes: list[Class] | None, margins: Float32s, targets: Targets) -> Diagnostics:
    """From margins (n_outputs, n_rows), best of rows that the model has not seen."""
    labels = targets.labels
    weights = np.ones(len(labels)) if targets.weights is None else targets.weights.astype(np.float64)
    if classes is None:
        return Diagnostics(rows=len(labels), sample=_sample(objective, margins, labels, weights))

    probabilities = objective.probabilities(margins)
    if objective.task == "binary":  # a label between 0 and 1 is partly of each class
        hits, predicted = weights * labels, margins[0] > 0
        counts = [np.bincount(predicted, part, minlength=2).tolist() for part in (weights - hits, hits)]
        confusion = Confusion(classes=classes, counts=counts)
        shown = margins[0] if probabilities is None else probabilities[1]
        curves = [_roc(classes[1], margins[0], shown, hits, weights)]
    else:
        assert probabilities is not None
        actual = labels.astype(np.int64)
        heaviest = np.argsort(-np.bincount(actual, weights, minlength=len(classes)), kind="stable")
        confusion = _confusion(classes, np.sort(heaviest[:_MOST_CLASSES]), actual, margins.argmax(axis=0), weights)
        curves = [
            _roc(classes[at], probabilities[at], probabilities[at], weights * (actual == at), weights)
            for at in np.sort(heaviest[:_MOST_CURVES])
        ]
    return Diagnostics(rows=len(labels), roc=[curve for curve in curves if curve], confusion=confusion)


def _roc(positive: Class, scores: Float32s, shown: Float32s, hits: Float64s, weights: Float64s) -> RocCurve | None:
    """None unless there are rows on both sides. Margins order rows that probabilities would round to a tie."""
    misses = weights - hits
    if not (hits.any() and misses.any()):
        return None
    order = np.argsort(-scores)
    ordered = scores[order]
    ends = np.flatnonzero(np.append(ordered[1:] != ordered[:-1], True))  # a threshold cannot part equal scores
    false, true = (np.cumsum(part[order])[ends] for part in (misses, hits))
    false, true = false / false[-1], true / true[-1]
    # Even steps along the curve, and the point before each, so that a long straight stretch keeps both its ends.
    steps = np.searchsorted(false + true, np.linspace(0, 2, _ROC_POINTS // 2))
    kept = np.arange(len(ends)) if len(ends) <= _ROC_POINTS else np.union1d(steps, np.maximum(steps - 1, 0))
    points = zip(_short(false[kept]), _short(true[kept]), _short(shown[order[ends[kept]]]), strict=True)
    return RocCurve(positive=positive, auc=np.trapezoid(np.append(0, true), np.append(0, false)), points=list(points))


def _confusion(classes: list[Class], listed: Int64s, actual: Int64s, predicted: Int64s, weights: Float64s) -> Confusion:
    size = min(len(listed) + 1, len(classes))
    slots = np.full(len(classes), len(listed))
    slots[listed] = np.arange(len(listed))
    counts = np.bincount(slots[actual] * size + slots[predicted], weights, minlength=size * size)
    return Confusion(classes=[classes[at] for at in listed], counts=counts.reshape(size, size).tolist())


def _sample(objective: Objective, margins: Float32s, labels: Float32s, weights: Float64s) -> list[tuple[float, float]]:
    if isinstance(objective, Cox):  # a hazard cannot be set against a time
        return []
    rows = np.flatnonzero(weights)
    rows = np.sort(np.random.default_rng(0).choice(rows, min(len(rows), _SAMPLED_ROWS), replace=False))
    output = np.abs(np.subtract(objective.leaf_quantiles or [0.5], 0.5)).argmin()
    predictions = objective.transform(margins.take(rows, axis=1))[output]
    return list(zip(_short(labels[rows]), _short(predictions), strict=True))


def _short(values: Float32s | Float64s) -> list[float]:
    """With no more digits than a float32 has, and finite, as JSON needs."""
    return [float(str(value)) for value in np.nan_to_num(values.astype(np.float32))]
