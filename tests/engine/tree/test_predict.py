import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from engine.errors import EngineError
from engine.threads import Team
from engine.tree import explain_shapley, predict_blocks, predict_masks, predict_walk
from engine.tree.forest import slice_forest
from engine.tree.predict import Predictor
from engine.tree.predict_rows import as_rows
from engine.tree.predict_warmup import warm_prediction
from tests.engine.tree.random_forests import (
    model_of,
    random_model,
    random_rows,
    random_tree,
    reference_leaves,
    reference_margins,
    to_sparse,
)


def read_only(rows):
    frozen = rows.copy()
    frozen.setflags(write=False)
    return frozen


LAYOUTS = {
    "c": np.ascontiguousarray,
    "fortran": np.asfortranarray,
    "read-only": read_only,
    "strided": lambda rows: np.repeat(np.repeat(rows, 2, axis=0), 2, axis=1)[::2, ::2],
    "rows of fortran": lambda rows: np.asfortranarray(np.vstack([rows, rows]))[: len(rows)],
    "sparse": to_sparse,
}


def block_margins(model, features):
    """By the block scorer, whatever the predictor would choose."""
    margins, predictor = model.starting_margins(features.shape[0]), model.predictor
    scorer = predict_blocks.BlockScorer(predictor.packed, predictor.conditions)
    scorer.add_margins(as_rows(features, model.n_features), 0, features.shape[0], margins)
    return margins


def assert_all_ways_agree(model, rows, layout=np.ascontiguousarray):
    features, expected = layout(rows), reference_margins(model, rows)
    assert_array_equal(model.leaves(features), reference_leaves(model.forest, rows))
    assert_array_equal(model.margins(features), expected)
    assert_array_equal(block_margins(model, features), expected)


@pytest.mark.parametrize("layout", LAYOUTS)
@given(
    seed=st.integers(0, 2**32),
    n_rows=st.sampled_from([0, 1, 2, 15, 17, 64, 257, 512, 513, 1100]),
    n_features=st.sampled_from([1, 2, 5, 16, 17, 40]),
    most_splits=st.sampled_from([0, 3, 63, 64, 150]),
    grid=st.sampled_from([3, 40, 1000]),
    n_outputs=st.sampled_from([1, 3]),
    n_levels=st.sampled_from([0, 2, 400]),
)
def test_margins_and_leaves_match_a_plain_walk(
    layout, seed, n_rows, n_features, most_splits, grid, n_outputs, n_levels
):
    rng = np.random.default_rng(seed)
    shape = {"grid": grid, "levels": {n_features - 1: n_levels} if n_levels else None}
    model = random_model(rng, 2, most_splits, n_features, n_outputs, **shape)
    assert_all_ways_agree(model, random_rows(rng, n_rows, n_features, **shape), LAYOUTS[layout])


@pytest.mark.parametrize("n_cuts", [1, 16, 17, 63, 64, 95, 96, 127, 128, 255, 256, 257, 700])
def test_every_cut_holds_in_every_kind_of_search(rng, n_cuts):
    cuts = np.linspace(-1, 1, n_cuts, dtype=np.float32)
    trees = [random_tree(rng, 1, 1)._replace(thresholds=np.float32([cut, 0, 0])) for cut in cuts]
    rows = np.concatenate([cuts, np.nextafter(cuts, -9), np.nextafter(cuts, 9), [np.nan]], dtype=np.float32)[:, None]
    assert_all_ways_agree(model_of(trees, 1), rows)


@pytest.mark.parametrize("layout", ["c", "sparse"])
def test_extreme_thresholds_and_signed_zeros(rng, layout):
    extremes = np.float32([-3.4028235e38, -1e-45, -0.0, 0.0, 1e-45, 3.4028235e38])
    trees = [random_tree(rng, 1, 1)._replace(thresholds=np.float32([cut, 0, 0])) for cut in extremes]
    assert_all_ways_agree(model_of(trees, 1), extremes[:, None], LAYOUTS[layout])


