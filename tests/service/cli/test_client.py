import re

import pytest
import typer

from service.cli import app
from tests.service.backends import dead_port
from tests.service.cli.conftest import Command
from tests.service.harness import Server


def test_every_client_command_takes_url_and_json():
    for name, command in typer.main.get_command(app).commands.items():
        options = {option for parameter in command.params for option in parameter.opts}
        assert (options >= {"--url", "--json"}) == (name not in ("serve", "worker", "compile")), name


def test_an_unreachable_server_is_named_without_its_password():
    with dead_port() as port:
        complaint = Command(f"http://user:secret@127.0.0.1:{port}").fails("models", "--json", exits=3)
    assert f"No answer from 127.0.0.1:{port}" in complaint
    assert "secret" not in complaint


def test_wrong_urls(api, cli):
    assert "must start with http" in cli.fails("models", "--url", f"127.0.0.1:{api.port}", exits=2)
    assert "port" in cli.fails("models", "--url", "http://127.0.0.1:eighty")
    assert "not boostyard's" in cli.fails("models", "--url", f"{api.base_url}/v2/elsewhere")


def test_a_local_server_is_not_reached_through_a_proxy(cli):
    with dead_port() as port:
        cli("models", "--limit", 1, http_proxy=f"http://127.0.0.1:{port}", no_proxy="", NO_PROXY="")


def test_keys(tmp_path, table):
    with Server(tmp_path / "data", api_key="all", predict_key="some", max_reply_values=1000) as server:
        cli = Command(server.base_url)
        assert "Put it in BOOSTYARD_API_KEY" in cli.fails("models", BOOSTYARD_PREDICT_KEY="some")
        assert "The key is wrong" in cli.fails("upload", table, BOOSTYARD_API_KEY="other")
        assert "secret" not in cli.fails("models", BOOSTYARD_API_KEY="secret\n")
        cli("train", table, "--label", "y", "--rounds", 2, BOOSTYARD_API_KEY="all")
        assert len(cli("predict", "table", table, BOOSTYARD_PREDICT_KEY="some").stdout.splitlines()) == 601
        large = "predict", "table", table, "--kind", "leaf"
        assert "needs the API key" in cli.fails(*large, BOOSTYARD_PREDICT_KEY="some")
        assert len(cli(*large, BOOSTYARD_PREDICT_KEY="some", BOOSTYARD_API_KEY="all").stdout.splitlines()) == 601


@pytest.mark.parametrize("command", ["models", "predict", "train"])
def test_a_client_loads_nothing_heavy(cli, regressor, table, command):
    arguments = {"predict": [regressor, table], "train": [table, "--label", "y", "--rounds", 1]}.get(command, [])
    with cli.start(command, *arguments, python=["-X", "importtime"]) as process:
        loaded = set(re.findall(r"\| +(\w+)", process.communicate(timeout=60)[1].decode()))
    assert process.returncode == 0
    assert "httpx" in loaded
    assert not loaded & {"numba", "numpy", "pyarrow", "fastapi", "sqlalchemy", "engine", "rich"}
