import json
from functools import reduce
from operator import getitem
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xgboost
from numpy.testing import assert_allclose, assert_array_equal

from engine.errors import ModelFileError
from engine.formats.native import dump_model, load_model
from engine.formats.xgboost_import import import_xgboost
from tests.engine.formats.exercise import exercise
from tests.engine.formats.objectives import EVERY_OBJECTIVE, predictions
from tests.engine.tree.random_forests import random_rows

FOLDER = Path(__file__).parent / "xgboost_files"
OLD_FILES = sorted(path for path in FOLDER.glob("*/*.json") if path.stem != "expected")
TREES = "learner", "gradient_booster", "model"


@pytest.fixture
def rows(rng):
    return random_rows(rng, 400, 4)


def train(params, features, labels, rounds=3, **matrix_options):
    return xgboost.train(params | {"nthread": 1}, xgboost.DMatrix(features, labels, **matrix_options), rounds)


def as_json(booster):
    return bytes(booster.save_raw("json"))


def changed(data, path, value):
    document = json.loads(data)
    reduce(getitem, path[:-1], document)[path[-1]] = value
    return json.dumps(document).encode()


def frame_model(rng, names=("pear", "fig", "apple")):
    frame = pd.DataFrame(
        {
            "size": rng.normal(size=200),
            "fruit": pd.Categorical(rng.choice(names, 200), names),
            "shop": pd.Categorical(rng.choice([30, 10, 20], 200), [30, 10, 20]),
        }
    )
    labels = frame["size"] + 5 * (frame["fruit"] == names[1]) + 3 * (frame["shop"] == 20)
    return train({"max_depth": 2}, frame, labels, 2, enable_categorical=True), frame


@pytest.mark.parametrize("params", EVERY_OBJECTIVE.values(), ids=EVERY_OBJECTIVE)
def test_predictions_match_under_every_objective(rng, rows, params):
    labels = (rng.random(400) < 0.3) + (params["objective"] in ("reg:gamma", "survival:cox")) * rng.uniform(1, 2, 400)
    booster = train(params, rows, labels)
    model = import_xgboost(as_json(booster)).model
    assert_allclose(predictions(model, rows), booster.inplace_predict(rows, strict_shape=True), rtol=1e-5, atol=1e-5)
    assert {name: getattr(model.params, name) for name in params} == params
    assert model.params.max_depth == 6
    assert np.isnan(model.forest.rates).all()
    assert load_model(dump_model(model, {}))[0].n_rounds == 3


