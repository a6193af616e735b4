from dataclasses import replace

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

from engine.data.matrix import Targets, load
from engine.learners import parse_params
from engine.training import Schedule, train
from engine.tuning.held_out import margins_of
from engine.tuning.statistics import Statistics
from tests.engine.tuning.problems import noisy


def test_a_training_row_never_sees_its_own_label_nor_its_group():
    examples, params = noisy(600, n_categories=40), parse_params({"base_score": 0})
    labels, starts = examples.targets.labels, np.arange(0, 601, 20)
    nudged = labels + np.float32(0.01) * (np.arange(600) < 20)
    before, after = (
        load(Statistics(params, replace(examples, targets=Targets(each, None, starts)), (3,)).training.features)[:, 3]
        for each in (labels, nudged)
    )
    assert_array_equal(before[:20], after[:20])
    assert (before != after).mean() > 0.3


def test_a_statistic_is_a_smoothed_weighted_mean(rng):
    examples = noisy(2000, n_categories=40)
    labels, weights, codes = examples.targets.labels, rng.random(2000, np.float32), examples.features[:, 3].astype(int)
    examples = replace(examples, targets=Targets(labels, weights))
    found = load(Statistics(parse_params({}), examples, (3,)).applied_to(examples).features)[:, 3]
    sums = np.bincount(codes, weights * (labels - np.average(labels, weights=weights)))
    means = [(sums / (np.bincount(codes, weights) + rows * weights.mean()))[codes] for rows in (1, 3, 10, 30, 100)]
    assert_allclose(found, min(means, key=lambda each: np.abs(each - found).max()), atol=1e-5)


def test_the_model_on_renumbered_codes_gives_the_same_bits(rng):
    examples, fresh, params = noisy(2000, n_categories=60), noisy(2000, 1, 60), parse_params({})
    for part in examples, fresh:
        part.features[rng.random(2000) < 0.1, 3] = np.nan
    statistics = Statistics(params, examples, (3,))
    model = train(params, statistics.training, Schedule(20)).model
    rewritten, orders = statistics.on_codes(model)
    renumbered, is_known = fresh.features.copy(), ~np.isnan(fresh.features[:, 3])
    renumbered[is_known, 3] = orders[3].argsort()[renumbered[is_known, 3].astype(int)]
    assert model.importance()["count"][3] > 20
    assert_array_equal(rewritten.margins(renumbered), margins_of(model, statistics.applied_to(fresh)))
