from dataclasses import replace

import numpy as np
import pytest

from engine.data.matrix import Examples, RowSource, SparseMatrix, Targets
from engine.errors import BudgetError, DivergedError, ParameterError
from engine.gpu import grower, placement
from engine.tree import grower as host_grower
from engine.tree.placement import Placement
from tests.gpu.problems import N_ROWS, assert_like_cpu, assert_same_trees, fit, make_examples, stream, with_labels

CASES = {
    "dense": ("dense", {"rounds": 2}),
    "missing values": ("missing", {"objective": "binary:logistic", "rounds": 2}),
    "sparse input": ("sparse", {}),
    "few bins": ("missing", {"max_bin": 4}),
    "categories": ("categorical", {"max_depth": 4}),
    "one category at a time": ("categorical", {"max_cat_to_onehot": 50}),
    "small sets of categories": ("categorical", {"max_cat_to_onehot": 1, "max_cat_threshold": 3}),
    "classes": ("missing", {"objective": "multi:softprob", "num_class": 3, "max_depth": 2}),
    "penalties": ("missing", {"alpha": 0.5, "lambda": 0, "gamma": 0.8, "min_child_weight": 9, "max_delta_step": 0.6}),
    "monotone": ("missing", {"monotone_constraints": [0, -1, 1, 1], "max_depth": 4}),
    "interactions": ("missing", {"interaction_constraints": [[0, 3], [1, 2]]}),
    "columns by tree": ("missing", {"colsample_bytree": 0.5, "num_parallel_tree": 2}),
    "columns by node": ("missing", {"colsample_bytree": 0.8, "colsample_bylevel": 0.8, "colsample_bynode": 0.5}),
    "columns of sparse input": ("sparse", {"colsample_bytree": 0.8, "colsample_bynode": 0.7}),
    "low bits": ("missing", {"gradient_bits": 3, "subsample": 0.8, "rounds": 2}),
    "best first": ("missing", {"grow_policy": "lossguide", "max_depth": 0, "max_leaves": 9}),
    "uniform sample": ("missing", {"subsample": 0.6}),
    "gradient sample": ("missing", {"subsample": 0.4, "sampling_method": "gradient_based"}),
    "host gradients": ("missing", {"objective": "rank:ndcg", "rounds": 2, "max_depth": 2, "min_child_weight": 0.01}),
    "host leaves": ("missing", {"objective": "reg:quantileerror", "quantile_alpha": [0.2, 0.7], "max_depth": 2}),
    "host updaters": ("missing", {"updater": "grow_quantile_histmaker,refresh,prune", "gamma": 3, "subsample": 0.7}),
}


@pytest.mark.parametrize(("kind", "settings"), CASES.values(), ids=CASES)
def test_trees_are_those_of_the_cpu(kind, settings):
    model = assert_like_cpu(make_examples(kind, settings.get("objective", "reg:squarederror")), **settings)
    assert np.diff(model.forest.tree_starts).min() > 3


def test_columns_of_two_bytes(rng):
    examples = make_examples("categorical")
    codes = rng.choice(np.arange(5, 300, 20), N_ROWS)
    examples.features[:, 1], examples.category_counts[1] = codes, 300
    examples = with_labels(examples, examples.targets.labels + 2 * np.sin(codes))
    assert 1 in assert_like_cpu(examples, max_depth=2, max_cat_threshold=8).forest.features


def test_tied_splits_go_to_the_lowest_feature_and_cut():
    values = np.repeat(np.float32([0, 1, 2]), N_ROWS // 3)
    examples = Examples(np.column_stack([values] * 6), Targets(np.float32(values == 1) * 4))
    forest = fit("cuda", examples, max_depth=1, base_score=1, reg_lambda=0).model.forest
    assert (forest.features[0], forest.thresholds[0]) == (0, 1)


def test_a_tree_outgrows_its_first_nodes_and_its_slots(monkeypatch):
    monkeypatch.setattr(host_grower, "_FIRST_CAPACITY", 8)
    monkeypatch.setattr(placement, "_MOST_HISTOGRAM_BYTES", 1)
    assert len(assert_like_cpu(make_examples(), max_depth=4).forest.left) > 16


def test_constant_features_give_a_stump():
    examples = replace(make_examples(), features=np.ones((N_ROWS, 2), np.float32))
    assert len(assert_like_cpu(examples, base_score=0).forest.left) == 1


@pytest.mark.parametrize("objective", ["reg:squarederror", "reg:absoluteerror"])
def test_continuing_with_validation_rows_and_base_margins(objective, rng):
    examples = replace(make_examples("categorical"), base_margins=rng.random(N_ROWS, np.float32))
    base_model = fit("cpu", examples, 2, objective=objective).model
    validation = make_examples("categorical", seed=1)
    model = assert_like_cpu(examples, base_model=base_model, validation=validation, objective=objective, max_depth=2)
    assert fit("cpu", examples, base_model=model, objective=objective).model.n_rounds == 4


@pytest.mark.parametrize(
    ("settings", "sample_fits"),
    [
        ({}, False),
        ({"subsample": 0.3}, False),
        ({"subsample": 0.3}, True),
        ({"subsample": 0.3, "sampling_method": "gradient_based"}, True),
    ],
)
def test_streamed_rows_give_the_same_trees(settings, sample_fits, monkeypatch):
    examples, validation = make_examples("categorical"), make_examples("categorical", seed=1)
    resident = fit("cuda", examples, validation=validation, **settings)
    stream(monkeypatch, N_ROWS, sample_fits)
    shards, examine = set(), grower.DeviceGrower.examine
    monkeypatch.setattr(
        grower.DeviceGrower, "examine", lambda self, jobs: shards.add(len(self._shards)) or examine(self, jobs)
    )
    streamed = fit("cuda", examples, validation=validation, **settings)
    assert shards == {1 if sample_fits else 3}
    assert_same_trees(streamed.model, resident.model)
    assert streamed.scores == resident.scores


def test_rows_that_the_host_reads_in_batches(monkeypatch):
    examples = make_examples("categorical")
    source = RowSource(examples.features.shape, lambda start, stop: np.asfortranarray(examples.features[start:stop]))
    monkeypatch.setattr(Placement, "batches", lambda _self, part, _spill: lambda: source.batches(N_ROWS // 4 + 1))
    assert_same_trees(fit("cuda", replace(examples, features=source)).model, fit("cuda", examples).model)


def test_very_sparse_rows_are_refused():
    features = SparseMatrix(np.arange(51), np.arange(50, dtype=np.int32), np.ones(50, np.float32), 1000)
    with pytest.raises(ParameterError, match="all 1000 features"):
        fit("cuda", Examples(features, Targets(np.zeros(50, np.float32))))


def test_a_device_too_small_for_the_rows_is_refused(monkeypatch):
    monkeypatch.setattr(placement, "free_bytes", lambda: 10 * N_ROWS)
    with pytest.raises(BudgetError, match="GPU's memory"):
        fit("cuda", make_examples())


@pytest.mark.parametrize("settings", [{}, {"subsample": 0.5, "sampling_method": "gradient_based"}])
def test_gradients_that_are_not_finite_are_refused(settings):
    examples = replace(make_examples(), base_margins=np.full(N_ROWS, 200, np.float32))
    with pytest.raises(DivergedError):
        fit("cuda", examples, objective="count:poisson", **settings)
