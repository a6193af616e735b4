"""Validation rows go through the partition, not the predictor, and must end where a prediction would."""

from dataclasses import replace

import numpy as np
import pytest

from engine.data.matrix import Examples, Targets
from engine.objectives.registry import make_metrics
from engine.params import TreeParams
from engine.threads import SOLO
from engine.training import Schedule, train
from engine.tree import follow, placement
from tests.engine.tree.problems import KINDS, assert_same_trees, fit, make_examples, to_sparse
from tests.engine.tree.test_growth import VARIED


def assert_scored_as_predicted(examples, held, **settings):
    params = TreeParams.model_validate(settings)
    outcome = train(params, examples, Schedule(4), validation=held, threads=2)
    [metric] = make_metrics(params)
    predicted = metric.score(outcome.model.margins(held.features), held.targets, SOLO)
    assert outcome.scores["validation"][metric.name] == predicted


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("settings", VARIED, ids=str)
def test_validation_scores_are_those_of_the_models_predictions(settings, kind, monkeypatch):
    monkeypatch.setattr(follow, "_ROWS_PER_THREAD", 1000)
    objective = settings.get("objective", "reg:squarederror")
    assert_scored_as_predicted(*(make_examples(kind, 3000, objective, seed) for seed in (0, 1)), **settings)


@pytest.mark.parametrize("form", [np.asarray, to_sparse])
def test_validation_may_hold_what_training_never_saw(form, rng):
    """The last column fills all 256 codes of a byte, leaving none for missing."""
    examples, held = make_examples("dense", 9000), make_examples("dense", 2000, seed=1)
    features = np.where(rng.random((2000, 8)) < 0.2, np.nan, held.features * rng.uniform(-3, 3, (2000, 8)))
    assert_scored_as_predicted(examples, replace(held, features=form(features.astype(np.float32))))


def test_a_mostly_missing_table_is_followed_too(rng):
    features = np.where(rng.random((6000, 30)) < 0.92, np.nan, rng.standard_normal((6000, 30))).astype(np.float32)
    assert_scored_as_predicted(*(Examples(part, Targets(np.nansum(part, axis=1))) for part in np.split(features, 2)))


def test_rows_are_binned_again_only_for_other_cuts(monkeypatch):
    calls = []
    for name in "bin_matrix", "bin_followers":
        real = getattr(placement, name)
        monkeypatch.setattr(placement, name, lambda *given, real=real: calls.append(real) or real(*given))
    examples, held = make_examples(), make_examples(seed=1)
    for settings, n_calls in ({}, 2), ({"max_depth": 3}, 2), ({"max_bin": 9}, 4):
        assert_scored_as_predicted(examples, held, **settings)
        assert len(calls) == n_calls
    assert_same_trees(fit(examples, max_bin=9), fit(make_examples(), max_bin=9))
