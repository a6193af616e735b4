from itertools import combinations, pairwise

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from engine.errors import LabelError
from engine.threads import SOLO
from tests.engine.objectives.cases import draw_labels, gradients, metric_for, objective_for, random_problem, targets_of

RANKERS = ["rank:ndcg", "rank:map", "rank:pairwise"]


def dcg(labels):
    return ((2.0**labels - 1) / np.log2(np.arange(len(labels)) + 2)).sum()


def average_precision(labels):
    return (labels * labels.cumsum() / np.arange(1, len(labels) + 1)).sum() / labels.sum()


def reference_group(name, margins, labels, leaders, share=lambda _first, _second: 1):
    """Swap each pair and measure the metric again. Gives unscaled (gradient, hessian) and the total pull."""
    order = np.argsort(-margins, kind="stable")
    ranked, pairs, pull = labels[order], np.zeros((len(labels), 2)), 0
    for early, late in combinations(range(len(labels)), 2):
        if early >= leaders or ranked[early] == ranked[late]:
            continue
        swapped, change = ranked.copy(), 1
        swapped[[early, late]] = ranked[[late, early]]
        if name == "rank:ndcg":
            change = abs(dcg(swapped) - dcg(ranked)) / dcg(np.sort(labels)[::-1][:leaders])
        if name == "rank:map":
            change = abs(average_precision(swapped) - average_precision(ranked))
        better, worse = order[[early, late] if ranked[early] > ranked[late] else [late, early]]
        gap = margins[better] - margins[worse]
        change *= share(better, worse) / (abs(gap) + 0.01 if np.ptp(margins) else 1)
        right, wrong = np.exp(-np.logaddexp(0, [-gap, gap]))
        pairs[better] += -wrong * change, 2 * right * wrong * change
        pairs[worse] += wrong * change, 2 * right * wrong * change
        pull += 2 * wrong * change
    return pairs, pull


@pytest.mark.parametrize("spread", [0, 1, 60])
@pytest.mark.parametrize("name", RANKERS)
def test_leading_pairs_match_the_definition(rng, name, spread):
    starts = np.cumsum([0, 1, 2, 15, 257, 16, 17, 33, 256, 5])
    labels, margins = draw_labels(rng, name, starts[-1]) * 1.0, (rng.normal(size=starts[-1]) * 16).round() / 16 * spread
    objective = objective_for(name, lambdarank_num_pair_per_sample=18)
    ours = gradients(objective, margins, targets_of(labels, None, starts))[0]
    for start, stop in pairwise(starts):
        pairs, pull = reference_group(name, margins[start:stop], labels[start:stop], 18)
        expected = pairs * (np.log1p(pull) / np.log(2) / pull if pull else 1)
        assert_allclose(ours[start:stop], expected, rtol=2e-5, atol=2e-6)


@pytest.mark.parametrize("name", RANKERS)
def test_random_partners_average_to_all_pairs(rng, name):
    labels, margins = draw_labels(rng, name, 12) * 1.0, rng.permutation(12) / 4
    objective = objective_for(name, lambdarank_pair_method="mean", lambdarank_num_pair_per_sample=1000)
    targets = targets_of(np.r_[1, 1, labels], None, [0, 2, 14])
    ours = np.mean([gradients(objective, np.r_[0, 1, margins], targets, number)[0] for number in range(200)], axis=0)
    chances = 1 / (labels[:, None] != labels).sum(axis=1)
    expected, _ = reference_group(name, margins, labels, 12, lambda first, second: chances[first] + chances[second])
    assert not ours[:2].any()
    assert_allclose(ours[2:], expected, atol=0.01 * np.abs(expected).max())


def test_partners_depend_on_seed_and_round_alone(rng):
    problem = random_problem(rng, "rank:ndcg")

    def draw(seed, round_number):
        return gradients(objective_for("rank:ndcg", lambdarank_pair_method="mean", seed=seed), *problem, round_number)

    assert_array_equal(draw(1, 5), draw(1, 5))
    assert not np.array_equal(draw(1, 5), draw(1, 6))
    assert not np.array_equal(draw(1, 5), draw(2, 5))


def test_a_margin_that_is_not_a_number_ranks_last():
    margins, targets = np.float32([[np.nan, 0, np.nan]]), targets_of([1, 0, 0], None, [0, 3])
    assert metric_for("map", "rank:map").score(margins, targets, SOLO) == 0.5


def test_ranking_needs_groups():
    with pytest.raises(LabelError, match="`group`"):
        objective_for("rank:ndcg").check(targets_of([0, 1]))
