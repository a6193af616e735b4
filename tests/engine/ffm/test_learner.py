import tracemalloc
from dataclasses import replace
from unittest.mock import Mock

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from engine.budget import MEGABYTE, Budget
from engine.checkpoint import Checkpoint, Standing
from engine.data.matrix import Examples, RowSource, Targets
from engine.errors import BudgetError, DivergedError, ParameterError
from engine.ffm.params import FfmParams
from engine.formats.checkpoint import read_checkpoint, write_checkpoint
from engine.formats.native import dump_model
from engine.learning import Snapshot
from engine.threads import Team
from engine.training import Schedule, train
from tests.engine.ffm.reference import fit, parity, random_rows, sparse

BINARY = {"objective": "binary:logistic"}
OPTIMISERS = ["sgd", "adagrad", "ftrl"]


def accuracy(model, examples):
    return np.mean((model.margins(examples.features)[0] > 0) == examples.targets.labels)


def rmse(model, table, labels):
    return np.sqrt(np.mean((model.margins(table)[0].astype(float) - labels) ** 2))


def ratings(rng, n_rows):
    """Users and items with a bias and a taste each, and noise of 0.5."""
    world, ids = np.random.default_rng(1).normal(size=(4, 100)), rng.integers(0, 100, (n_rows, 2))
    users, items = ids.T
    labels = world[0, users] + world[1, items] + world[2, users] * world[3, items] + rng.normal(0, 0.5, n_rows)
    return Examples(ids.astype("f4"), Targets(labels.astype("f4")), np.int32([100, 100]))


@pytest.mark.parametrize("optimizer", OPTIMISERS)
def test_learns_an_interaction_without_main_effects(rng, optimizer):
    assert accuracy(fit(parity(rng, 2000), optimizer=optimizer, **BINARY), parity(rng, 500)) == 1


@pytest.mark.parametrize("optimizer", OPTIMISERS)
@pytest.mark.parametrize("threads", [2, 16])
def test_threads_learn_as_well_as_one(rng, optimizer, threads):
    examples, test = ratings(rng, 160_000), ratings(rng, 5000)
    alone, together = (
        rmse(fit(examples, 3, threads=count, optimizer=optimizer), test.features, test.targets.labels)
        for count in (1, threads)
    )
    assert together < 1.05 * alone < 0.65


@pytest.mark.parametrize("optimizer", OPTIMISERS)
def test_continuing_equals_one_longer_run(rng, optimizer):
    examples = ratings(rng, 1000)
    whole = fit(examples, 5, optimizer=optimizer)
    resumed = fit(examples, 3, fit(examples, 2, optimizer=optimizer), optimizer=optimizer)
    assert resumed.n_rounds == 5
    assert_array_equal(resumed.factors, whole.factors)
    assert_array_equal(resumed.state, whole.state)
    assert not np.array_equal(fit(examples, 5, optimizer=optimizer, seed=1).factors, whole.factors)


def test_ftrl_takes_over_the_weights_of_another_optimiser(rng):
    examples = ratings(rng, 5000)
    base = fit(examples)
    taken_over = fit(examples, 1, base.without_state(), optimizer="ftrl", ftrl_alpha=1e-6)
    assert_allclose(taken_over.weights, base.weights, atol=1e-3)


@pytest.mark.parametrize("hash_bits", [None, 12])
def test_continuing_learns_new_features_and_leaves_absent_ones(hash_bits):
    def examples(first):
        return Examples(sparse([[(0, first, 1)], [(0, first + 1, 1)]] * 100, 4), Targets(np.float32([0, 1] * 100)))

    base = fit(examples(2), hash_bits=hash_bits, **BINARY)
    model = fit(examples(0), 15, base, hash_bits=hash_bits, **BINARY)
    assert accuracy(model, examples(0)) == accuracy(model, examples(2)) == 1
    assert_array_equal(model.weights[1:3], base.weights[1:3])


@pytest.mark.parametrize("change", [{"factors": 8}, {"hash_bits": 4}, BINARY])
def test_continuing_cannot_reshape_the_model(rng, change):
    examples = parity(rng, 50)
    with pytest.raises(ParameterError, match=next(iter(change))):
        fit(examples, 1, fit(examples, 1), **change)


