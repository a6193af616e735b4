import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from tests.service.harness import ENDLESS, new_name, ok, read_table, refusal


def score(api, dataset, model, **fields):
    return api.post("/v1/jobs?wait=100", json={"kind": "predict", "dataset": dataset, "model": model} | fields)


def test_cancel_stops_the_work_and_keeps_the_worker(api, dataset):
    name, worker = new_name(), api.worker()
    running = api.start_endless(dataset, model=name)
    waiting = ok(api.submit(dataset, model=name, wait=0.05), 202)
    assert waiting["status"] == "queued"
    assert [job["id"] for job in ok(api.get("/v1/jobs?status=running"))["items"]] == [running]
    for job_id in waiting["id"], running, running:
        assert ok(api.post(f"/v1/jobs/{job_id}/cancel"))["status"] == "cancelled"
    after = api.train(dataset, model=name)
    assert after["model"] == f"{name}@1"
    assert api.worker() == worker
    assert worker.nice() > api.worker().parent().nice()
    assert "succeeded" in refusal(api.post(f"/v1/jobs/{after['id']}/cancel"), 409)


def test_what_a_job_needs_cannot_be_deleted(api, frame):
    dataset, held = api.upload(frame), api.upload(frame)
    base = api.train(dataset)["model"]
    job_id = api.start_endless(dataset, base_model=base, validation={"dataset": held})
    routes = f"/v1/datasets/{dataset}", f"/v1/datasets/{held}", f"/v1/models/{base}"
    refused = [api.delete(route) for route in routes]
    ok(api.post(f"/v1/jobs/{job_id}/cancel"))
    assert all(job_id in refusal(response, 409) for response in refused)
    assert [api.delete(route).status_code for route in routes] == [204] * 3


def test_events_follow_a_job_to_its_end(api, dataset):
    job_id = ok(api.submit(dataset, **ENDLESS, validation={"fraction": 0.2}), 202)["id"]
    states = []
    with api.stream("GET", f"/v1/jobs/{job_id}/events") as response:
        for line in response.iter_lines():
            if line.startswith("data:"):
                states.append(json.loads(line[5:]))
                if states[-1]["progress"]["round"]:
                    api.post(f"/v1/jobs/{job_id}/cancel")
    assert response.headers["content-type"].startswith("text/event-stream")
    assert [state["status"] for state in states[-2:]] == ["running", "cancelled"]
    assert len(states[-1]["history"]["validation"]["rmse"]) == states[-1]["progress"]["round"]
    refusal(api.get("/v1/jobs/job_none/events"), 404)


def test_a_failure_in_the_worker_fails_the_job_with_a_problem(api, frame, regressor):
    dataset = api.upload(frame.assign(a=["1"] + ["many"] * 599))
    job = ok(score(api, dataset, regressor), 202)
    assert (job["status"], job["error"]["code"]) == ("failed", "invalid_value")
    assert "row 2" in job["error"]["detail"]
    assert "failed" in refusal(api.get(f"/v1/jobs/{job['id']}/result"), 409)


@pytest.fixture(scope="module")
def many_batches(api, frame, classifier):
    data = pd.concat([frame] * 500).assign(colour=lambda rows: rows.colour.replace("blue", "teal"))
    return data, ok(score(api, api.upload(data.to_csv(index=False, columns=["colour", "b", "a"])), classifier), 202)


@pytest.mark.parametrize("accept", ["*/*", "application/vnd.apache.parquet", "application/vnd.apache.arrow.stream"])
def test_a_predict_job_answers_as_the_predict_route_does(api, classifier, many_batches, accept):
    data, job = many_batches
    assert (job["status"], job["model"], job["progress"]["round"]) == ("succeeded", classifier, len(data))
    assert "teal" in job["warnings"][0]
    table = read_table(api.get(f"/v1/jobs/{job['id']}/result", headers={"accept": accept}))
    expected = api.predict(classifier, data[:600])
    assert table.prediction.tolist() == expected["predictions"] * 500
    assert_allclose(table[["probability_no", "probability_yes"]], np.tile(expected["probabilities"], (500, 1)), 1e-6)


def test_a_predict_job_takes_the_options_of_the_predict_route(api, frame, regressor):
    dataset = api.upload(frame[["a", "b"]])
    assert "'colour'" in refusal(score(api, dataset, regressor))
    job = ok(score(api, dataset, regressor, absent="missing", output="contributions"), 202)
    table = read_table(api.get(f"/v1/jobs/{job['id']}/result"))
    assert list(table) == ["contribution_a", "contribution_b", "contribution_colour", "bias"]
    assert_allclose(table.sum(axis=1), api.predict(regressor, frame.assign(colour=None))["predictions"], atol=1e-4)


def test_a_training_job_has_no_result_file(api, dataset):
    refusal(api.get(f"/v1/jobs/{api.train(dataset)['id']}/result"), 404)
