"""Every block of README.md and docs/ is run, page by page and in order, against a real server.

A page starts where the quick start ends: in a clone, with the server at `localhost:8000`, examples/houses.csv uploaded
as `$DATASET`, and `houses@1` trained on it. Variables and files last until the end of the page. Version numbers are
never reused, so a page that needs a `name@2` trains a name that no other page does. After each block its jobs are
waited for, and none may fail.

| Fence      | What is done with it |
|------------|----------------------|
| `sh`       | Run by bash. Any exit status but 0 fails, and so does an HTTP error that the next block does not show.
|            | It may use `boostyard`, `python` and the PROGRAMS of reader.py. `make`, `pip`, `docker`, `debootstrap`,
|            | `boostyard serve` and `boostyard worker` are checked by stand_ins.py instead of being run
| `python`   | Run as a program of its own
| `json`     | A job, if it has `dataset` and `model`: it is submitted, with `ds_...` standing for `$DATASET`.
|            | Otherwise a reply: the last JSON that the block before it printed must have the fields and types shown
| `text`     | Lines that the block before it printed, but for numbers and ids. `...` stands for lines left out
| `json log` | A line of the server's log
| `yaml`     | A Prometheus configuration, whose target is scraped
| `promql`   | Queries, whose metrics and labels must be among those scraped

Any other fence fails until reader.py has a rule for it. Commands and requests within a sentence or a table are checked
too: `make ...`, `pip install ...`, `boostyard ...` and `GET /v1/...`.
"""

import re
import shlex

import pytest

from tests.docs.pages import PAGES, ROOT, anchors, blocks, inline_code
from tests.docs.stand_ins import COMMANDS, STAND_INS
from tests.service.harness import ok

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


@each_page
def test_blocks_run(reader, page):
    reader.read(page.read_text())


def test_the_quick_start_prices_a_house(reader):
    [start] = [block for block in blocks((ROOT / "README.md").read_text()) if "DATASET=" in block.text]
    reader.read(f"```sh\n{start.text}```")
    assert float(re.findall(r'"predictions":\[(.*?)\]', reader.output)[-1]) == pytest.approx(560_000, rel=0.15)


def check_inline(code, routes):
    if re.match(r"make |pip install ", code):
        name, *arguments = shlex.split(code)
        STAND_INS[name](arguments, {}, ROOT)
    elif command := re.match(r"boostyard ([a-z]+)", code):
        known = {name for option in COMMANDS[command[1]].params for name in option.opts + option.secondary_opts}
        assert set(re.findall(r"(?<= )--?[a-z][\w-]*", code)) <= known | {"--help"}, code
    elif request := re.fullmatch(r"(GET|POST|PUT|PATCH|DELETE) (/v\d[^? ]*)\??(\S*)", code):
        method, path, query = request.groups()
        operations = [
            methods[method.lower()]
            for template, methods in routes.items()
            if method.lower() in methods and re.fullmatch(re.sub(r"\{\w+\}", "[^/]+", template), path)
        ]
        assert operations, f"there is no {code}"
        known = {parameter["name"] for operation in operations for parameter in operation.get("parameters", ())}
        assert set(re.findall(r"(\w+)=", query)) <= known, code


@pytest.fixture(scope="module")
def routes(server):
    return ok(server.get("/openapi.json"))["paths"]


@each_page
def test_commands_and_requests_in_the_text_exist(routes, page):
    for code in inline_code(page.read_text()):
        check_inline(code, routes)


@each_page
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists(), file
        assert not anchor or anchor in anchors(target.read_text()), anchor


@pytest.mark.parametrize(
    ("page", "complaint"),
    [
        ("```\ncurl localhost:8000/v2\n```", "no rule"),
        ("- In a list:\n\n  ~~~sh\n  false\n  ~~~", "exit status 1"),
        ("```sh\nexport X=$(curl -s localhost:8000/v1/nothing | cut -c1)\n```", "404"),
        ("```sh\nexport X=$(cat nothing.csv)\n```", "nothing.csv"),
        ("```sh\nunheard-of\n```", "not found"),
        ("```sh\necho $UNSET\n```", "unbound"),
        ("```sh\nboostyard show nothing\n```", "no model"),
        ("```sh\nmake nothing\n```", "No rule"),
        ("```sh\nmake bench ARGS=nothing\n```", "nothing"),
        ("```sh\npip install '.[nothing]'\n```", "nothing"),
        ("```sh\ndocker compose -f docker/compose.yaml up\n```", "not set"),
        ("```sh\ndocker build -f docker/Dockerfile --target nothing .\n```", "nothing"),
        ("```sh\nboostyard serve --nothing\n```", "No such option"),
        ("```sh\nBOOSTYARD_NOTHING=1 boostyard worker\n```", "nothing"),
        ("```python\n1 / 0\n```", "ZeroDivisionError"),
        ('```json\n{"dataset": "ds_...", "label": "cost", "model": "m"}\n```', "cost"),
        ('```json\n{"eta": 0.1}\n```', "not a job"),
        ('```sh\ncurl localhost:8000/v1/models\n```\n```json\n{"items": [{"version": "1"}]}\n```', "is shown as"),
        ("```sh\necho one\n```\n```text\ntwo\n```", "is not in"),
        ('```promql\nrate(boostyard_requests_total{path="/"}[5m])\n```', "path="),
        (
            '```json\n{"dataset": "ds_...", "label": "price", "model": "m",'
            ' "params": {"booster": "ffm", "optimizer": "sgd", "eta": 1e6}}\n```',
            "eta",
        ),
    ],
)
def test_a_wrong_block_is_caught(reader, page, complaint):
    with pytest.raises(Exception) as caught:
        reader.read(page)
    assert complaint in str(caught.value)


@pytest.mark.parametrize("code", ["make nothing", "boostyard train --nothing", "PUT /v1/jobs", "GET /v1/jobs?nothing="])
def test_wrong_code_in_the_text_is_caught(routes, code):
    with pytest.raises(AssertionError):
        check_inline(code, routes)
