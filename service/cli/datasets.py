"""Uploading, listing and showing datasets."""

import os
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

import typer

from service.cli.client import Client, connect, read_json, route
from service.cli.options import DEFAULT_URL, AsJson, File, Limit, Pairs, Read, Url, split_pairs
from service.cli.terminal import Document, present, print_facts, print_table, warn
from service.cli.transfer import post_file


def upload(
    file: File,
    name: Annotated[str | None, typer.Option(help="For people.", show_default="the file's")] = None,
    read: Read = None,
    url: Url = DEFAULT_URL,
    as_json: AsJson = False,
) -> None:
    """Store a table as a dataset, and print its id."""
    with connect(url) as client:
        dataset = store(client, file, split_pairs(read, "--read"), name)
        warn(dataset["warnings"])
        present(dataset, as_json, lambda _: print(dataset["id"]))


def listing(limit: Limit = None, url: Url = DEFAULT_URL, as_json: AsJson = False) -> None:
    """List datasets, newest first."""

    def print_datasets(datasets: list[Document]) -> None:
        rows = ([each["id"], each["name"], each["rows"], _width(each), each["created_at"][:19]] for each in datasets)
        print_table(["id", "name", "rows", "columns", "created (UTC)"], rows)

    with connect(url) as client:
        present(client.items("datasets", limit), as_json, print_datasets)


def print_dataset(dataset: Document) -> None:
    facts = {"dataset": dataset["id"], "name": dataset["name"], "rows": dataset["rows"]}
    print_facts(facts | {"sparse": dataset["sparse"], "warnings": dataset["warnings"]})
    print()
    rows = ([each["name"], each["type"], each["missing"], each["statistics"]] for each in dataset["columns"])
    print_table(["column", "type", "missing", "values"], rows)


def _width(dataset: Document) -> int | None:
    return dataset["sparse"]["n_features"] if dataset["sparse"] else len(dataset["columns"])


def store(client: Client, file: Path, read: Pairs, name: str | None = None) -> Document:
    name = name or os.fsencode(file.name).decode(errors="replace")
    with post_file(client, route("datasets"), file, [("name", name), *read]) as reply:
        return read_json(reply)


def as_file(data: str) -> Path | None:
    """None means that it is the id of a dataset."""
    if Path(data).exists():
        return Path(data)
    if data.startswith("ds_"):
        return None
    raise typer.BadParameter(f"There is no file {data!r}, nor is that a dataset's id.")


def reading_options(written: list[str] | None, *tables: str) -> Pairs:
    """Those of --read, once it is sure that every table is there, and that one is a file for them to apply to."""
    files = [as_file(table) for table in tables]
    if written and not any(files):
        raise typer.BadParameter("A dataset has been read already.", param_hint="--read")
    return split_pairs(written, "--read")


def dataset_of(client: Client, data: str, read: Pairs, cleanup: ExitStack) -> Document:
    """The dataset with that id, or a new one from that file, which `cleanup` will delete."""
    if not (file := as_file(data)):
        return client.get("datasets", data)
    dataset = store(client, file, read)
    cleanup.callback(client.call, "DELETE", route("datasets", dataset["id"]))
    warn(dataset["warnings"])
    return dataset


def dataset_for(model: Document, client: Client, data: str, read: Pairs, cleanup: ExitStack) -> Document:
    """An upload knows nothing of the model, so where it reads a file otherwise than the model would, upload again."""
    dataset = dataset_of(client, data, read, cleanup)
    categorical = {each["name"].strip().casefold() for each in model["features"] if each["type"] == "categorical"}
    misread = [
        ("categorical", column["name"])
        for column in dataset["columns"]
        if (column["type"] != "categorical" or column["read_as"]) and column["name"].strip().casefold() in categorical
    ]
    if as_file(data) and misread and dataset["understood"]["format"] not in ("parquet", "arrow"):  # those have types
        cleanup.close()
        return dataset_of(client, data, read + misread, cleanup)
    return dataset
