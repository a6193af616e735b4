import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from tests.service.harness import ok, read_table, records, refusal

TABLE_TYPES = "text/csv", "application/vnd.apache.parquet", "application/vnd.apache.arrow.stream"


def test_a_classifier_answers_with_classes_and_probabilities(api, classifier):
    reply = api.predict(classifier, [{"colour": "red", "b": 0, "a": 4.5, "extra": "x"}, [0, 4.5, "blue"]])
    assert_allclose(reply.pop("probabilities"), [[0, 1], [1, 0]], atol=0.1)
    assert reply == {"model": classifier, "predictions": ["yes", "no"], "classes": ["no", "yes"], "warnings": []}


def test_a_row_gets_one_answer_however_it_is_sent(api, regressor, frame):
    route, rows = f"/v1/models/{regressor}/predict", records(frame)
    expected = [api.predict(regressor, [row])["predictions"][0] for row in rows[:20]]
    ways = [
        {"json": {"rows": rows}},
        {"json": {"rows": rows * 5}},
        {"json": rows},
        {"content": json.dumps({"rows": rows})},
        {"content": json.dumps({"rows": rows * 5}), "headers": {"content-type": "application/x-www-form-urlencoded"}},
        {"content": iter([json.dumps({"rows": rows}).encode()]), "headers": {"content-type": "application/json"}},
        {"content": frame.to_csv(index=False)},
        {"content": frame.to_parquet()},
        {"content": frame.to_json(orient="records", lines=True), "params": {"format": "jsonl"}},
        {"files": {"file": ("rows.csv", frame.to_csv(index=False))}},
    ]
    for way in ways:
        reply = ok(api.post(route, **way))
        assert reply.keys() == {"model", "predictions", "warnings"}
        assert reply["predictions"][:20] == expected


@pytest.mark.parametrize(("model", "shape"), [("regressor", ()), ("classifier", ()), ("three_classes", (3,))])
def test_margins_leaves_and_contributions(api, frame, request, model, shape):
    model = request.getfixturevalue(model)
    margins, leaves, shares = (
        np.array(api.predict(model, frame[:7], output=output)["predictions"])
        for output in ("margin", "leaf", "contributions")
    )
    assert (margins.shape, leaves.shape, shares.shape) == ((7, *shape), (7, 30 if shape else 10), (7, *shape, 4))
    assert_allclose(shares.sum(axis=-1), margins, atol=1e-4)


@pytest.mark.parametrize("output", ["prediction", "margin", "leaf", "contributions"])
@pytest.mark.parametrize("n_rows", [0, 5])
def test_a_table_holds_what_the_json_reply_does(api, three_classes, frame, output, n_rows):
    expected = api.predict(three_classes, frame[:n_rows], output=output)
    for accept in TABLE_TYPES:
        sent = {"json": {"rows": records(frame[:n_rows])}, "headers": {"accept": f"text/html, {accept};q=0.5"}}
        response = api.post(f"/v1/models/{three_classes}/predict?output={output}", **sent)
        table = read_table(response)
        assert (response.headers["content-type"], response.headers["boostyard-model"]) == (accept, three_classes)
        assert list(table)[-3:] == ["probability_high", "probability_low", "probability_mid"]
        assert table.to_numpy()[:, :-3].ravel().tolist() == pytest.approx(np.ravel(expected["predictions"]).tolist())


def test_several_quantiles_give_a_list_per_row(api, dataset):
    model = api.train(dataset, params={"objective": "reg:quantileerror", "quantile_alpha": [0.1, 0.9]})["model"]
    [[low, high]] = api.predict(model, [[2, 2, "red"]])["predictions"]
    assert low < 3 < high


def test_absent_features_and_unseen_categories(api, regressor):
    route = f"/v1/models/{regressor}/predict"
    assert "'colour'" in refusal(api.post(route, json={"rows": [{"a": 1, "b": 2}]}))
    missing = api.predict(regressor, [[1, 2, None]])["predictions"]
    assert api.predict(regressor, [{"a": 1, "b": 2}], absent="missing")["predictions"] == missing
    unseen = api.predict(regressor, [[1, 2, "grün"]])
    assert unseen["predictions"] == missing
    assert "grün" in unseen["warnings"][0]
    as_table = api.post(route, json={"rows": [[1, 2, "grün"]]}, headers={"accept": "text/csv"})
    assert json.loads(as_table.headers["boostyard-warnings"]) == unseen["warnings"]


@pytest.mark.parametrize(
    ("sent", "named"),
    [
        ({"json": {"rows": [[1, 2]]}}, "3 features"),
        ({"json": {"rows": [["one", 2, "red"]]}}, "'a', row 1"),
        ({"json": {"rows": [7]}}, "Row 1"),
        ({"json": {"rows": 7}}, "rows"),
        ({"content": '{"rows": [[1, 2'}, "JSON"),
        ({"content": b""}, "file"),
        ({"json": {"rows": []}, "params": {"output": "shap"}}, "`output`"),
        ({"json": {"rows": []}, "params": {"ouput": "margin"}}, "`ouput`"),
    ],
)
def test_a_bad_request_is_refused(api, regressor, sent, named):
    assert named in refusal(api.post(f"/v1/models/{regressor}/predict", **sent))


def test_a_reply_too_large_to_hold_is_refused(api, three_classes, frame):
    content = pd.concat([frame] * 30).to_parquet(index=False)
    response = api.post(f"/v1/models/{three_classes}/predict?output=contributions", content=content)
    assert "`predict` job" in refusal(response, 413)
