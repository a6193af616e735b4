from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from engine.budget import Budget
from engine.data.matrix import Examples, Targets, load
from engine.errors import LabelError
from engine.learners import parse_params
from engine.tuning.draw import Draw
from engine.tuning.splits import make_splits
from engine.tuning.subsets import take
from tests.engine.tuning.problems import as_sparse, noisy

CLASSES = parse_params({"objective": "multi:softprob", "num_class": 4})
NUMBERS = parse_params({})


def test_folds_share_out_each_class_and_keep_a_lone_row_for_training(rng):
    labels = rng.permutation(np.repeat(np.arange(4, dtype=np.float32), [500, 103, 5, 1]))
    held = np.array([mark()[1] for mark in Draw(Targets(labels), CLASSES).fold_sides(5)])
    assert_array_equal(held.sum(axis=0), labels != 3)
    counts = np.array([np.bincount(labels[fold].astype(int), minlength=4) for fold in held])
    assert np.ptp(counts, axis=0).tolist() == [0, 1, 0, 0]


def test_a_large_table_gets_one_stratified_holdout_and_a_bounded_sample(rng):
    labels = rng.permutation(np.repeat(np.arange(4, dtype=np.float32), [99_000, 949, 50, 1]))
    [mark] = Draw(Targets(labels), CLASSES).own_sides(40_000)
    training, held = mark()
    assert not (training & held).any()
    assert np.bincount(labels[held].astype(int)) == pytest.approx([7_920, 76, 4], abs=3)
    assert np.bincount(labels[training].astype(int)) == pytest.approx([31_680, 304, 16, 1], abs=3)


def test_groups_stay_whole(rng):
    starts = np.concatenate([[0], rng.integers(1, 9, 40).cumsum()])
    groups = np.repeat(np.arange(40), np.diff(starts)).astype(np.float32)
    examples = Examples(groups[:, None], Targets(groups % 2, None, starts))
    for split in make_splits(NUMBERS, examples, Draw(examples.targets, NUMBERS).fold_sides(4)):
        for part, n_groups in zip(split(), (30, 10), strict=True):
            numbers, firsts = np.unique(load(part.features), return_index=True)
            assert_array_equal(part.targets.group_starts[:-1], firsts)
            assert_array_equal(np.diff(part.targets.group_starts), np.diff(starts)[numbers.astype(int)])
            assert len(numbers) == n_groups


def test_a_category_that_only_held_out_rows_have_is_missing():
    examples = noisy(200, n_categories=80)
    for mark in Draw(examples.targets, NUMBERS).fold_sides(3):
        training, held = make_splits(NUMBERS, examples, [mark])[0]()
        before = [examples.features[side, 3].tolist() for side in mark()]
        dictionary = {code: number for number, code in enumerate(sorted(set(before[0])))}
        assert set(before[1]) - dictionary.keys()
        for part, codes in zip((training, held), before, strict=True):
            assert_array_equal(load(part.features)[:, 3], [dictionary.get(code, np.nan) for code in codes])
            assert part.category_counts[3] == len(dictionary)
    assert_array_equal(examples.features, noisy(200, n_categories=80).features)


@pytest.mark.parametrize("is_sparse", [False, True])
def test_any_run_of_a_subset_holds_its_rows(rng, is_sparse):
    dense = (rng.random((3000, 5)) * (rng.random((3000, 5)) < 0.4)).astype(np.float32)
    wanted, numbers = rng.random(3000) < 0.3, np.arange(3000, dtype=np.float32)
    wanted[1000:1800] = False
    examples = Examples(as_sparse(dense) if is_sparse else dense, Targets(numbers, numbers + 1), None, numbers + 2)
    part = take(replace(examples, budget=Budget(1000)), wanted)
    assert_array_equal([part.targets.labels, part.targets.weights - 1, part.base_margins - 2], [numbers[wanted]] * 3)
    assert part.features.n_entries == (np.count_nonzero(dense[wanted]) if is_sparse else None)
    for start, stop in (0, wanted.sum()), (7, 8), (200, 500):
        expected = dense[wanted][start:stop]
        np.testing.assert_equal(part.features.read(start, stop), as_sparse(expected) if is_sparse else expected)


def test_folds_that_cannot_be_judged_are_refused_or_skipped():
    targets = Targets(np.array([1, 1] + [0] * 20, np.float32))
    draw = Draw(targets, parse_params({"objective": "binary:logistic", "eval_metric": "auc"}))
    draw.check_folds(5, picks_best=False)
    with pytest.raises(LabelError, match="`auc` is undefined on fold"):
        draw.check_folds(5, picks_best=True)
    assert [targets.labels[mark()[1]].sum() for mark in draw.own_sides(enough_held=100)] == [1, 1]