def test_codes_outside_the_known_ones_go_left(rng):
    tree = random_tree(rng, 1, 1)._replace(category_starts=np.array([0, 3, 3, 3]), categories=np.int32([0, 1, 65534]))
    rows = np.float32([[-1], [-0.5], [-1e30], [2], [65535], [2**31], [1e30], [0], [1], [65534]])
    assert model_of([tree], 1).leaves(rows).ravel().tolist() == [1] * 7 + [2] * 3
    assert_all_ways_agree(model_of([tree], 1), rows)


@pytest.mark.parametrize("shape", [{"n_splits": 5000}, {"n_splits": 3000, "chain": True}])
def test_huge_and_very_deep_trees(rng, shape):
    model = model_of([random_tree(rng, n_features=30, grid=200, **shape)], 30)
    assert_all_ways_agree(model, random_rows(rng, 600, 30, grid=200))


def test_a_forest_without_trees_gives_its_intercepts(rng):
    assert_all_ways_agree(random_model(rng, n_rounds=0), random_rows(rng, 3, 5))


def test_a_row_gets_the_same_bits_alone_in_a_batch_and_on_any_team(rng):
    model, rows = random_model(rng, n_rounds=60), random_rows(rng, 30_001, 5)
    batch = model.margins(rows)
    assert_array_equal(np.hstack([model.margins(row[None]) for row in rows[:50]]), batch[:, :50])
    with Team(3) as team:
        assert_array_equal(model.margins(rows, team=team), batch)
        assert_array_equal(model.leaves(rows, team), model.leaves(rows))


def test_adding_trees_in_two_steps_equals_adding_them_at_once(rng):
    model, rows = random_model(rng, n_rounds=40), random_rows(rng, 2000, 5)
    margins = model.first_rounds(25).margins(rows)
    Predictor(slice_forest(model.forest, 25, 40), 5).add_margins(rows, margins)
    assert_array_equal(margins, model.margins(rows))


def test_threads_can_share_a_model(rng):
    model = random_model(rng, n_rounds=50)
    batches = [random_rows(rng, n_rows, 5) for n_rows in [1, 3000, 20, 5000] * 4]
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(model.margins, batches))
    for rows, margins in zip(batches, results, strict=True):
        assert_array_equal(margins, reference_margins(model, rows))


@pytest.mark.parametrize("method", ["margins", "leaves", "contributions"])
@pytest.mark.parametrize("layout", ["c", "sparse"])
def test_rows_of_the_wrong_width_are_refused(rng, method, layout):
    with pytest.raises(EngineError, match="takes 5 features, but the rows have 4"):
        getattr(random_model(rng), method)(LAYOUTS[layout](random_rows(rng, 3, 4)))


@pytest.mark.parametrize("shape", [(2, 4), (3, 3)])
def test_margins_of_the_wrong_shape_are_refused(rng, shape):
    with pytest.raises(ValueError, match="do not fit"):
        random_model(rng, n_outputs=3).predictor.add_margins(random_rows(rng, 4, 5), np.zeros(shape, np.float32))


def test_predicting_leaves_the_rows_writable(rng):
    rows = random_rows(rng, 3, 5)
    random_model(rng).margins(rows)
    assert rows.flags.writeable


def test_nothing_compiles_after_the_warm_up(rng):
    warm_prediction()
    model = random_model(rng, n_rounds=30, n_outputs=2, levels={0: 9})
    for layout in LAYOUTS.values():
        for n_rows in (1, 2000):
            features = layout(random_rows(rng, n_rows, 5))
            model.margins(features), model.leaves(features), model.first_rounds(2).contributions(features)
    for module in (explain_shapley, predict_blocks, predict_masks, predict_walk):
        counts = [len(kernel.signatures) for kernel in vars(module).values() if hasattr(kernel, "signatures")]
        assert set(counts) == {1}


def test_a_processor_without_wide_vectors_gets_the_same_margins():
    chosen = "test_every_cut_holds or test_huge_and or test_a_row_gets"
    finished = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", __file__, "-k", chosen],
        env=os.environ | {"NUMBA_CPU_NAME": "generic"},
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert finished.returncode == 0, finished.stdout
