"""Arguments that several commands take."""

from pathlib import Path
from typing import Annotated

import typer

DEFAULT_URL = "http://127.0.0.1:8000"

Url = Annotated[str, typer.Option(envvar="BOOSTYARD_URL", help="The server. Its key is read from BOOSTYARD_API_KEY.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print the API's JSON, and nothing else.")]
Model = Annotated[str, typer.Argument(help="name, name@3 or name@alias.")]
JobId = Annotated[str, typer.Argument(help="A job's id.")]
File = Annotated[Path, typer.Argument(exists=True, dir_okay=False, help="The file to send.")]
Data = Annotated[str, typer.Argument(help="A file in any dataset format, or the id of a dataset.")]
Read = Annotated[
    list[str] | None,
    typer.Option(metavar="NAME=VALUE", help="How to read the file, such as encoding=cp1252. Repeatable."),
]
Limit = Annotated[int | None, typer.Option(min=1, help="List only so many of the newest.")]

Pairs = list[tuple[str, str]]


def split_pairs(written: list[str] | None, option: str) -> Pairs:
    pairs = []
    for text in written or ():
        name, equals, value = text.partition("=")
        if not (name and equals):
            raise typer.BadParameter(f"Write NAME=VALUE, not {text!r}.", param_hint=option)
        pairs.append((name, value))
    return pairs
