"""A POST that is sent again with its Idempotency-Key. test_crashes.py does so across kills."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from pydantic import BaseModel
from sqlalchemy import select

from service.database import open_database
from service.idempotency import Replies
from service.records import replies
from tests.service.harness import new_name, ok, refusal, stored_files, until

CSV = "a,y\n1,2\n3,4\n"


@pytest.fixture
def key():
    return {"Idempotency-Key": new_name()}


@pytest.fixture(params=["datasets", "jobs", "import"])
def call(request, api, dataset, regressor, classifier):
    """A request, its status, the list that it adds to, and ways to change it."""
    name = new_name()
    if request.param == "datasets":
        changes = [{"content": CSV + "5,6\n"}, {"params": {"name": "other"}}]
        return {"url": "/v1/datasets", "content": CSV}, 201, "/v1/datasets", changes
    if request.param == "jobs":
        job = {"dataset": dataset, "label": "y", "model": name, "num_boost_round": 1}
        return {"url": "/v1/jobs", "json": job}, 202, "/v1/jobs", [{"json": job | {"params": {"eta": 0.5}}}]
    file, other = (api.get(f"/v1/models/{model}/export").content for model in (regressor, classifier))
    changes = [{"content": other}, {"url": "/v1/models/other/import"}, {"url": "/v1/datasets"}]
    return {"url": f"/v1/models/{name}/import", "content": file}, 201, "/v1/models", changes


def test_all_who_send_one_key_get_one_reply(api, key, call):
    sent, status, listing, changes = call
    [before] = ok(api.get(listing, params={"limit": 1}))["items"]
    with ThreadPoolExecutor(4) as pool:
        first, *others = pool.map(lambda _: ok(api.post(**sent, headers=key), status), range(8))
    assert others == [first] * 7
    for change in changes:
        assert "different request" in refusal(api.post(**sent | change, headers=key))
    assert ok(api.get(listing, params={"limit": 2}))["items"][1] == before
    if "status" in first:
        api.job(first["id"], wait=100)


def test_the_losers_of_a_race_leave_no_file(api, key):
    before = stored_files(api.data_dir)["datasets"]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: ok(api.post("/v1/datasets", content=CSV, headers=key), 201), range(4)))
    until(lambda: stored_files(api.data_dir)["datasets"] == before + 1, seconds=10)


def test_a_form_is_the_same_whatever_its_boundary(api, key):
    first, second = (ok(api.post("/v1/datasets", files={"file": ("a.csv", CSV)}, headers=key), 201) for _ in range(2))
    assert first == second


def test_a_job_is_found_again_though_its_dataset_is_gone(api, key, frame):
    job = {"dataset": api.upload(frame), "label": "y", "model": new_name(), "num_boost_round": 1}
    done = ok(api.post("/v1/jobs?wait=100", json=job, headers=key), 202)
    assert api.delete(f"/v1/datasets/{job['dataset']}").status_code == 204
    assert ok(api.post("/v1/jobs?wait=5", json=dict(reversed(job.items())), headers=key), 202) == done


def test_a_refusal_does_not_use_up_the_key(api, key):
    refusal(api.post("/v1/datasets", content="", headers=key))
    ok(api.post("/v1/datasets", content=CSV, headers=key), 201)


@pytest.mark.parametrize("text", ["", "x" * 256])
def test_a_key_has_a_sensible_length(api, text):
    assert "Idempotency-Key" in refusal(api.post("/v1/datasets", content=CSV, headers={"Idempotency-Key": text}))


class Count(BaseModel):
    calls: int


@pytest.mark.anyio
@pytest.mark.parametrize("anyio_backend", ["asyncio"])
@pytest.mark.parametrize(("lifetime", "answers", "remembered"), [(600, [1, 1, 2], 2), (0, [1, 2, 3], 1)])
async def test_keys_expire(database_url, anyio_backend, lifetime, answers, remembered):
    database, calls = open_database(database_url), []

    async def work(receipt):
        calls.append(receipt)
        with database.begin() as connection:
            receipt.save(connection, reply := Count(calls=len(calls)))
        return reply

    assert [(await Replies(database, lifetime).once(key, [], Count, work)).calls for key in "aab"] == answers
    with database.connect() as connection:
        assert len(connection.execute(select(replies)).all()) == remembered
    database.dispose()
