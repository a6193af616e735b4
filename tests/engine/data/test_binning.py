import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from engine.data.binning import bin_matrix
from engine.data.columns import by_column
from engine.data.cuts import find_cuts
from engine.data.layout import NARROW, SPARSE, WIDE
from engine.data.matrix import Examples, Targets
from engine.threads import SOLO, Team
from tests.engine.tree.problems import to_sparse


def examples_of(features, weights=None, counts=None):
    return Examples(features, Targets(np.zeros(features.shape[0], np.float32), weights), counts)


def edges_of(values, max_bin, weights=None):
    features = np.asarray(values, np.float32)[:, None]
    columns = by_column(features)
    return find_cuts(lambda: [columns], columns.lengths, examples_of(features, weights), max_bin, 0, SOLO).edges


@given(st.lists(st.floats(width=32, allow_infinity=False), min_size=1, max_size=300))
def test_few_distinct_values_each_get_a_bin(values):
    present = np.array([value for value in values if not np.isnan(value)], np.float32)
    np.testing.assert_array_equal(edges_of(values, 300), np.unique(present))


def test_a_rare_value_is_found_among_many_rows():
    values = np.zeros(400_000)
    values[123_456] = 7
    np.testing.assert_array_equal(edges_of(values, 256), [0, 7])


@pytest.mark.parametrize("n_rows", [3000, 400_000])
@pytest.mark.parametrize("weighted", [False, True])
def test_cuts_lie_at_equal_steps_of_weighted_rank(n_rows, weighted, rng):
    values = rng.lognormal(size=n_rows).astype(np.float32)
    weights = np.where(values > 1, 9, 1).astype(np.float32) if weighted else np.ones(n_rows, np.float32)
    edges = edges_of(values, 16, weights if weighted else None)
    ranks = [weights[values < edge].sum() / weights.sum() for edge in edges]
    np.testing.assert_allclose(ranks, np.arange(16) / 16, atol=0.008)


@pytest.mark.parametrize("form", [np.ascontiguousarray, np.asfortranarray, to_sparse])
@pytest.mark.parametrize("max_bin", [5, 256, 700])
def test_both_copies_hold_each_value_s_bin(form, max_bin, rng, monkeypatch):
    monkeypatch.setattr("engine.data.columns._ENTRIES_PER_THREAD", 100)
    monkeypatch.setattr("engine.data.binning._CELLS_PER_THREAD", 100)
    n_rows = 4500
    dense = rng.integers(0, rng.choice([1, 2, 3, 11, 40, 256, 3000], 90), (n_rows, 90)).astype(np.float32) - 9
    dense[rng.random(dense.shape) < rng.choice([0, 0.3, 0.95, 1], 90)] = np.nan
    with Team(2) as team:
        layout, columns, rows = bin_matrix(by_column(form(dense), team), examples_of(dense), max_bin, 0, team)

    usable = [feature for feature in range(90) if len(np.unique(dense[:, feature])) > 1]
    assert sorted(layout.columns["feature"]) == usable
    for stripe in layout.stripes:
        for column in layout.columns[stripe["first_column"] :][: stripe["n_columns"]]:
            values, n_bins, place = dense[:, column["feature"]], column["n_bins"], column["place"]
            edges = layout.edges[column["first_edge"] :][:n_bins]
            expected = np.where(np.isnan(values), n_bins, np.searchsorted(edges[1:], values, "right"))
            assert n_bins <= max_bin
            if column["storage"] == SPARSE:
                down, across = np.full((2, n_rows), n_bins)
                run = slice(*columns.sparse_runs[place])
                down[columns.sparse_rows[run]] = columns.sparse_bins[run]
                starts = rows.sparse_starts[stripe["place"] * n_rows :][: n_rows + 1]
                bins = rows.sparse_cells[starts[0] : starts[-1]] - (column["first_cell"] - stripe["first_cell"])
                own = (bins >= 0) & (bins < n_bins)
                across[np.repeat(np.arange(n_rows), np.diff(starts))[own]] = bins[own]
            else:
                down = {NARROW: columns.narrow, WIDE: columns.wide}[column["storage"]][place]
                block = rows.narrow[stripe["place"] * n_rows :][: stripe["row_bytes"] * n_rows]
                elements = block.view(down.dtype).reshape(n_rows, -1)[:, column["element"]]
                across = elements >> column["shift"] & (1 << int(column["bits"])) - 1
                assert expected.max() < column["n_cells"]
            np.testing.assert_array_equal(down, expected)
            np.testing.assert_array_equal(across, expected)
