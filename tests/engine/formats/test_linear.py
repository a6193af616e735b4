import json

import numpy as np
import pytest
import safetensors.numpy
import xgboost
from numpy.testing import assert_allclose, assert_array_equal

from engine.errors import ModelFileError, NotExportableError
from engine.formats.native import dump_model, load_model
from engine.formats.xgboost_export import export_xgboost
from engine.formats.xgboost_import import import_xgboost
from tests.engine.linear.problems import examples_of, fit, labels_for, random_features

NAMES = [f"f{feature}" for feature in range(6)]
TASKS = pytest.mark.parametrize(
    "params",
    [
        {"objective": "reg:squarederror"},
        {"objective": "binary:logistic"},
        {"objective": "count:poisson"},
        {"objective": "survival:cox"},
        {"objective": "rank:pairwise"},
        {"objective": "multi:softprob", "num_class": 3},
    ],
    ids=str,
)


def margins_of(booster, features, **extra):
    return np.atleast_2d(booster.predict(xgboost.DMatrix(features, **extra), output_margin=True).T)


@TASKS
def test_an_exported_model_predicts_the_same_in_xgboost_and_back_here(rng, params):
    features = random_features(rng)
    labels, one_group = labels_for(params["objective"], features, rng), np.array([0, len(features)])
    model = fit(examples_of(features, labels, group_starts=one_group), 5, **params)
    data = export_xgboost(model, NAMES, [None] * 6)
    booster = xgboost.Booster(model_file=bytearray(data))
    assert booster.num_boosted_rounds() == 5
    assert_allclose(margins_of(booster, features), model.margins(features), atol=2e-6)
    assert_allclose(import_xgboost(data).model.margins(features), model.margins(features), atol=2e-6)


def test_an_exported_model_takes_base_margins(rng):
    features, offsets = random_features(rng), rng.normal(size=403).astype(np.float32)
    model = fit(examples_of(features, features[:, 0] + 5, base_margins=offsets), 5)
    booster = xgboost.Booster(model_file=bytearray(export_xgboost(model, NAMES, [None] * 6, base_margin=True)))
    assert_allclose(margins_of(booster, features, base_margin=offsets), model.margins(features, offsets), atol=2e-6)


@TASKS
def test_an_imported_model_predicts_and_explains_as_xgboost_does(rng, params):
    features = random_features(rng)
    matrix = xgboost.DMatrix(features, labels_for(params["objective"], features, rng))
    booster = xgboost.train(params | {"booster": "gblinear", "nthread": 1}, matrix, 4)
    model = import_xgboost(bytes(booster.save_raw("json"))).model
    assert model.n_rounds == 4
    assert model.importance().keys() == {"weight"}
    assert_allclose(model.margins(features), margins_of(booster, features), atol=2e-6)
    expected = booster.predict(matrix, pred_contribs=True, strict_shape=True)
    assert_allclose(model.contributions(features)[:, :, :-1], expected[:, :, :-1], atol=2e-6)


@pytest.mark.parametrize(
    ("origin", "unit", "counts", "message"),
    [(0, 1, [9], "'when' is categorical"), (1.7e9, 128, None, "'when' is so far from 0"), (0, 1e-42, None, "beyond")],
)
def test_what_xgboost_cannot_express_is_refused(rng, origin, unit, counts, message):
    steps = rng.integers(0, 9, 100)
    model = fit(examples_of(origin + unit * steps[:, None], steps, counts=counts), 5)
    with pytest.raises(NotExportableError, match=message):
        export_xgboost(model, ["when"], [None])


@pytest.mark.parametrize("weights", [[1.0], [1.0] * 3, [1e39, 1.0], [float("nan"), 1.0], ["a", 1.0], None])
def test_damaged_xgboost_weights_are_refused(weights):
    document = json.loads(export_xgboost(fit(examples_of([[0], [1]], [0, 1]), 1), ["a"], [None]))
    document["learner"]["gradient_booster"]["model"]["weights"] = weights
    with pytest.raises(ModelFileError, match="damaged"):
        import_xgboost(json.dumps(document).encode())


@pytest.fixture
def with_categories(rng):
    features = random_features(rng)
    features[:, 0] = rng.integers(0, 3, 403)
    examples = examples_of(features, labels_for("multi:softprob", features, rng), counts=[3, 0, 0, 0, 0, 0])
    return fit(examples, 3, objective="multi:softprob", num_class=3), features


def test_the_native_file_keeps_everything(with_categories):
    model, features = with_categories
    loaded, _ = load_model(dump_model(model, {}))
    assert (loaded.params, loaded.n_rounds) == (model.params, 3)
    assert_array_equal(loaded.margins(features), model.margins(features))
    assert_array_equal(loaded.contributions(features), model.contributions(features))
    assert_array_equal(loaded.importance()["effect"], model.importance()["effect"])


def test_any_damaged_native_array_is_refused(with_categories):
    data = dump_model(with_categories[0], {})
    arrays, header = safetensors.numpy.load(data), json.loads(data[8 : 8 + int.from_bytes(data[:8], "little")])
    for name, array in arrays.items():
        impossible = np.full_like(array, np.nan if array.dtype.kind == "f" else -1)
        for damage in array[:-1], array.astype(np.float16), impossible, None:
            tensors = {key: value for key, value in (arrays | {name: damage}).items() if value is not None}
            with pytest.raises(ModelFileError, match="damaged"):
                load_model(safetensors.numpy.save(tensors, header["__metadata__"]))
