"""Files go to the server and come back in pieces, so that none is ever held whole."""

import secrets
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

import typer

from service.cli.client import Client, CommandError, RefusedError
from service.cli.options import Pairs
from service.cli.terminal import Advance, harmless, progress_bar

if TYPE_CHECKING:
    import httpx

_PIECE_BYTES = 1 << 20
# The server knows every other format by its first bytes.
_SPARSE_TYPES = {".libsvm": "text/libsvm", ".svm": "text/libsvm", ".libffm": "text/libffm", ".ffm": "text/libffm"}
_READING_CODES = "unreadable_file", "ambiguous_file"


@contextmanager
def post_file(
    client: Client, path: str, file: Path, query: Pairs, accept: str = "application/json"
) -> Iterator["httpx.Response"]:
    """The reply, whose body is still to be read. The bar is gone by then."""
    suffix = Path(file.name.lower().removesuffix(".gz")).suffix
    headers = {"accept": accept, "content-type": _SPARSE_TYPES.get(suffix, "application/octet-stream")}
    size = file.stat().st_size if file.is_file() else None  # a pipe has none
    if size is not None:
        headers["content-length"] = str(size)
    with ExitStack() as stack:
        try:
            with file.open("rb") as source, progress_bar() as advance:
                pieces = _pieces(source, file.name, size, advance)
                reply = stack.enter_context(client.stream("POST", path, content=pieces, headers=headers, params=query))
        except RefusedError as refusal:
            if refusal.code in _READING_CODES:
                raise CommandError(f"{refusal} Options for reading are written --read NAME=VALUE.") from None
            raise
        yield reply


def _pieces(source: BinaryIO, name: str, size: int | None, advance: Advance) -> Iterator[bytes]:
    sent = 0
    while piece := source.read(_PIECE_BYTES if size is None else min(_PIECE_BYTES, size - sent)):
        advance(f"Sending {name}", sent, size)
        yield piece
        sent += len(piece)
    if sent < (size or 0):
        raise OSError(f"{name} shrank while it was being sent.")
    advance(f"The server is reading {name}", sent, size)


def check_destination(file: Path | None) -> Path | None:
    """Refuse before any work is done. A device or a pipe must never be replaced by a file."""
    if file and file.exists() and not file.is_file():
        raise typer.BadParameter("It is not a regular file. For standard output, leave the option out.")
    if file and not file.parent.is_dir():
        raise typer.BadParameter(f"There is no folder {str(file.parent)!r}.")
    return file


def save(reply: "httpx.Response", file: Path) -> None:
    """The file appears whole or not at all."""
    file = file.resolve()
    partial = file.with_name(f".boostyard-{secrets.token_hex(8)}")
    mode = file.stat().st_mode & 0o777 if file.exists() else 0o666  # a private file stays private
    try:
        partial.touch(mode, exist_ok=False)
        with partial.open("wb") as sink:
            sink.writelines(reply.iter_bytes())
        partial.replace(file)
    finally:
        partial.unlink(missing_ok=True)


def print_body(reply: "httpx.Response") -> None:
    """A pipe gets the very bytes. Names of classes and columns must not steer a terminal."""
    if sys.stdout.isatty():
        sys.stdout.writelines(f"{harmless(line)}\n" for line in reply.iter_lines())
    else:
        sys.stdout.buffer.writelines(reply.iter_bytes())
