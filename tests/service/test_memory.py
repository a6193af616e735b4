"""Jobs on datasets larger than their `memory_limit_mb`."""

import re
import resource
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from benchmarks.memory import megabytes, reset_peak
from service.memory import usable_memory
from service.settings import Settings
from tests.service.harness import Server, ok, read_table, refusal, until

N_ROWS, N_COLUMNS, LIMIT_MB = 240_000, 80, 38
LIMITED = {"memory_limit_mb": LIMIT_MB}
QUICK = {"max_bin": 32, "max_depth": 4}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("memory"), threads=2) as server:
        yield server


def upload(server, frame):
    sink, table = pa.BufferOutputStream(), pa.Table.from_pandas(frame, preserve_index=False)
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table, max_chunksize=4000)
    return server.upload(sink.getvalue().to_pybytes(), format="arrow")


@pytest.fixture(scope="module")
def large():
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.standard_normal((N_ROWS, N_COLUMNS))).add_prefix("x")
    colour = random.choice(["red", "green", "blue", None], N_ROWS)
    signal = frame.x0 * frame.x1 + (colour == "red") + random.standard_normal(N_ROWS)
    return frame.assign(
        colour=colour,
        weight=random.random(N_ROWS),
        query=random.integers(0, N_ROWS // 20, N_ROWS),
        y=np.where(signal > 0, "yes", "no"),
        grade=np.digitize(signal, [0, 1, 2]),
    )


@pytest.fixture(scope="module")
def stored(server, large):
    dataset = upload(server, large)
    assert (server.data_dir / "files" / "datasets" / dataset).stat().st_size > 4 * LIMIT_MB << 20
    return dataset


def added_megabytes(process, work):
    """The result of `work`, and how far it took the process's resident memory above what it was."""
    until(lambda: process.cpu_percent(0.05) == 0)  # it gives memory back just after a job
    idle, result = reset_peak(process.pid), work()
    return result, megabytes("VmHWM", process.pid) - idle


def on_disk(server, worker):
    """Files in the scratch folder, and those without a name that the worker holds there."""
    held = []
    for descriptor in Path(f"/proc/{worker.pid}/fd").glob("*"):
        with suppress(FileNotFoundError, ProcessLookupError):  # closed since it was listed
            held.append(str(descriptor.readlink()))
    return [*server.data_dir.glob("scratch/*/*/*"), *(path for path in held if "/scratch/" in path)]


def margins(server, job, rows):
    return server.predict(job["model"], rows, output="margin")["predictions"]


@pytest.mark.parametrize(
    "fields",
    [
        {"params": QUICK, "ignore": ["grade"]},
        {
            "params": QUICK | {"subsample": 0.1, "sampling_method": "gradient_based"},
            "ignore": ["grade"],
            "validation": {"fraction": 0.2},
            "weight": "weight",
            "base_margin": "x5",
        },
        {"params": QUICK, "label": "grade", "ignore": ["y"], "group": "query", "memory_limit_mb": 48},
    ],
    ids=["plain", "sampled", "scattered groups"],
)
def test_a_paged_job_keeps_to_its_limit_and_predicts_alike(server, stored, large, fields):
    worker, fields = server.worker(), LIMITED | fields | {"num_boost_round": 3}
    paged, paged_peak = added_megabytes(worker, lambda: server.train(stored, **fields))
    resident, resident_peak = added_megabytes(worker, lambda: server.train(stored, **fields | {"memory_limit_mb": 999}))
    assert (paged["from_disk"], resident["from_disk"]) == (True, False)
    assert paged_peak <= fields["memory_limit_mb"] < resident_peak
    assert paged["history"] == resident["history"]
    assert margins(server, paged, large[:200]) == margins(server, resident, large[:200])
    until(lambda: not on_disk(server, worker))


def test_rows_keep_their_labels_across_row_groups(server, stored, large):
    """Scores kept during training, and those of evaluate, agree with the predictions of a job that streams."""
    job = server.train(stored, params=QUICK, ignore=["grade"], validation={"dataset": stored}, **LIMITED)
    request = {"kind": "predict", "dataset": stored, "model": job["model"]} | LIMITED
    scored, peak = added_megabytes(server.worker(), lambda: ok(server.post("/v1/jobs?wait=99", json=request), 202))
    assert peak <= LIMIT_MB
    chances = read_table(server.get(f"/v1/jobs/{scored['id']}/result")).probability_yes
    loss = pytest.approx(-np.log(np.where(large.y == "yes", chances, 1 - chances)).mean(), rel=1e-5)
    evaluation = ok(server.post(f"/v1/models/{job['model']}/evaluate", json={"dataset": stored}))
    assert job["metrics"]["train"]["logloss"] == job["metrics"]["validation"]["logloss"] == loss
    assert evaluation["metrics"]["logloss"] == loss


def test_sparse_rows_in_scattered_groups_train_alike(server, rng):
    indices = np.arange(1, 21) * 10 + rng.integers(0, 10, (40_000, 20))
    lines = (f"{row[0] % 3} qid:{row[1] * row[2] * row[3] % 999} {':1.5 '.join(map(str, row))}:2" for row in indices)
    dataset = server.upload("\n".join(lines), format="libsvm")
    fields = {"label": None, "num_boost_round": 2, "validation": {"fraction": 0.2}}
    needed = int(re.search(r"needs (\d+) MB", refusal(server.submit(dataset, **fields, memory_limit_mb=1)))[1])
    paged, resident = (server.train(dataset, **fields, memory_limit_mb=limit) for limit in (needed, 999))
    assert (paged["from_disk"], resident["from_disk"]) == (True, False)
    assert paged["history"] == resident["history"]
    assert paged["history"]["validation"].popitem()[1][-1] > 0.99


@pytest.mark.parametrize("params", [QUICK, {"booster": "gblinear"}], ids=["trees", "linear"])
def test_a_limit_too_small_is_refused_at_once_with_one_that_is_enough(server, stored, params):
    fields = {"params": params, "ignore": ["grade"], "num_boost_round": 1}
    detail = refusal(server.submit(stored, **fields, memory_limit_mb=8))
    needed = int(re.search(r"needs (\d+) MB .* only 8 MB", detail)[1])
    _, peak = added_megabytes(server.worker(), lambda: server.train(stored, **fields, memory_limit_mb=needed))
    assert peak <= needed


def test_too_many_distinct_values_for_the_limit_are_refused_by_name(server):
    dataset = upload(server, pd.DataFrame({"key": [f"k{row}" for row in range(N_ROWS)], "y": np.arange(N_ROWS)}))
    job = ok(server.submit(dataset, wait=99, **LIMITED), 202)
    assert job["error"]["code"] == "memory_limit"
    assert "'key'" in job["error"]["detail"]


def test_a_bad_label_is_placed_among_all_rows(server, large):
    frame = large.loc[:39_999, ["x0", "x1"]].rename(columns={"x1": "y"})
    frame.loc[[20_000, 39_000], "y"] = None
    assert "2 of the rows, first in row 20001" in refusal(server.submit(upload(server, frame)))


def test_a_full_disk_fails_the_job_clearly(server, stored):
    worker = server.worker()
    limits = worker.rlimit(resource.RLIMIT_FSIZE)
    worker.rlimit(resource.RLIMIT_FSIZE, (1 << 20, limits[1]))
    try:
        job = ok(server.submit(stored, wait=99, params=QUICK, **LIMITED), 202)
    finally:
        worker.rlimit(resource.RLIMIT_FSIZE, limits)
    assert (job["status"], job["error"]["code"]) == ("failed", "disk_full")
    until(lambda: not on_disk(server, worker))


@pytest.mark.parametrize("ending", ["cancel", "kill"])
def test_a_job_ended_while_it_writes_pages_leaves_nothing(server, stored, ending):
    worker = server.worker()
    job_id = ok(server.submit(stored, num_boost_round=100_000, **LIMITED), 202)["id"]
    until(lambda: on_disk(server, worker))
    if ending == "kill":
        worker.kill()
    assert ok(server.post(f"/v1/jobs/{job_id}/cancel"))["status"] == "cancelled"
    until(lambda: not on_disk(server, worker))


@pytest.mark.parametrize(
    ("name", "text", "limited"),
    [
        ("memory.max", "1000000\n", True),
        ("memory.max", "max\n", False),
        ("memory/memory.limit_in_bytes", "1000000\n", True),
        ("memory/memory.limit_in_bytes", "9223372036854771712\n", False),
    ],
)
def test_usable_memory_follows_the_cgroup(tmp_path, name, text, limited):
    machine = usable_memory(tmp_path)
    (tmp_path / "memory").mkdir()
    (tmp_path / name).write_text(text)
    assert usable_memory(tmp_path) == (1_000_000 if limited else machine)


def test_workers_share_half_the_memory_unless_a_setting_says_otherwise():
    assert Settings(workers=4).megabytes_per_job == usable_memory() // 8 >> 20
    assert Settings(workers=4, memory_limit_mb=77).megabytes_per_job == 77


@pytest.mark.parametrize(
    "fields",
    [
        {"params": QUICK, "num_boost_round": 2, "validation": {"folds": 2}},
        {"num_boost_round": None, "time_limit_seconds": 3},
        {"kind": "tune", "num_boost_round": 2, "time_limit_seconds": 3},
    ],
    ids=["folds", "no settings", "tune"],
)
def test_a_job_of_several_runs_keeps_to_its_limit(server, stored, fields):
    fields = fields | {"ignore": ["grade"]}
    needed = int(re.search(r"needs (\d+) MB", refusal(server.submit(stored, **fields, memory_limit_mb=1)))[1])
    job, peak = added_megabytes(server.worker(), lambda: server.train(stored, **fields, memory_limit_mb=needed))
    assert job["from_disk"]
    assert peak <= needed
    assert job["metrics"]["validation"]["logloss"] < np.log(2)
