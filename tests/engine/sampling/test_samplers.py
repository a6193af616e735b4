import numpy as np
import pytest

from engine.params import TreeParams
from engine.sampling.samplers import make_sampler
from engine.threads import SOLO, Team

TRIALS = 1500


def draws(gradients, share, method, trials=TRIALS, team=SOLO):
    sampler = make_sampler(TreeParams(subsample=share, sampling_method=method), len(gradients), team)
    return np.array([sampler(gradients, np.uint64(7919 * trial)).copy() for trial in range(trials)])


def chances_by_bisection(gradients, share):
    scores = np.hypot(gradients[:, 0].astype(float), np.sqrt(0.1) * gradients[:, 1])
    low, high = 1e-30, 1e30
    for _ in range(200):
        middle = np.sqrt(low * high)
        too_many = np.minimum(1, scores / middle).sum() > int(share * len(scores))
        low, high = (middle, high) if too_many else (low, middle)
    return np.minimum(1, scores / high)


@pytest.fixture
def gradients(rng):
    return np.column_stack([rng.standard_t(2, 400), rng.uniform(0.1, 1, 400)]).astype(np.float32)


def assert_frequencies(drawn, chances):
    spread = np.sqrt(chances * (1 - chances) / TRIALS)
    assert (np.abs((drawn[:, :, 1] != 0).mean(axis=0) - chances) <= 4.5 * spread + 1e-3).all()


def test_uniform_rows_are_kept_equally_often_and_unchanged(gradients):
    drawn = draws(gradients, 0.3, "uniform")
    assert_frequencies(drawn, np.full(400, 0.3))
    assert ((drawn == gradients) | (drawn == 0)).all()


@pytest.mark.parametrize("share", [0.1, 0.5, 0.9])
@pytest.mark.parametrize("outlier", [1, 1e12])
def test_rows_are_kept_as_often_as_their_probability_says(gradients, share, outlier):
    gradients[0] *= outlier
    assert_frequencies(draws(gradients, share, "gradient_based"), chances_by_bisection(gradients, share))


def test_sampled_sums_are_unbiased(gradients):
    sums = draws(gradients, 0.15, "gradient_based").sum(axis=1, dtype=float)
    assert (np.abs(sums.mean(axis=0) - gradients.sum(axis=0)) < 4 * sums.std(axis=0) / np.sqrt(TRIALS)).all()


@pytest.mark.parametrize("n_scored", [0, 1, 39, 40])
def test_when_too_few_rows_have_a_gradient_all_are_kept(gradients, n_scored):
    gradients[n_scored:] = 0
    np.testing.assert_allclose(draws(gradients, 0.1, "gradient_based", 20) - gradients, 0, atol=1e-6)


def test_a_share_below_one_row_still_draws_one(gradients):
    assert (draws(gradients, 1e-9, "gradient_based")[:, :, 1] != 0).sum() / TRIALS == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize("method", ["uniform", "gradient_based"])
def test_threads_do_not_change_the_draw(method, rng):
    gradients = rng.random((1_300_000, 2), np.float32)
    with Team(3) as team:
        np.testing.assert_array_equal(draws(gradients, 0.2, method, 1), draws(gradients, 0.2, method, 1, team))
