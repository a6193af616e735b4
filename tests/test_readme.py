import json
import re
import subprocess
from pathlib import Path

import pytest

from tests.service.harness import Server

ROOT = Path(__file__).parents[1]


def test_the_quick_start_prices_a_house(tmp_path):
    [script] = [
        block for block in re.findall(r"```sh\n(.*?)```", (ROOT / "README.md").read_text(), re.S) if "curl" in block
    ]
    with Server(tmp_path) as server:
        script = script.replace("localhost:8000", f"127.0.0.1:{server.port}")
        output = subprocess.check_output(["sh", "-ec", script], cwd=ROOT, text=True)
    job, end = json.JSONDecoder().raw_decode(output)
    assert job["status"] == "succeeded"
    assert json.loads(output[end:])["predictions"] == [pytest.approx(560_000, rel=0.15)]


@pytest.mark.parametrize("page", [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
