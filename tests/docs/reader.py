"""Someone who pastes a page's blocks, one after another, in a clone beside a running server."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import yaml
from prometheus_client.parser import text_string_to_metric_families

from tests.docs.pages import ROOT, blocks
from tests.docs.stand_ins import STAND_INS
from tests.service.harness import ok, until

# All else is "command not found", so that no page installs or starts something unasked.
PROGRAMS = "cat", "curl", "cut", "env", "grep", "head", "mktemp", "openssl", "sed", "seq", "sleep", "tail", "tr", "wc"


class Reader:
    def __init__(self, server, dataset, folder, dead_port):
        self.server, self.folder, self.clone = server, folder, folder / "clone"
        for name in "examples", "docker":
            shutil.copytree(ROOT / name, self.clone / name, ignore=shutil.ignore_patterns(".env"))
        (programs := folder / "bin").mkdir()
        for name in PROGRAMS:
            (programs / name).symlink_to(shutil.which(name))
        (programs / "python").write_text(f'#!/bin/sh\nexec {shlex.quote(sys.executable)} "$@"\n')
        (programs / "python").chmod(0o755)
        self.environment = {
            "PATH": str(programs),
            "PYTHONPATH": str(ROOT),
            "DATASET": dataset,
            "BOOSTYARD_URL": str(server.base_url),
            "all_proxy": f"http://127.0.0.1:{dead_port}",  # where a request for any other host ends
            "no_proxy": "127.0.0.1",
        } | {name: os.environ[name] for name in ("HOME", "BOOSTYARD_CACHE_DIR") if name in os.environ}
        self.output = ""  # of the last block that ran
        self.refusals = []  # the HTTP errors that it got, which the next block must show
        self.jobs = {job["id"] for job in self._newest_jobs()}

    def read(self, markdown):
        for block in blocks(markdown):
            try:
                assert block.language in self.RULES, f"no rule runs a block marked {block.language!r}"
                assert block.language == "json" or not self.refusals, self._refused()
                text = re.sub(r"(localhost|127\.0\.0\.1):8000", f"127.0.0.1:{self.server.port}", block.text)
                self.RULES[block.language](self, text)
                self._finish_jobs()
            except Exception as failure:
                failure.add_note(f"In the block at line {block.line}:\n{block.text}")
                raise
        assert not self.refusals, self._refused()

    def _refused(self):
        return f"a request got {self.refusals}, and the page shows no such reply: {self.output}"

    def _newest_jobs(self):
        return ok(self.server.get("/v1/jobs", params={"limit": 20}))["items"]

    def _finish_jobs(self):
        for job_id in {job["id"] for job in self._newest_jobs()} - self.jobs:
            self.jobs.add(job_id)
            job = self.server.job(job_id, wait=100)
            assert job["status"] in ("succeeded", "cancelled"), job["error"]

    def _run(self, *command, **variables):
        streams = {"stdin": subprocess.DEVNULL, "capture_output": True, "text": True}
        ran = subprocess.run(command, cwd=self.clone, env=self.environment | variables, timeout=120, **streams)
        self.output = ran.stdout
        return ran

    def shell(self, script):
        notes = Path(tempfile.mkdtemp(dir=self.folder))
        for name in "failures", "statuses":
            (notes / name).touch()
        stand_ins = "".join(f'{name}() {{ stand_in {name} "$@"; }}; ' for name in STAND_INS)
        prelude = f"{stand_ins}source {shlex.quote(str(Path(__file__).with_name('shell.sh')))}"
        ran = self._run(shutil.which("bash"), "-c", f"{prelude}; {script}", NOTES=str(notes))
        failures, statuses = (notes / "failures").read_text(), (notes / "statuses").read_text()
        assert not (ran.returncode or failures), failures + ran.stderr + statuses
        self.refusals = [int(status) for status in statuses.split() if int(status) >= 300]
        self.environment = _variables(notes / "environment")
        for call in notes.glob("call.*"):
            name, *arguments = call.read_text().split("\0")[:-1]
            STAND_INS[name](arguments, _variables(call.with_stem("environment")), self.clone)

    def python(self, program):
        ran = self._run(sys.executable, "-c", program)
        assert ran.returncode == 0, ran.stderr

    def json(self, text):
        document = json.loads(text.replace("$DATASET", "ds_..."))
        if {"dataset", "model"} <= document.keys() and not document.keys() & {"id", "metrics"}:
            assert not self.refusals, self._refused()
            return self._submit(json.loads(json.dumps(document).replace("ds_...", self.environment["DATASET"])))
        reply = _last_json(self.output)
        assert self.refusals == ([document["status"]] if "code" in document else []), self._refused()
        assert document.get("code") == reply.get("code")
        self.refusals = []
        return assert_same_shape(document, reply)

    def _submit(self, request):
        reply = self.server.post("/v1/jobs", json=request, params={"wait": 100})
        if request.get("params", {}).get("device") == "cuda" and reply.status_code == 422 and "GPU" in reply.text:
            request["params"]["device"] = "cpu"  # where there is no GPU, that must be all that is wrong with it
            return self._submit(request)
        self.output = json.dumps(ok(reply, 202))
        return None

    def text(self, shown):
        """Ids and numbers differ from run to run, and spaces from a terminal to a pipe."""

        def words(line):
            return re.sub(r"\b(ds|job)_[\w.]+|-?\d[\d.,:e+-]*\d|-?\d", "#", line).split()

        printed = [words(line) for line in self.output.splitlines()]
        for line in shown.splitlines():
            assert line == "..." or words(line) in printed, f"{line!r} is not in:\n{self.output}"

    def log_line(self, text):
        shown = json.loads(text)

        def find():
            lines = map(json.loads, re.findall(r"^\{.*\}$", Path(self.server.log.name).read_text(), re.MULTILINE))
            return next((line for line in lines if all(line.get(key) == shown.get(key) for key in alike)), None)

        alike = "message", "method", "route", "status"
        assert_same_shape(shown, until(find, seconds=10))

    def scrape_config(self, text):
        for job in yaml.safe_load(text)["scrape_configs"]:
            assert [group["targets"] for group in job["static_configs"]] == [[f"127.0.0.1:{self.server.port}"]]
            assert self._series(job.get("metrics_path", "/metrics"))

    def promql(self, queries):
        series = self._series("/metrics")
        for query in queries.splitlines():
            [metric] = re.findall(r"\bboostyard_\w+", query)
            labels = {*re.findall(r"(\w+)[=!]~?=?\"", query), *re.findall(r"by \((\w+)\)", query)}
            assert any(sample.name == metric and labels <= sample.labels.keys() for sample in series), query
            assert query.count("(") == query.count(")")

    def _series(self, path):
        families = text_string_to_metric_families(self.server.get(path).raise_for_status().text)
        return [sample for family in families for sample in family.samples]

    RULES = {  # noqa: RUF012
        "sh": shell,
        "bash": shell,
        "python": python,
        "json": json,
        "text": text,
        "json log": log_line,
        "yaml": scrape_config,
        "promql": promql,
    }


def _variables(file):
    pairs = (entry.split("=", 1) for entry in file.read_text().split("\0")[:-1])
    return {name: value for name, value in pairs if not name.startswith("BASH_FUNC_")}


def _last_json(output):
    """curl ends no line, so replies run together."""
    document = None
    while (start := output.find("{")) >= 0:
        document, end = json.JSONDecoder().raw_decode(output, start)
        output = output[end:]
    assert document is not None, "this is not a job, and the block before it printed no JSON for it to show"
    return document


def assert_same_shape(shown, real, path="the reply"):
    """A page may leave fields out, and shorten lists. What it shows must be there, and of the same type."""
    kinds = {float if type(value) is int else type(value) for value in (shown, real)}
    assert len(kinds) == 1, f"{path} is shown as {shown!r}, but is {real!r}"
    if isinstance(shown, dict):
        for key, value in shown.items():
            assert key in real, f"{path} has no {key!r}, only {list(real)}"
            assert_same_shape(value, real[key], f"{path}.{key}")
    elif isinstance(shown, list):
        assert bool(shown) == bool(real), f"{path} is shown as {shown!r}, but is {real!r}"
        if shown:
            assert_same_shape(shown[0], real[0], f"{path}[0]")
