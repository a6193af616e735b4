"""Starting up and being overloaded, in this process, where a test can hold things still."""

import asyncio
import threading
from contextlib import asynccontextmanager

import httpx
import pytest

from service import services as services_module
from service.processes import Commons
from service.server import build_stack
from service.services import start_services
from service.settings import Settings
from tests.service.harness import ok, refusal

pytestmark = pytest.mark.anyio

ROW = {"rows": [[1, 2, "red"]]}


@pytest.fixture
def anyio_backend():
    return "asyncio"


async def soon(condition):
    async with asyncio.timeout(300):
        while not condition():
            await asyncio.sleep(0.01)


@pytest.fixture
def serve(tmp_path, api, regressor):
    """Gives a client and the services behind it. Once they are ready there is a model `m`."""

    @asynccontextmanager
    async def serve(ready=True, **given):
        settings, commons = Settings(data_dir=tmp_path, workers=0, **given), Commons.among(1)
        stack = build_stack(settings, commons)
        async with start_services(settings, commons) as services:
            transport = httpx.ASGITransport(
                lambda scope, *rest: stack(scope | {"state": {"services": services}}, *rest)
            )
            async with httpx.AsyncClient(transport=transport, base_url="http://localhost") as client:
                if ready:
                    await soon(lambda: services.is_ready)
                    content = api.get(f"/v1/models/{regressor}/export").content
                    ok(await client.post("/v1/models/m/import", content=content), 201)
                yield client, services

    return serve


def assert_turned_away(response, status):
    assert refusal(response, status)
    assert response.headers["retry-after"] == "1"


async def test_an_empty_store_is_ready_once_warm(serve, monkeypatch):
    compiled = threading.Event()
    monkeypatch.setattr(services_module, "warm_serving", lambda: compiled.wait(60))
    async with serve(ready=False) as (client, services):
        assert ok(await client.get("/v2/health/live")) == {"live": True}
        assert ok(await client.get("/v2/health/ready"), 503) == {"ready": False}
        assert "starting" in ok(await client.get("/v2/models/m/ready"), 503)["error"]
        compiled.set()
        await soon(lambda: services.is_ready)
        assert ok(await client.get("/v2/health/ready")) == {"ready": True}


async def test_a_broken_model_reports_its_own_error(serve):
    async with serve() as (client, services):
        file = services.models.get("m").file
        ok(await client.post("/v1/models/sound/import", content=services.files.read(file)), 201)
        services.files.put(file, services.files.read(file)[:200])
        assert "m@1 cannot be loaded" in refusal(await client.post("/v1/models/m/predict", json=ROW), 409)
        assert "m@1 cannot be loaded" in ok(await client.get("/v2/models/m/ready"), 409)["error"]
        ok(await client.post("/v1/models/sound/predict", json=ROW))
        ok(await client.get("/v2/health/ready"))


async def test_of_a_burst_the_oldest_are_served(serve):
    async with serve(max_open_requests=5) as (client, _):
        for _ in range(2):
            await asyncio.sleep(0.01)
            burst = [client.post("/v1/models/m/predict", json=ROW) for _ in range(8)]
            *responses, health = await asyncio.gather(*burst, client.get("/v2/health/live"))
            assert [response.status_code for response in [*responses, health]] == [200] * 5 + [503] * 3 + [200]
            assert_turned_away(responses[-1], 503)


async def test_large_requests_wait_in_order_and_small_ones_need_no_thread(serve, monkeypatch):
    async with serve(threads=1, max_waiting_requests=3) as (client, services):
        order, releases = [], [threading.Event(), threading.Event()]
        holding = [asyncio.create_task(services.offload(lambda each=each: each.wait(60))) for each in releases]
        waiting = [asyncio.create_task(services.offload(lambda turn=turn: order.append(turn))) for turn in range(3)]
        try:
            await asyncio.sleep(0.01)
            assert_turned_away(await client.post("/v1/models/m/predict", json={"rows": ROW["rows"] * 9000}), 503)
            ok(await client.post("/v1/models/m/predict", json=ROW))
            monkeypatch.setattr("engine.threads.ThreadPoolExecutor.submit", None)
            ok(await client.post("/v1/models/m/predict", json=ROW))
            monkeypatch.undo()
            releases[0].set()
            await asyncio.gather(*waiting)
            assert order == [0, 1, 2]
        finally:
            for each in releases:
                each.set()
            await asyncio.gather(*holding)


async def test_the_queue_of_jobs_is_bounded(serve, frame):
    async with serve(max_queued_jobs=2) as (client, _):
        dataset = ok(await client.post("/v1/datasets", content=frame.to_csv(index=False)), 201)["id"]
        job = {"dataset": dataset, "label": "y", "model": "m"}
        first, _, third = [await client.post("/v1/jobs", json=job) for _ in range(3)]
        assert_turned_away(third, 429)
        ok(await client.post(f"/v1/jobs/{first.json()['id']}/cancel"))
        ok(await client.post("/v1/jobs", json=job), 202)
