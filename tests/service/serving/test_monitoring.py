import json
import logging
import subprocess
import sys

from prometheus_client.parser import text_string_to_metric_families

from service.monitoring.logs import JsonFormatter
from service.monitoring.tally import ROWS, SECONDS, Labels, Tally
from service.processes import Commons
from tests.service.harness import until

FAILING = """
import logging, threading, warnings
from service.monitoring.logs import configure_logs
from service.problems import Problem

def fail():
    try:
        float("private")
    except ValueError as cause:
        raise ExceptionGroup("private", [KeyError("private"), OSError(2, "private")]) from cause

configure_logs()
try:
    fail()
except Exception as failure:
    Problem.of(failure)
thread = threading.Thread(target=fail)
thread.start(), thread.join()
warnings.warn("private")
logging.getLogger("library").warning("Cannot read %s", "private")
"""


def scrape(server):
    families = text_string_to_metric_families(server.get("/metrics").text)
    return {(sample.name, *sample.labels.values()): sample.value for family in families for sample in family.samples}


def test_a_traceback_tells_where_but_not_what():
    text = subprocess.run([sys.executable, "-c", FAILING], capture_output=True, text=True, check=True).stderr
    caught, uncaught, warned, foreign = map(json.loads, text.splitlines())
    assert "private" not in text
    for line in caught, uncaught:
        kinds = [exception["type"] for exception in line["exceptions"]]
        assert kinds == ["ExceptionGroup", "KeyError", "FileNotFoundError", "ValueError"]
        assert line["exceptions"][-1]["stack"] == ["<string>:8 in fail"]
    assert (warned["message"][:11], foreign["message"]) == ("UserWarning", "Cannot read %s")


def test_a_line_end_cannot_forge_a_line():
    record = logging.makeLogRecord({"name": "boostyard", "levelname": "INFO", "msg": "one\ntwo"})
    assert "\n" not in JsonFormatter().format(record)


def test_the_reply_and_the_log_share_a_request_id(guarded):
    def id_of(given):
        response = guarded.post("/v1/models/m@1/predict", json={"rows": [[1, 2, "red"]]}, headers=given)
        return response.headers["x-request-id"]

    assert id_of({"x-request-id": "trace-1"}) == "trace-1"
    assert len({id_of({}), id_of({}), id_of({"x-request-id": "a b"}), "a b"}) == 4
    [line] = until(lambda: guarded.lines(request_id="trace-1"))
    assert {"route": "/v1/models/{ref}/predict", "status": 200, "model": "m@1", "rows": 1}.items() <= line.items()


def test_made_up_names_make_no_series(guarded):
    def visit(number):
        guarded.get(f"/nothing{number}"), guarded.get(f"/v1/jobs/job_{number}")
        guarded.post(f"/v1/models/none{number}/predict", json={"rows": []})
        guarded.request(["PATCH", "TRACE", "PURGE"][number], "/v1/jobs")

    scrape(guarded), visit(0)
    before = scrape(guarded)
    visit(1), visit(2)
    after = scrape(guarded)
    assert after.keys() == before.keys()
    missing_jobs = "boostyard_requests_total", "GET", "/v1/jobs/{id}", "404"
    assert after[missing_jobs] - before[missing_jobs] == 2
    assert (after["boostyard_ready",], after["boostyard_jobs", "succeeded"]) == (1, 2)


def test_a_tally_is_bounded_and_loses_no_count():
    [memory] = Commons.among(1).tallies
    for _successor in range(2):
        tally = Tally(memory)
        for version in range(3000):
            tally.add(Labels("POST", "/v2/models/{name}/versions/{version}/infer", 200, f"{'m' * 128}@{version}"), 1, 5)
    series = Tally(memory).read()
    totals = sum(series.values())
    assert (len(series), list(series)[-1].model) == (1001, "other")
    assert (totals[:SECONDS].sum(), totals[SECONDS], totals[ROWS]) == (6000, 6000, 30_000)
