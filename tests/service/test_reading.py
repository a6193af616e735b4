"""A model reads what it is sent as it read its training file, through HTTP."""

import io
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from service.models.bundle import Bundle
from service.tables.options import Limits
from service.tables.schema import FeatureSchema
from tests.service.harness import new_name, ok, refusal
from tests.service.tables.files import FORMATS, as_csv, as_file


def send(api, model, content, headers=None, **options):
    return api.post(f"/v1/models/{model}/predict", content=content, params=options, headers=headers)


def scores(api, model, content, **options):
    return ok(send(api, model, content, **options))["predictions"]


def columns(frame):
    return frame.astype(object).where(frame.notna(), None).to_dict("list")


@pytest.fixture(scope="module")
def expected(api, regressor, frame):
    return api.predict(regressor, frame)["predictions"]


@pytest.fixture(scope="module")
def sparse_model(api):
    """Its label says whether f3 is absent (0), zero (10) or one (20); f1 adds to that."""
    lines = [f"{y + a} 1:{a} 2:1 {third}\n" for y, third in [(0, ""), (10, "3:0"), (20, "3:1")] for a in (0, 4)]
    dataset = api.upload("".join(lines * 20), format="libsvm")
    return api.train(dataset, label=None, num_boost_round=40)["model"]


@pytest.mark.parametrize(
    "save",
    [
        lambda frame: frame.to_csv(sep=";", decimal=",", index=False, lineterminator="\r\n").encode("utf-8-sig"),
        lambda frame: "Report\n\n" + frame.to_csv(sep="\t", na_rep="N/A") + "\t\t\t\t\n",
        lambda frame: frame.to_json(orient="records", lines=True, double_precision=15),
        lambda frame: frame.to_json(double_precision=15),
    ],
    ids=["German Excel", "title and index", "JSON Lines", "pandas JSON"],
)
def test_an_ordinary_file_gives_the_clean_one_s_model_and_predictions(api, frame, regressor, expected, save):
    model = api.train(api.upload(save(frame)))["model"]
    assert api.predict(model, frame)["predictions"] == expected
    assert scores(api, model, save(frame)) == scores(api, regressor, save(frame)) == expected


def test_a_quoted_line_break_stays_in_its_cell_across_blocks(api):
    words = ["a\r" + "x" * 90, "a\n" + "x" * 90, "a\r\n" + "x" * 90]
    content = as_csv({"word": words * 17_000, "y": [0, 10, 20] * 17_000})
    model = api.train(api.upload(content), num_boost_round=30)["model"]
    assert np.round(scores(api, model, content)).tolist() == [0, 10, 20] * 17_000


def test_libsvm_indices_from_one_are_not_shifted(api, sparse_model):
    assert [feature["name"] for feature in api.describe(sparse_model)["features"]] == ["f1", "f2", "f3"]
    assert np.round(api.predict(sparse_model, [[4, 1, 0], [0, 1, 1]])["predictions"]).tolist() == [14, 20]
    assert "4 values" in refusal(send(api, sparse_model, "[[0, 4, 1, 0]]"))


def test_absent_is_missing_and_zero_is_a_value_in_every_form(api, sparse_model):
    zero, absent = scores(api, sparse_model, "0 1:4 2:1 3:0\n1:4 2:1\n", format="libsvm")
    assert (round(zero), round(absent)) == (14, 4)
    assert api.predict(sparse_model, [[4, 1, 0], [4, 1, None]])["predictions"] == [zero, absent]
    assert scores(api, sparse_model, "f1,f2,f3\n4,1,0\n4,1,\n") == [zero, absent]


@pytest.mark.parametrize("order", [["a", "b", "colour"], ["y", "colour", "b", "a"], ["b", "a", "y", "colour"]])
@pytest.mark.parametrize("format", FORMATS)
def test_columns_match_by_name_with_or_without_the_label(api, regressor, frame, expected, order, format):
    assert scores(api, regressor, as_file(columns(frame[order]), format)) == expected


@pytest.mark.parametrize("content", ["[[1, 2]]", '[[1, 2, "red", 4]]', "a,bb,colour\n1,2,red\n"])
def test_rows_that_do_not_fit_the_features_are_refused(api, regressor, content):
    assert "'b'" in refusal(send(api, regressor, content))


