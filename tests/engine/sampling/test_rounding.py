import numpy as np
import pytest

from engine.errors import DivergedError
from engine.peers import ALONE
from engine.sampling.rounding import Rounder
from engine.threads import SOLO
from tests.engine.tree.problems import fit, make_examples


@pytest.mark.parametrize("bits", [2, 4, 6])
def test_rounding_goes_to_a_neighbouring_step_without_bias(bits):
    values = np.array([[-3.9, 0.01], [0.3, 0.2], [0, 0], [4, 0.25]], np.float32)
    steps = np.array([4, 0.25]) / 2 ** (bits - 1)
    rounded = Rounder(bits, 80_000, SOLO, ALONE)(np.tile(values, (20_000, 1)), np.uint64(5)).reshape(-1, 4, 2)
    assert (rounded % steps == 0).all()
    assert (abs(rounded - values) < steps).all()
    assert (abs(rounded.mean(axis=0, dtype=np.float64) - values) < 0.015 * steps).all()


def test_leaves_are_refitted_to_the_exact_gradients():
    examples = make_examples("missing", 20_000)
    model = fit(examples, 1, base_score=0, gradient_bits=2)
    leaves, labels = model.leaves(examples.features)[:, 0], examples.targets.labels
    steps = np.bincount(leaves, labels) / (np.bincount(leaves) + 1)
    np.testing.assert_allclose(model.forest.values, 0.3 * steps, atol=1e-6)


def test_four_bits_cost_little_accuracy():
    examples, held = (make_examples("missing", 20_000, seed=seed) for seed in (0, 1))
    exact, rounded = (
        np.mean((fit(examples, 40, gradient_bits=bits).margins(held.features) - held.targets.labels) ** 2)
        for bits in (None, 4)
    )
    assert exact != rounded < 1.02 * exact


def test_divergence_is_still_an_error():
    with pytest.raises(DivergedError):
        fit(make_examples(), 30, eta=1e6, gradient_bits=4)
