"""Compile or load the kernels before a request or a job would wait for them."""

import numpy as np

from engine.data.matrix import Targets
from engine.objectives.registry import METRICS, OBJECTIVES, make_metrics, make_objective
from engine.params import CommonParams
from engine.threads import SOLO


def warm_transforms() -> None:
    """All that prediction needs."""
    for params in _one_of_each():
        objective = make_objective(params)
        margins = np.zeros((objective.n_outputs, 2), np.float32)
        objective.transform(margins)
        objective.probabilities(margins)


def warm_objectives() -> None:
    """All that training and evaluation need, and prediction too."""
    warm_transforms()
    labels, group_starts = np.ones(2, np.float32), np.array([0, 2])
    for params in _one_of_each():
        objective = make_objective(params)
        suitable = [name for name, recipe in METRICS.items() if recipe.suits(objective)]
        metrics = make_metrics(
            params.model_copy(update={"eval_metric": suitable, "quantile_alpha": [0.5] * ("quantile" in suitable)})
        )
        margins = np.zeros((objective.n_outputs, 2), np.float32)
        for weights in (None, labels):
            targets = Targets(labels, weights, group_starts)
            objective.intercepts(targets, None)
            objective.fill_gradients(margins, targets, np.empty((*margins.shape, 2), np.float32), 0, SOLO)
            for metric in metrics:
                metric.score(margins, targets, SOLO)


def _one_of_each() -> list[CommonParams]:
    needs: dict[str, dict[str, object]] = {
        "multi:softprob": {"num_class": 2},
        "multi:softmax": {"num_class": 2},
        "reg:quantileerror": {"quantile_alpha": 0.5},
    }
    return [CommonParams.model_validate({"objective": name, **needs.get(name, {})}) for name in OBJECTIVES]
