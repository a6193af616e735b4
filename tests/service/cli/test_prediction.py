import io
import os
import stat
import tracemalloc

import httpx
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from service.cli import prediction
from tests.service.harness import refusal, stored_files

READERS = {
    ".csv": pd.read_csv,
    ".parquet": pd.read_parquet,
    ".arrows": lambda path: pa.ipc.open_stream(path.read_bytes()).read_pandas(),
}


def printed(result):
    return pd.read_csv(io.StringIO(result.stdout))


@pytest.fixture
def by_job(monkeypatch):
    return lambda: monkeypatch.setattr(prediction, "_LARGEST_REQUEST_BYTES", 0)


@pytest.mark.parametrize("kind", ["prediction", "margin", "leaf", "contributions"])
def test_the_answers_are_the_apis(api, cli, regressor, frame, table, kind):
    expected = api.predict(regressor, frame, output=kind)
    assert cli.json("predict", regressor, table, "--kind", kind) == expected
    answers = printed(cli("predict", regressor, table, "--kind", kind))
    np.testing.assert_allclose(answers.squeeze(), expected["predictions"], rtol=1e-6)


@pytest.mark.parametrize("suffix", READERS)
def test_the_suffix_names_the_format(api, cli, classifier, dataset, frame, tmp_path, suffix):
    frame.to_parquet(file := tmp_path / "rows.bin")
    for data in file, dataset:
        assert cli("predict", classifier, data, "-o", output := tmp_path / f"out{suffix}").stdout == ""
        assert READERS[suffix](output).prediction.tolist() == api.predict(classifier, frame)["predictions"]


def test_a_file_past_the_reply_limit_goes_through_a_job(api, cli, regressor, frame, table, tmp_path):
    pd.concat([frame] * 100).to_csv(large := tmp_path / "large.csv", index=False)
    before = stored_files(api.data_dir)
    answers = printed(cli("predict", regressor, large, "--kind", "contributions"))
    few = printed(cli("predict", regressor, table, "--kind", "contributions"))
    pd.testing.assert_frame_equal(answers, pd.concat([few] * 100, ignore_index=True))
    assert not {"datasets", "results"} & (stored_files(api.data_dir) - before).keys()
    [job] = cli.json("jobs", "--limit", 1)
    assert "has been deleted" in refusal(api.get(f"/v1/jobs/{job['id']}/result"), 404)
    assert "A job needs" in cli.fails("predict", regressor, large, "--kind", "contributions", "--json")


def test_a_job_reads_categories_as_a_request_does(api, cli, by_job, tmp_path):
    rows = "".join(f'"{size}",{y}\n' for y, size in enumerate(["$5", "7%", "(2)", "large"])) * 30
    model = api.train(api.upload(f"size,y\n{rows}", categorical="size"))["model"]
    (file := tmp_path / "sizes.csv").write_text("Size,n\n$5,1\n7%,2\n(2),3\n\n")
    direct = cli("predict", model, file).stdout
    by_job()
    result = cli("predict", model, file)
    assert "Started job_" in result.stderr
    assert result.stdout == direct
    assert printed(result).prediction.round().tolist() == [0, 1, 2]


@pytest.mark.parametrize("other", ["NA", "007"])
def test_a_job_keeps_a_category_that_looks_missing(api, cli, by_job, tmp_path, other):
    model = api.train(api.upload("land,y\n" + "NA,5\nFR,0\n007,0\n,9\n" * 30), num_boost_round=30)["model"]
    (file := tmp_path / "lands.csv").write_text(f"land,n\nNA,1\n,2\n{other},3\n")
    by_job()
    assert printed(cli("predict", model, file)).prediction.round().tolist()[:2] == [5, 9]


def test_a_job_never_shifts_rows(api, cli, by_job, regressor, tmp_path):
    (file := tmp_path / "gap.csv").write_text("a,b,colour\n1,2,red\n,,\n3,4,blue\n")
    assert len(printed(cli("predict", regressor, file))) == 3
    by_job()
    before = stored_files(api.data_dir)["datasets"]
    assert "rows of empty cells" in cli.fails("predict", regressor, file)
    assert stored_files(api.data_dir)["datasets"] == before


def test_absent_features_and_warnings(cli, regressor, tmp_path):
    (file := tmp_path / "few.csv").write_text("a,colour\n1,pink\n")
    assert "lacks the feature 'b'" in cli.fails("predict", regressor, file)
    assert "'pink'" in cli("predict", regressor, file, "--allow-absent").stderr


def test_rows_come_from_a_pipe_and_a_closed_pipe_is_quiet(cli, regressor, table):
    with cli.start("predict", regressor, "/dev/stdin", stdin=-1) as process:
        assert len(process.communicate(table.read_bytes(), timeout=60)[0].splitlines()) == 601
    for arguments in ["predict", regressor, table], ["models"]:
        with cli.start(*arguments) as process:
            process.stdout.close()
            assert process.stderr.read() == b""


def test_a_file_is_never_held_whole(cli, regressor, tmp_path):
    (file := tmp_path / "wide.csv").write_text("a,b,colour,note\n" + f"1,2,red,{'x' * 1000}\n" * 18_000)
    cli("models", "--limit", 1)  # imports
    tracemalloc.start()
    try:
        cli("predict", regressor, file, "-o", tmp_path / "out.csv")
        assert tracemalloc.get_traced_memory()[1] < file.stat().st_size / 3
    finally:
        tracemalloc.stop()


def test_an_output_appears_whole_or_not_at_all(cli, regressor, table, tmp_path, monkeypatch):
    def cut_short(_reply):
        yield b"prediction\n"
        raise httpx.ReadError("reset")

    (output := tmp_path / "out.csv").touch(0o600)
    cli("predict", regressor, table, "-o", output)
    whole = output.read_bytes()
    monkeypatch.setattr(httpx.Response, "iter_bytes", cut_short)
    cli.fails("predict", regressor, table, "-o", output, exits=3)
    assert (output.read_bytes(), stat.S_IMODE(output.stat().st_mode)) == (whole, 0o600)
    assert set(tmp_path.iterdir()) == {table, output}


def test_outputs_that_are_refused(cli, regressor, table, tmp_path):
    os.mkfifo(tmp_path / "pipe.csv")
    complaints = {
        "pipe.csv": "not a regular",
        "table.csv": "replace the rows",
        "a.txt": "must end",
        "a/b.csv": "folder",
    }
    for name, complaint in complaints.items():
        assert complaint in cli.fails("predict", regressor, table, "-o", tmp_path / name, exits=2)