def test_the_width_of_a_number_does_not_matter(api):
    model = api.train(api.upload("x,y\n" + "1,10\n-1,0\n" * 20), num_boost_round=30)["model"]
    wanted = api.predict(model, [[1], [-1]])["predictions"]
    assert np.round(wanted).tolist() == [10, 0]
    for dtype in "int8", "int64", "float16", "float32", "float64", "Int32":
        rows = pd.DataFrame({"x": [1, -1]}, dtype=dtype)
        for content in rows.to_csv(index=False), rows.to_json(orient="records"), rows.to_parquet():
            assert scores(api, model, content) == wanted


def test_a_category_scores_alike_alone_and_in_a_batch_and_an_unseen_one_is_missing(api, regressor):
    rows = [[1, 1, colour] for colour in ("blue", "mauve", "red", None, "green")]
    for format in FORMATS:
        batch = ok(send(api, regressor, as_file(columns(pd.DataFrame(rows, columns=["a", "b", "colour"])), format)))
        assert batch["predictions"] == [api.predict(regressor, [row])["predictions"][0] for row in rows]
        assert batch["predictions"][1] == batch["predictions"][3]
        assert batch["predictions"][2] > batch["predictions"][0] + 2
        assert "'mauve'" in batch["warnings"][0]


def test_a_missing_category_is_learnt(api):
    model = api.train(api.upload("c,y\n" + "x,0\ny,10\n,20\n" * 20), num_boost_round=30)["model"]
    assert np.round(api.predict(model, [["x"], ["y"], [None]])["predictions"]).tolist() == [0, 10, 20]


@pytest.mark.parametrize("labels", [[5, 3, 4], ["low", "None", "high"]])
def test_replies_use_the_labels_own_values(api, labels):
    dataset = api.upload(as_csv({"x": [0, 1, 2] * 20, "y": labels * 20}))
    reply = api.predict(api.train(dataset, params={"objective": "multi:softprob"})["model"], [[0], [1], [2]])
    assert (reply["predictions"], reply["classes"]) == (labels, sorted(labels))
    assert [reply["classes"][best] for best in np.argmax(reply["probabilities"], axis=1)] == labels


@pytest.mark.parametrize("word", ["Total", None])
@pytest.mark.parametrize("format", ["csv", "xlsx"])
def test_a_row_of_totals_is_not_scored(api, regressor, frame, expected, word, format):
    totals = pd.DataFrame([[frame.a.sum(), frame.b.sum(), word, frame.y.sum()]], columns=frame.columns)
    content = as_file(columns(pd.concat([frame, totals])), format)
    assert "602" in refusal(send(api, regressor, content))
    assert scores(api, regressor, content, skip_footer=1) == expected
    assert len(scores(api, regressor, content, skip_footer=0)) == 601


def test_a_validation_set_and_an_evaluation_are_read_like_the_training_file(api, frame, dataset, regressor):
    other = api.upload(frame[["y", "colour", "b", "a"]].to_csv(sep=";", decimal=",", index=False))
    history = api.train(dataset, validation={"dataset": other})["history"]
    assert history["validation"]["rmse"] == pytest.approx(history["train"]["rmse"])
    evaluated = [ok(api.post(f"/v1/models/{regressor}/evaluate", json={"dataset": each})) for each in (dataset, other)]
    assert evaluated[0]["metrics"] == evaluated[1]["metrics"]


def test_text_is_decoded_as_declared_and_never_guessed(api):
    content = ("c,y\n" + "é,10\ne,0\n" * 20).encode("cp1252")
    assert "`encoding`" in refusal(api.post("/v1/datasets", content=content))
    form = {"file": ("../x\r\n.csv", io.BytesIO(content), "text/csv; charset=cp1252")}
    model = api.train(ok(api.post("/v1/datasets", files=form), 201)["id"], num_boost_round=30)["model"]
    assert round(api.predict(model, [["é"]])["predictions"][0]) == 10
    assert "`encoding`" in refusal(send(api, model, content))
    assert round(scores(api, model, "\ufeffc\né\n".encode("utf-16-le"), encoding="utf-16-le")[0]) == 10


def test_a_job_warns_of_an_id_and_a_leak_and_refuses_a_missing_label(api, frame):
    job = api.train(api.upload(frame.assign(id=range(600), double=2 * frame.y)))
    assert [warning.split("'")[1] for warning in job["warnings"]] == ["id", "double"]
    assert "row 2" in refusal(api.submit(api.upload("x,y\n1,2\n3,\n5,6\n")))


