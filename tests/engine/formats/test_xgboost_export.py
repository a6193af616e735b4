import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import xgboost
from numpy.testing import assert_allclose, assert_array_equal

from engine.errors import NotExportableError
from engine.formats.xgboost_export import export_xgboost
from engine.formats.xgboost_import import import_xgboost
from engine.learners import parse_params
from engine.objectives.registry import make_objective
from tests.engine.formats.objectives import EVERY_OBJECTIVE, predictions
from tests.engine.tree.random_forests import model_of, random_model, random_rows, random_tree

NAMES = list("abcde")
NUMERIC = [None] * 5


def in_xgboost(model, names=NAMES, categories=NUMERIC, **options):
    return xgboost.Booster({"nthread": 1}, model_file=bytearray(export_xgboost(model, names, categories, **options)))


@pytest.mark.parametrize("params", EVERY_OBJECTIVE.values(), ids=EVERY_OBJECTIVE)
def test_xgboost_predicts_the_same_under_every_objective(rng, params):
    n_outputs = make_objective(parse_params(params)).n_outputs
    model = random_model(rng, n_outputs=n_outputs, params=params, levels={1: 70})
    rows = random_rows(rng, 300, 5, levels={1: 200})
    booster = in_xgboost(model)
    matrix = xgboost.DMatrix(rows, feature_names=NAMES, feature_types=booster.feature_types, enable_categorical=True)
    theirs = booster.predict(matrix, strict_shape=True)
    theirs = np.sort(theirs) if "quantile_alpha" in params else theirs  # XGBoost 3.2 lets quantiles cross
    assert_allclose(theirs, predictions(model, rows), rtol=1e-5, atol=1e-5)
    assert_array_equal(booster.predict(matrix, pred_leaf=True), model.leaves(rows))
    assert_allclose(
        booster.predict(matrix, pred_contribs=True, strict_shape=True), model.contributions(rows), atol=1e-5
    )
    assert import_xgboost(bytes(booster.save_raw("json"))).model.params == parse_params(params)


@pytest.mark.parametrize("objective", ["binary:logistic", "reg:gamma", "reg:squarederror"])
@pytest.mark.parametrize("intercept", [-100, -15, -9, 0, 9, 15, 100])
def test_extreme_intercepts_survive(rng, objective, intercept):
    model = replace(random_model(rng, params={"objective": objective}), intercepts=np.float32([intercept]))
    rows = random_rows(rng, 50, 5)
    found = in_xgboost(model).inplace_predict(rows, predict_type="margin")
    assert_allclose(found, model.margins(rows)[0], rtol=1e-6, atol=2e-6)


def test_thresholds_keep_every_bit(rng):
    cuts = rng.integers(2**32, size=400, dtype=np.uint32).view(np.float32)
    cuts = np.concatenate([cuts[np.isfinite(cuts)], np.float32([0, 1, 1e-45, 1e10, 3.4028235e38, -3.4028235e38])])
    model = model_of([random_tree(rng, 1, 1)._replace(thresholds=np.float32([cut, 0, 0])) for cut in cuts], 1)
    returned = import_xgboost(bytes(in_xgboost(model, ["x"], [None]).save_raw("json"))).model
    assert_array_equal(returned.forest.thresholds[::3], cuts)


def test_a_model_for_base_margins_keeps_its_intercepts_out_of_the_leaves(rng):
    model, rows = random_model(rng, n_outputs=3), random_rows(rng, 50, 5)
    base_margins = rng.normal(size=(50, 3)).astype(np.float32)
    found = in_xgboost(model, base_margin=True).inplace_predict(rows, predict_type="margin", base_margin=base_margins)
    assert_allclose(found, model.margins(rows, base_margins.T).T, atol=1e-6)


def test_rounds_stay_rounds(rng):
    model, rows = random_model(rng, n_outputs=3), random_rows(rng, 50, 5)
    found = in_xgboost(model).inplace_predict(rows, iteration_range=(0, 2), predict_type="margin")
    assert_allclose(found, model.first_rounds(2).margins(rows).T, atol=1e-6)


def test_xgboost_recodes_a_data_frame_by_our_category_names(rng):
    categories = [["pear", "Fig", "apple", "a b", "plum"], None, [30, -5, 10**12, 7]]
    levels = {0: 5, 2: 4}
    model, rows = random_model(rng, n_features=3, levels=levels), random_rows(rng, 200, 3, levels=levels, missing=0)
    frame = pd.DataFrame(
        {
            name: column if names is None else pd.Categorical([names[int(code)] for code in column])
            for name, column, names in zip("abc", rows.T, categories, strict=True)
        }
    )
    assert frame["a"].cat.categories.tolist() != categories[0]
    found = in_xgboost(model, list("abc"), categories).predict(xgboost.DMatrix(frame, enable_categorical=True))
    assert_allclose(found, model.margins(rows)[0], atol=1e-6)


def test_names_in_any_script_come_back(rng):
    names, categories = ["größe", '大"き\\さ'], [["Zürich", "Bern", "東京", ""], [1, "b"]]
    booster = in_xgboost(random_model(rng, n_features=2, levels={0: 4, 1: 2}), names, categories)
    assert booster.feature_names == names
    imported = import_xgboost(export_xgboost(random_model(rng, n_features=2), names, categories))
    assert (imported.feature_names, imported.categories) == (names, [categories[0], ["1", "b"]])


def test_forbidden_symbols_in_names_are_replaced(rng):
    booster = in_xgboost(random_model(rng), ["size [m]", "age<5", "a\fb", "d", "e"])
    assert booster.feature_names == ["size (m)", "agelt5", "a_b", "d", "e"]
    with pytest.raises(NotExportableError, match=r"both called 'a\(0\)'.*`ignore`"):
        in_xgboost(random_model(rng), ["a[0]", "a(0)", "c", "d", "e"])


def test_default_names_are_left_out_so_that_plain_matrices_work(rng):
    model, rows = random_model(rng), random_rows(rng, 20, 5, missing=0)
    booster = in_xgboost(model, [f"f{feature}" for feature in range(5)])
    found = booster.predict(xgboost.DMatrix(scipy.sparse.csr_matrix(rows)))
    assert_allclose(found, model.margins(np.where(rows == 0, np.float32("nan"), rows))[0], atol=1e-6)


def test_the_base_score_is_one_plain_number_as_old_versions_need(rng):
    document = json.loads(export_xgboost(random_model(rng, n_outputs=3), NAMES, NUMERIC))
    assert document["learner"]["learner_model_param"]["base_score"] == "0.0"


def test_intercepts_without_trees_to_carry_them_are_refused(rng):
    with pytest.raises(NotExportableError, match="num_boost_round"):
        in_xgboost(random_model(rng, n_rounds=0, n_outputs=3))
