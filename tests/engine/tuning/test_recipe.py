"""The recipe on awkward tables. Each is judged on fresh rows, against what a constant or the truth would score."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from engine.data.matrix import Examples, Targets
from engine.learners import parse_params
from engine.objectives.registry import OBJECTIVES, make_metrics
from engine.threads import SOLO
from engine.training import Schedule, train
from engine.tuning.recipe import choose_settings
from engine.tuning.runner import Runner
from engine.tuning.task import Task
from tests.engine.tuning.problems import noisy

BINARY = {"objective": "binary:logistic"}


def fit(given, examples, threads=1):
    task = Task(parse_params(given), examples)
    choice = choose_settings(task, None, None, Runner(threads=threads))
    params, schedule = task.params_with(choice.settings), Schedule(choice.rounds)
    return task.last_run(
        choice.by_statistics, lambda rows, _: train(params, rows, schedule, threads=threads)
    ).outcome.model


def gain(given, n_rows, n_columns, label, group_rows=None):
    """The model's loss on fresh rows, and that of a constant."""
    random = np.random.default_rng(0)

    def draw(n_rows):
        features = random.standard_normal((n_rows, n_columns), np.float32)
        starts = group_rows and np.arange(0, n_rows + 1, group_rows)
        return Examples(features, Targets(np.asarray(label(features.T, random), np.float32), None, starts))

    model, fresh = fit(given, draw(n_rows)), draw(4000)
    [metric] = make_metrics(model.params)
    scores = [
        metric.score(each.margins(fresh.features), fresh.targets, SOLO) for each in (model, model.first_rounds(0))
    ]
    return [1 - score for score in scores] if metric.higher_is_better else scores


def noise(x, random):
    return random.standard_normal(x.shape[1])


@pytest.mark.parametrize(
    ("given", "n_rows", "n_columns", "label", "most"),
    [
        ({}, 5, 2, lambda x, r: x[0] + noise(x, r), 1.2),
        ({}, 50, 3, lambda x, r: 3 * x[0] + noise(x, r), 0.55),
        (BINARY, 50, 3, lambda x, _: x[0] > 0, 0.4),
        (BINARY, 2000, 10, lambda x, r: noise(x, r) > 0, 1.01),
        ({}, 2000, 5, lambda x, r: np.exp(x[0] + noise(x, r) / 2), 0.7),
        (BINARY, 8000, 5, lambda x, r: 2 * x[0] + noise(x, r) > 5.5, 0.6),
        ({"objective": "multi:softprob", "num_class": 4}, 2000, 3, lambda x, _: np.digitize(x[0], [0, 2.2, 3]), 0.1),
        ({}, 200, 2000, lambda x, r: 3 * x[0] + noise(x, r), 0.5),
    ],
    ids=["5 rows", "50 rows", "separable", "pure noise", "heavy tail", "imbalance", "rare classes", "2,000 columns"],
)
def test_awkward_tables(given, n_rows, n_columns, label, most):
    loss, constant = gain(given, n_rows, n_columns, label)
    assert loss < most * constant


@pytest.mark.parametrize("objective", OBJECTIVES)
def test_every_objective_learns(objective):
    family = objective.partition(":")[0]
    given = {"objective": objective}
    given |= {"num_class": 2} if family == "multi" else {"quantile_alpha": [0.2, 0.8]} if "quant" in objective else {}

    def label(x, random):
        signal = x[0] + noise(x, random) / 4
        is_binary = family in ("binary", "multi", "rank") or objective == "reg:logistic"
        return signal > 0 if is_binary else 1000 * np.exp(signal / 2)

    loss, constant = gain(given, 5000, 2, label, 10 if family == "rank" else None)
    has_offset = objective in ("reg:tweedie", "survival:cox")
    assert loss < (0.98 if has_offset else 0.5) * constant


def test_a_constant_label_is_predicted():
    examples = replace(noisy(100), targets=Targets(np.full(100, 7, np.float32)))
    assert_array_equal(fit({}, examples).margins(examples.features), 7)


def test_threads_and_the_scale_of_labels_and_weights_change_nothing():
    examples = noisy(6000, n_categories=200)
    labels, ones = examples.targets.labels, np.ones(6000, np.float32)
    plain = fit({}, examples).margins(examples.features)
    assert_array_equal(fit({}, examples, threads=2).margins(examples.features), plain)
    assert_array_equal(
        fit({}, replace(examples, targets=Targets(1024 * labels))).margins(examples.features), 1024 * plain
    )
    heavy = fit({}, replace(examples, targets=Targets(labels, 1000 * ones))).margins(examples.features)
    assert np.corrcoef(heavy, plain)[0, 1] > 0.98
