import json

import pytest

from service.cli import client
from tests.service.harness import new_name, ok


@pytest.mark.parametrize("collection", ["datasets", "jobs", "models"])
def test_lists_follow_cursors(api, cli, regressor, classifier, three_classes, monkeypatch, collection):
    everything = ok(api.get(f"/v1/{collection}", params={"limit": 1000}))["items"]
    monkeypatch.setattr(client, "_PAGE_ITEMS", 2)
    assert cli.json(collection) == everything
    assert cli.json(collection, "--limit", 3) == everything[:3]
    first_cells = [line.split("\t")[0] for line in cli(collection).stdout.splitlines()[1:]]
    assert first_cells == [item.get("id") or item["model"] for item in everything]


def test_lists_are_filtered(cli, regressor):
    assert [version["model"] for version in cli.json("models", regressor.split("@")[0])] == [regressor]
    assert {job["status"] for job in cli.json("jobs", "--status", "succeeded")} == {"succeeded"}


def test_show_tells_the_kind_by_the_spelling(api, cli, dataset):
    job = api.train(dataset, model="job_offers", params={"booster": "gblinear"})
    for collection, reference in ("datasets", dataset), ("jobs", job["id"]), ("models", "job_offers"):
        assert cli.json("show", reference) == ok(api.get(f"/v1/{collection}/{reference}"))
        assert cli("show", reference).stdout.split()[0] == collection[:-1]
    assert "colour\tcategorical" in cli("show", "job_offers").stdout
    assert "stays on record" in cli.fails("delete", job["id"], exits=2)


def test_promoting_and_deleting(api, cli, dataset):
    name = new_name()
    for _ in range(2):
        api.train(dataset, model=name)
    cli("promote", f"{name}@1", "--alias", "staging")
    assert sorted(cli.json("promote", f"{name}@staging")["aliases"]) == ["production", "staging"]
    assert "which version" in cli.fails("promote", name, exits=2)
    assert "is not the name" in cli.fails("delete", f"{name}/aliases/production")
    assert "is not the name" in cli.fails("delete", "..")
    assert "is not a model reference" in cli.fails("delete", f"{name}?all=true")
    assert api.describe(name)["version"] == 1
    cli("delete", f"{name}@2")
    assert len(cli.json("models", name)) == 1
    assert cli.json("delete", name, "--all") == {"deleted": name}
    assert cli.json("models", name) == []


def test_exporting_importing_and_evaluating(api, cli, regressor, dataset, table, tmp_path):
    expected = ok(api.post(f"/v1/models/{regressor}/evaluate", json={"dataset": dataset, "eval_metric": "mae"}))
    newest = cli.json("datasets", "--limit", 1)
    for file in tmp_path / "m.json", tmp_path / "m.boostyard":
        cli("export", regressor, file)
        copy = cli.json("import", new_name(), file)["model"]
        scores = cli.json("evaluate", copy, table, "--label", "y", "--metric", "mae")
        assert scores["metrics"] == pytest.approx(expected["metrics"])
    assert "learner" in json.loads((tmp_path / "m.json").read_text())
    assert cli.json("datasets", "--limit", 1) == newest


def test_a_refusal_to_read_says_how_to_give_the_option(cli, tmp_path):
    (file := tmp_path / "dates.csv").write_text("day,y\n01/02/2024,1\n03/04/2024,2\n")
    assert "--read NAME=VALUE" in cli.fails("upload", file)
    dataset = cli("upload", file, "--read", "date_order=dmy").stdout.strip()
    assert cli.json("show", dataset)["columns"][0]["date_order"] == "dmy"
    cli("delete", dataset)
    assert "There is no dataset" in cli.fails("show", dataset)
