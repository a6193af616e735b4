"""What goes wrong with numba in servers and containers. tests/check_image.py tries the image itself."""

import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pandas as pd

from service.cpus import usable_cpus
from service.settings import Settings
from tests.service.harness import ok

COUNT_CACHE_HITS = """
import numpy as np
from engine.sampling.samplers import _score
_score(np.ones(2, "f4"), 0, 1, np.ones(1, "f4"))
print(sum(_score.stats.cache_hits.values()))
"""


def test_large_predictions_at_once_get_the_answers_of_one(api, regressor, frame):
    rows = pd.concat([frame] * 100).to_parquet(index=False)

    def predict(_):
        return ok(api.post(f"/v1/models/{regressor}/predict", content=rows))["predictions"]

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(predict, range(4))) == [api.predict(regressor, frame)["predictions"] * 100] * 4


def test_a_worker_is_spawned_and_not_forked(api, regressor):
    assert "spawn_main" in " ".join(api.worker().cmdline())


def test_the_kernel_cache_follows_the_source_and_not_its_place_or_time(tmp_path):
    def cache_hits(name, addition=""):
        engine = shutil.copytree(
            Path(__file__).parents[2] / "engine", tmp_path / name / "engine", copy_function=shutil.copy
        )
        with (engine / "sampling" / "rule.py").open("a") as imported:
            imported.write(addition)
        environment = os.environ | {"BOOSTYARD_CACHE_DIR": str(tmp_path / "cache")}
        return int(
            subprocess.check_output([sys.executable, "-c", COUNT_CACHE_HITS], cwd=engine.parent, env=environment)
        )

    assert [cache_hits("build"), cache_hits("run"), cache_hits("upgrade", "# changed\n")] == [0, 1, 0]


def test_two_cpus_of_a_large_host_mean_two_threads_unless_a_setting_says_otherwise(tmp_path, monkeypatch):
    (tmp_path / "cpu.max").write_text("200000 100000\n")
    for n_cores, threads in (64, 2), (1, 1):
        monkeypatch.setattr(os, "sched_getaffinity", lambda _pid, n_cores=n_cores: range(n_cores), raising=False)
        assert usable_cpus(tmp_path) == threads
    monkeypatch.setenv("BOOSTYARD_THREADS", "7")
    assert Settings().threads == 7
