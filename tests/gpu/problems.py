"""Problems that are tiny in the simulator and large on a GPU, and the comparison of a GPU's model with the CPU's."""

from dataclasses import replace

import numpy as np

from engine.data.matrix import Examples, SparseMatrix, Targets
from engine.gpu import placement
from engine.gpu.runtime import SIMULATED
from engine.objectives import registry
from engine.params import TreeParams
from engine.training import Schedule, train

N_ROWS = 120 if SIMULATED else 200_000
OBJECTIVES = {
    name: build(TreeParams(objective=name, num_class=3, quantile_alpha=[0.2, 0.7], scale_pos_weight=2))
    for name, build in registry.OBJECTIVES.items()
}


def make_examples(kind="missing", objective="reg:squarederror", n_rows=N_ROWS, seed=0):
    """Weighted at random, so that splits tie only where they divide the rows alike."""
    rng = np.random.default_rng(seed)
    features = rng.integers(0, [3, 7, 20, 12], (n_rows, 4)).astype(np.float32)
    signal = (features[:, 0] == 1) + np.sin(features[:, 1]) + np.cos(2 * features[:, 2]) + features[:, 3] / 6 - 1
    counts = np.array([3, 7, 20, 0], np.int32) if kind == "categorical" else None
    if kind != "dense":
        missing = rng.random(features.shape) < [0.2, 0, 0.1, 0.3]
        features[missing] = np.nan
        signal += missing[:, 0] - 2.0 * missing[:, 3]
    noisy = signal + 0.3 * rng.standard_normal(n_rows)
    weights, group_starts = rng.uniform(0.5, 2, n_rows).astype(np.float32), None
    if objective.startswith("rank"):
        weights, group_starts = None, np.arange(0, n_rows + 1, 20)
    if objective.startswith(("multi", "rank")):
        labels = np.digitize(noisy, [-0.7, 0.7])
    else:
        labels = noisy > 0 if objective.startswith("binary") else np.exp(noisy / 2)
    targets = Targets(labels.astype(np.float32), weights, group_starts)
    return Examples(to_sparse(features) if kind == "sparse" else features, targets, counts)


def to_sparse(dense):
    present = ~np.isnan(dense)
    starts = np.concatenate([[0], present.sum(axis=1).cumsum()])
    return SparseMatrix(starts, np.nonzero(present)[1].astype(np.int32), dense[present], dense.shape[1])


def with_labels(examples, labels):
    return replace(examples, targets=replace(examples.targets, labels=labels.astype(np.float32)))


def fit(device, examples, rounds=1, validation=None, base_model=None, **settings):
    params = TreeParams.model_validate({"device": device, "max_depth": 3} | settings)
    return train(params, examples, Schedule(rounds), validation=validation, base_model=base_model)


def stream(monkeypatch, n_rows, sample_fits):
    """Make the features look too large for the device, and cut them into three pages."""
    monkeypatch.setattr(placement, "_MOST_CHUNK_BYTES", 16 * (n_rows * 2 // 5))
    monkeypatch.setattr(placement, "free_bytes", lambda: 2**30)
    monkeypatch.setattr(placement, "row_bytes", lambda _layout: 2**30 * (0.8 if sample_fits else 50) // n_rows)


def assert_same_trees(first, second):
    for name, one, other in zip(first.forest._fields, first.forest, second.forest, strict=True):
        np.testing.assert_array_equal(one, other, err_msg=name)


def assert_like_cpu(examples, **settings):
    """A GPU fuses multiply-adds, so its gradients and gains may differ in the last bit. The simulator's may not."""
    ours, expected = fit("cuda", examples, **settings), fit("cpu", examples, **settings)
    if SIMULATED:
        assert_same_trees(ours.model, expected.model)
    gaps = abs(ours.model.margins(examples.features) - expected.model.margins(examples.features))
    assert np.quantile(gaps, 0.99) < 1e-3
    for part, scores in expected.scores.items():  # these come from the margins that the device kept
        np.testing.assert_allclose(
            list(ours.scores[part].values()), list(scores.values()), rtol=0 if SIMULATED else 1e-4
        )
    return ours.model
