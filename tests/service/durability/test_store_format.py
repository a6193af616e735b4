"""Stores that other releases wrote."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from typer.testing import CliRunner

from service.cli import app
from service.database import open_database
from tests.service.durability.make_sample_store import content_of
from tests.service.harness import Server

SAMPLES = sorted(Path(__file__).with_name("sample_stores").iterdir())


def assert_holds(found, expected):
    """A later release may add fields, and another CPU may round otherwise."""
    if isinstance(expected, dict):
        for name, value in expected.items():
            assert_holds(found[name], value)
    elif isinstance(expected, list):
        for pair in zip(found, expected, strict=True):
            assert_holds(*pair)
    else:
        assert found == (pytest.approx(expected, rel=1e-5) if isinstance(expected, float) else expected)


@pytest.mark.parametrize("sample", SAMPLES, ids=lambda sample: sample.name)
def test_an_earlier_store_gives_the_answers_that_it_gave(tmp_path, sample):
    expected = json.loads((sample / "expected.json").read_text())
    with Server(shutil.copytree(sample, tmp_path / "store")) as server:
        for each in expected["replies"]:
            assert_holds(content_of(server.request(**each["request"])), each["reply"])
        job = server.job(expected["unfinished"], wait=100)
        assert (job["status"], bool(job["resumed_from"])) == ("succeeded", True)
        assert server.train(job["request"]["dataset"], model="csv", base_model="csv@1")["model"] == "csv@4"


def test_the_present_format_has_a_sample(tmp_path):
    database = open_database(f"sqlite:///{tmp_path}/test.db")
    with database.connect() as connection:
        assert connection.exec_driver_sql("SELECT version_num FROM alembic_version").scalar() == SAMPLES[-1].name
    database.dispose()


@pytest.mark.parametrize("command", ["serve", "worker"])
def test_a_newer_store_is_refused_untouched(tmp_path, command):
    def contents():
        return {path: path.is_file() and path.read_bytes() for path in store.rglob("*")}

    store = shutil.copytree(SAMPLES[-1], tmp_path / "store")
    with closing(sqlite3.connect(store / "boostyard.db")) as database, database:
        database.execute("UPDATE alembic_version SET version_num = '9999'")
    before = contents()
    result = CliRunner().invoke(app, [command, "--data-dir", str(store)])
    assert result.exit_code == 1
    assert f"format version 9999, and this release reads versions up to {SAMPLES[-1].name}" in result.output
    assert contents() == before
