import os
import re
from pathlib import Path

import pytest
from typer.testing import CliRunner

from service.cli import app
from service.cpus import usable_cpus
from service.kernel_cache import prepare_kernel_cache
from service.settings import Settings


@pytest.mark.parametrize(
    ("files", "limited"),
    [
        ({"cpu.max": "50000 100000\n"}, True),
        ({"cpu.max": "max 100000\n"}, False),
        ({"cpu/cpu.cfs_quota_us": "100000\n", "cpu/cpu.cfs_period_us": "100000\n"}, True),
        ({"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, False),
        ({}, False),
    ],
)
def test_threads_follow_affinity_and_quota(tmp_path, monkeypatch, files, limited):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _pid: range(8), raising=False)
    (tmp_path / "cpu").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    assert usable_cpus(tmp_path) == (1 if limited else 8)


def test_a_bad_setting_is_named():
    result = CliRunner().invoke(app, ["serve"], env={"BOOSTYARD_WORKERS": "-1"})
    assert result.exit_code == 2
    assert "BOOSTYARD_WORKERS" in result.output


def test_kernels_go_into_the_data_folder_if_the_cache_cannot_be_written(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("BOOSTYARD_CACHE_DIR", str(tmp_path / "file" / "cache"))
    prepare_kernel_cache(Settings(data_dir=tmp_path))
    assert os.environ["BOOSTYARD_CACHE_DIR"] == str(tmp_path / "kernels")


def test_every_setting_is_documented():
    text = (Path(__file__).parents[2] / "docs" / "running.md").read_text()
    documented = set(re.findall(r"^\| `BOOSTYARD_(\w+)`", text, re.MULTILINE))
    assert documented == {name.upper() for name in Settings.model_fields} | {"CACHE_DIR"}
