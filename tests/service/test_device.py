from importlib.util import find_spec

import pytest

from tests.service.harness import ok, refusal


@pytest.mark.skipif(find_spec("cupy") is not None, reason="the GPU extra is installed")
def test_cuda_without_a_gpu_is_refused_before_the_job_is_queued(api, dataset):
    before = ok(api.get("/v1/jobs"))["items"]
    assert "boostyard[gpu]" in refusal(api.submit(dataset, params={"device": "cuda"}), 422)
    assert [job["id"] for job in ok(api.get("/v1/jobs"))["items"]] == [job["id"] for job in before]