def test_early_stopping_keeps_the_best_epoch(rng):
    examples, validation, params = ratings(rng, 600), ratings(rng, 600), FfmParams(shrinkage=0, factors=16)
    validation = replace(validation, targets=Targets(validation.targets.labels / 2))  # best met half way
    outcome = train(params, examples, Schedule(50, 3), validation=validation)
    assert outcome.model.n_rounds == outcome.best_round == outcome.rounds_run - 3
    assert_array_equal(outcome.model.factors, train(params, examples, Schedule(outcome.best_round)).model.factors)
    for name, part in {"train": examples, "validation": validation}.items():
        assert_allclose(rmse(outcome.model, part.features, part.targets.labels), outcome.scores[name]["rmse"], 1e-5)


def test_rows_count_by_weight():
    table, labels = np.zeros((3000, 1), "f4"), np.float32([0, 1, 1000] * 1000)
    table[2::3] = 1
    model = fit(Examples(table, Targets(labels, np.float32([1e6, 3e6, 0] * 1000)), np.int32([2])))
    assert_allclose(model.margins(table[:1]), 0.75, atol=0.03)
    assert len(model.encoding.keys) == 1


def test_base_margins_are_offsets(rng):
    examples, offsets = ratings(rng, 2000), rng.normal(0, 100, 2000).astype("f4")
    shifted = replace(examples, targets=Targets(examples.targets.labels + offsets), base_margins=offsets)
    errors = fit(shifted).margins(examples.features, offsets)[0] - shifted.targets.labels
    assert errors.std() < 1


@pytest.mark.parametrize("scale", [1e-12, 1, 1e20])
def test_units_of_labels_and_columns_do_not_matter(rng, scale):
    table = rng.uniform(-1, 1, (6000, 3))
    labels = (np.sin(3 * table[:, 0]) + table[:, 1] * table[:, 2] + 50) * scale
    table = (table * [1e-9, 1e30, 10] + [0, 0, 2000]).astype("f4")
    model = fit(Examples(table[:5000], Targets(labels[:5000].astype("f4"))))
    assert rmse(model, table[5000:], labels[5000:]) < 0.06 * scale


def test_whole_numbers_that_repeat_are_learnt_as_ids(rng):
    examples, test = replace(ratings(rng, 20_000), category_counts=None), ratings(rng, 2000)
    assert rmse(fit(examples), test.features, test.targets.labels) < 0.6


def test_default_epochs_do_not_memorise_noise(rng):
    table = rng.integers(0, 300, (4000, 20)).astype("f4")
    examples = Examples(table[:2000], Targets(rng.integers(0, 2, 2000).astype("f4")), np.full(20, 300))
    shrunk, free = (fit(examples, shrinkage=amount, **BINARY).margins(table[2000:]).std() for amount in (1, 0))
    assert shrunk < 0.35 < free / 2


def test_one_wild_label_or_value_spoils_nothing(rng):
    examples = ratings(rng, 3000)
    examples.targets.labels[7] = 1e9
    assert np.isfinite(fit(examples).margins(examples.features)).all()
    rows = [[(0, row % 2, 1), (1, 2, rng.uniform(1e30, 2e30))] for row in range(400)]
    examples = Examples(sparse(rows, 3), Targets(np.float32([0, 1] * 200)))
    assert accuracy(fit(examples, **BINARY), examples) == 1


def test_rows_without_features_predict_the_mean():
    model = fit(Examples(sparse([[]] * 4, 3), Targets(np.full(4, 7, "f4"))))
    assert_allclose(model.margins(sparse([[(0, 1, 1)], []], 3)), 7)


@pytest.mark.parametrize("threads", [1, 2])
def test_a_runaway_update_names_the_row_and_the_setting(rng, threads):
    with pytest.raises(DivergedError, match=r"epoch 1.* row \d+ .*Lower `eta`"):
        fit(ratings(rng, 40_000), optimizer="sgd", eta=50, threads=threads)


