from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit, softmax
from sklearn.metrics import confusion_matrix, roc_auc_score

from engine.data.matrix import Targets
from engine.formats.native import dump_model, load_model
from engine.learners import parse_params
from engine.objectives.registry import make_objective
from service.models.bundle import Bundle
from service.models.diagnostics import Diagnostics, diagnose
from tests.service.harness import new_name, ok, refusal


def diagnosed(params, classes, margins, labels, weights=None):
    targets = Targets(np.float32(labels), None if weights is None else np.float32(weights))
    return diagnose(make_objective(parse_params(params)), classes, np.atleast_2d(np.float32(margins)), targets)


@pytest.mark.parametrize(("rows", "decimals"), [(20, 0), (5000, 1), (5000, 5)])
def test_two_classes_match_scikit_learn(rows, decimals):
    random = np.random.default_rng(rows)
    labels, weights = random.integers(0, 2, rows), random.integers(0, 4, rows)
    margins = np.float32(random.normal(labels - 0.5).round(decimals))
    found = diagnosed({"objective": "binary:logistic"}, ["no", "yes"], margins, labels, weights)
    assert_allclose(found.confusion.counts, confusion_matrix(labels, margins > 0, sample_weight=weights))
    (curve,) = found.roc
    assert (curve.positive, curve.points[-1][:2]) == ("yes", (1, 1))
    assert curve.auc == pytest.approx(roc_auc_score(labels, margins, sample_weight=weights))
    assert len(curve.points) <= 200
    false, true, _ = np.transpose([(0, 0, 0), *curve.points])
    assert np.trapezoid(true, false) == pytest.approx(curve.auc, abs=1e-3)
    for *rates, threshold in curve.points:
        called = expit(np.float64(margins)) >= threshold * (1 - 5e-7)
        expected = [np.average(called, weights=weights * (labels == side)) for side in (0, 1)]
        assert_allclose(rates, expected, atol=1e-6)


def test_a_label_between_the_classes_is_partly_each():
    found = diagnosed({"objective": "binary:logistic"}, [0, 1], [-1, 1], [0.25, 1])
    assert found.confusion.counts == [[0.75, 0], [0.25, 1]]


def test_rows_of_one_class_have_no_curve():
    found = diagnosed({"objective": "binary:hinge"}, [0, 1], [-1, 1, 2], [1, 1, 1])
    assert (found.roc, found.confusion.counts) == ([], [[0, 0], [1, 2]])


@pytest.mark.parametrize("n_classes", [3, 40, 41, 300])
def test_the_lightest_of_many_classes_share_a_row_and_a_column(n_classes):
    random = np.random.default_rng(0)
    labels = np.repeat(np.arange(n_classes), np.arange(1, n_classes + 1))
    margins = np.float32(random.normal(2.0 * (labels == np.arange(n_classes)[:, None])))
    classes = list(range(n_classes))
    found = diagnosed({"objective": "multi:softmax", "num_class": n_classes}, classes, margins, labels)
    assert found.confusion.classes == classes[-40:]
    merged = [np.where(each < n_classes - 40, n_classes, each) for each in (labels, margins.argmax(axis=0))]
    assert_allclose(found.confusion.counts, confusion_matrix(*merged))
    assert [curve.positive for curve in found.roc] == classes[-6:]
    assert found.roc[-1].auc == pytest.approx(roc_auc_score(labels == classes[-1], softmax(margins, axis=0)[-1]))


def test_a_sample_is_repeatable_on_the_scale_of_the_label_and_of_rows_that_count():
    labels = np.arange(1, 3001)
    found = diagnosed({"objective": "reg:gamma"}, None, np.log(2 * labels), labels, labels % 2)
    assert found == diagnosed({"objective": "reg:gamma"}, None, np.log(2 * labels), labels, labels % 2)
    actual, predicted = np.transpose(found.sample)
    assert (found.rows, len(set(actual)), set(actual % 2)) == (3000, 500, {1})
    assert_allclose(predicted, 2 * actual, rtol=1e-5)


def test_quantiles_show_the_middle_one_and_hazards_nothing():
    params = {"objective": "reg:quantileerror", "quantile_alpha": [0.1, 0.6, 0.9]}
    assert diagnosed(params, None, [[1], [2.1], [3]], [7]).sample == [(7, 2.1)]
    assert diagnosed({"objective": "survival:cox"}, None, [1], [7]).sample == []


def test_evaluation_gives_them_on_request(api, three_classes, frame):
    request = {"dataset": api.describe(three_classes)["dataset"], "eval_metric": "merror"}
    assert "diagnostics" not in ok(api.post(f"/v1/models/{three_classes}/evaluate", json=request))
    reply = ok(api.post(f"/v1/models/{three_classes}/evaluate", json=request | {"diagnostics": True}))
    confusion, predictions = reply["diagnostics"]["confusion"], api.predict(three_classes, frame)["predictions"]
    assert np.sum(confusion["counts"], axis=0).tolist() == [predictions.count(each) for each in confusion["classes"]]
    assert 1 - np.trace(confusion["counts"]) / len(frame) == pytest.approx(reply["metrics"]["merror"])


def test_they_survive_our_own_file_and_stay_out_of_lists(api, regressor):
    assert api.describe(regressor)["diagnostics"] is None
    bundle, name = Bundle.load(api.get(f"/v1/models/{regressor}/export").content), new_name()
    content = replace(bundle, diagnostics=Diagnostics(rows=1, sample=[(1, 2.5)])).as_native()
    ok(api.post(f"/v1/models/{name}/import", content=content), 201)
    assert api.describe(name)["diagnostics"] == {"rows": 1, "roc": [], "confusion": None, "sample": [[1, 2.5]]}
    assert "diagnostics" not in ok(api.get(f"/v1/models?name={name}"))["items"][0]

    model, metadata = load_model(content)
    metadata["diagnostics"]["confusion"] = {"classes": [0, 1], "counts": [[1, 2], [3]]}
    assert "damaged" in refusal(api.post(f"/v1/models/{name}/import", content=dump_model(model, metadata)))
