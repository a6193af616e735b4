import numpy as np
import pytest
from numpy.testing import assert_allclose

from engine.errors import LabelError
from engine.threads import SOLO
from tests.engine.objectives.cases import gradients, metric_for, objective_for, targets_of


def reference_loss(margins, labels, weights):
    hazards = weights * np.exp(margins)
    return sum(
        weights[row] * (np.log(hazards[np.abs(labels) >= labels[row]].sum()) - margins[row])
        for row in np.flatnonzero((labels > 0) & (weights > 0))
    )


@pytest.mark.parametrize("offset", [0, 1000])
def test_tied_and_weighted_rows_follow_the_partial_likelihood(rng, offset):
    labels, weights = rng.integers(-6, 9, 40), rng.integers(0, 5, 40) / 2
    margins, targets = rng.integers(-8, 8, 40) / 4, targets_of(labels, weights)
    at, step = reference_loss(margins, labels, weights), 1e-3
    below, above = (
        np.array([reference_loss(margins + sign * step * nudge, labels, weights) for nudge in np.eye(40)])
        for sign in (-1, 1)
    )
    pairs = gradients(objective_for("survival:cox"), margins + offset, targets)[0]
    assert_allclose(pairs[:, 0], (above - below) / (2 * step), atol=1e-5)
    assert_allclose(pairs[:, 1], (above - 2 * at + below) / step**2, atol=1e-5)
    score = metric_for("cox-nloglik", "survival:cox").score(np.float32([margins + offset]), targets, SOLO)
    assert score == pytest.approx(at / weights[labels > 0].sum())


def test_rows_that_are_all_censored_are_refused():
    with pytest.raises(LabelError, match="censored"):
        objective_for("survival:cox").check(targets_of([-1, -2, 0]))
