import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from typer.testing import CliRunner

from service.cli import app

ROOT = Path(__file__).parents[3]
HOSTILE = "[red]:smile:\x1b]0;x\x07\x9b2J"


class Command:
    """`boostyard`, pointed at one server."""

    def __init__(self, url):
        self.environment = {"BOOSTYARD_URL": str(url), "BOOSTYARD_API_KEY": "", "BOOSTYARD_PREDICT_KEY": ""}

    def __call__(self, *arguments, exits=0, **environment):
        result = CliRunner().invoke(
            app, list(map(str, arguments)), env=self.environment | environment, catch_exceptions=False
        )
        assert result.exit_code == exits, result.output
        return result

    def json(self, *arguments, **options):
        return json.loads(self(*arguments, "--json", **options).stdout)

    def fails(self, *arguments, exits=1, **environment):
        """What it complains of."""
        result = self(*arguments, exits=exits, **environment)
        assert result.stdout == ""
        return " ".join(result.stderr.replace("│", "").split())

    def start(self, *arguments, python=(), **streams):
        environment = os.environ | self.environment | {"PYTHONPATH": str(ROOT), "TERM": "xterm", "COLUMNS": "200"}
        streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | streams
        command = [sys.executable, *python, "-m", "service", *map(str, arguments)]
        return subprocess.Popen(command, env=environment, **streams)


@pytest.fixture(scope="session")
def cli(api):
    return Command(api.base_url)


@pytest.fixture
def table(frame, tmp_path):
    frame.to_csv(path := tmp_path / "table.csv", index=False)
    return path
