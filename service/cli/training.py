"""`boostyard train`"""

import json
import re
from contextlib import ExitStack
from typing import Annotated, Any

import typer

from service.cli.client import connect
from service.cli.datasets import dataset_of, reading_options
from service.cli.jobs import conclude, see_through, submit
from service.cli.options import DEFAULT_URL, AsJson, Data, Read, Url, split_pairs
from service.cli.terminal import Document, present, warn


def _option(text: str, metavar: str, *names: str) -> Any:
    return typer.Option(*names, help=text, metavar=metavar)


def train(
    data: Data,
    label: Annotated[str | None, _option("What to predict. A LIBSVM file carries its own.", "COLUMN")] = None,
    model: Annotated[str | None, _option("The name that gains a version. Default: the file's.", "NAME")] = None,
    param: Annotated[list[str] | None, _option("Such as eta=0.1. Repeatable.", "NAME=VALUE", "--param", "-p")] = None,
    rounds: Annotated[int | None, _option("Boosting rounds, or epochs.", "N")] = None,
    validation: Annotated[str | None, _option("A share to hold out, a file or a dataset's id.", "0.2|DATA")] = None,
    folds: Annotated[int | None, _option("Cross-validate, then train on all rows.", "K")] = None,
    early_stopping: Annotated[int | None, _option("Stop after so many rounds with no gain.", "N")] = None,
    tune: Annotated[float | None, _option("Search for parameters for so long.", "SECONDS")] = None,
    ignore: Annotated[list[str] | None, _option("Leave it out. Repeatable.", "COLUMN")] = None,
    categorical: Annotated[list[str] | None, _option("Treat it as categories. Repeatable.", "COLUMN")] = None,
    weight: Annotated[str | None, _option("Row weights.", "COLUMN")] = None,
    group: Annotated[str | None, _option("Tells which rows are ranked together.", "COLUMN")] = None,
    field: Annotated[list[str] | None, _option("Any other field of a job. Repeatable.", "NAME=VALUE")] = None,
    distributed: Annotated[bool, typer.Option("--distributed", help="Train on the server's Dask cluster.")] = False,
    wait: Annotated[bool, typer.Option(help="Follow the job to its end, or only print its id.")] = True,
    read: Read = None,
    url: Url = DEFAULT_URL,
    as_json: AsJson = False,
) -> None:
    """Upload a table and train a model on it. Ctrl-C cancels the job."""
    if validation is not None and folds is not None:
        raise typer.BadParameter("Give either this or --validation.", param_hint="--folds")
    request = {
        "kind": None if tune is None else "tune",
        "label": label,
        "params": _settings(param, "--param") or None,
        "num_boost_round": rounds,
        "validation": None if folds is None else {"folds": folds},
        "early_stopping_rounds": early_stopping,
        "time_limit_seconds": tune,
        "ignore": ignore,
        "categorical": categorical,
        "weight": weight,
        "group": group,
        "distributed": distributed or None,
    }
    given = {name: value for name, value in request.items() if value is not None}
    others = _settings(field, "--field")
    fraction = _number(validation)
    tables = [data] if validation is None or fraction is not None else [data, validation]
    # Words among numbers are refused on upload, unless the column is said to be categorical.
    reading = reading_options(read, *tables) + [("categorical", column) for column in categorical or ()]

    with connect(url) as client:
        with ExitStack() as unless_accepted:
            dataset, *held_out = (dataset_of(client, table, reading, unless_accepted) for table in tables)
            if validation is not None:
                given["validation"] = {"dataset": held_out[0]["id"]} if held_out else {"fraction": fraction}
            name = _name_after(dataset) if model is None else model
            job = submit(client, {"dataset": dataset["id"], "model": name} | given | others)
            unless_accepted.pop_all()
        if wait:
            conclude(see_through(client, job), as_json)
        else:
            warn(job["warnings"])
            present(job, as_json, lambda _: print(job["id"]))


def _settings(written: list[str] | None, option: str) -> Document:
    """A value is JSON if it can be, and otherwise text."""
    settings = {}
    for name, text in split_pairs(written, option):
        if name in settings:
            raise typer.BadParameter(f'{name!r} is given twice. Write several values as ["a","b"].', param_hint=option)
        try:
            settings[name] = json.loads(text)
        except ValueError:
            settings[name] = text
    return settings


def _number(text: str | None) -> float | None:
    try:
        return float(text or "")
    except ValueError:
        return None


def _name_after(dataset: Document) -> str:
    """`House sales 1.2.csv.gz` makes `House-sales-1.2`."""
    stem = re.sub(r"(\.[a-z]+)?(\.gz)?$", "", dataset["name"] or "", count=1, flags=re.IGNORECASE)
    if name := re.sub(r"[^\w.]+", "-", stem, flags=re.ASCII).strip("_.-")[:128]:
        return name
    raise typer.BadParameter("The data has no name that a model could take. Give one.", param_hint="--model")