def test_a_model_beyond_the_budget_is_refused_with_its_size():
    rows = [[(field, 90 * row + field, 1) for field in range(90)] for row in range(100)]
    examples = Examples(sparse(rows, 9000), Targets(np.arange(100, dtype="f4")), budget=Budget(50 * MEGABYTE))
    with pytest.raises(BudgetError, match=r"48\d MB for a model of 9,000 features, 90 fields and 50 factors"):
        fit(examples, factors=50)
    assert len(fit(examples, 1, factors=50, hash_bits=8).weights) == 1 + 2**8


def test_the_budget_covers_saving_resuming_and_a_base_model(tmp_path):
    rows = [[(field, 40 * row + field, 1) for field in range(40)] for row in range(100)]
    unlimited, params = Examples(sparse(rows, 4000), Targets(np.arange(100, dtype="f4"))), FfmParams(factors=32)
    base = fit(unlimited, 1, factors=32)
    write_checkpoint(Checkpoint(Standing(1), *[Snapshot(base, {})] * 2), tmp_path / "saved")
    checkpoints = Mock(load=lambda: read_checkpoint(tmp_path / "saved", params))
    tracemalloc.start()
    dump_model(train(params, unlimited, Schedule(2), checkpoints=checkpoints).model, {})
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    for base_model, size in (None, peak), (base, peak + base.factors.nbytes):
        with pytest.raises(BudgetError):
            train(params, replace(unlimited, budget=Budget(0.95 * size)), Schedule(1), base_model=base_model)
        train(params, replace(unlimited, budget=Budget(1.1 * size)), Schedule(1), base_model=base_model)


def test_a_size_past_32_bits_is_worked_out_before_anything_is_allocated():
    rows = [[(field, 90 * row + field, 1) for field in range(90)] for row in range(5556)]
    examples = Examples(sparse(rows, 500_040), Targets(np.arange(5556, dtype="f4")), budget=Budget(4000 * MEGABYTE))
    with pytest.raises(BudgetError, match=r"2\d{4} MB for a model of 500,040 features, 90 fields and 50 factors"):
        fit(examples, factors=50)


def test_sorted_rows_stream_from_a_source_within_the_budget(rng):
    examples, test, budget = parity(rng, 60_000, 30), parity(rng, 1000, 30), 5 * MEGABYTE
    order = examples.targets.labels.argsort()
    table = examples.features[order]
    source = RowSource(table.shape, lambda start, stop: table[start:stop].copy())
    streamed = Examples(source, Targets(examples.targets.labels[order]), examples.category_counts, None, Budget(budget))
    fit(test, 1, **BINARY)  # loading kernels takes memory too
    tracemalloc.start()
    model = fit(streamed, 2, **BINARY)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < budget < table.nbytes
    assert accuracy(model, test) == 1


def test_a_sparse_source_that_fits_trains_like_a_matrix(rng):
    rows, targets = random_rows(rng, 3000), Targets(rng.normal(size=3000).astype("f4"))
    source = RowSource((3000, 12), lambda start, stop: sparse(rows[start:stop], 12), sum(map(len, rows)))
    from_source = fit(Examples(source, targets, budget=Budget(3 * MEGABYTE)), 2)
    assert_array_equal(from_source.factors, fit(Examples(sparse(rows, 12), targets), 2).factors)


@pytest.mark.parametrize("settings", [{"objective": "multi:softprob"}, {"eps": 0}, {"ftrl_alpha": 0}, {"max_depth": 3}])
def test_unusable_settings_are_refused_by_name(settings):
    with pytest.raises(ValueError, match=next(iter(settings))):
        FfmParams(**settings)


def test_a_row_scores_the_same_alone_in_any_batch_and_on_any_threads(rng):
    table = rng.normal(size=(9000, 12)).astype("f4")
    table[rng.random(table.shape) < 0.1] = np.nan
    model = fit(Examples(table, Targets(np.nan_to_num(table[:, 0] * table[:, 1]))), 1, factors=16)
    with Team(3) as team:
        margins = model.margins(np.asfortranarray(table), team=team)
    assert_array_equal(margins, model.margins(table))
    assert_array_equal(margins[0, -20:], [model.margins(row[None])[0, 0] for row in table[-20:]])
