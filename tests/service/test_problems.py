import errno

import pytest
from sqlalchemy.exc import OperationalError

from service.database import open_database
from service.problems import Problem
from tests.service.harness import refusal


@pytest.mark.parametrize(
    ("method", "path", "body", "status", "named"),
    [
        ("GET", "/v1/nothing", None, 404, "/v1/nothing"),
        ("PATCH", "/v1/jobs", None, 405, "PATCH"),
        ("GET", "/v1/models/m/predict", None, 405, "GET"),
        ("GET", "/v1/jobs/job_none", None, 404, "job_none"),
        ("GET", "/v1/jobs/job_none?wait=nan", None, 422, "`wait`"),
        ("GET", "/v1/jobs?cursor=99999999999999999999", None, 422, "`cursor`"),
        ("GET", "/v1/models/a@b@c", None, 422, "name@alias"),
        ("POST", "/v1/models/nobody/predict", '{"rows": []}', 404, "nobody"),
        ("POST", "/v1/jobs", "", 422, "not valid JSON"),
        ("POST", "/v1/jobs", '{"dataset": ', 422, "line 1"),
        ("POST", "/v1/jobs", "[" * 5000, 422, "not valid JSON"),
        ("POST", "/v1/jobs", '{"dataset": "\\ud800"}', 422, "not valid JSON"),
        ("POST", "/v1/jobs", "[]", 422, "The body"),
        ("POST", "/v1/jobs", "{}", 422, "`dataset` is required"),
        ("POST", "/v1/jobs", " " * (17 << 20), 413, "limit"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_every_failure_is_a_problem_document(api, method, path, body, status, named):
    assert named in refusal(api.request(method, path, content=body), status)


def test_an_unforeseen_failure_is_logged_and_not_shown(caplog):
    problem = Problem.of(RuntimeError("a secret"))
    assert problem.status == 500
    assert "a secret" in caplog.text
    assert "a secret" not in problem.detail


def test_a_full_disk_is_named():
    assert Problem.of(OSError(errno.ENOSPC, "No space left on device")).code == "disk_full"


def test_a_bad_header_is_named_as_it_was_written(api):
    assert refusal(api.post("/v1/datasets", content="a\n1", headers={"Idempotency-Key": "k" * 256})).startswith("`Idem")


def test_a_locked_database_is_a_reason_to_try_again(tmp_path):
    database = open_database(f"sqlite:///{tmp_path}/test.db")
    with database.connect() as holder, database.connect() as waiter:
        holder.exec_driver_sql("BEGIN IMMEDIATE")
        waiter.exec_driver_sql("PRAGMA busy_timeout=0")
        with pytest.raises(OperationalError) as raised:
            waiter.exec_driver_sql("DELETE FROM replies")
    database.dispose()
    assert Problem.of(raised.value).code == "store_unavailable"
