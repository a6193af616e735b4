import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from engine.data.matrix import Examples, Targets
from engine.errors import EngineError
from tests.engine.ffm.reference import fit, parity, random_rows, score, sparse, unpack


@pytest.fixture
def rows(rng):
    return random_rows(rng, 200)


@pytest.fixture
def model(rng, rows):
    return fit(Examples(sparse(rows, 14), Targets(rng.normal(size=200).astype("f4"))), 3, shrinkage=0)


def test_unseen_features_and_fields_are_skipped(model, rows):
    padded = [[*row, (0, 13, 5.0), (9, 2, 1.0)] for row in rows]
    assert_array_equal(model.margins(sparse(padded, 14)), model.margins(sparse(rows, 14)))


def test_features_without_fields_take_those_of_training(model, rows):
    matrix, table = sparse(rows, 14), np.full((200, 14), np.nan, "f4")
    table[np.repeat(np.arange(200), np.diff(matrix.row_starts)), matrix.features] = matrix.values
    table[:, 13] = 1
    assert_array_equal(model.margins(table), model.margins(matrix))
    assert_array_equal(model.margins(matrix._replace(fields=None)), model.margins(matrix))


def test_one_index_in_two_fields_is_two_features():
    matrix = sparse([[(0, 1, 1)], [(1, 1, 1)]] * 100, 2)
    margins = fit(Examples(matrix, Targets(np.float32([0, 1] * 100)))).margins(matrix)
    assert_allclose(margins[0, :2], [0, 1], atol=0.05)


def test_rows_without_fields_are_one_field(rng, rows):
    matrix = sparse(rows, 12)
    model = fit(Examples(matrix._replace(fields=None), Targets(rng.normal(size=200).astype("f4"))), normalize=False)
    expected = [model.intercept + model.unit * score(*unpack(model), [(0, i, x) for _, i, x in row]) for row in rows]
    assert_allclose(model.margins(matrix)[0], expected, atol=1e-5)


def test_a_model_of_a_table_reads_absent_entries_as_zero(rng):
    table = rng.normal(size=(300, 3)).astype("f4")
    model = fit(Examples(table, Targets(table.sum(axis=1))))
    assert_array_equal(model.margins(sparse([[(0, 1, 0.5)]], 3)), model.margins(np.float32([[0, 0.5, 0]])))


def test_missing_is_learnt_and_numbers_beyond_the_knots_are_clamped(rng):
    table = np.where(rng.random((3000, 1)) < 0.2, np.nan, rng.random((3000, 1))).astype("f4")
    model = fit(Examples(table, Targets(np.nan_to_num(table[:, 0], nan=3))))
    assert_allclose(model.margins(np.float32([[np.nan], [0.3], [-3e38], [3e38]]))[0], [3, 0.3, 0, 1], atol=0.05)


def test_contributions_halve_each_pair_and_sum_to_the_margin(rng, rows):
    model = fit(Examples(sparse(rows, 12), Targets(rng.normal(size=200).astype("f4"))), 3, shrinkage=0, normalize=False)
    shares, parts = model.contributions(sparse(rows, 12))[:, 0], unpack(model)
    assert_allclose(shares.sum(axis=1), model.margins(sparse(rows, 12))[0], atol=1e-5)
    for row, row_shares in zip(rows[:10], shares, strict=False):
        for entry in row:
            joining_first = score(*parts, [entry]) - score(*parts, [])
            joining_last = score(*parts, row) - score(*parts, [other for other in row if other != entry])
            assert_allclose(row_shares[entry[1]], model.unit * (joining_first + joining_last) / 2, atol=1e-5)


def test_importance_finds_the_interacting_columns(rng):
    importance = fit(parity(rng, 2000), objective="binary:logistic").importance()["factors"]
    assert importance[:2].min() > 3 * importance[2:].max()


def test_rows_of_another_width_are_refused_and_none_are_fine(model):
    with pytest.raises(EngineError, match="takes 14 features"):
        model.margins(np.zeros((1, 3), "f4"))
    assert model.margins(np.zeros((0, 14), "f4")).shape == (1, 0)
    assert model.contributions(sparse([], 14)).shape == (0, 1, 15)
