import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from tests.service.harness import new_name, ok, refusal

FFM = {"booster": "ffm"}


def train(api, dataset, settings=(), **fields):
    return api.train(dataset, params=FFM | dict(settings), **{"num_boost_round": None} | fields)


def clicks(form, n_rows=1500):
    """The label is whether user and item have the same parity. The two fields number their ids alike."""
    users, items = np.random.default_rng(n_rows).integers(0, 8, (2, n_rows))
    labels = (users + items) % 2
    return "".join(f"{y} {form.format(u, i)}\n" for y, u, i in zip(labels, users, items, strict=True)), labels.tolist()


def predict_text(api, model, text, **options):
    return ok(api.post(f"/v1/models/{model}/predict", content=text, params={"format": "libffm", **options}))


@pytest.fixture(scope="module")
def job(api, dataset):
    return train(api, dataset)


def test_a_table_trains_for_15_epochs_and_is_served(api, job, frame):
    description = api.describe(job["model"])
    assert job["progress"] == {"round": 15, "total": 15, "stage": None}
    assert description["importance"].keys() == {"weight", "factors"}
    predictions = api.predict(job["model"], frame)["predictions"]
    assert np.sqrt(np.mean((predictions - frame.y) ** 2)) == pytest.approx(job["metrics"]["train"]["rmse"], rel=1e-5)
    assert job["metrics"]["train"]["rmse"] < 0.6
    assert api.predict(job["model"], frame[7:8])["predictions"] == predictions[7:8]
    shares = api.predict(job["model"], frame, output="contributions")["predictions"]
    assert_allclose(np.sum(shares, axis=1), predictions, atol=1e-5)


@pytest.mark.parametrize("form", ["3:{}:1 7:{}:1", "user:u{}:1 item:é{}:1"])
@pytest.mark.parametrize("hash_bits", [None, 16])
def test_libffm_rows_keep_their_fields(api, form, hash_bits):
    dataset = api.upload(clicks(form)[0], format="libffm")
    model = train(api, dataset, {"hash_bits": hash_bits}, label=None, validation={"fraction": 0.2})["model"]
    text, labels = clicks(form, 200)
    reply = predict_text(api, model, text)
    assert reply["predictions"] == labels
    with_unseen = predict_text(api, model, text.replace("\n", f" {form.format(90, 91)}\n"))
    assert with_unseen["probabilities"] == reply["probabilities"]
    assert with_unseen["warnings"]


def test_rows_beyond_the_memory_limit_stream_with_their_fields(api):
    form = "3:{}:1 7:{}:1" + "".join(f" {field}:0:1" for field in range(10, 20))
    dataset = api.upload(clicks(form, 150_000)[0], format="libffm")
    model = train(api, dataset, label=None, num_boost_round=1, memory_limit_mb=70)["model"]
    text, labels = clicks(form, 200)
    assert predict_text(api, model, text)["predictions"] == labels


def test_named_tokens_may_be_sent_as_json(api):
    model = train(api, api.upload(clicks("user:{}:1 item:{}:1")[0], format="libffm"), label=None)["model"]
    as_json = api.predict(model, [{"user:3": 1, "item:4": 1}], absent="missing")
    assert as_json["probabilities"] == predict_text(api, model, "user:3:1 item:4:1\n")["probabilities"]


def test_continued_training_keeps_the_optimiser_state(api, dataset, job, frame):
    first = train(api, dataset, num_boost_round=5)["model"]
    resumed = api.train(dataset, base_model=first, num_boost_round=10)["model"]
    assert api.predict(resumed, frame)["predictions"] == api.predict(job["model"], frame)["predictions"]


def test_our_file_moves_but_xgboosts_cannot_hold_the_model(api, job, frame):
    export = f"/v1/models/{job['model']}/export"
    file = api.get(export, params={"format": "native"}).content
    imported = ok(api.post(f"/v1/models/{new_name()}/import", content=file), 201)["model"]
    assert api.predict(imported, frame)["predictions"] == api.predict(job["model"], frame)["predictions"]
    assert "ffm" in refusal(api.get(export, params={"format": "xgboost"}))


def test_more_than_two_classes_are_refused_before_queueing(api, frame):
    dataset = api.upload(frame.assign(y=frame.colour))
    assert "two classes" in refusal(api.submit(dataset, params=FFM, ignore=["colour"]))


def test_a_runaway_job_fails_and_publishes_nothing(api, dataset):
    name = new_name()
    job = ok(api.submit(dataset, wait=100, model=name, params=FFM | {"optimizer": "sgd", "eta": 1000}), 202)
    assert job["status"] == "failed"
    assert "Lower `eta`" in job["error"]["detail"]
    assert api.get(f"/v1/models/{name}").status_code == 404


def held_out(api, dataset, metric, **fields):
    job = api.train(dataset, validation={"fraction": 0.2}, num_boost_round=None, **fields)
    return job["metrics"]["validation"][metric]


def test_beats_the_linear_model_on_movielens(api, real_data):
    dataset = api.upload(pd.read_parquet(real_data / "movielens.parquet"))
    columns = {"label": "rating", "ignore": ["timestamp"], "categorical": ["userId", "movieId"]}
    linear = held_out(api, dataset, "rmse", params={"booster": "gblinear", "lambda": 5e-5}, **columns)
    assert held_out(api, dataset, "rmse", params=FFM, **columns) < 0.995 * linear


def test_beats_the_linear_model_on_criteo(api, real_data):
    dataset = api.upload((real_data / "criteo.ffm").read_bytes(), format="libffm")
    linear = held_out(api, dataset, "logloss", label=None, params={"booster": "gblinear"}, early_stopping_rounds=3)
    assert held_out(api, dataset, "logloss", label=None, params=FFM) < min(linear, 0.52)
