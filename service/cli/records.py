"""Commands that take a dataset, a job or a model, and tell which by its spelling."""

import re
from typing import Annotated

import typer

from service.cli.client import connect, route
from service.cli.datasets import print_dataset
from service.cli.jobs import print_job
from service.cli.models import print_model
from service.cli.options import DEFAULT_URL, AsJson, Url
from service.cli.terminal import present, print_facts

_PRINTERS = {"datasets": print_dataset, "jobs": print_job, "models": print_model}


def show(
    reference: Annotated[str, typer.Argument(help="A dataset's or a job's id, or a model.")],
    url: Url = DEFAULT_URL,
    as_json: AsJson = False,
) -> None:
    """Describe a dataset, a job or a model."""
    collection = _collection(reference)
    with connect(url) as client:
        present(client.get(collection, reference), as_json, _PRINTERS[collection])


def delete(
    reference: Annotated[str, typer.Argument(help="A dataset's id, or a model as name@3.")],
    every: Annotated[bool, typer.Option("--all", help="Delete every version and alias of a model's name.")] = False,
    url: Url = DEFAULT_URL,
    as_json: AsJson = False,
) -> None:
    """Delete a dataset or a model."""
    if (collection := _collection(reference)) == "jobs":
        raise typer.BadParameter("A job stays on record. To stop it, use `boostyard cancel`.")
    with connect(url) as client:
        client.call("DELETE", route(collection, reference), params={"all": "true"} if every else {})
        present({"deleted": reference}, as_json, print_facts)


def _collection(reference: str) -> str:
    """Ids are matched in full, as a model may be called `job_offers`."""
    if re.fullmatch(r"ds_[0-9a-f]{20}", reference):
        return "datasets"
    return "jobs" if re.fullmatch(r"job_[0-9a-f]{20}", reference) else "models"