@pytest.mark.parametrize("path", OLD_FILES, ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_files_of_older_versions_predict_as_they_did(path):
    expected = json.loads(path.with_stem("expected").read_text())
    imported = import_xgboost(path.read_bytes())
    assert_allclose(predictions(imported.model, np.array(expected["rows"], np.float32)), expected[path.stem], atol=1e-5)
    assert imported.model.n_rounds == 2
    assert imported.categorical == [False, False, path.stem == "categorical"]
    assert (imported.feature_names, imported.categories) == (None, [None] * 3)


@pytest.mark.parametrize("base_score", [1e-8, 1e-5, 0.9999, 0.9999999])
def test_extreme_base_scores_give_the_same_margins(rows, base_score):
    booster = train({"objective": "binary:logistic", "base_score": base_score}, rows, rows[:, 0] > 0)
    margins = import_xgboost(as_json(booster)).model.margins(rows)[0]
    assert_allclose(margins, booster.inplace_predict(rows, predict_type="margin"), atol=1e-5)


def test_leaves_keep_their_numbers(rng, rows):
    booster = train({"grow_policy": "lossguide", "max_depth": 0, "max_leaves": 40}, rows, rng.normal(size=400))
    leaves = import_xgboost(as_json(booster)).model.leaves(rows)
    assert_array_equal(leaves, booster.predict(xgboost.DMatrix(rows), pred_leaf=True))


def test_deleted_nodes_are_dropped(rng, rows):
    booster = train({"tree_method": "exact", "gamma": 3}, rows, rng.normal(size=400))
    assert b'"num_deleted":"0"' not in as_json(booster)
    assert_array_equal(import_xgboost(as_json(booster)).model.margins(rows)[0], booster.inplace_predict(rows))


def test_nodes_may_come_in_any_order(rng, rows):
    booster = train({}, rows, rng.normal(size=400))
    document = json.loads(as_json(booster))
    for tree in reduce(getitem, TREES, document)["trees"]:
        old = np.concatenate([[0], 1 + rng.permutation(len(tree["parents"]) - 1)])
        tree.update({key: np.array(items)[old].tolist() for key, items in tree.items() if np.shape(items) == old.shape})
        for side in ("left_children", "right_children"):
            tree[side] = np.append(np.argsort(old), -1)[tree[side]].tolist()
    model = import_xgboost(json.dumps(document).encode()).model
    assert_array_equal(model.margins(rows)[0], booster.inplace_predict(rows))


def test_dart_weights_scale_their_trees(rng, rows):
    booster = train({"booster": "dart", "rate_drop": 0.5}, rows, rng.normal(size=400), 6)
    assert_allclose(import_xgboost(as_json(booster)).model.margins(rows)[0], booster.inplace_predict(rows), atol=1e-5)


def test_a_data_frames_names_and_categories_are_kept(rng):
    booster, frame = frame_model(rng)
    imported = import_xgboost(as_json(booster))
    assert (imported.feature_names, imported.categorical) == (["size", "fruit", "shop"], [False, True, True])
    assert imported.categories == [None, ["pear", "fig", "apple"], [30, 10, 20]]
    codes = np.column_stack([frame["size"], frame["fruit"].cat.codes, frame["shop"].cat.codes]).astype(np.float32)
    assert_array_equal(imported.model.margins(codes)[0], booster.inplace_predict(frame))


def test_category_names_that_xgboost_garbled_are_refused(rng):
    """These would otherwise come back as "Züric" and "hBer"."""
    with pytest.raises(ModelFileError, match="not ASCII"):
        import_xgboost(as_json(frame_model(rng, ("Zürich", "Bern"))[0]))


def test_early_stopping_is_honoured_as_by_whatever_saved_the_file(rng, rows, tmp_path):
    labels = rng.normal(size=400)
    estimator = xgboost.XGBRegressor(early_stopping_rounds=3, n_jobs=1)
    estimator.fit(rows[:300], labels[:300], eval_set=[(rows[300:], labels[300:])], verbose=False)
    estimator.save_model(tmp_path / "model.json")
    stopped = import_xgboost((tmp_path / "model.json").read_bytes()).model
    whole = import_xgboost(as_json(estimator.get_booster())).model
    assert whole.n_rounds == stopped.n_rounds + 3
    assert_array_equal(stopped.margins(rows)[0], estimator.predict(rows))
    assert_array_equal(whole.margins(rows)[0], estimator.get_booster().inplace_predict(rows))


@pytest.mark.parametrize(
    ("params", "n_targets", "message"),
    [
        ({"booster": "gblinear"}, 2, "Multi-target"),
        ({}, 2, "Multi-target"),
        ({"multi_strategy": "multi_output_tree"}, 2, "Vector leaves"),
    ],
)
def test_unsupported_models_are_refused_by_name(rng, rows, params, n_targets, message):
    with pytest.raises(ModelFileError, match=message):
        import_xgboost(as_json(train(params, rows, rng.normal(size=(400, n_targets)))))


def test_other_formats_are_refused_with_the_way_to_save(rng, rows):
    booster = train({}, rows, rng.normal(size=400))
    for data, message in {
        bytes(booster.save_raw("ubj")): "UBJSON",
        booster.get_dump(dump_format="json")[0].encode(): "a dump",
        as_json(booster)[:-9]: "not an XGBoost JSON model",
        b"[" * 100_000: "not an XGBoost JSON model",
        b"": "not an XGBoost JSON model",
    }.items():
        with pytest.raises(ModelFileError, match=f"{message}.*save_model"):
            import_xgboost(data)


@pytest.mark.parametrize(
    ("path", "value", "message"),
    [
        ((*TREES, "trees", 0, "left_children", 1), 0, "its own ancestor"),
        ((*TREES, "trees", 0, "left_children", 1), 5, "two parents"),
        ((*TREES, "trees", 0, "right_children", 0), 7, "outside its tree"),
        ((*TREES, "trees", 0, "right_children", 0), -1, "only one child"),
        ((*TREES, "trees", 0, "split_indices", 0), 3, "feature that does not exist"),
        ((*TREES, "trees", 0, "split_conditions", 6), 1e39, "leaf value"),
        ((*TREES, "trees", 0, "categories", 0), 2**24, "code outside"),
        ((*TREES, "trees", 0, "categories_sizes", 0), 2**31 - 1, "categories of a tree"),
        ((*TREES, "trees", 0, "tree_param", "num_nodes"), str(10**30), "an entry per node"),
        ((*TREES, "trees", 0, "tree_param", "num_deleted"), "2", "cannot be reached"),
        ((*TREES, "tree_info", 1), 1, "output that does not exist"),
        (("learner", "learner_model_param", "num_feature"), "4000000000", "4,000,000,000 features"),
        (("learner", "learner_model_param", "base_score"), "[1,2]", "base_score"),
        (("learner", "objective", "name"), "survival:aft", "survival:aft"),
        (("learner", "feature_names", 0), "shop", "one name"),
    ],
)
def test_damage_is_refused_by_its_fault(rng, path, value, message):
    with pytest.raises(ModelFileError, match=message):
        import_xgboost(changed(as_json(frame_model(rng)[0]), path, value))


def every_path(item, path=()):
    children = item.items() if isinstance(item, dict) else enumerate(item) if isinstance(item, list) else ()
    for key, child in children:
        yield (*path, key)
        yield from every_path(child, (*path, key))


def test_a_mutated_file_is_refused_or_safe_to_use(rng):
    numbers = [-2, -1, 0, 1, 2, 3, 6, 2**31 - 1, 2**63, 10**30, 0.5, 1e39, float("nan"), float("-inf")]
    junk = [*numbers, *numbers, *map(str, numbers), None, True, "", "x", [], [[]], [0], {}, {"name": 1}]
    files = [as_json(frame_model(rng)[0]), *(path.read_bytes() for path in OLD_FILES)]
    refused = 0
    for data in files:
        paths = list(every_path(json.loads(data)))
        for _ in range(1000 if data is files[0] else 80):
            try:
                imported = import_xgboost(changed(data, paths[rng.integers(len(paths))], junk[rng.integers(len(junk))]))
            except ModelFileError:
                refused += 1
            else:
                exercise(imported.model)
    assert refused > 1000
