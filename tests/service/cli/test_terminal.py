import os
import pty
import re
from contextlib import suppress

import pandas as pd
import pytest

from tests.service.cli.conftest import HOSTILE

SPELT = r"[red]:smile:\u001b]0;x\u0007\u009b2J"


def on_terminal(cli, *arguments, streams=("stdout", "stderr")):
    """What appears on the screen, and what goes into the pipe if there is one."""
    screen, device = pty.openpty()
    with cli.start(*arguments, **dict.fromkeys(streams, device)) as process:
        os.close(device)
        shown = b""
        with suppress(OSError):  # how Linux says that the other end is closed
            while piece := os.read(screen, 1 << 16):
                shown += piece
        os.close(screen)
        piped = process.communicate(timeout=60)[0]
    assert process.returncode == 0, shown
    return shown.decode(), piped


@pytest.fixture(scope="module")
def hostile(api):
    """A job, whose dataset's name, feature and class would each steer a terminal or be taken for markup."""
    frame = pd.DataFrame({HOSTILE: range(40), "y": [HOSTILE] * 20 + ["plain"] * 20})
    return api.train(api.upload(frame, name=HOSTILE))


def test_users_text_stays_text(cli, hostile):
    dataset, model = hostile["request"]["dataset"], hostile["model"]
    for arguments in ["datasets", "--limit", 1], ["show", model], ["predict", model, dataset]:
        shown, _ = on_terminal(cli, *arguments)
        assert SPELT in shown
        assert not re.search("\x1b]|\x07|\x9b", shown)
    assert SPELT in cli("show", dataset).stdout
    assert cli.json("show", dataset)["name"] == HOSTILE
    assert HOSTILE in cli("predict", model, dataset).stdout_bytes.decode()  # data in a pipe is left as it is


def test_complaints_do_not_steer_a_terminal(cli):
    for arguments in ["upload", HOSTILE], ["train", HOSTILE], ["jobs", "--status", HOSTILE], ["jobs", f"--{HOSTILE}"]:
        assert not re.search("\x1b]|\x07|\x9b", cli.fails(*arguments, exits=2))


def test_a_bar_goes_to_the_terminal_and_json_to_the_pipe(cli, table):
    file = table.rename(table.with_name("[bold]rows.csv"))
    shown, piped = on_terminal(cli, "train", file, "--label", "y", "--rounds", 5, "--json", streams=["stderr"])
    assert "━" in shown
    assert "reading [bold]rows.csv" in shown
    assert piped.startswith(b'{"id": "job_') and piped.count(b"\n") == 1
