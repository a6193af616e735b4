import signal

import pytest

from service.cli import client
from tests.service.harness import new_name, ok, stored_files, until

ENDLESS = "--label", "y", "--rounds", 1_000_000, "-p", "eta=0", "-p", "max_depth=12", "-p", "nthread=1"


def test_a_file_and_a_label_are_enough(api, cli, frame, tmp_path):
    frame.to_csv(file := tmp_path / "(Sales) of 1.2.CSV.gz", index=False)
    result = cli("train", file, "--label", "y")
    facts = dict(line.split(maxsplit=1) for line in result.stdout.splitlines())
    assert (facts["status"], facts["model"]) == ("succeeded", "Sales-of-1.2@1")
    assert api.describe("Sales-of-1.2")["job"] == facts["job"]
    assert result.stderr == f"Started {facts['job']}.\n"


def test_options_become_the_fields_of_the_job(cli, frame, tmp_path):
    mixed = frame.assign(w=2, zone=["x", *range(599)], note="n")
    mixed.to_csv(file := tmp_path / "mixed.csv", index=False, sep="|", encoding="utf-16")
    job = cli.json(
        *("train", file, "--label", "y", "--model", name := new_name(), "--read", "encoding=utf-16"),
        *("-p", "eta=0.5", "-p", 'eval_metric=["mae"]', "-p", "grow_policy=lossguide", "--rounds", 7),
        *("--validation", 0.25, "--early-stopping", 3, "--ignore", "note", "--categorical", "zone", "--weight", "w"),
        *("--field", "memory_limit_mb=300"),
    )
    request = job["request"]
    expected = {"model": name, "num_boost_round": 7, "early_stopping_rounds": 3, "memory_limit_mb": 300, "weight": "w"}
    assert request.items() >= (expected | {"ignore": ["note"], "categorical": ["zone"]}).items()
    assert request["params"].items() >= {"eta": 0.5, "eval_metric": ["mae"], "grow_policy": "lossguide"}.items()
    assert request["validation"]["fraction"] == 0.25


def test_a_dataset_stands_in_for_a_file_and_a_file_can_validate(api, cli, dataset, table):
    job = cli.json("train", dataset, "--label", "y", "--model", new_name(), "--rounds", 2, "--validation", table)
    assert job["request"]["dataset"] == dataset
    assert ok(api.get(f"/v1/datasets/{job['request']['validation']['dataset']}"))["name"] == "table.csv"


def test_folds_and_tuning(cli, table):
    assert len(cli.json("train", table, "--label", "y", "--rounds", 3, "--folds", 3)["folds"]) == 3
    facts = dict(
        line.split(maxsplit=1) for line in cli("train", table, "--label", "y", "--tune", 1).stdout.splitlines()
    )
    job = cli.json("show", facts["job"])
    assert (job["request"]["kind"], job["request"]["time_limit_seconds"]) == ("tune", 1)
    assert (int(facts["trials"]), int(facts["rounds"])) == (len(job["trials"]), job["chosen"]["num_boost_round"])


def test_libsvm_is_known_by_its_suffix_and_needs_no_label(cli, tmp_path):
    (file := tmp_path / "sparse.svm").write_text("1 1:1 3:2\n0 2:1\n" * 20)
    assert cli.json("train", file, "--rounds", 2)["model"] == "sparse@1"
    assert len(cli.json("predict", "sparse", file)["predictions"]) == 40


def test_a_refused_job_leaves_no_dataset(api, cli, table):
    before = stored_files(api.data_dir)["datasets"]
    complaint = cli.fails("train", table, "--label", "y", "--validation", table, "-p", "max_dept=3", "--json")
    assert "Did you mean `max_depth`?" in complaint
    assert stored_files(api.data_dir)["datasets"] == before


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["-p", "eta"], "Write NAME=VALUE"),
        (["-p", "eta=1", "-p", "eta=2"], "given twice"),
        (["--folds", 3, "--validation", 0.2], "either"),
        (["--validation", "nowhere.csv"], "no file 'nowhere.csv'"),
        (["--read", "decimal=,"], "read already"),
        ([], "no name that a model could take"),
    ],
)
def test_wrong_usage(cli, dataset, arguments, complaint):
    assert complaint in cli.fails("train", dataset, "--label", "y", *arguments, exits=2)


def test_a_job_that_fails_is_printed_and_fails_the_command(cli, table):
    diverging = "-p", "booster=ffm", "-p", "optimizer=sgd", "-p", "eta=1e6"
    result = cli("train", table, "--label", "y", *diverging, "--json", exits=1)
    assert '"status": "failed"' in result.stdout
    assert "eta" in result.stderr.splitlines()[-1]


def test_not_waiting_then_cancelling(cli, table):
    job_id = cli("train", table, *ENDLESS, "--no-wait").stdout.strip()
    assert cli.json("cancel", job_id)["status"] == "cancelled"
    assert cli("wait", job_id, exits=1).stderr == f"Error: {job_id} was cancelled.\n"


def test_ctrl_c_cancels_the_job(api, cli, table):
    with cli.start("train", table, *ENDLESS) as process:
        job_id = process.stderr.readline().decode().split()[1].rstrip(".")
        until(lambda: api.job(job_id)["progress"]["round"])
        process.send_signal(signal.SIGINT)
        assert process.communicate(timeout=60) == (b"", f"Cancelled {job_id}.\n".encode())
    assert (process.returncode, api.job(job_id)["status"]) == (130, "cancelled")


def test_ctrl_c_cancels_a_job_whose_id_is_still_on_its_way(api, cli, table, monkeypatch):
    read_json, lost = client.read_json, []

    def interrupted(reply):
        if reply.status_code == 202 and not lost:
            lost.append(read_json(reply)["id"])
            raise KeyboardInterrupt
        return read_json(reply)

    monkeypatch.setattr(client, "read_json", interrupted)
    cli("train", table, *ENDLESS, exits=130)
    [newest] = cli.json("jobs", "--limit", 1)
    assert (newest["id"], newest["status"]) == (lost[0], "cancelled")