def test_a_stored_model_loads_however_wide_and_an_import_is_held_to_the_settings(api, sparse_model):
    narrow, width = Bundle.load(api.get(f"/v1/models/{sparse_model}/export?format=native").content), 2**24 + 5
    layout = replace(narrow.layout, features=FeatureSchema(n_indexed=width, sparse=True))
    wide = replace(narrow, model=replace(narrow.model, n_features=width), layout=layout).as_native()
    assert Bundle.load(wide).model.n_features == width
    assert Bundle.load(wide, Limits(max_feature_index=width - 1).max_features).model.n_features == width
    assert "16,777,217" in refusal(api.post(f"/v1/models/{new_name()}/import", content=wide))


def test_a_dataset_that_lost_a_category_is_not_evaluated(api):
    model = api.train(api.upload("land,y\n" + "NA,5\nFR,0\n,9\n" * 30), num_boost_round=30)["model"]
    path, file = f"/v1/models/{model}/evaluate", "land,y\nNA,5\n,9\n"
    assert "`categorical`" in refusal(api.post(path, json={"dataset": api.upload(file)}))
    assert ok(api.post(path, json={"dataset": api.upload(file, categorical="land")}))["metrics"]["rmse"] < 0.01


@pytest.mark.parametrize("copies", [1, 10, 100])
def test_a_body_scores_alike_from_memory_from_disk_and_from_a_form(api, regressor, frame, copies):
    path, file = f"/v1/models/{regressor}/predict", pd.concat([frame] * copies).to_csv(index=False)
    expected = api.predict(regressor, frame)["predictions"] * copies
    for request in {"content": file}, {"content": file, "params": {"format": "csv"}}, {"files": {"file": file}}:
        assert ok(api.post(path, **request))["predictions"] == expected


def test_a_job_answers_as_a_request_does_or_is_refused(api):
    model = api.train(api.upload("land,y\n" + "NA,5\nFR,0\n,9\n" * 30), num_boost_round=30)["model"]
    file, request = "land,y\nNA,5\n,\n,9\n", {"kind": "predict", "model": model}
    assert "`categorical`" in refusal(api.post("/v1/jobs", json=request | {"dataset": api.upload(file)}))
    assert "`categorical`" in refusal(api.submit(api.upload(file), base_model=model))
    job = ok(api.post("/v1/jobs?wait=60", json=request | {"dataset": api.upload(file, categorical="land")}), 202)
    assert "Rows of empty cells" in job["warnings"][0]
    result = pd.read_csv(io.StringIO(api.get(f"/v1/jobs/{job['id']}/result").text))
    assert result.prediction.tolist() == ok(api.post(f"/v1/models/{model}/predict", content=file))["predictions"]


def test_a_validation_dataset_that_lost_a_category_is_refused(api):
    dataset, other = api.upload("land,y\n" + "EU,1\nNA,5\n1,0\n2,9\n" * 9), "land,y\n1,0\n2,9\nNA,5\n"
    assert "`categorical`" in refusal(api.submit(dataset, validation={"dataset": api.upload(other)}))
    api.train(dataset, validation={"dataset": api.upload(other, categorical="land")})


def test_a_leading_zero_that_was_lost_beside_fractions_is_refused(api):
    model = api.train(api.upload("code,y\n" + "042,1\n250.01,5\nV10,9\n" * 9))["model"]
    request = {"kind": "predict", "model": model, "dataset": api.upload("code,y\n042,1\n250.01,5\n")}
    assert "`categorical`" in refusal(api.post("/v1/jobs", json=request))


def test_blank_lines_of_a_single_column_are_counted(api):
    dataset = ok(api.post("/v1/datasets", content="x\n1\n\n2\n\n"), 201)
    assert (dataset["rows"], dataset["understood"]["empty_rows"]) == (2, 1)


def test_true_is_not_the_category_1(api):
    model = api.train(api.upload("kind,y\n" + "1,0\ntrue,9\nother,4\n" * 9), num_boost_round=30)["model"]
    assert api.predict(model, [[True], [1]])["predictions"] == api.predict(model, [["true"], ["1"]])["predictions"]
