"""Public tables, uploaded as they are, train as well as in XGBoost."""

import numpy as np
import pandas as pd
import pytest
import xgboost
from sklearn.datasets import load_svmlight_file
from sklearn.metrics import log_loss, root_mean_squared_error

from tests.service.harness import ok, read_table

PARAMS = {"eta": 0.1, "max_depth": 6}


def held_out(n_rows):
    return np.random.default_rng(0).random(n_rows) < 0.2


def split_lines(path, n_header_lines):
    """The file's own bytes, as training rows and held-out rows."""
    lines = path.read_bytes().splitlines(keepends=True)
    header, rows = lines[:n_header_lines], np.array(lines[n_header_lines:], object)
    held = held_out(len(rows))
    return [b"".join([*header, *rows[side]]) for side in (~held, held)]


def loss(labels, predictions):
    if predictions.ndim == 1:
        return root_mean_squared_error(labels, predictions)
    return log_loss(labels, predictions / predictions.sum(axis=1, keepdims=True), labels=range(predictions.shape[1]))


def compare(api, files, file_format, label, features, labels, params, rounds):
    """Our held-out loss, from `files`, must be at most 1% above XGBoost's, from `features` and `labels`."""
    job = api.train(api.upload(files[0], format=file_format), label=label, params=params, num_boost_round=rounds)
    route, accept = f"/v1/models/{job['model']}/predict?format={file_format}", "application/vnd.apache.parquet"
    answers = read_table(api.post(route, content=files[1], headers={"accept": accept}))
    ours = (answers.prediction if len(answers.columns) == 1 else answers.drop(columns="prediction")).to_numpy(float)

    if classes := ok(api.get(f"/v1/models/{job['model']}"))["classes"]:
        labels = pd.Index(classes).get_indexer(labels)
    held, task = held_out(len(labels)), {key: job["request"]["params"][key] for key in ("objective", "num_class")}
    matrix = xgboost.QuantileDMatrix(features[~held], labels[~held], enable_categorical=True, nthread=1)
    booster = xgboost.train(params | task | {"nthread": 1}, matrix, rounds)
    theirs = booster.inplace_predict(features[held]).astype(float)
    if classes and theirs.ndim == 1:
        theirs = np.column_stack([1 - theirs, theirs])

    our_loss, their_loss = loss(labels[held], ours), loss(labels[held], theirs)
    print(f"{task['objective']}, {rounds} rounds: {our_loss:.5f} against XGBoost's {their_loss:.5f}")
    assert our_loss <= 1.01 * their_loss


@pytest.mark.parametrize(
    ("name", "label", "rounds"),
    [
        ("adult.csv", "income", 100),
        ("flights.parquet", "delayed", 50),
        ("diamonds.csv", "price", 100),
        ("letter.csv", "letter", 50),
    ],
)
def test_a_table_trains_as_well_as_in_xgboost(api, real_data, name, label, rounds):
    path = real_data / name
    if path.suffix == ".csv":
        frame, files = pd.read_csv(path), split_lines(path, 1)
    else:
        frame = pd.read_parquet(path)
        files = [frame[side].to_parquet(index=False) for side in (~held_out(len(frame)), held_out(len(frame)))]
    labels = frame.pop(label).to_numpy()
    features = frame.astype(dict.fromkeys(frame.select_dtypes(exclude="number"), "category"))
    compare(api, files, path.suffix[1:], label, features, labels, PARAMS, rounds)


def test_62_000_sparse_columns_are_an_ordinary_job(api, real_data):
    path = real_data / "news20.libsvm"
    features, labels = load_svmlight_file(path, zero_based=True)
    params = PARAMS | {"objective": "multi:softprob"}
    compare(api, split_lines(path, 0), "libsvm", None, features, labels, params, 5)
