"""`boostyard predict`"""

import json
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, NamedTuple

import typer

from service.cli.client import Client, CommandError, RefusedError, connect, route
from service.cli.datasets import as_file, dataset_for, reading_options
from service.cli.jobs import require_success, see_through, submit
from service.cli.options import DEFAULT_URL, Data, Model, Pairs, Read, Url
from service.cli.terminal import Document, warn
from service.cli.transfer import check_destination, post_file, print_body, save

if TYPE_CHECKING:
    import httpx

_JSON, _CSV = "application/json", "text/csv"
_MEDIA_TYPES = {
    ".csv": _CSV,
    ".parquet": "application/vnd.apache.parquet",
    ".arrows": "application/vnd.apache.arrow.stream",
    ".json": _JSON,
}
_LARGEST_REQUEST_BYTES = 256 << 20  # the server holds all rows of a request in memory, but only a batch of a job

Kind = Literal["prediction", "margin", "leaf", "contributions"]


class _Question(NamedTuple):
    model: str
    data: str
    read: Pairs
    scoring: dict[str, str]
    media_type: str


def predict(
    model: Model,
    data: Data,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", callback=check_destination, help=f"Ends in {', '.join(_MEDIA_TYPES)}."),
    ] = None,
    kind: Annotated[Kind, typer.Option(help="What to work out for each row.")] = "prediction",
    allow_absent: Annotated[bool, typer.Option("--allow-absent", help="Take absent features for missing.")] = False,
    read: Read = None,
    url: Url = DEFAULT_URL,
    as_json: Annotated[bool, typer.Option("--json", help="Print the API's JSON instead of CSV.")] = False,
) -> None:
    """Score a table, and print a line of CSV for each row. BOOSTYARD_PREDICT_KEY will do as the key."""
    scoring = {"output": kind, "absent": "missing" if allow_absent else "refuse"}
    media_type = _media_type(output, data) if output else _JSON if as_json else _CSV
    question = _Question(model, data, reading_options(read, data), scoring, media_type)
    with connect(url, "BOOSTYARD_PREDICT_KEY") as client, _answer(client, question) as reply:
        if output is None:
            print_body(reply)
        else:
            save(reply, output)
            if as_json:
                print(json.dumps({"output": str(output)}))


def _media_type(output: Path, data: str) -> str:
    if output.suffix.lower() not in _MEDIA_TYPES:
        raise typer.BadParameter(f"Its name must end in one of {', '.join(_MEDIA_TYPES)}.", param_hint="--output")
    if output.resolve() == Path(data).resolve():
        raise typer.BadParameter("The predictions would replace the rows. Name another file.", param_hint="--output")
    return _MEDIA_TYPES[output.suffix.lower()]


@contextmanager
def _answer(client: Client, question: _Question) -> Iterator["httpx.Response"]:
    """In one request where that will do, and otherwise by a job. A pipe can be read only once, so it gets no job."""
    file = as_file(question.data)
    only_predict_key = os.environ.get("BOOSTYARD_PREDICT_KEY") and not os.environ.get("BOOSTYARD_API_KEY")
    job_is_possible = file and file.is_file() and question.media_type != _JSON and not only_predict_key
    with ExitStack() as cleanup:
        reply = None
        if file and not (job_is_possible and file.stat().st_size > _LARGEST_REQUEST_BYTES):
            try:
                reply = _by_request(client, question, file, cleanup)
            except RefusedError as refusal:
                if refusal.status != 413:
                    raise
                if not job_is_possible:
                    raise CommandError(f"{refusal} A job needs the API key, a regular file, and no JSON.") from None
        yield reply or _by_job(client, question, cleanup)


def _by_request(client: Client, question: _Question, file: Path, cleanup: ExitStack) -> "httpx.Response":
    path, query = route("models", question.model, "predict"), [*question.scoring.items(), *question.read]
    reply = cleanup.enter_context(post_file(client, path, file, query, question.media_type))
    warn(json.loads(reply.headers.get("boostyard-warnings", "[]")))
    return reply


def _by_job(client: Client, question: _Question, cleanup: ExitStack) -> "httpx.Response":
    if question.media_type == _JSON:
        raise typer.BadParameter("A dataset's predictions come as a table: CSV, Parquet or Arrow, but not JSON.")
    model = client.get("models", question.model)
    with ExitStack() as upload:
        dataset = _whole_dataset(client, question, model, upload)
        request = {"kind": "predict", "dataset": dataset["id"], "model": model["model"]} | question.scoring
        job = see_through(client, submit(client, request))
    warn(job["warnings"])
    require_success(job)
    result = route("jobs", job["id"], "result")
    cleanup.callback(client.call, "DELETE", result)
    return cleanup.enter_context(client.stream("GET", result, headers={"accept": question.media_type}))


def _whole_dataset(client: Client, question: _Question, model: Document, cleanup: ExitStack) -> Document:
    dataset = dataset_for(model, client, question.data, question.read, cleanup)
    if as_file(question.data) and (n_empty := dataset["understood"]["empty_rows"]):
        raise CommandError(
            f"A file this large cannot have rows of empty cells, and it has {n_empty:,}. They would get no prediction, "
            "and shift the rest. Remove them, or add a column of row numbers."
        )
    return dataset
