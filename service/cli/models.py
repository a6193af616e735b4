"""Listing, showing, promoting, exporting, importing and evaluating models."""

import json
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated, Literal

import typer

from service.cli.client import connect, read_json, route
from service.cli.datasets import dataset_for, reading_options
from service.cli.options import DEFAULT_URL, AsJson, Data, File, Limit, Model, Read, Url
from service.cli.terminal import Document, present, print_facts, print_table, warn
from service.cli.transfer import check_destination, post_file, save

_FEATURES_SHOWN = 50


def listing(
    name: Annotated[str | None, typer.Argument(help="List only this model's versions.")] = None,
    limit: Limit = None,
    url: Url = DEFAULT_URL,
    as_json: AsJson = False,
) -> None:
    """List the versions of models, newest first."""

    def print_versions(versions: list[Document]) -> None:
        rows = (
            [each["model"], each["aliases"], each["label"], each["metrics"].get("validation"), each["created_at"][:19]]
            for each in versions
        )
        print_table(["model", "aliases", "label", "validation", "created (UTC)"], rows)

    with connect(url) as client:
        present(client.items("models", limit, name=name), as_json, print_versions)


def promote(
    model: Annotated[str, typer.Argument(help="name@3 or name@alias.")],
    alias: Annotated[str, typer.Option(help="The alias to point at that version.")] = "production",
    url: Url = DEFAULT_URL,
    as_json: AsJson = False,
) -> None:
    """Make a version the one that the bare name means, or roll back to it."""
    if "@" not in model:
        raise typer.BadParameter("Say which version, as in name@3. `boostyard models` lists them.", param_hint="MODEL")
    with connect(url) as client:
        found = client.get("models", model)
        version = client.call("PUT", route("models", found["name"], "aliases", alias), {"version": found["version"]})
        present(version, as_json, _print_version)


def export(
    model: Model,
    file: Annotated[Path, typer.Argument(callback=check_destination, help="The file to write.")],
    format: Annotated[
        Literal["native", "xgboost"] | None, typer.Option(help="Default: xgboost for a .json file, otherwise native.")
    ] = None,
    url: Url = DEFAULT_URL,
    as_json: AsJson = False,
) -> None:
    """Save a model as our own file, or as XGBoost's."""
    query = {"format": format or ("xgboost" if file.suffix.lower() == ".json" else "native")}
    with connect(url) as client, client.stream("GET", route("models", model, "export"), params=query) as reply:
        save(reply, file)
        if as_json:
            print(json.dumps({"output": str(file)} | query))


def import_file(
    name: Annotated[str, typer.Argument(help="The name that gains a version.")],
    file: File,
    url: Url = DEFAULT_URL,
    as_json: AsJson = False,
) -> None:
    """Add a version from our own file, or from XGBoost's JSON."""
    with connect(url) as client, post_file(client, route("models", name, "import"), file, []) as reply:
        present(read_json(reply), as_json, _print_version)


def evaluate(
    model: Model,
    data: Data,
    label: Annotated[str | None, typer.Option(help="The column of true values. Default: the model's own.")] = None,
    metric: Annotated[list[str] | None, typer.Option(help="Default: the model's own. Repeatable.")] = None,
    read: Read = None,
    url: Url = DEFAULT_URL,
    as_json: AsJson = False,
) -> None:
    """Measure a model on labelled rows."""
    reading = reading_options(read, data)
    with connect(url) as client, ExitStack() as cleanup:
        path = route("models", model, "evaluate")
        dataset = dataset_for(client.get("models", model), client, data, reading, cleanup)
        scores = client.call("POST", path, {"dataset": dataset["id"], "label": label, "eval_metric": metric})
        warn(scores["warnings"])
        present(
            scores,
            as_json,
            lambda _: print_facts({"model": scores["model"], "rows": scores["rows"]} | scores["metrics"]),
        )


def _print_version(version: Document) -> None:
    facts = {name: version[name] for name in ("model", "aliases", "label", "classes", "dataset", "job", "rounds")}
    print_facts(facts | {name: version["params"][name] for name in ("booster", "objective")} | version["metrics"])


def print_model(model: Document) -> None:
    _print_version(model)
    print()
    measure, importance = next(iter(model["importance"].items()), ("importance", {}))
    features = sorted(model["features"], key=lambda feature: -importance.get(feature["name"], 0))[:_FEATURES_SHOWN]
    print_table(["feature", "type", measure], ([f["name"], f["type"], importance.get(f["name"])] for f in features))
    if n_others := model["n_features"] - len(features):
        print(f"and {n_others:,} more")
